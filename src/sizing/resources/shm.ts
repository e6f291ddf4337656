import { dockerSize, formatCount, formatSize, GiB, roundUp, sum } from '../../base/units.js';
import { plural } from '../../base/words.js';
import type { Job } from '../../job/job.js';
import {
  isShared,
  keepsShared,
  type Load,
  loadsOf,
  PAGE,
  type Part,
  perBatch,
  perKeptBatch,
  type Running,
  type Scene,
  workersIn,
} from '../load.js';
import { ncclShare } from '../nccl.js';
import { batchesFormula, eachRank, fixedCeiling, KEPT, type Resource, type Share } from '../resource.js';

export const shm: Resource = {
  code: 'shm',
  shares: (scene) => [
    ...scene.loads
      .filter(isShared)
      .flatMap((load) => loaderShares(scene, load).map((share) => eachRank(scene.job, share))),
    processPages(scene),
    ...cacheShares(scene),
    ...ncclShare(scene.job),
  ],
  grant(need, job) {
    if (job.ipc === 'host') return null;
    // A window that the config does not say outlives an epoch may do so all the same, and room is free.
    const unsure = loadsOf(job).filter((load) => load.loader.keep?.across_epochs === undefined);
    return job.limits.shm ?? roomyShm(need + job.ranks * sum(unsure, (load) => inheritedWindow(job, load)));
  },
  ceilings(need, job) {
    const { shm_free: free } = job.host;
    if (job.ipc === 'private') return [fixedCeiling(job, 'shm', dockerSize(roomyShm(need)))];
    const raise = "write ipc: private for a /dev/shm of the job's own, or free the host's";
    return [free !== undefined && { value: free, phrase: `the host's /dev/shm has ${formatSize(free)} free`, raise }];
  },
};

/** A /dev/shm size reserves nothing, so the grant is generous. */
export function roomyShm(need: number): number {
  return friendlySize(need * 1.5);
}

export function friendlySize(bytes: number): number {
  return Math.max(GiB, roundUp(bytes, bytes > 64 * GiB ? 8 * GiB : bytes > 16 * GiB ? 2 * GiB : GiB));
}

const sharedBytes = (part: Part): number => part.sharedBytes;

function loaderShares({ job, loads }: Scene, load: Running): Share[] {
  const { name, num_workers, prefetch_factor, keep } = load.loader;
  const batch = perBatch(load, sharedBytes);
  const kept = keepsShared(load) ? perKeptBatch(load, sharedBytes) : 0;
  // Persistent workers that fork in mid-epoch inherit the batches that the training loop has received, for good.
  const forksLater = loads.slice(1).some((other) => other.loader.persistent_workers && isShared(other));
  const inherits = load === loads[0] && forksLater && job.overlap && job.start_method === 'fork' && !load.pinned;
  const received = inherits ? Math.min((num_workers - 1) * prefetch_factor + 1, load.epoch) : 0;
  // The threads of one epoch's queues may still hold their semaphores when the next epoch makes its own.
  const sets = job.epochs > 1 && !load.loader.persistent_workers ? 2 : 1;
  const semaphores = (4 * num_workers + 9) * PAGE;
  return [
    {
      label: `${name}: batches`,
      value: load.batches * batch,
      formula: `${batchesFormula(load)} × ${formatSize(batch)} per batch`,
    },
    {
      label: `${name}: ${KEPT}`,
      value: load.keptBatches * kept,
      formula: `${formatCount(load.keptBatches)} more batches × ${formatSize(kept)}`,
    },
    {
      label: `${name}: kept, and inherited by the next epoch's workers`,
      value: keep?.across_epochs ? inheritedWindow(job, load) : 0,
      formula: 'the kept batches again',
      least: 0,
    },
    {
      label: `${name}: inherited by persistent workers`,
      value: received * batch,
      formula: `${received} × ${formatSize(batch)}`,
      least: 0,
    },
    {
      label: `${name}: semaphores`,
      value: sets * semaphores,
      formula: `(4 × ${num_workers} + 9) pages${sets > 1 ? ' × 2 epochs' : ''}`,
      least: semaphores,
    },
  ];
}

/** Workers forked for a new epoch hold on to every batch that the loop held at that moment. */
function inheritedWindow(job: Job, load: Load): number {
  const { keep, persistent_workers } = load.loader;
  if (!keep || !keepsShared(load) || job.start_method !== 'fork' || persistent_workers) return 0;
  const batches = keep.batches !== 'epoch' ? keep.batches : keep.across_epochs ? load.epoch : 0;
  return batches * perKeptBatch(load, sharedBytes);
}

/** The OpenMP runtime registers each process in a file of its own. A launcher also has semaphores for each rank. */
function processPages(scene: Scene): Share {
  const { ranks, nodes, sharing_strategy } = scene.job;
  const helpers = sharing_strategy === 'file_system' ? sum(scene.loads, ({ loader }) => loader.num_workers) : 0;
  const pages = ranks * (1 + workersIn(scene) + helpers) + (ranks * nodes > 1 ? 1 + 2 * ranks : 0);
  return { label: 'a page for each process', value: pages * PAGE, formula: plural(pages, 'page'), least: 0 };
}

function cacheShares({ job, loads }: Scene): Share[] {
  const { cache, size = 0, stored_as } = job.dataset;
  const value = roundUp(size, PAGE);
  if (cache === 'shared') return [{ label: 'dataset cache', value, formula: 'one copy for the machine' }];
  if (cache === 'none' || job.start_method === 'fork' || stored_as === 'arrays' || !loads.some(isShared)) return [];
  const formula = `${formatSize(size)} of tensors, moved here by ${job.start_method}`;
  return [
    eachRank(job, { label: 'dataset cache', value, formula, least: stored_as ? undefined : 0, assumed: !stored_as }),
  ];
}
