import { randomBytes } from 'node:crypto';
import { EXIT, failure, TrainrunError, warning } from '../base/finding.js';
import { GiB, KiB, MiB, roundUp } from '../base/units.js';
import type { Draft } from '../config/draft.js';
import { draftData, provisionalJob } from '../config/draft.js';
import type { Host, Job } from '../config/job.js';
import { diagnose } from '../diagnose/diagnose.js';
import type { LogClue } from '../diagnose/scanner.js';
import { LogScanner } from '../diagnose/scanner.js';
import { probeFiles, probePath, REPORTS_FOLDER } from '../measure/delivery.js';
import type { Measurement } from '../measure/learn.js';
import { learn, progressOf } from '../measure/learn.js';
import { nothingSeen } from '../measure/nothing-seen.js';
import type { Reports } from '../measure/report.js';
import { ranksOf, reportsOf } from '../measure/report.js';
import { ignoreRuntimeError } from '../runtime/errors.js';
import type { Instance, InstanceState, LogReader, Sink } from '../runtime/runtime.js';
import { prepareImage, specToRun } from './image.js';
import { launch } from './launch.js';
import { isMeasureRun } from './records.js';
import { listRuns } from './runs.js';
import type { Session } from './session.js';
import { HeldSignals } from './signals.js';
export interface MeasureOptions {
  batches?: number | undefined;
  seconds?: number | undefined;
}

const USUAL_BATCHES = 100;
/** While kept tensors pile up, more batches tell a long window from a leak. */
const MOST_BATCHES = 400;
const USUAL_SECONDS = 300;
const POLL_SECONDS = 0.5;

/** Runs the job under the probe until enough has been seen, and removes its container whatever happens. */
export async function measureJob(session: Session, draft: Draft, options: MeasureOptions): Promise<Measurement> {
  const described = provisionalJob(draft);
  const job = withGenerousLimits(described, session.runtime.host);
  const resolved = specToRun(session, job, draft.secrets);
  const image = await prepareImage(session, resolved);
  const spec = {
    ...resolved,
    env: { ...resolved.env, PYTHONPATH: probePath(resolved.env.PYTHONPATH ?? image.env.PYTHONPATH) },
  };
  const writableMounts = job.mounts.filter((mount) => !mount.options.includes('ro')).map(({ source }) => source);
  session.emit({ type: 'measuring', command: job.command, writableMounts });

  await removeLeftovers(session);
  const held = new HeldSignals(session.signals);
  let instance: Instance | undefined;
  try {
    const { run, output } = await launch(session, {
      ...{ job, spec, held, input: 'none', force: true, surveyFirst: false, provisional: true, endsWithClient: true },
      run: `measure-${randomBytes(3).toString('hex')}`,
      settings: () => ({ remove: 'agreed' }),
      files: probeFiles(session.templates),
    });
    instance = run.instance;
    const script = listenTo(session, output);
    const { reports, state } = await observe(session, instance, options, held);
    const failed = !state.running && state.exitCode !== 0;
    const { tail, clues } = await script.finish();
    if (failed || ranksOf(reports).length === 0)
      session.emit({ type: 'script_failed', tail, causes: diagnose(clues, { oomKilled: state.oomKilled }) });
    if (ranksOf(reports).length === 0)
      throw new TrainrunError([nothingSeen(reports, state, options.seconds ?? USUAL_SECONDS)], EXIT.finding);

    const known = draftData(draft).loaders
      ? described.loaders.filter(({ sample }) => sample.some(({ bytes }) => bytes > 0))
      : [];
    const measured = learn(reports, known, { ended: !state.running && !failed, epochs: job.epochs });
    const crash = warning(
      'crashed',
      `the script failed with exit code ${state.exitCode}, so only what came before that was seen`,
      'its last output is above',
    );
    return failed ? { ...measured, findings: [crash, ...measured.findings] } : measured;
  } finally {
    await Promise.resolve(instance?.remove({ force: true })).finally(held.release);
  }
}

/** The job with limits that no loader is likely to meet, and no ports to take from a run that is in progress. */
function withGenerousLimits(job: Job, { memory = 16 * GiB }: Host): Job {
  const shm = roundUp(Math.max(GiB, memory * 0.75), MiB);
  return { ...job, ports: [], ipc: 'private', limits: { shm, nofile: 524_288, memlock: job.limits.memlock } };
}

function listenTo(session: Session, output: LogReader): { finish(): Promise<{ tail: string; clues: LogClue[] }> } {
  const [scanner, stop] = [new LogScanner(), new AbortController()];
  let tail = Buffer.alloc(0);
  const sink: Sink = (_, data, time) => {
    scanner.write(data, time);
    tail = Buffer.concat([tail, data]).subarray(-4 * KiB);
    return void session.emit({ type: 'script_output', data });
  };
  const followed = output.read(sink, { follow: true, signal: stop.signal }).catch(ignoreRuntimeError);
  return {
    async finish() {
      stop.abort();
      await followed;
      await output.read(sink).catch(ignoreRuntimeError);
      return { tail: tail.toString(), clues: scanner.clues() };
    },
  };
}

async function observe(
  session: Session,
  instance: Instance,
  options: MeasureOptions,
  held: HeldSignals,
): Promise<{ reports: Reports; state: InstanceState }> {
  const { clock } = session;
  const deadline = clock.now() + (options.seconds ?? USUAL_SECONDS) * 1000;
  try {
    for (let reports = reportsOf(new Map()); ; ) {
      await clock.sleep(POLL_SECONDS);
      held.throwIfSignalled('the script was stopped and its container removed');
      const state = await instance.state();
      if (!state) throw failure('removed', "something else removed the script's container", '', EXIT.engine);
      // A report can be replaced in the middle of being read; the next turn gets it.
      const files = await instance.readFolder(REPORTS_FOLDER).catch(ignoreRuntimeError);
      if (files) reports = reportsOf(files);
      const { batches, undecided } = progressOf(reports);
      const wanted = options.batches ?? (undecided ? MOST_BATCHES : USUAL_BATCHES);
      session.emit({ type: 'measure_progress', batches, wanted });
      if (batches >= wanted || !state.running || clock.now() > deadline) return { reports, state };
    }
  } finally {
    session.emit({ type: 'measure_done' });
  }
}

/** What an earlier measure left when it was killed. */
async function removeLeftovers(session: Session): Promise<void> {
  for (const run of (await listRuns(session)).runs)
    if (isMeasureRun(run) && run.status === 'exited') await run.instance.remove();
}
