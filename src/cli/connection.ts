import { homedir } from 'node:os';
import { EXIT, failure } from '../base/finding.js';
import { suggest } from '../base/words.js';
import { findConfig } from '../config/draft.js';
import { findRun, MAIN, type Project, projectOf, runsOf } from '../launch/project.js';
import { Container, type ContainerState } from '../runtime/docker/container.js';
import { connect, type Engine } from '../runtime/docker/engine.js';
import type { Context, EngineOptions } from './context.js';

export function connectTo({ env }: Context, { context, host }: EngineOptions): Promise<Engine> {
  // Ctrl-C cancels, unless a step that must tidy up first is listening too.
  process.on('SIGINT', () => process.listenerCount('SIGINT') === 1 && process.exit(EXIT.cancelled));
  return connect({ env, home: homedir(), platform: process.platform, context, host });
}

/** Only the config's place counts, so a run can be reached even while the file is broken. */
export function projectHere(context: Context, options: EngineOptions): Project {
  return projectOf(findConfig(context.cwd, options.file));
}

export interface Found {
  engine: Engine;
  container: Container;
  state: ContainerState;
  /** It is one of this project's runs. */
  own: boolean;
}

/** One of this project's runs; or, with `anyContainer`, any container by its name or id. */
export async function findContainer(
  context: Context,
  options: EngineOptions,
  name: string | undefined,
  { anyContainer = false, running = false } = {},
): Promise<Found> {
  const project = projectHere(context, options);
  const engine = await connectTo(context, options);
  const run = await findRun(engine, project, name ?? MAIN);
  const id = run?.id ?? (anyContainer && /^\w[\w.-]*$/.test(name ?? '') ? name : undefined);
  const state = id ? await new Container(engine.client, id).state() : undefined;
  if (!state) {
    const names = (await runsOf(engine, project)).map((one) => one.run);
    const missing = name
      ? `there is no ${anyContainer ? 'run or container' : 'run of this project'} called ${name}`
      : 'this project has no main run';
    throw failure(
      'no_container',
      missing,
      names.length > 0
        ? suggest(name ?? '', names)
        : anyContainer
          ? 'name one from docker ps, or start one with trainrun up'
          : 'start one with trainrun up',
    );
  }
  if (running && state.status !== 'running') {
    throw failure(
      'not_running',
      `${state.name} is not running (${state.status})`,
      `trainrun diagnose --container ${state.name} says why it ended`,
      EXIT.finding,
    );
  }
  return { engine, container: new Container(engine.client, state.id), state, own: run !== undefined };
}
