import { basename, join } from 'node:path';
import { COMPOSE_FILES } from '../../targets/compose.js';
import { dataOf, entriesOf, itemsOf, resolved, textOf } from '../../yaml/tree.js';
import type { Setting, Subject } from '../subject.js';
import { fixService } from './compose-fix.js';
import type { Layer, LayerEntry, Service } from './compose-project.js';
import { shmMount } from './compose-shm-mount.js';
import { wordsOf } from './yaml-file.js';

/** Keys under deploy that only Swarm acts on. */
const SWARM_KEYS = ['placement', 'mode', 'update_config', 'rollback_config', 'endpoint_mode'];

export function composeSubject(service: Service): Subject {
  const setting = (found: LayerEntry | undefined): Setting | undefined =>
    found && { ...found.layer.source.placeOf(found.entry.key), text: service.text(found.entry.value) };
  const ulimit = (name: string, side: 'soft' | 'hard'): Setting | undefined => {
    const found = service.find('ulimits', name);
    if (resolved(found?.entry.value)?.kind !== 'map') return setting(found);
    // Compose wants both sides, and an empty text is no valid number.
    return (
      setting(service.find('ulimits', name, side)) ??
      (found && { ...found.layer.source.placeOf(found.entry.key), text: '' })
    );
  };
  const home = service.layers.find((layer) => !layer.extended) as Layer;
  const ipc = setting(service.find('ipc'));
  const mount = shmMount(service);
  const size = setting(service.find('shm_size'));
  const swarm = isSwarm(service);
  const sharesIpc = !swarm && ipc?.text !== undefined && /^(host|service:|container:)/.test(ipc.text);
  const mountPlace = mount?.layer.source.placeOf(mount.node);
  const gpuKeys = [['gpus'], ['runtime'], ['devices'], ['deploy', 'resources', 'reservations']];
  const { build } = service;
  const isWhole = build || service.find('image') || COMPOSE_FILES.includes(basename(home.source.file));
  return {
    ...home.source.placeOf(home.entry.key),
    format: 'compose',
    name: service.name,
    build: build && {
      context: build.context,
      dockerfile: join(build.context, build.dockerfile ?? 'Dockerfile'),
      target: service.text(service.find('build', 'target')?.entry.value),
    },
    partial: !isWhole,
    image: service.text(service.find('image')?.entry.value) ?? textOf(service.find('image')?.entry.value) ?? '',
    command: ['entrypoint', 'command']
      .map((key) => wordsOf(service.find(key)?.entry.value))
      .join(' ')
      .trim(),
    gpus:
      Boolean(service.find('gpus')) ||
      gpuKeys.some((path) =>
        /gpu|nvidia|kfd/i.test(JSON.stringify(dataOf(service.find(...path)?.entry.value, 'text'))),
      ),
    shm: mountPlace && mount?.sized ? { ...mountPlace, text: mount.size } : swarm ? undefined : size,
    swarmShm: swarm && !mount && size ? { ...size, isGuess: !service.find('deploy') } : undefined,
    otherShm:
      sharesIpc && !mount
        ? { ...ipc, what: ipc.text === 'host' ? 'host IPC' : 'shared IPC', isIpc: true }
        : mountPlace && !mount?.sized
          ? { ...mountPlace, what: 'a mount on /dev/shm' }
          : undefined,
    buildShm: setting(service.find('build', 'shm_size')),
    unknownIpc: ipc && ipc.text === undefined ? ipc : undefined,
    nofile: ulimit('nofile', 'soft'),
    nofileHard: ulimit('nofile', 'hard'),
    memlock: ulimit('memlock', 'soft'),
    stack: ulimit('stack', 'soft'),
    memory: setting(service.find('mem_limit') ?? service.find('deploy', 'resources', 'limits', 'memory')),
    swap: setting(service.find('memswap_limit')),
    pids: setting(service.find('pids_limit') ?? service.find('deploy', 'resources', 'limits', 'pids')),
    mapsSysctl: service.findAll('sysctls').flatMap(({ layer, entry }) => {
      const node =
        entriesOf(entry.value).get('vm.max_map_count')?.key ??
        itemsOf(entry.value).find((item) => textOf(item)?.startsWith('vm.max_map_count'));
      return node ? layer.source.placeOf(node) : [];
    })[0],
    findings: [],
    fixEdits: (repair, alike) => fixService(service, repair, { swarm, mount, alike }),
  };
}

function isSwarm(service: Service): boolean {
  return (
    SWARM_KEYS.some((key) => service.find('deploy', key)) ||
    Boolean(service.find('deploy', 'resources', 'reservations', 'generic_resources')) ||
    service.layers.some((layer) => /(^|[.-])(stack|swarm)[.-]/.test(basename(layer.source.file)))
  );
}
