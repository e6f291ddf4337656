import { dockerSize, formatSize, roundUp, sum } from '../../base/units.js';
import { plural } from '../../base/words.js';
import type { Job } from '../../config/job.js';
import { ncclTerm } from '../nccl.js';
import {
  type BatchField,
  isShared,
  keepsShared,
  PAGE,
  type Pipeline,
  type PipelineState,
  perBatch,
  perKeptBatch,
  pipelinesOf,
  type Snapshot,
  workersIn,
} from '../pipeline.js';
import type { GrantedResource } from '../resource.js';
import { batchesFormula, eachRank, extraTerm, fitAdvice, friendlySize, keptTerm, type UsageTerm } from '../resource.js';

export const SHARED_SHM_FIX =
  "the job shares the host's /dev/shm, which no flag sizes: free that, or write ipc: private for one of its own";

export const shm: GrantedResource = {
  title: '/dev/shm',
  meaning: 'batches on their way from workers',
  unit: 'bytes',
  code: 'shm',
  terms: (snapshot) => [
    ...snapshot.pipelines
      .filter(isShared)
      .flatMap((pipeline) => loaderTerms(snapshot, pipeline).map((term) => eachRank(snapshot.job, term))),
    processPages(snapshot),
    ...cacheTerms(snapshot),
    ...ncclTerm(snapshot.job),
    extraTerm(snapshot.job, 'shm'),
  ],
  grant(need, job) {
    if (job.ipc === 'host') return null;
    // A window that the config does not say outlives an epoch may do so all the same, and room is free.
    const unsure = pipelinesOf(job).filter((pipeline) => pipeline.loader.keep?.across_epochs === undefined);
    return job.limits.shm ?? withHeadroom(need + job.ranks * sum(unsure, (pipeline) => inheritedWindow(job, pipeline)));
  },
  withHeadroom,
  isCap: false,
  dockerFlags: (value) => [[`--shm-size=${dockerSize(value)}`]],
  appliesTo: (job) => job.ipc === 'private',
  hostCeilings(_, { ipc, host: { shm_free: free } }) {
    if (ipc === 'private' || free === undefined) return [];
    const raise = "write ipc: private for a /dev/shm of the job's own, or free the host's";
    return [{ value: free, phrase: `the host's /dev/shm has ${formatSize(free)} free`, raise }];
  },
  useLess: (_, ceiling) => fitAdvice('--shm', ceiling),
};

/** A /dev/shm size reserves nothing, so the grant is generous. */
function withHeadroom(need: number): number {
  return friendlySize(need * 1.5);
}

const sharedBytes = (part: BatchField): number => part.sharedBytes;

function loaderTerms({ job, pipelines }: Snapshot, pipeline: PipelineState): UsageTerm[] {
  const { name, num_workers, prefetch_factor, keep, iterators = 1 } = pipeline.loader;
  const batch = perBatch(pipeline, sharedBytes);
  const kept = keepsShared(pipeline) ? perKeptBatch(pipeline, sharedBytes) : 0;
  // Persistent workers that fork in mid-epoch inherit the batches that the training loop has received, for good.
  const forksLater =
    pipeline === pipelines[0] && pipelines.slice(1).some((other) => other.loader.persistent_workers && isShared(other));
  const inherits = forksLater && job.overlap && job.start_method === 'fork' && !pipeline.pinned;
  const received = inherits ? Math.min((num_workers - 1) * prefetch_factor + 1, pipeline.epoch) : 0;
  // The threads of one epoch's queues may still hold their semaphores when the next epoch makes its own.
  const sets = job.epochs > 1 && !pipeline.loader.persistent_workers ? 2 : 1;
  const semaphores = (4 * num_workers + 9) * PAGE;
  return [
    {
      label: `${name}: batches`,
      value: pipeline.batches * batch,
      formula: `${batchesFormula(pipeline)} × ${formatSize(batch)} per batch`,
    },
    keptTerm(pipeline, kept, formatSize(kept)),
    {
      label: `${name}: kept, and inherited by the next epoch's workers`,
      value: keep?.across_epochs ? inheritedWindow(job, pipeline) : 0,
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
      value: sets * iterators * semaphores,
      formula: `(4 × ${num_workers} + 9) pages${sets > 1 ? ' × 2 epochs' : ''}${iterators > 1 ? ` × ${iterators} iterators` : ''}`,
      least: semaphores,
    },
  ];
}

/** Workers forked for a new epoch hold on to every batch that the loop held at that moment. */
function inheritedWindow(job: Job, pipeline: Pipeline): number {
  const { keep, persistent_workers } = pipeline.loader;
  if (!keep || !keepsShared(pipeline) || job.start_method !== 'fork' || persistent_workers) return 0;
  const batches = keep.batches !== 'epoch' ? keep.batches : keep.across_epochs ? pipeline.epoch : 0;
  return batches * perKeptBatch(pipeline, sharedBytes);
}

/** The OpenMP runtime registers each process in a file of its own. A launcher also has semaphores for each rank. */
function processPages(snapshot: Snapshot): UsageTerm {
  const { ranks, nodes, sharing_strategy } = snapshot.job;
  const helpers = sharing_strategy === 'file_system' ? sum(snapshot.pipelines, ({ loader }) => loader.num_workers) : 0;
  const pages = ranks * (1 + workersIn(snapshot) + helpers) + (ranks * nodes > 1 ? 1 + 2 * ranks : 0);
  return { label: 'a page for each process', value: pages * PAGE, formula: plural(pages, 'page'), least: 0 };
}

function cacheTerms({ job, pipelines }: Snapshot): UsageTerm[] {
  const { cache, size = 0, stored_as } = job.dataset;
  const value = roundUp(size, PAGE);
  if (cache === 'shared') return [{ label: 'dataset cache', value, formula: 'one copy for the machine' }];
  if (
    cache === 'none' ||
    job.start_method === 'fork' ||
    (stored_as && stored_as !== 'tensors') ||
    !pipelines.some(isShared)
  )
    return [];
  const formula = `${formatSize(size)} of tensors, moved here by ${job.start_method}`;
  return [
    eachRank(job, { label: 'dataset cache', value, formula, least: stored_as ? undefined : 0, assumed: !stored_as }),
  ];
}
