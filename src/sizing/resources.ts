import type { Data } from '../base/data.js';
import {
  dockerSize,
  formatCount,
  formatSize,
  kubernetesSize,
  MiB,
  roundUp,
  slurmSize,
  UNLIMITED,
} from '../base/units.js';
import type { Amounts, LimitName, Platform, WatchedResource } from '../config/job.js';
import { LIMIT_NAMES, WATCHED } from '../config/job.js';
import type { GrantedResource, Resource } from './resource.js';
import { cpus } from './resources/cpus.js';
import { maps } from './resources/maps.js';
import { memlock } from './resources/memlock.js';
import { memory } from './resources/memory.js';
import { nofile } from './resources/nofile.js';
import { pids } from './resources/pids.js';
import { pinned } from './resources/pinned.js';
import { shm } from './resources/shm.js';

const TABLE = { shm, nofile, maps, memory, pinned, memlock, pids, cpus };

export type ResourceName = keyof typeof TABLE;

/** The type refuses a resource that has a grant and is not in LIMIT_NAMES, and the other way round. */
export const RESOURCES: { [Name in ResourceName | LimitName]: Name extends LimitName ? GrantedResource : Resource } =
  TABLE;

export const RESOURCE_NAMES = Object.keys(TABLE) as ResourceName[];

/** The limits on which an engine has a hard limit of its own, each with its key under `host`. */
export const HARD_LIMITS = LIMIT_NAMES.flatMap((name) => {
  const key = RESOURCES[name].hardLimitKey;
  return key ? { name, key } : [];
});

export function isLimitName(name: string): name is LimitName {
  return LIMIT_NAMES.some((known) => known === name);
}

export function titleOf(name: ResourceName): string {
  return RESOURCES[name].title;
}

/** For people: 4 GiB, 65,536. */
export function formatAmount(name: ResourceName, amount: number): string {
  return { count: formatCount, bytes: formatSize, cores: String }[RESOURCES[name].unit](amount);
}

/** For trainrun.yaml: 4g, 65536. */
export function configValue(name: ResourceName, amount: number): string | number {
  if (amount === UNLIMITED) return 'unlimited';
  return RESOURCES[name].unit === 'count' ? amount : dockerSize(amount);
}

/** The docker run flag that sets a limit, as one would type it. */
export function dockerFlag(name: LimitName, value: number): string {
  return RESOURCES[name].dockerFlags(value)[0]?.join(' ') ?? '';
}

/** How to give a job a limit, in the words of its platform. It follows "use". */
export function limitWords(platform: Platform | undefined, name: LimitName, value: number): string {
  const inScript = `ulimit -S${name === 'nofile' ? 'n' : name === 'pids' ? 'u' : 'l'} ${name === 'memlock' && value > 0 ? Math.ceil(value / 1024) : configValue(name, value)}`;
  if (platform === 'slurm')
    return name === 'memory' || name === 'shm'
      ? `--mem=${slurmSize(value)}${name === 'shm' ? ' more, since /dev/shm counts against it' : ''}`
      : `${inScript} in the sbatch script`;
  if (platform !== 'kubernetes') return dockerFlag(name, value);
  return {
    shm: `sizeLimit: ${kubernetesSize(value)} on the emptyDir at /dev/shm`,
    memory: `resources.limits.memory: ${kubernetesSize(value)}`,
    nofile: `${inScript} in the pod's command`,
    memlock: "the IPC_LOCK capability, or LimitMEMLOCK in the nodes' containerd unit",
    pids: `a podPidsLimit of ${value}, which is for the cluster's administrator to set`,
  }[name];
}

/** The amounts that differ from `before`, for trainrun.yaml. */
export function configValues(amounts: Amounts, before: Amounts = {}): Data {
  return Object.fromEntries(
    WATCHED.flatMap((name) => (amounts[name] === before[name] ? [] : [[name, configValue(name, amounts[name] ?? 0)]])),
  );
}

/** An amount as `extra` holds it. */
export function roundedExtra(name: WatchedResource, amount: number): number {
  return roundUp(amount, RESOURCES[name].unit === 'bytes' ? MiB : 8);
}
