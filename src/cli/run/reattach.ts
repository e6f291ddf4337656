import { EXIT, failure } from '../../base/finding.js';
import { formatCommand } from '../../config/command.js';
import { lookInside } from '../../launch/survey.js';
import type { ContainerState } from '../../runtime/docker/container.js';
import { onHost, plan } from '../../sizing/plan.js';
import { attend } from './attend.js';
import type { Previous } from './previous.js';
import { finish, type Request } from './request.js';
import { passThrough } from './streams.js';
import type { verifyLaunch } from './verification.js';

/** In seconds: all that a timer can hold. */
const LONGEST_WAIT = 2_000_000;

/** Joins a run that is already in progress, and changes nothing about it. */
export async function reattach(request: Request, { container, state }: Previous): Promise<number> {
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
  const ended = (exitCode: number | undefined): ContainerState | undefined =>
    exitCode === undefined ? undefined : { ...state, running: false, exitCode };
  const lastState = state.autoRemove ? container.waitForExit(LONGEST_WAIT).then(ended, () => undefined) : undefined;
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
    lastState,
    json: options.json ?? false,
    look,
  });
  return finish(request, state.name, outcome, {});
}
