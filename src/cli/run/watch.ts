import { setTimeout as sleep } from 'node:timers/promises';
import { UNLIMITED } from '../../base/units.js';
import type { Job } from '../../config/job.js';
import type { Cause } from '../../diagnose/cause.js';
import { diagnose, exhaustedIn } from '../../diagnose/diagnose.js';
import { REMEDIES } from '../../diagnose/remedy.js';
import { LogScanner } from '../../diagnose/scanner.js';
import type { Inside } from '../../launch/survey.js';
import type { ContainerState } from '../../runtime/docker/container.js';
import type { Plan } from '../../sizing/plan.js';
import type { Amounts } from '../../watch/reading.js';
import { needsOf, Watcher } from '../../watch/watcher.js';
import type { Terminal } from '../output/terminal.js';

const INTERVAL_MS = 1000;
/** A job that dies at once should still leave a peak or two. */
const FIRST_INTERVAL_MS = 250;

/** Everything that is learnt about a job while it runs: its output and its use of each limit. */
export class Watch {
  readonly watcher: Watcher;
  private readonly scanner = new LogScanner();
  private heardAt = performance.now();

  constructor(
    private readonly terminal: Terminal,
    private readonly job: Job,
    private readonly plan: Plan,
  ) {
    this.watcher = new Watcher(needsOf(plan));
  }

  hear(data: Buffer): void {
    this.heardAt = performance.now();
    this.scanner.write(data);
  }

  /** Samples until the look inside is lost, warning as it goes. */
  async sample({ sampler, first }: Inside): Promise<void> {
    this.watcher.add(first);
    for (let wait = FIRST_INTERVAL_MS; ; wait = Math.min(2 * wait, INTERVAL_MS)) {
      await sleep(wait, undefined, { ref: false });
      const sample = await sampler.next();
      if (!sample) return;
      this.terminal.report(this.watcher.add(sample));
      const hangs = this.watcher.hang(exhaustedIn(this.scanner.hits()), (performance.now() - this.heardAt) / 1000);
      const fixOf = (code: string): string =>
        REMEDIES[code === 'shm_hang' ? 'shm' : 'nofile'].fix({
          job: this.job,
          plan: this.plan,
          limits: this.limits({}),
        });
      this.terminal.report(hangs.map((hang) => ({ ...hang, fix: `stop it, and ${fixOf(hang.code)}` })));
    }
  }

  causes({ exitCode, oomKilled, asked }: ContainerState): Cause[] {
    const { peaks, last } = this.watcher;
    const death = {
      exitCode,
      oomKilled: oomKilled || Boolean(last?.oomKills),
      refusedForks: last?.refusedForks,
      peaks,
    };
    return diagnose(this.scanner.hits(), { ...death, job: this.job, plan: this.plan, limits: this.limits(asked) });
  }

  private limits(asked: Amounts): Amounts {
    const seen = Object.entries(this.watcher.last?.limits ?? {}).filter(([, value]) => value !== undefined);
    return {
      ...asked,
      ...Object.fromEntries(seen.map(([name, value]) => [name, value === UNLIMITED ? undefined : value])),
    };
  }
}
