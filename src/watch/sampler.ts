import { parseReading, type Reading, type WatchedResource } from './reading.js';

/** Runs a line in a shell that has read templates/sample.sh. undefined: the shell has gone. */
export type Ask = (line: string) => Promise<string | undefined>;

export interface Sample {
  /** Seconds, on any steady clock. */
  time: number;
  reading: Reading;
  /** The resources that were read anew, and not carried over. */
  fresh: WatchedResource[];
}

const PARTS: Record<string, WatchedResource[]> = {
  usage: ['shm', 'memory', 'pids'],
  descriptors: ['nofile'],
  maps: ['maps'],
};

/** Counting 50,000 maps costs a thousand times what reading a cgroup does, so each part rests in proportion to its cost. */
const REST_PER_COST: Record<string, number> = { usage: 0, descriptors: 100, maps: 200 };
const LONGEST_REST = 60;

export class Sampler {
  private readonly texts = new Map<string, string>();
  private readonly due = new Map<string, number>();
  private readonly lastCost = new Map<string, number>();

  constructor(
    private readonly ask: Ask,
    private readonly now: () => number,
  ) {}

  /** The limits and the cheap figures, in one question, so that a short job can still be verified. */
  async first(): Promise<Sample | undefined> {
    const text = await this.ask('limits; echo =usage; usage');
    if (text === undefined) return undefined;
    const [limits = '', usage = ''] = text.split('=usage');
    this.texts.set('limits', limits).set('usage', usage);
    return this.sample(PARTS.usage ?? []);
  }

  async next(): Promise<Sample | undefined> {
    const fresh: WatchedResource[] = [];
    // The trip to a remote engine is no work for the container. The cheapest part shows how long it takes.
    let trip = 0;
    for (const [part, resources] of Object.entries(PARTS)) {
      const start = this.now();
      if (start < (this.due.get(part) ?? start)) continue;
      const text = await this.ask(part);
      if (text === undefined) return undefined;
      const took = this.now() - start;
      if (part === 'usage') trip = took;
      // One slow answer usually means a busy machine, so the lesser of two counts.
      const cost = Math.max(0, took - trip);
      const rest = Math.min(cost, this.lastCost.get(part) ?? 0) * (REST_PER_COST[part] ?? 0);
      this.lastCost.set(part, cost);
      this.due.set(part, start + Math.min(LONGEST_REST, rest));
      this.texts.set(part, text);
      fresh.push(...resources);
    }
    return this.sample(fresh);
  }

  private sample(fresh: WatchedResource[]): Sample {
    return { time: this.now(), reading: parseReading([...this.texts.values()].join('\n')), fresh };
  }
}
