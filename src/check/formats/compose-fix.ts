import { Append, type Data, isData, REMOVE } from '../../base/data.js';
import { dockerSize } from '../../base/units.js';
import { MOST_OPEN_FILES } from '../../config/job.js';
import { itemRemoval, patchEdits, scalarEdit, Unfixable } from '../../yaml/edit.js';
import { entriesOf, itemsOf, resolved, textOf, type YamlMap } from '../../yaml/tree.js';
import { quantityOf } from '../quantities.js';
import type { FileEdits, Repair, Subject } from '../subject.js';
import { type Home, homeFor } from './compose-homes.js';
import type { Layer, Service } from './compose-project.js';
import type { ShmMount } from './compose-shm-mount.js';
import type { YamlFile } from './yaml-file.js';

/** The edits that make a repair, each in the place where it belongs. */
export function fixService(
  service: Service,
  repair: Repair,
  { swarm, mount, alike }: { swarm: boolean; mount: ShmMount | undefined; alike: Subject[] },
): FileEdits {
  const patches = new Map<YamlMap, { source: YamlFile; patch: Data }>();
  const direct: FileEdits = [];

  function set(path: string[], value: unknown, from?: Layer): void {
    // Another service may have a /dev/shm of another kind.
    const suits = ({ name }: Service): boolean =>
      !(value instanceof Append) && alike.some((one) => one.name === name && !(path[0] === 'shm_size' && one.otherShm));
    const { layer, map } = from ? ownHome(from) : homeFor(service, path, suits);
    const written = textOf(service.find(...path)?.entry.value);
    // ${SHM:-1g} stays a variable, with a better default, unless its value comes from elsewhere.
    const variable =
      typeof value === 'string' || typeof value === 'number'
        ? /^(\$\{\w+:?-)[^${}]*\}$/.exec(written ?? '')?.[1]
        : undefined;
    const isDefault = `${variable}${service.text(service.find(...path)?.entry.value)}}` === written;
    if (!isDefault && written?.includes('$') && value !== REMOVE) throw new Unfixable();
    const change = path.reduceRight<unknown>(
      (inner, key) => ({ [key]: inner }),
      variable ? `${variable}${value}}` : value,
    );
    patches.set(map, { source: layer.source, patch: joined(patches.get(map)?.patch, change) as Data });
  }

  function setUlimit(name: string, value: number): void {
    const found = service.find('ulimits', name);
    const isShort = found && resolved(found.entry.value)?.kind === 'scalar';
    if (isShort) {
      set(['ulimits', name], value);
      return;
    }
    const hard = Number(service.text(service.find('ulimits', name, 'hard')?.entry.value));
    const keepsHard = name === 'nofile' && hard >= value && hard <= MOST_OPEN_FILES;
    set(['ulimits', name, 'soft'], value);
    set(['ulimits', name, 'hard'], keepsHard ? hard : value);
  }

  /** Compose refuses a service whose two styles of a limit differ, so each that is there changes. */
  function setBothStyles(key: string, deployKey: string, value: unknown): void {
    for (const path of [[key], ['deploy', 'resources', 'limits', deployKey]])
      if (service.find(...path)) set(path, value);
  }

  if (repair.shm === null) {
    for (const { layer } of service.findAll('shm_size')) set(['shm_size'], REMOVE, layer);
  } else if (repair.shm !== undefined && mount?.sized) {
    if (mount.layer.extended || mount.layer.entry.value.kind !== 'map' || mount.layer.entry.value.shared)
      throw new Unfixable();
    const { text, file, layout } = mount.layer.source;
    const resize = (written: string): string => written.replace(/size=[^,"']*/, `size=${dockerSize(repair.shm ?? 0)}`);
    direct.push([
      file,
      textOf(mount.node)
        ? [scalarEdit(text, mount.node, resize)]
        : patchEdits(text, mount.node, { tmpfs: { size: repair.shm } }, layout),
    ]);
  } else if (repair.shm !== undefined && swarm) {
    set(['volumes'], new Append([{ type: 'tmpfs', target: '/dev/shm', tmpfs: { size: repair.shm } }]));
  } else if (repair.shm !== undefined) {
    set(['shm_size'], dockerSize(repair.shm));
  }
  for (const name of ['nofile', 'memlock', 'stack'] as const)
    if (typeof repair[name] === 'number') setUlimit(name, repair[name]);
  if (repair.pids) setBothStyles('pids_limit', 'pids', repair.pids);
  if (repair.memory) {
    setBothStyles('mem_limit', 'memory', dockerSize(repair.memory));
    // Docker refuses a swap limit below the memory limit.
    const swap = quantityOf(service.text(service.find('memswap_limit')?.entry.value) ?? '', 'compose').meant;
    if (swap && swap < repair.memory) set(['memswap_limit'], dockerSize(repair.memory));
  }
  for (const { layer, entry } of repair.sysctl === null ? service.findAll('sysctls') : []) {
    const items = itemsOf(entry.value);
    const item = items.find((one) => textOf(one)?.startsWith('vm.max_map_count'));
    const members = items.length + entriesOf(entry.value).size;
    if (!item && !entriesOf(entry.value).has('vm.max_map_count')) continue;
    const isOwn =
      layer.entry.value.kind === 'map' &&
      !layer.entry.value.shared &&
      !layer.extended &&
      layer.entry.value.entries.includes(entry);
    if (!isOwn) throw new Unfixable();
    if (members === 1) set(['sysctls'], REMOVE, layer);
    else if (item) direct.push([layer.source.file, [itemRemoval(layer.source.text, entry.value, item)]]);
    else set(['sysctls', 'vm.max_map_count'], REMOVE, layer);
  }

  return [
    ...direct,
    ...[...patches].map(([map, { source, patch }]): FileEdits[number] => [
      source.file,
      patchEdits(source.text, { ...map, shared: false }, patch, source.layout),
    ]),
  ];
}

/** A setting is taken out only where no other service has it from. */
function ownHome(layer: Layer): Home {
  const map = layer.entry.value;
  if (layer.extended || layer.shared || map.kind !== 'map' || map.shared) throw new Unfixable();
  return { layer, map };
}

/** Two patches as one. */
function joined(first: unknown, second: unknown): unknown {
  if (!isData(first) || !isData(second)) return second;
  return {
    ...first,
    ...Object.fromEntries(Object.entries(second).map(([key, value]) => [key, joined(first[key], value)])),
  };
}
