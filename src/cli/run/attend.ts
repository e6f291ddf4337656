import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, errorCode, messageOf, warning } from '../../base/finding.js';
import type { Job } from '../../config/job.js';
import type { Cause } from '../../diagnose/cause.js';
import { MAIN } from '../../launch/project.js';
import { type Inside, lookInside } from '../../launch/survey.js';
import { type Ending, type Following, follow } from '../../runtime/docker/follow.js';
import type { Plan } from '../../sizing/plan.js';
import type { Context } from '../context.js';
import { formatCauses } from '../output/causes.js';
import { formatPeaks } from '../output/gauges.js';
import { OutputClosed } from '../output/output.js';
import { exitCodeOf, onSignals, type Signal } from './signals.js';
import { linkInput, passThrough } from './streams.js';
import { Watch } from './watch.js';

export interface Attendance extends Pick<Following, 'container' | 'lastState'> {
  stream: Duplex;
  run: string;
  job: Job;
  plan: Plan;
  /** The job has a terminal; and it takes our input. */
  tty: boolean;
  input: boolean;
  /** This process started the job, so Ctrl-C stops it. Otherwise Ctrl-C only detaches. */
  owner: boolean;
  json: boolean;
  /** The first look inside, which may reject to stop everything. */
  look: () => Promise<Inside | undefined>;
  /** A signal that came while the job was starting. */
  pending?: Signal | undefined;
}

export interface Outcome {
  exitCode: number;
  /** The job has ended; otherwise it runs on without us. */
  ended: boolean;
  causes: Cause[];
  peaks: Watch['watcher']['peaks'];
}

/** Stays with a running job: passes its output on, watches its limits, and explains its end. */
export async function attend(context: Context, attendance: Attendance): Promise<Outcome> {
  const { terminal } = context;
  const { container, stream, run, tty, owner } = attendance;
  const watch = new Watch(terminal, attendance.job, attendance.plan);
  const pass = passThrough(attendance.json ? terminal.err : terminal.out, terminal.err);

  let detach: (exitCode: number) => void = () => {};
  const detached = new Promise<number>((resolve) => {
    detach = resolve;
  });
  let interrupts = 0;
  const onSignal = (signal: Signal): void => {
    if (signal !== 'SIGINT' || !owner || ++interrupts > 2) {
      detach(exitCodeOf(signal));
      return;
    }
    terminal.remark(
      interrupts === 1 ? 'stopping' : 'killing',
      interrupts === 1 ? 'asked the job to stop; Ctrl-C again kills it' : run,
    );
    (interrupts === 1 ? container.stop() : container.kill()).catch((caught) =>
      terminal.report([warning('engine', messageOf(caught), '')]),
    );
  };
  const release = onSignals(onSignal);
  if (attendance.pending) onSignal(attendance.pending);

  let unlink = (): void => {};
  let over = false;
  const looked = attendance.look();
  // A remark in the middle of a shell's prompt would garble it.
  const followed = (tty ? looked : Promise.resolve()).then(() => {
    if (attendance.input)
      unlink = linkInput(stream, tty ? (columns, rows) => container.resize(columns, rows) : undefined);
    const sink = (channel: 'stdout' | 'stderr', data: Buffer): Promise<void> | undefined => {
      watch.hear(data);
      return pass(channel, data)?.catch((caught) =>
        detach(caught instanceof OutputClosed && errorCode(caught.cause) === 'EPIPE' ? EXIT.closedPipe : EXIT.usage),
      );
    };
    return follow({ ...attendance, sink, report: (finding) => terminal.report([finding]) });
  });
  const sampled = looked.then(async (first) => {
    // An engine that restarts takes the look inside with it.
    for (let inside = first, failures = 0; first && !over && failures < 3; ) {
      if (inside) await watch.sample(inside);
      await sleep(5000, undefined, { ref: false });
      const again = over ? undefined : await lookInside(container, context.templates);
      inside = again && 'sampler' in again ? again : undefined;
      failures = inside ? 0 : failures + 1;
    }
  });
  sampled.catch(() => {}); // A failed verification is thrown below.

  let result: Ending | number;
  try {
    result = await Promise.race([Promise.all([followed, looked]).then(([ending]) => ending), detached]);
  } finally {
    over = true;
    unlink();
    release();
  }
  const { peaks } = watch.watcher;
  if (typeof result !== 'number')
    return { ended: true, peaks, ...explain(context, attendance, watch, result, interrupts > 0) };
  const name = run === MAIN ? '' : ` ${run}`;
  const why = result === EXIT.closedPipe || result === EXIT.usage ? 'the output can no longer be written. ' : '';
  terminal.remark(
    'detached',
    `${why}trainrun did not stop the job: trainrun up${name && ` --name${name}`} reattaches, and trainrun down${name} stops it`,
  );
  return { exitCode: result, ended: false, causes: [], peaks };
}

function explain(
  { terminal }: Context,
  { tty, input }: Attendance,
  watch: Watch,
  { state, engineWasAway }: Ending,
  interrupted: boolean,
): Pick<Outcome, 'exitCode' | 'causes'> {
  const { exitCode } = state;
  if (tty && input) return { exitCode, causes: [] };
  if (watch.watcher.last) terminal.remark('peaks', formatPeaks(watch.watcher));
  if (interrupted) {
    terminal.remark('stopped', `the job ended with exit code ${exitCode}`);
    return { exitCode: EXIT.cancelled, causes: [] };
  }
  const causes = watch
    .causes(state)
    .filter(({ cause, confidence }) => exitCode !== 0 || (cause === 'oom' && confidence === 'certain'));
  if (exitCode !== 0)
    terminal.remark(
      'failed',
      `exit code ${exitCode}${engineWasAway ? '. The engine was away before that, and its restart may be what ended the job' : ''}`,
    );
  if (causes.length > 0) terminal.err.write(`${formatCauses(terminal.err, causes)}\n`);
  return { exitCode, causes };
}
