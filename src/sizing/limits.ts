import { failure } from '../base/finding.js';
import { sum, UNLIMITED } from '../base/units.js';
import type { Job } from '../job/job.js';
import { type Load, leanScenes, worstScenes } from './load.js';
import {
  type Ceiling,
  largestOf,
  RESOURCE_NAMES,
  type Resource,
  type ResourceName,
  type Term,
  TITLES,
  total,
} from './resource.js';
import { maps } from './resources/maps.js';
import { memlock } from './resources/memlock.js';
import { memory } from './resources/memory.js';
import { nofile } from './resources/nofile.js';
import { pids } from './resources/pids.js';
import { pinned } from './resources/pinned.js';
import { shm } from './resources/shm.js';

export const RESOURCES: Record<ResourceName, Resource> = { shm, nofile, maps, memory, pinned, memlock, pids };

/** Bytes or counts. */
export interface Limit {
  /** The tight upper bound on what the job uses. */
  need: number;
  /** Below this the job is bound to fail. */
  floor: number;
  /** What the engine is asked for: null for no limit, -1 for unlimited. */
  grant: number | null;
  /** They add up to the need. */
  terms: Term[];
}

export type Limits = Record<ResourceName, Limit> & { nofile: { grant: number } };

/** Needs are refused past this, well before arithmetic on them stops being exact. */
const ABSURD = 2 ** 50;

export function limitsOf(job: Job, loads: Load[]): Limits {
  const [worst, lean] = [worstScenes(job, loads), leanScenes(job, loads)];
  const entries = RESOURCE_NAMES.map((name): [ResourceName, Limit] => {
    const resource = RESOURCES[name];
    const candidates = worst.map((scene) =>
      resource
        .shares(scene)
        .filter((share) => share.value !== 0)
        .map(({ label, value, formula, derived, assumed }) => ({
          label,
          value: Math.ceil(value),
          formula,
          ...(derived && { derived }),
          ...(assumed && { assumed }),
        })),
    );
    const totalOf = (terms: Term[]): number => sum(terms, (term) => term.value);
    const terms = candidates.reduce((fullest, next) => (totalOf(next) > totalOf(fullest) ? next : fullest));
    const need = totalOf(terms);
    if (!(need < ABSURD)) throw tooLarge(name, terms);
    const floor = Math.max(...lean.map((scene) => total(resource.shares(scene)).least));
    return [name, { need, floor: Math.min(need, Math.floor(floor)), grant: resource.grant(need, job), terms }];
  });
  return Object.fromEntries(entries) as Limits;
}

/** The lowest ceiling that the config or the host puts on a resource. */
export function ceilingOf(name: ResourceName, need: number, job: Job): Ceiling | undefined {
  const ceilings = RESOURCES[name]
    .ceilings(need, job)
    .filter((ceiling): ceiling is Ceiling => ceiling && ceiling.value !== UNLIMITED);
  return ceilings.toSorted((a, b) => a.value - b.value)[0];
}

function tooLarge(name: ResourceName, terms: Term[]): Error {
  const largest = largestOf(terms)?.label;
  return failure(
    'too_large',
    `the job's ${TITLES[name]} would be beyond any machine (${largest})`,
    'check the sample, batch_size, num_workers, samples and keep',
  );
}
