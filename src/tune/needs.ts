import type { Amounts, Host, Job } from '../config/job.js';
import { needsOf, onHost, plan } from '../sizing/plan.js';
import { DEFAULT_MAX_MAP_COUNT } from '../sizing/resources/maps.js';
import type { Settings } from './trials.js';

/** What the job needs with one of its loaders set otherwise. */
export function needsWith(job: Job, name: string, { workers, prefetch, guard }: Settings): Amounts {
  const loaders = job.loaders.map((loader) =>
    loader.name === name
      ? {
          ...loader,
          num_workers: workers,
          prefetch_factor: prefetch,
          persistent_workers: loader.persistent_workers && workers > 0,
        }
      : loader,
  );
  return needsOf(plan({ ...job, loaders, guard: job.guard || guard }));
}

/** The most of each that the job can have: the config's limits, and the machine's. */
export function ceilingsOf(described: Job, machine: Host): Amounts {
  const { limits, host } = onHost(described, { memory: described.host.memory ?? machine.memory });
  const least = (...amounts: (number | undefined)[]): number => Math.min(...amounts.filter((one) => one !== undefined));
  return {
    shm: least(described.ipc === 'host' ? undefined : limits.shm),
    memory: least(limits.memory, host.memory),
    nofile: least(limits.nofile, host.nofile_max),
    maps: least(host.max_map_count ?? DEFAULT_MAX_MAP_COUNT),
    pids: least(limits.pids),
  };
}
