import { randomBytes } from 'node:crypto';
import { fstatSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, failure, hasErrors, TrainrunError } from '../../base/finding.js';
import { emit } from '../../emit/emit.js';
import { composeOnlyFindings, oneNodeFindings, requireImage } from '../../emit/target.js';
import { hasStatus } from '../../engine/client.js';
import type { Engine } from '../../engine/engine.js';
import { inspectImage } from '../../engine/images.js';
import { formatCommand } from '../../job/command.js';
import { needsSurvey } from '../../launch/preflight.js';
import { containerName, labelsFor, MAIN, type Project, projectOf } from '../../launch/project.js';
import { isNameTaken } from '../../launch/start.js';
import { lookInside, staleCaps, survey } from '../../launch/survey.js';
import { onHost, plan } from '../../sizing/plan.js';
import { connectTo } from '../connection.js';
import type { Action, Context, EngineOptions } from '../context.js';
import type { JobOptions } from '../job-flags.js';
import { type Loaded, loadJob } from '../load-job.js';
import { isTerminal } from '../output/terminal.js';
import { attend, type Outcome } from '../run/attend.js';
import { ensureImage, specToRun } from '../run/image.js';
import { approve, launch } from '../run/launch.js';
import { consentToReplace, type Previous, previousRun } from '../run/previous.js';
import { HeldSignals } from '../run/signals.js';
import { passThrough } from '../run/streams.js';
import { verifyLaunch } from '../run/verification.js';

interface Options extends JobOptions, EngineOptions {
  detach?: boolean;
  rm?: boolean;
  name?: string;
  interactive?: boolean;
  dryRun?: boolean;
  force?: boolean;
}

interface Request extends Loaded {
  context: Context;
  options: Options;
  engine: Engine;
  project: Project;
  run: string;
  /** The command that was given after --. */
  command: string[] | undefined;
}

/** Programs that wait for typing when they are given nothing to run. */
const REPL = /^(\S*\/)?((ba|z|da|a|k|fi)?sh|i?python[\d.]*)( (-[il]+|--login|--norc))*$/;

export const up: Action<Options> = async (context, options) => {
  const loaded = loadJob(context, options, { workspace: true });
  if (!loaded.job.build) requireImage(loaded.job);
  if (options.name !== undefined && !/^[A-Za-z0-9][\w.-]{0,62}$/.test(options.name)) {
    throw failure('usage', 'a run is named with letters, digits, _, . and -', 'write one such as --name lr3');
  }
  const command = context.trailing?.length ? context.trailing : undefined;
  const run = options.name ?? (command ? `run-${randomBytes(3).toString('hex')}` : MAIN);
  const job = { ...loaded.job, command: command ?? loaded.job.command };
  const request = {
    ...loaded,
    job,
    context,
    options,
    command,
    run,
    project: projectOf(loaded.path),
    engine: await connectTo(context, options),
  };
  if (options.dryRun) return dryRun(request);

  for (let tries = 1; ; tries++) {
    const previous = await previousRun(request.engine, request.project, run);
    if (previous?.state.running) return reattach(request, previous);
    try {
      return await startAnew(request, previous);
    } catch (caught) {
      // Another `up` got there first.
      if (tries === 10 || !(isNameTaken(caught) || (previous && hasStatus(caught, 409)))) throw caught;
      await sleep(200);
    }
  }
};

async function startAnew(request: Request, previous: Previous | undefined): Promise<number> {
  const { context, options, engine, project, job, run, command } = request;
  const { terminal } = context;
  const { detach = false, force = false, json = false } = options;
  const spec = specToRun(context, engine, project, job, request.secrets);
  if (previous) await consentToReplace(context, run, previous.state, force);
  terminal.report([...oneNodeFindings(job, 'up'), ...composeOnlyFindings(job, 'up')]);
  const site = { engine, templates: context.templates, image: spec.image };
  // What is known already may spare the user a long pull.
  if (!needsSurvey(job)) await approve(site, job, undefined, force);
  await ensureImage(context, engine, project, spec);

  const wantsTerminal = options.interactive || REPL.test(command?.join(' ') ?? '');
  const tty = !detach && !json && wantsTerminal && isTerminal(0) && terminal.out.isTerminal;
  const input = tty || (!detach && Boolean(command || options.interactive) && !fstatSync(0).isCharacterDevice());
  const name = containerName(project, job.name, run);
  const held = new HeldSignals();
  const launched = await launch((findings) => terminal.report(findings), {
    ...{ site, job, spec, name, force, held },
    create: { labels: labelsFor(project, run, name), tty, stdin: input, autoRemove: detach && Boolean(options.rm) },
    attach: !detach,
    // The old run goes only once the new one is known to be allowed.
    surveyFirst: needsSurvey(job) || previous !== undefined,
    beforeCreate: async () => previous?.container.remove(),
  }).finally(held.release);

  const { container, stream } = launched;
  const verifying = verifyLaunch(context, launched, force);
  // After the verification, so that the two do not compete while a short job ends.
  const caps = verifying
    .then(() => staleCaps(site, job))
    .then(
      (findings) => terminal.report(findings),
      () => {},
    );
  let outcome: Outcome | undefined;
  try {
    if (stream) {
      const look = (): typeof verifying => (tty ? caps.then(() => verifying) : verifying);
      outcome = await attend(context, {
        ...launched,
        stream,
        run,
        tty,
        input,
        json,
        owner: true,
        look,
        pending: held.pending,
      });
    } else {
      (await verifying)?.close();
    }
  } catch (caught) {
    if (options.rm && caught instanceof TrainrunError && caught.exitCode === EXIT.finding) await container.discard();
    throw caught;
  }
  await Promise.all([caps, options.rm && outcome?.ended && container.discard()]);

  const suffix = run === MAIN ? '' : ` ${run}`;
  if (!outcome)
    terminal.remark('started', `trainrun logs${suffix} --follow shows its output, and trainrun down${suffix} stops it`);
  else if (outcome.ended && !options.rm && run !== MAIN)
    terminal.remark('kept', `${run} stays until trainrun down${suffix}`);
  if (!outcome && !json) terminal.print(name);
  return finish(request, name, outcome, {
    verified: (await Promise.race([verifying, sleep(0)])) !== undefined,
    findings: launched.findings,
  });
}

async function reattach(request: Request, { container, state }: Previous): Promise<number> {
  const { context, options, engine, run, command } = request;
  const { terminal } = context;
  if (command && formatCommand(command) !== formatCommand(state.command)) {
    throw failure(
      'name_taken',
      `the run ${run} is running another command`,
      `choose another --name, or stop it with trainrun down ${run}`,
      EXIT.finding,
    );
  }
  if (options.detach) {
    terminal.remark('running', `${run} is already running, and was left as it is`);
    if (!options.json) terminal.print(state.name);
    return finish(request, state.name, undefined, {});
  }
  terminal.remark(
    'attached',
    `${run} is already running, with the settings that it started with. Ctrl-C only detaches`,
  );
  const stream = await container.attach();
  stream.on('error', () => {}); // Whoever reads it hears of it.
  const recent = passThrough(options.json ? terminal.err : terminal.out, terminal.err);
  await container.logs({ tail: 10, tty: state.tty }, recent).catch(() => {}); // Not every log driver can be read.
  const job = onHost(request.job, engine.host);
  const look = (): ReturnType<typeof verifyLaunch> =>
    lookInside(container, context.templates).then((inside) => ('why' in inside ? undefined : inside));
  const outcome = await attend(context, {
    container,
    stream,
    run,
    job,
    plan: plan(job),
    tty: state.tty,
    input: false,
    owner: false,
    json: options.json ?? false,
    look,
  });
  return finish(request, state.name, outcome, {});
}

async function dryRun({ context, options, engine, project, job, secrets }: Request): Promise<number> {
  const { terminal } = context;
  const { image } = specToRun(context, engine, project, job, secrets);
  const site = { engine, templates: context.templates, image };
  const present = await inspectImage(engine, image);
  if (!present)
    terminal.remark(
      'note',
      `up would ${job.build ? 'build' : 'pull'} ${image} first; without it, the engine's hard limits were not checked`,
    );
  const checked = await approve(site, job, present && (await survey(site, job)), options.force ?? false);
  const findings = [
    ...checked.findings,
    ...(present ? await staleCaps(site, job) : []),
    ...oneNodeFindings(job, 'up'),
    ...composeOnlyFindings(job, 'up'),
  ];
  const { text } = emit('run', checked.job, { base: project.folder.replaceAll('\\', '/') });
  if (options.json) terminal.json({ command: text.trim(), limits: checked.plan.limits, findings });
  else terminal.out.write(text);
  if (!options.json) terminal.report(findings);
  return Number(hasErrors(findings));
}

function finish(
  { context, options, run }: Request,
  container: string,
  outcome: Outcome | undefined,
  more: object,
): number {
  const exit_code = outcome?.ended ? outcome.exitCode : null;
  if (options.json)
    context.terminal.json({
      name: run,
      container,
      exit_code,
      findings: [],
      ...more,
      peaks: outcome?.peaks ?? {},
      causes: outcome?.causes ?? [],
    });
  return outcome?.exitCode ?? EXIT.ok;
}
