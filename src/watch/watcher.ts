import { type Finding, warning } from '../base/finding.js';
import { formatDuration } from '../base/units.js';
import type { Plan } from '../sizing/plan.js';
import { CLONE_FIX } from '../sizing/resource.js';
import { formatAmount, titleOf } from '../sizing/resources.js';
import { type Amounts, ceilingIn, type Reading, WATCHED, type WatchedResource } from './reading.js';
import type { Sample } from './sampler.js';
import { Trend } from './trend.js';

export interface Gauge {
  used: number;
  /** null: nothing limits it. */
  limit: number | null;
  peak: number;
  /** Per second, while it climbs steadily. */
  growth: number | null;
  seconds_left: number | null;
}

const NEAR = 0.9;
const STEADY_SECONDS = 12;
/** Loading a model also raises memory steadily, so far from the limit it takes longer to be a leak. */
const STEADY_MEMORY_SECONDS = 240;
const HORIZON_SECONDS = 7 * 86_400;
const HUNG_SECONDS = 8;

const KEPT = 'the loop probably keeps tensors from its batches';
const CLIMBS: Record<WatchedResource, [subject: string, why: string, fix: string]> = {
  shm: ['/dev/shm use grows', KEPT, CLONE_FIX],
  nofile: ['descriptors grow', KEPT, CLONE_FIX],
  maps: ['memory maps grow', KEPT, CLONE_FIX],
  memory: [
    'RAM use grows',
    'something is kept from every step',
    'look for a list of batches, outputs or losses that is never emptied',
  ],
  pids: [
    'tasks grow',
    'workers or threads are started and never ended',
    'look for iterators or pools that are made at every step',
  ],
};

/** Turns samples into peaks, and into warnings that are each given once. */
export class Watcher {
  readonly trends = Object.fromEntries(WATCHED.map((name) => [name, new Trend()])) as Record<WatchedResource, Trend>;
  readonly peaks: Amounts = {};
  last: Reading | undefined;
  private readonly said = new Set<string>();
  private busyAt = 0;
  /** When kept tensors were said to run out of something. */
  private keptEnd = Number.POSITIVE_INFINITY;
  private time = 0;

  /** `needs`: use up to these is a queue filling, or something else that the plan expects. */
  constructor(private readonly needs: Amounts = {}) {}

  add({ time, reading, fresh }: Sample): Finding[] {
    const cpuSeconds = reading.cpuSeconds ?? time;
    // The watch itself costs a little, so anything under a twentieth of a core is idle.
    if (cpuSeconds - (this.last?.cpuSeconds ?? Number.NEGATIVE_INFINITY) > (time - this.time) / 20) this.busyAt = time;
    [this.last, this.time] = [reading, time];
    for (const name of fresh) {
      const used = reading.used[name];
      if (used === undefined) continue;
      this.trends[name].add(time, used);
      this.peaks[name] = Math.max(used, this.peaks[name] ?? 0);
    }
    const soonestFirst = fresh.toSorted(
      (a, b) => (this.gauge(a)?.seconds_left ?? HORIZON_SECONDS) - (this.gauge(b)?.seconds_left ?? HORIZON_SECONDS),
    );
    return soonestFirst.flatMap((name) => this.warningsOn(name));
  }

  gauge(name: WatchedResource): Gauge | undefined {
    const used = this.last?.used[name];
    if (!this.last || used === undefined) return undefined;
    const limit = ceilingIn(this.last, name) ?? null;
    const need = this.needs[name] ?? 0;
    const expected = used <= need && need <= (limit ?? need);
    const patient = name === 'memory' && used < (limit ?? Number.POSITIVE_INFINITY) / 2;
    const growth = expected
      ? null
      : (this.trends[name].steadyRate(patient ? STEADY_MEMORY_SECONDS : STEADY_SECONDS) ?? null);
    const left = growth === null || limit === null ? null : Math.max(0, Math.round((limit - used) / growth));
    return { used, limit, peak: this.peaks[name] ?? used, growth, seconds_left: left };
  }

  /** A failed allocation in a worker's sending thread loses the batch, and the loop then waits for it for ever. */
  hang(named: WatchedResource | undefined, silentSeconds: number): Finding[] {
    const idle = this.time - this.busyAt >= HUNG_SECONDS;
    const full = (['shm', 'nofile'] as const).find((name) => isNear(this.gauge(name), 0.98));
    const name = named ?? (idle ? full : undefined);
    if (!name || silentSeconds < HUNG_SECONDS * (idle ? 1 : 4)) return [];
    const message = `the job looks hung: ${titleOf(name)} ran out, and it has been silent for ${formatDuration(silentSeconds)}. A loader waits for ever for a batch that a worker could not send`;
    return this.once('hang', warning(`${name}_hang`, message, ''));
  }

  private warningsOn(name: WatchedResource): Finding[] {
    const gauge = this.gauge(name);
    if (!gauge?.limit) return [];
    if (isNear(gauge, NEAR)) {
      const message = `${titleOf(name)}: ${formatAmount(name, gauge.used)} of ${formatAmount(name, gauge.limit)} in use`;
      return this.once(
        `${name} near`,
        warning(`${name}_near`, message, 'save a checkpoint; trainrun measure shows what the job needs'),
      );
    }
    if (gauge.growth === null || gauge.seconds_left === null || gauge.seconds_left > HORIZON_SECONDS) return [];
    const [subject, why, fix] = CLIMBS[name];
    const [unit, seconds] =
      gauge.growth >= 1 ? ['second', 1] : gauge.growth >= 1 / 60 ? ['minute', 60] : ['hour', 3600];
    const runs = subject.endsWith('grows') ? 'runs' : 'run';
    const message = `${subject} by ${formatAmount(name, gauge.growth * seconds)} ${unit === 'hour' ? 'an' : 'a'} ${unit} and ${runs} out in about ${formatDuration(gauge.seconds_left)}: ${why}`;
    // One kept tensor costs a descriptor, a mapping and a page. Only a much closer end is news.
    const kept = why === KEPT;
    if (kept && this.keptEnd - this.time < 4 * gauge.seconds_left) return [];
    const findings = this.once(`${name} leak`, warning(`${name}_leak`, message, fix));
    if (kept && findings.length > 0) this.keptEnd = this.time + gauge.seconds_left;
    return findings;
  }

  private once(key: string, finding: Finding): Finding[] {
    if (this.said.has(key)) return [];
    this.said.add(key);
    return [finding];
  }
}

export function needsOf({ limits }: Plan): Amounts {
  return Object.fromEntries(WATCHED.map((name) => [name, limits[name].need]));
}

function isNear(gauge: Gauge | undefined, share: number): boolean {
  return Boolean(gauge?.limit && gauge.used >= share * gauge.limit);
}
