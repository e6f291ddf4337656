import { Unfixable } from '../../yaml/edit.js';
import { entriesOf, itemsOf, resolved, type YamlMap, type YamlNode } from '../../yaml/tree.js';
import type { Layer, Service } from './compose-project.js';

/** A mapping that gives a service some of its settings: its own, an anchor that it merges, or a service that it extends. */
export interface Home {
  layer: Layer;
  map: YamlMap;
}

/**
 * Where a change to a key belongs: where its value now comes from, or else in the base that most services rest on. That is
 * so only if it suits all who share the place. Otherwise the service overrides it.
 */
export function homeFor(service: Service, path: string[], suits: (peer: Service) => boolean): Home {
  const homes = homesOf(service);
  const usersOf = ({ map }: Home): Service[] =>
    service.peers.filter((peer) => homesOf(peer).some((home) => home.map === map));
  const isFree = (home: Home): boolean =>
    !home.layer.shared && usersOf(home).every((one) => one === service || suits(one));
  const [key = ''] = path;
  const layer = (service.find(...path) ?? service.find(key))?.layer;
  const entry = entriesOf(layer?.entry.value).get(key);
  const holder = homes.find(({ map }) => entry && map.entries.includes(entry));
  // Projects that are not in sight may rest on a base too, so one child is no reason to change it.
  const shared = (holder ? [holder] : homes)
    .map((home) => ({ home, users: usersOf(home).length }))
    .filter(({ home, users }) => (users > 1 || (holder && !home.layer.extended)) && isFree(home))
    .sort((a, b) => b.users - a.users)[0]?.home;
  const own = homes.filter((home) => !home.layer.extended && home.layer.entry.value === home.map);
  const home = shared ?? own.findLast(({ map }) => entriesOf(map).has(key)) ?? own[0];
  if (!home || !isFree(home)) throw new Unfixable();
  return home;
}

const known = new WeakMap<Service, Home[]>();

function homesOf(service: Service): Home[] {
  const homes =
    known.get(service) ?? service.layers.flatMap((layer) => mapsIn(layer.entry.value).map((map) => ({ layer, map })));
  known.set(service, homes);
  return homes;
}

function mapsIn(node: YamlNode): YamlMap[] {
  const map = resolved(node);
  if (map?.kind !== 'map') return itemsOf(node).flatMap(mapsIn);
  return [...map.entries.filter(({ key }) => key.text === '<<').flatMap(({ value }) => mapsIn(value)), map];
}
