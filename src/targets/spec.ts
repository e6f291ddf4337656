import { gpuVendorOf } from '../config/gpus.js';
import type { Build, Gpus, GpuVendor, Job, LimitName, Mount, Port } from '../config/job.js';
import { LIMIT_NAMES } from '../config/job.js';
import type { Plan } from '../sizing/plan.js';
import { threadsWithin } from '../sizing/resources/cpus.js';

/** Everything about the container. Every emitter and the engine read this, so they cannot disagree. */
export interface ContainerSpec {
  /** Fit for a Compose service or a Kubernetes object, and the same in any folder. */
  name: string;
  image: string | undefined;
  build: Build | undefined;
  platform?: string | undefined;
  entrypoint: string[] | undefined;
  command: string[] | undefined;
  workdir: string | undefined;
  mounts: Mount[];
  env: Record<string, string | null>;
  envFiles: string[];
  ports: Port[];
  user: string | undefined;
  network: string | undefined;
  devices: string[];
  capAdd: string[];
  groupAdd: string[];
  stopSeconds: number | undefined;
  dockerRuntime?: string | undefined;
  /** A quota, in cores. */
  cpus?: number | undefined;
  gpus: Gpus;
  gpuVendor?: GpuVendor | undefined;
  hostIpc: boolean;
  /** Whoever starts the container brings the guard, and switches it on. */
  guard?: boolean | undefined;
  limits: Grants;
}

/** null: not set. */
export type Grants = Record<LimitName, number | null> & { nofile: number };

export function containerSpec(job: Job, { limits }: Plan): ContainerSpec {
  const name = slug(job.name ?? 'train');
  return {
    name,
    image: job.image ?? (job.build && `trainrun-${name}`),
    build: job.build,
    platform: job.platform,
    entrypoint: job.entrypoint,
    command: job.command,
    workdir: job.workdir,
    mounts: job.mounts,
    // Without a terminal, Python would hold its output back for hours and lose it in a crash.
    env: { PYTHONUNBUFFERED: '1', ...(job.cpus && threadsWithin(job, job.cpus)), ...job.env },
    envFiles: job.env_file,
    ports: job.ports,
    user: job.user,
    network: job.network,
    devices: job.devices,
    capAdd: job.cap_add,
    groupAdd: job.group_add,
    stopSeconds: job.stop_grace_period === undefined ? undefined : Math.ceil(job.stop_grace_period),
    dockerRuntime: job.docker?.runtime,
    cpus: job.cpus,
    gpus: job.gpus,
    gpuVendor: gpuVendorOf(job),
    hostIpc: job.ipc === 'host',
    guard: job.guard,
    limits: Object.fromEntries(LIMIT_NAMES.map((limit) => [limit, limits[limit].grant])) as Grants,
  };
}

/** The GPUs as Docker can be asked for them. Intel's, and on some engines all, have only CDI names. */
export function dockerGpus(
  { gpus, gpuVendor = 'nvidia', devices }: ContainerSpec,
  cdiOnly = false,
): Pick<ContainerSpec, 'gpus' | 'devices'> {
  if (gpuVendor !== 'intel' && !cdiOnly) return { gpus, devices };
  const ids = typeof gpus === 'number' ? Array.from({ length: gpus }, (_, index) => index) : [gpus].flat();
  const nameOf = (id: string | number): string =>
    gpuVendor === 'intel' && /^\d+$/.test(String(id)) ? `card${id}` : String(id);
  return { gpus: 0, devices: [...devices, ...ids.map((id) => `${gpuVendor}.com/gpu=${nameOf(id)}`)] };
}

/** What a table makes of each limit that is set. Its type is how a new limit is sure to reach every target and runtime. */
export function applyLimits<T>(limits: Partial<Grants>, table: Record<LimitName, (value: number) => T>): T[] {
  return LIMIT_NAMES.flatMap((name) => {
    const value = limits[name];
    return typeof value === 'number' ? [table[name](value)] : [];
  });
}

/** A DNS label, with room left for a Job's index or a run's name. */
export function slug(name: string): string {
  const label = name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 40)
    .replace(/^-|-$/g, '');
  return /^[a-z]/.test(label) ? label : `train-${label}`.replace(/-$/, '');
}
