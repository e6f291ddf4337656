import { randomBytes } from 'node:crypto';
import type { Finding } from '../base/finding.js';
import { EXIT, failure, info, TrainrunError, warning } from '../base/finding.js';
import { GiB, KiB, MiB, roundUp } from '../base/units.js';
import { listOf, plural } from '../base/words.js';
import type { Draft } from '../config/draft.js';
import { provisionalJob } from '../config/draft.js';
import { type Amounts, type Host, isCluster, type Job } from '../config/job.js';
import { diagnose } from '../diagnose/diagnose.js';
import type { LogClue } from '../diagnose/scanner.js';
import { LogScanner } from '../diagnose/scanner.js';
import type { Measurement } from '../measure/learn.js';
import { measurementOf } from '../measure/measurement.js';
import { nothingSeen } from '../measure/nothing-seen.js';
import { batchesSeen, Progress } from '../measure/progress.js';
import type { Reports } from '../measure/report.js';
import { ranksOf, reportsOf } from '../measure/report.js';
import { ignoreRuntimeError } from '../runtime/errors.js';
import type { Instance, InstanceState, LogReader, Sink } from '../runtime/runtime.js';
import { Watcher } from '../watch/watcher.js';
import { prepareImage, specToRun } from './image.js';
import { containerName } from './labels.js';
import { launch } from './launch.js';
import { probeEnv, probeStartup, REPORTS_FOLDER } from './probe.js';
import { waitInQueue } from './queue.js';
import { lineSink, recorderScript } from './recorder.js';
import { isMeasureRun } from './records.js';
import { listRuns } from './runs.js';
import type { SafeMounts } from './safe-mounts.js';
import { safeMounts } from './safe-mounts.js';
import type { Session } from './session.js';
import { report } from './session.js';
import { HeldSignals } from './signals.js';

export interface MeasureOptions {
  /** Stop after so many, and cut no epoch short. */
  batches?: number | undefined;
  seconds?: number | undefined;
  /** The script really writes to its mounts. */
  liveMounts?: boolean | undefined;
}

const USUAL_SECONDS = 300;
const POLL_SECONDS = 0.5;
const SAMPLE_SECONDS = 0.1;
const MOST_FILES_NAMED = 8;

/** Runs the job under the probe until enough has been seen, and removes its container whatever happens. */
export async function measureJob(session: Session, draft: Draft, options: MeasureOptions): Promise<Measurement> {
  const { runtime } = session;
  const job = withGenerousLimits(provisionalJob(draft), runtime.host);
  const resolved = specToRun(session, job, draft.secrets);
  const image = await prepareImage(session, resolved);
  const writableMounts = job.mounts.filter((mount) => !mount.options.includes('ro')).map(({ source }) => source);
  session.emit({ type: 'measuring', command: job.command, writableMounts, live: options.liveMounts ?? false });
  await checkOtherRuns(session);

  const run = `measure-${randomBytes(3).toString('hex')}`;
  const held = new HeldSignals(session.signals);
  let [instance, safe]: [Instance?, SafeMounts?] = [];
  try {
    if (!options.liveMounts)
      safe = await safeMounts(session, containerName(session.project, job.name, run), resolved, job);
    report(session, ...(safe?.findings ?? []));
    const { mounts } = safe ?? resolved;
    const launched = await launch(session, {
      ...{ job, run, held, input: 'none', force: true, surveyFirst: false, provisional: true },
      trial: { seconds: options.seconds ?? USUAL_SECONDS, mayWrite: options.liveMounts ?? false },
      spec: { ...resolved, mounts, env: probeEnv(resolved, image) },
      settings: () => ({ remove: 'agreed' }),
      ...probeStartup(session.templates, { shortens: options.batches === undefined, guard: job.guard }),
    });
    instance = launched.run.instance;
    if (isCluster(runtime.kind)) {
      await waitInQueue(session, instance, { deliver: launched.deliver, isDetached: false, pending: held.pending });
      held.throwIfSignalled('the job was taken out of the queue');
    }
    const output = listenTo(session, launched.output);
    const { reports, peaks, state } = await observe(session, instance, options, held);
    await instance.kill();
    if (isCluster(runtime.kind)) await instance.waitForExit(runtime.timeoutSeconds);

    const failed = !state.running && state.exitCode !== 0;
    const { tail, clues } = await output.finish();
    const unusable =
      ranksOf(reports).length === 0 && nothingSeen(reports, peaks, state, options.seconds ?? USUAL_SECONDS);
    if (failed || unusable)
      session.emit({
        type: 'script_failed',
        tail,
        causes: diagnose(clues, { oomKilled: state.oomKilled, platform: runtime.host.platform }),
      });
    const writes = writesFinding((await safe?.written()) ?? []);
    if (unusable) throw new TrainrunError([unusable, ...(writes ? [writes] : [])], EXIT.finding);

    const measured = measurementOf(draft, { reports, peaks, ended: !state.running && !failed });
    const notes = [
      failed && crashFinding(reports, state),
      peaks.memory === undefined &&
        warning(
          'not_watched',
          "the container's own use of RAM could not be read, so that need rests on the loaders alone",
          '',
        ),
      writes,
    ].filter((note) => note !== false);
    return { ...measured, findings: [...notes, ...measured.findings] };
  } finally {
    await Promise.resolve(instance?.remove({ force: true }))
      .then(() => safe?.remove())
      .finally(held.release);
  }
}

function crashFinding(reports: Reports, { exitCode }: InstanceState): Finding {
  const wasCut = reports.processes.some(({ loaders }) => loaders.some(({ cut }) => cut));
  return warning(
    'crashed',
    `the script failed with exit code ${exitCode}, so only what came before that was seen`,
    `its last output is above${wasCut ? '. If a short epoch is what broke it, --batches N cuts none' : ''}`,
  );
}

function writesFinding(paths: string[]): Finding | false {
  const files = paths.filter((path) => !path.includes('/__pycache__/'));
  const more = files.length > MOST_FILES_NAMED ? `, and ${plural(files.length - MOST_FILES_NAMED, 'more file')}` : '';
  const names = files.slice(0, MOST_FILES_NAMED).join(', ');
  return (
    files.length > 0 && info('writes_dropped', `the script wrote ${names}${more}. The real files did not change`, '')
  );
}

/** The job with limits that no loader is likely to meet, and no ports to take from a run that is in progress. */
function withGenerousLimits(job: Job, { memory = 16 * GiB }: Host): Job {
  const shm = roundUp(Math.max(GiB, memory * 0.75), MiB);
  // On a cluster, a known model_memory would bring a memory limit.
  return {
    ...job,
    model_memory: undefined,
    ports: [],
    ipc: 'private',
    limits: { shm, nofile: 524_288, memlock: job.limits.memlock },
  };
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
): Promise<{ reports: Reports; peaks: Amounts; state: InstanceState }> {
  const { clock, templates } = session;
  const [start, watcher, progress, stop] = [clock.now(), new Watcher(), new Progress(), new AbortController()];
  const samples = lineSink(start, (line) => line.type === 'sample' && watcher.take(line.sample));
  const sampling = instance
    .observe(recorderScript(templates, SAMPLE_SECONDS), samples, stop.signal)
    .catch(ignoreRuntimeError);
  try {
    for (let reports = reportsOf(new Map()); ; ) {
      await clock.sleep(POLL_SECONDS);
      held.throwIfSignalled('the script was stopped and its container removed');
      const state = await instance.state();
      if (!state) throw failure('removed', "something else removed the script's container", '', EXIT.engine);
      // A report can be replaced in the middle of being read; the next turn gets it.
      const files = await instance.readFolder(REPORTS_FOLDER).catch(ignoreRuntimeError);
      const hadFailed = reports.failure;
      if (files) reports = reportsOf(files);
      if (reports.failure && !hadFailed)
        report(session, warning('probe', `the probe failed (${reports.failure}), so it may see no DataLoader`, ''));

      const [seconds, batches, { peaks }] = [(clock.now() - start) / 1000, batchesSeen(reports), watcher];
      session.emit({ type: 'measure_progress', batches, wanted: options.batches ?? Math.max(100, batches + 50) });
      // Whoever gives a time means to wait for a loader that long.
      const isQuiet = progress.isDone(reports, peaks, seconds) && (batches > 0 || options.seconds === undefined);
      const isDone = options.batches === undefined ? isQuiet : batches >= options.batches;
      if (isDone || !state.running || seconds > (options.seconds ?? USUAL_SECONDS)) return { reports, peaks, state };
    }
  } finally {
    stop.abort();
    await sampling;
    session.emit({ type: 'measure_done' });
  }
}

/** Warns of a live run, and removes what an earlier measure left when it was killed. */
async function checkOtherRuns(session: Session): Promise<void> {
  const { runs } = await listRuns(session);
  for (const run of runs) if (isMeasureRun(run) && run.status === 'exited') await run.instance.remove();
  const live = runs.filter((run) => run.status === 'running' && !isMeasureRun(run)).map(({ run }) => run);
  if (live.length === 0) return;
  const message = `${listOf(live)} of this project ${live.length > 1 ? 'are' : 'is'} running, and the measurement will compete for RAM and GPU memory`;
  report(session, warning('live_run', message, 'it starts in 5 seconds; Ctrl-C cancels it'));
  await session.clock.sleep(5);
}
