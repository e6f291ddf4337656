import { KiB, roundUp, sum } from '../base/units.js';
import { gpuCount } from '../job/gpus.js';
import type { Field, Job, Loader } from '../job/job.js';

export const PAGE = 4 * KiB;

/** Under file_system, each shared file starts with a reference count. */
const FILE_SYSTEM_HEADER = 64;

/** One loader as one rank runs it. */
export interface Load {
  loader: Loader;
  /** Batches in an epoch; Infinity for a stream. */
  epoch: number;
  /** Smaller than batch_size where a rank has fewer samples than that. */
  batchSize: number;
  /** PyTorch turns pin_memory off where there is no GPU. */
  pinned: boolean;
  /** New workers are forked for each of several epochs, and so inherit the loop's last batch. */
  reforks: boolean;
  parts: Part[];
}

/** One field of the sample as it travels in a batch. */
export interface Part {
  field: Field;
  storages: number;
  /** Of one storage. */
  bytes: number;
  /** Of all its storages, in whole pages. */
  sharedBytes: number;
  kept: boolean;
}

/** A loader at one moment. */
export interface Running extends Load {
  /** Worker processes that are alive. */
  workers: number;
  /** It is being iterated. */
  active: boolean;
  /** Batches in the queue or in the loop's hands. */
  batches: number;
  /** Further batches, of which only the kept fields are alive. */
  keptBatches: number;
}

/** One moment of the job. A need is the fullest such moment, a floor the fullest that cannot be avoided. */
export interface Scene {
  job: Job;
  loads: Running[];
}

export function loadsOf(job: Job): Load[] {
  return job.loaders.map((loader) => {
    const share = Math.ceil(
      (loader.samples ?? job.dataset.samples ?? Number.POSITIVE_INFINITY) / (job.ranks * job.nodes),
    );
    const batchSize = Math.min(loader.batch_size, share);
    const header = job.sharing_strategy === 'file_system' ? FILE_SYSTEM_HEADER : 0;
    const parts = loader.sample.map((field): Part => {
      const listed = loader.collate === 'list';
      const [storages, bytes] = listed
        ? [field.count * batchSize, field.bytes]
        : [field.count, field.bytes * batchSize];
      const kept = Boolean(loader.keep?.batches) && (loader.keep?.fields?.includes(field.name) ?? true);
      return { field, storages, bytes, sharedBytes: storages * roundUp(bytes + header, PAGE), kept };
    });
    const reforks =
      job.epochs > 1 && job.start_method === 'fork' && loader.num_workers > 0 && !loader.persistent_workers;
    return {
      loader,
      reforks,
      epoch: Math.ceil(share / loader.batch_size),
      batchSize,
      pinned: loader.pin_memory && gpuCount(job) > 0,
      parts,
    };
  });
}

/** Every queue that may be full at once is full. A loader at rest still has its last batch bound to the loop's variable. */
export function worstScenes(job: Job, loads: Load[]): Scene[] {
  const groups = job.overlap ? [loads] : loads.map((load) => [load]);
  return groups.map((active) => ({
    job,
    loads: loads.map((load) =>
      running(load, active.includes(load), active.includes(load) ? fullQueue(load) : 1, load.epoch + 1),
    ),
  }));
}

/** One loader runs at a time, and its step never waits: one batch is in hand and the next is on its way. */
export function leanScenes(job: Job, loads: Load[]): Scene[] {
  return loads.map((active) => ({
    job,
    loads: loads.map((load) =>
      running(load, load === active, load === active ? Math.min(2, load.epoch) : 0, load.epoch),
    ),
  }));
}

/** Each worker's prefetched batches, the one in the loop's hands, the one before it as it is let go, and any that workers inherit. */
export function fullQueue({ loader, epoch, reforks }: Load): number {
  return Math.min(loader.num_workers * loader.prefetch_factor + (reforks ? 3 : 2), epoch + 1);
}

function running(load: Load, active: boolean, batches: number, wholeEpoch: number): Running {
  const { keep, num_workers, persistent_workers } = load.loader;
  // A whole epoch's batches include those that are still in the queue.
  const keptBatches = keep?.batches === 'epoch' ? (active ? wholeEpoch : load.epoch) - batches : (keep?.batches ?? 0);
  return { ...load, active, batches, keptBatches, workers: active || persistent_workers ? num_workers : 0 };
}

export function perBatch(load: Load, amountOf: (part: Part) => number): number {
  return sum(load.parts, amountOf);
}

export function perKeptBatch(load: Load, amountOf: (part: Part) => number): number {
  return sum(load.parts, (part) => (part.kept ? amountOf(part) : 0));
}

/** Whether its batches pass through /dev/shm. */
export function isShared({ loader }: Load): boolean {
  return loader.num_workers > 0;
}

/** Whether what the loop keeps stays in /dev/shm. Pinning copies a batch out and drops the original. */
export function keepsShared(load: Load): boolean {
  return isShared(load) && !load.pinned && load.parts.some((part) => part.kept);
}

export function storagesOf(part: Part): number {
  return part.storages;
}

export function workersIn({ loads }: Scene): number {
  return sum(loads, (load) => load.workers);
}
