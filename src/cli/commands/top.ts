import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, failure, TrainrunError } from '../../base/finding.js';
import { lookInside } from '../../launch/survey.js';
import { plan } from '../../sizing/plan.js';
import { type Amounts, WATCHED } from '../../watch/reading.js';
import { needsOf, Watcher } from '../../watch/watcher.js';
import { findContainer } from '../connection.js';
import type { Action, Context, EngineOptions } from '../context.js';
import { durationFlag } from '../flag-values.js';
import { loadJobIfAny } from '../load-job.js';
import { formatGauges } from '../output/gauges.js';

interface Options extends EngineOptions {
  interval?: string;
  once?: boolean;
}

export const top: Action<Options> = async (context, options, [name]) => {
  const { terminal } = context;
  const interval = durationFlag('--interval', options.interval) ?? 1;
  const { container, state, own } = await findContainer(context, options, name, { anyContainer: true, running: true });
  const inside = await lookInside(container, context.templates);
  if ('why' in inside) throw failure('unverified', `cannot look into ${state.name}: ${inside.why}`, '', EXIT.finding);

  const watcher = new Watcher(own ? expectedNeeds(context, options) : {});
  let drawn = 0;
  for (let sample = await inside.sampler.next(); sample; sample = await inside.sampler.next()) {
    const findings = watcher.add(sample);
    if (options.json) {
      const limits = Object.fromEntries(WATCHED.map((resource) => [resource, watcher.gauge(resource) ?? null]));
      terminal.json({ time: new Date().toISOString(), container: state.name, limits, findings }, { oneLine: true });
    } else {
      const lines = [state.name, ...formatGauges(terminal.out, watcher)].map((line) =>
        terminal.out.columns < 80 ? line.slice(0, terminal.out.columns) : line,
      );
      // Up over the last drawing, erasing each line.
      if (drawn > 0) terminal.out.write(terminal.out.supportsAnsi ? '\x1b[A\x1b[2K'.repeat(drawn) : '\n');
      terminal.report(findings, terminal.out);
      terminal.print(lines.join('\n'));
      drawn = lines.length;
    }
    if (options.once) return 0;
    await sleep(interval * 1000);
  }
  await container.waitForExit(1).catch(() => {});
  if ((await container.state())?.running)
    throw failure(
      'engine_lost',
      `lost sight of ${state.name}, which is still running`,
      'run trainrun top again',
      EXIT.engine,
    );
  terminal.remark('ended', `${state.name} has stopped`);
  return 0;
};

function expectedNeeds(context: Context, options: Options): Amounts {
  try {
    const job = loadJobIfAny(context, options)?.job;
    return job ? needsOf(plan(job)) : {};
  } catch (caught) {
    if (caught instanceof TrainrunError) return {}; // The gauges need no config.
    throw caught;
  }
}
