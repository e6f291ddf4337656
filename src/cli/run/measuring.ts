import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, error, type Finding, failure, TrainrunError, warning } from '../../base/finding.js';
import { formatDuration, GiB, KiB, MiB, roundUp } from '../../base/units.js';
import { plural, printable } from '../../base/words.js';
import { formatCommand } from '../../config/command.js';
import type { Draft } from '../../config/draft.js';
import { draftData, provisionalJob } from '../../config/draft.js';
import type { Job } from '../../config/job.js';
import { diagnose } from '../../diagnose/diagnose.js';
import { LogScanner } from '../../diagnose/scanner.js';
import { containerName, labelsFor, type Project, projectOf, runsOf } from '../../launch/project.js';
import { probeArchive, probePath, REPORTS_FOLDER, readReports } from '../../measure/delivery.js';
import { learn, type Measurement, progressOf } from '../../measure/learn.js';
import { type Reports, ranksOf, reportsOf } from '../../measure/report.js';
import { Container, type ContainerState } from '../../runtime/docker/container.js';
import type { Engine } from '../../runtime/docker/engine.js';
import { pump } from '../../runtime/docker/frames.js';
import { Shell } from '../../runtime/docker/shell.js';
import type { Context } from '../context.js';
import { formatCauses } from '../output/causes.js';
import { progress } from '../output/progress.js';
import { ensureImage, specToRun } from './image.js';
import { launch } from './launch.js';
import { exitCodeOf, HeldSignals } from './signals.js';

export interface Limits {
  batches?: number | undefined;
  seconds?: number | undefined;
  verbose?: boolean | undefined;
}

const USUAL_BATCHES = 100;
/** While kept tensors pile up, more batches tell a long window from a leak. */
const MOST_BATCHES = 400;
const USUAL_SECONDS = 300;
const POLL_MS = 500;

/** Runs the job under the probe until enough has been seen, and removes its container whatever happens. */
export async function measureJob(context: Context, engine: Engine, draft: Draft, limits: Limits): Promise<Measurement> {
  const { terminal, templates } = context;
  const described = provisionalJob(draft);
  const job = roomy(described, engine);
  const project = projectOf(draft.path);
  const resolved = specToRun(context, engine, project, job, draft.secrets);
  const image = await ensureImage(context, engine, project, resolved);
  const pythonPath =
    resolved.env.PYTHONPATH ?? image.env.find((entry) => entry.startsWith('PYTHONPATH='))?.slice('PYTHONPATH='.length);
  const spec = { ...resolved, env: { ...resolved.env, PYTHONPATH: probePath(pythonPath) } };

  const writable = job.mounts.filter(({ options }) => !options.includes('ro')).map(({ source }) => source);
  terminal.remark(
    'note',
    `your script really runs now, briefly: ${formatCommand(job.command ?? []) || "the image's command"}\nit can write to its mounts${writable.length > 0 ? ` (${writable.join(', ')})` : ', though it has no writable one'}, and use the network`,
  );

  await removeLeftovers(engine, project);
  const run = `measure-${randomBytes(3).toString('hex')}`;
  const name = containerName(project, job.name, run);
  const held = new HeldSignals();
  // The plan is provisional, so only the engine's own warnings are worth showing.
  const quiet = (findings: Finding[]): void => terminal.report(findings.filter(({ code }) => code === 'engine'));
  const beforeStart = async (created: Container): Promise<void> =>
    created.putArchive('/', await probeArchive(templates));
  const request = {
    site: { engine, templates, image: spec.image },
    job,
    spec,
    name,
    held,
    beforeStart,
    attach: true,
    force: true,
    surveyFirst: false,
  };
  const { container, stream } = await launch(quiet, {
    ...request,
    create: { labels: labelsFor(project, run, name) },
  }).catch((caught) => {
    held.release();
    throw caught;
  });

  const output = { tail: Buffer.alloc(0), scanner: new LogScanner() };
  const pumped =
    stream &&
    pump(stream, false, (_, data) => {
      output.scanner.write(data);
      output.tail = Buffer.concat([output.tail, data]).subarray(-4 * KiB);
      if (limits.verbose) terminal.err.write(data.toString());
      return undefined;
    }).catch(() => {});
  try {
    // Should trainrun be killed, this shell's input closes, and it takes the script down.
    await Shell.open(container, "trap 'kill -9 -1' EXIT").catch(() => {});
    const { reports, state } = await observe(context, container, limits, held);
    if (!state.running) await Promise.race([pumped, sleep(1000)]);
    const failed = !state.running && state.exitCode !== 0;
    if (failed || ranksOf(reports).length === 0) {
      const tail = printable(output.tail.toString().replace(/\r(?!\n)/g, '\n'))
        .trimEnd()
        .split('\n')
        .slice(-25)
        .join('\n');
      if (tail && !limits.verbose) terminal.err.write(`The script's last output:\n${tail.replace(/^/gm, '  | ')}\n`);
      const causes = diagnose(output.scanner.hits(), { oomKilled: state.oomKilled });
      if (causes.length > 0) terminal.err.write(`${formatCauses(terminal.err, causes)}\n`);
    }
    if (ranksOf(reports).length === 0) throw new TrainrunError([nothingSeen(reports, state, limits)], EXIT.finding);
    const measured = learn(
      reports,
      draftData(draft).loaders ? described.loaders.filter(({ sample }) => sample.some(({ bytes }) => bytes > 0)) : [],
      { ended: !state.running && !failed, epochs: job.epochs },
    );
    const crash = warning(
      'crashed',
      `the script failed with exit code ${state.exitCode}, so only what came before that was seen`,
      'its last output is above',
    );
    return failed ? { ...measured, findings: [crash, ...measured.findings] } : measured;
  } finally {
    await container.remove({ force: true }).finally(held.release);
  }
}

/** The job with limits that no loader is likely to meet, and no ports to take from a run that is in progress. */
function roomy(job: Job, { host }: Engine): Job {
  const shm = roundUp(Math.max(GiB, (host.memory ?? 16 * GiB) * 0.75), MiB);
  return { ...job, ports: [], ipc: 'private', limits: { shm, nofile: 524_288, memlock: job.limits.memlock } };
}

async function observe(
  { terminal }: Context,
  container: Container,
  limits: Limits,
  held: HeldSignals,
): Promise<{ reports: Reports; state: ContainerState }> {
  const bar = progress(terminal, 'batches');
  const deadline = Date.now() + (limits.seconds ?? USUAL_SECONDS) * 1000;
  try {
    for (;;) {
      await sleep(POLL_MS);
      if (held.pending)
        throw failure(
          'cancelled',
          'cancelled; the script was stopped and its container removed',
          '',
          exitCodeOf(held.pending),
        );
      const state = await container.state();
      if (!state) throw failure('removed', "something else removed the script's container", '', EXIT.engine);
      const archive = await container.getArchive(REPORTS_FOLDER);
      // A report can be replaced in the middle of being archived; the next turn gets it.
      const reports = archive ? await readReports(archive).catch(() => undefined) : reportsOf(new Map());
      if (!reports && state.running) continue;
      const { batches, undecided } = progressOf(reports ?? reportsOf(new Map()));
      const wanted = limits.batches ?? (undecided ? MOST_BATCHES : USUAL_BATCHES);
      bar.update(
        batches,
        wanted,
        batches > 0 ? `${plural(batches, 'batch', 'batches')} seen` : 'waiting for the first batch',
      );
      if (batches >= wanted || !state.running || Date.now() > deadline)
        return { reports: reports ?? reportsOf(new Map()), state };
    }
  } finally {
    bar.stop();
  }
}

function nothingSeen(
  { sawPython, sawTorch, processes }: Reports,
  { running, exitCode }: ContainerState,
  { seconds = USUAL_SECONDS }: Limits,
): Finding {
  if (!sawPython) {
    const fix =
      'check the command and the image. python -I, -E and -S, or a script that resets PYTHONPATH, keep the probe out';
    return error(
      'no_python',
      `no Python started with the probe${running ? '' : ` (the command ended with exit code ${exitCode})`}`,
      fix,
    );
  }
  if (running) {
    const stage = processes.length > 0 ? 'a DataLoader was built, but no batch came' : 'no DataLoader was built';
    return error('timeout', `${stage} in ${formatDuration(seconds)}`, 'allow longer with --timeout');
  }
  if (exitCode !== 0)
    return error(
      'crashed',
      `the script failed with exit code ${exitCode} before its first batch`,
      'fix what its output shows, and measure again',
    );
  const what =
    processes.length > 0
      ? 'never took a batch from its DataLoader'
      : sawTorch
        ? 'built no DataLoader'
        : 'never imported PyTorch, so it has no DataLoader';
  return error(
    'no_loader',
    `the script ${what}`,
    'measure the command that trains, or describe the job with trainrun init',
  );
}

/** What an earlier measure left when it was killed. */
async function removeLeftovers(engine: Engine, project: Project): Promise<void> {
  const leftovers = (await runsOf(engine, project)).filter(
    ({ run, status }) => /^measure-[\da-f]{6}$/.test(run) && status === 'exited',
  );
  for (const { id } of leftovers) await new Container(engine.client, id).discard();
}
