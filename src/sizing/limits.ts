import { failure } from '../base/finding.js';
import { sum, UNLIMITED } from '../base/units.js';
import type { Job, LimitName } from '../config/job.js';
import type { Snapshot } from './pipeline.js';
import { minimalSnapshots, type Pipeline, peakSnapshots } from './pipeline.js';
import { recommendedLimit } from './recommend.js';
import { type Ceiling, largestOf, type Term, total } from './resource.js';
import type { ResourceName } from './resources.js';
import { configValue, formatAmount, isLimitName, RESOURCE_NAMES, RESOURCES, titleOf } from './resources.js';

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
const MOST_TRIED = 4;

export function limitsOf(job: Job, pipelines: Pipeline[]): Limits {
  const entries = RESOURCE_NAMES.map((name): [ResourceName, Limit] => {
    const resource = RESOURCES[name];
    const fullest = fullestOf(job, pipelines, name);
    const [worst, lean] = [peakSnapshots(job, pipelines, fullest), minimalSnapshots(job, pipelines, fullest)];
    const candidates = worst.map((snapshot) =>
      resource
        .terms(snapshot)
        .filter((term) => term.value !== 0)
        .map(({ label, value, formula, derived, assumed, kind }) => ({
          label,
          value: Math.ceil(value),
          formula,
          ...(derived && { derived }),
          ...(assumed && { assumed }),
          ...(kind && { kind }),
        })),
    );
    const totalOf = (terms: Term[]): number => sum(terms, (term) => term.value);
    const terms = candidates.reduce((most, next) => (totalOf(next) > totalOf(most) ? next : most));
    const need = totalOf(terms);
    if (!(need < ABSURD)) throw tooLarge(name, terms);
    const floor = Math.max(...lean.map((snapshot) => total(resource.terms(snapshot)).least));
    return [
      name,
      { need, floor: Math.min(need, Math.floor(floor)), grant: resource.grant?.(need, job) ?? null, terms },
    ];
  });
  const limits = Object.fromEntries(entries) as Limits;
  limits.cpus.grant = job.cpus ?? null;
  // A size reserves nothing, and saves the run where the guard has to step aside.
  if (job.guard) limits.shm.grant = limitsOf({ ...job, guard: false }, pipelines).shm.grant;
  return limits;
}

/** The loaders whose turn to run may be the job's fullest moment. Trying every one against every other would be quadratic. */
function fullestOf(job: Job, pipelines: Pipeline[], name: ResourceName): Pipeline[] {
  if (pipelines.length <= 2 * MOST_TRIED) return pipelines;
  const gains = pipelines.map((pipeline) => {
    const totalWith = (snapshots: Snapshot[]): { value: number; least: number } =>
      total(snapshots.flatMap((snapshot) => RESOURCES[name].terms(snapshot)));
    const alone = { ...job, overlap: false };
    const other = { ...pipeline, loader: { ...pipeline.loader, num_workers: 0 }, parts: [] };
    const gainIn = (snapshotsOf: typeof peakSnapshots, part: 'value' | 'least'): number =>
      totalWith(snapshotsOf(alone, [pipeline, other], [pipeline]))[part] -
      totalWith(snapshotsOf(alone, [pipeline, other], [other]))[part];
    return { pipeline, need: gainIn(peakSnapshots, 'value'), floor: gainIn(minimalSnapshots, 'least') };
  });
  const top = (key: 'need' | 'floor'): Pipeline[] =>
    gains
      .toSorted((a, b) => b[key] - a[key])
      .slice(0, MOST_TRIED)
      .map(({ pipeline }) => pipeline);
  const chosen = new Set([...top('need'), ...top('floor')]);
  return pipelines.filter((pipeline) => chosen.has(pipeline));
}

/** The lowest ceiling that the config or the host puts on a resource. */
export function ceilingOf(name: ResourceName, need: number, job: Job): Ceiling | undefined {
  const ceilings = [
    isLimitName(name) && fixedCeiling(name, need, job),
    ...(RESOURCES[name].hostCeilings?.(need, job) ?? []),
  ];
  return ceilings
    .filter((ceiling): ceiling is Ceiling => ceiling && ceiling.value !== UNLIMITED)
    .toSorted((a, b) => a.value - b.value)[0];
}

function fixedCeiling(name: LimitName, need: number, job: Job): Ceiling | false {
  const value = job.limits[name];
  if (value === undefined || RESOURCES[name].appliesTo?.(job) === false) return false;
  return {
    value,
    phrase: `limits.${name} allows ${formatAmount(name, value)}`,
    raise: `raise limits.${name} to ${configValue(name, recommendedLimit(name, { need }))}`,
  };
}

function tooLarge(name: ResourceName, terms: Term[]): Error {
  const largest = largestOf(terms)?.label;
  return failure(
    'too_large',
    `the job's ${titleOf(name)} would be beyond any machine (${largest})`,
    'check the sample, batch_size, num_workers, samples and keep',
  );
}
