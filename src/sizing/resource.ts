import { formatCount, formatSize, sum } from '../base/units.js';
import { plural } from '../base/words.js';
import type { Job } from '../job/job.js';
import type { Running, Scene } from './load.js';

export const RESOURCE_NAMES = ['shm', 'nofile', 'maps', 'memory', 'pinned', 'memlock', 'pids'] as const;
export type ResourceName = (typeof RESOURCE_NAMES)[number];

export const TITLES: Record<ResourceName, string> = {
  shm: '/dev/shm',
  nofile: 'open files',
  maps: 'memory maps',
  memory: 'RAM',
  pinned: 'pinned RAM',
  memlock: 'locked memory',
  pids: 'tasks',
};

/** One line of a need's arithmetic. */
export interface Term {
  label: string;
  value: number;
  formula: string;
  /** Worked out from source code, because measuring it takes a GPU. */
  derived?: boolean | undefined;
  /** It rests on a default for something that the config does not say. */
  assumed?: boolean | undefined;
}

export interface Share extends Term {
  /** The part of it that counts towards the floor. Default: all. */
  least?: number | undefined;
}

/** A ceiling that the job will meet, and how to raise it. */
export interface Ceiling {
  value: number;
  /** Completes "/dev/shm: the job needs 2 GiB, and ...". */
  phrase: string;
  raise: string;
}

export interface Resource {
  /** The code of its findings. */
  code: string;
  shares(scene: Scene): Share[];
  /** What to ask the engine for; null for no limit. */
  grant(need: number, job: Job): number | null;
  ceilings(need: number, job: Job): (Ceiling | false)[];
}

/** Ends the label of each term for what the loop holds on to. */
export const KEPT = 'kept by the loop';

export function isKept({ label }: Term): boolean {
  return label.endsWith(KEPT);
}

export function largestOf(terms: Term[]): Term | undefined {
  return terms.toSorted((a, b) => b.value - a.value)[0];
}

export function formatAmount(name: ResourceName, amount: number): string {
  return name === 'nofile' || name === 'maps' || name === 'pids' ? formatCount(amount) : formatSize(amount);
}

/** The ceiling that `limits` fixes for a resource. */
export function fixedCeiling(job: Job, name: keyof Job['limits'], enough: string): Ceiling | false {
  const value = job.limits[name];
  return (
    value !== undefined && {
      value,
      phrase: `limits.${name} allows ${formatAmount(name, value)}`,
      raise: `raise limits.${name} to ${enough}`,
    }
  );
}

/** The share for all of a machine's ranks. */
export function eachRank(job: Job, share: Share): Share {
  if (job.ranks === 1) return share;
  const least = share.least === undefined ? undefined : share.least * job.ranks;
  return { ...share, value: share.value * job.ranks, least, formula: `${share.formula} × ${job.ranks} ranks` };
}

/** How the number of live batches comes about. */
export function batchesFormula({ loader, batches, active, epoch, reforks }: Running): string {
  if (!active) return 'its last batch';
  if (loader.num_workers === 0) return plural(batches, 'batch', 'batches');
  if (batches > epoch) return `(an epoch of ${plural(epoch, 'batch', 'batches')} + 1)`;
  return `(${plural(loader.num_workers, 'worker')} × ${loader.prefetch_factor} prefetched + ${reforks ? 3 : 2})`;
}

/** What the shares add to the need, and to the floor. */
export function total(shares: Share[]): { value: number; least: number } {
  return { value: sum(shares, (share) => share.value), least: sum(shares, (share) => share.least ?? share.value) };
}
