import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, failure } from '../../base/finding.js';
import { findRun, MAIN, type Project } from '../../launch/project.js';
import { Container, type ContainerState } from '../../runtime/docker/container.js';
import type { Engine } from '../../runtime/docker/engine.js';
import type { Context } from '../context.js';

export interface Previous {
  container: Container;
  state: ContainerState;
}

/** How long a container that another `up` has just created is given to start. */
const STARTING_MS = 8000;

export async function previousRun(engine: Engine, project: Project, run: string): Promise<Previous | undefined> {
  const found = await findRun(engine, project, run);
  if (!found) return undefined;
  const container = new Container(engine.client, found.id);
  const since = Date.now();
  for (;;) {
    const state = await container.state();
    if (!state) return previousRun(engine, project, run);
    const isYoung = Date.now() - Math.min(since, state.created) < STARTING_MS;
    if (!(state.status === 'created' && isYoung) && !(state.status === 'removing' && Date.now() - since < STARTING_MS))
      return { container, state };
    await sleep(100);
  }
}

/** A main run that finished well is replaced without a word. Any other holds something that its user may want. */
export async function consentToReplace(
  { terminal }: Context,
  run: string,
  { status, exitCode, name }: ContainerState,
  force: boolean,
): Promise<void> {
  if (force || status === 'created' || (run === MAIN && exitCode === 0)) return;
  const what = exitCode === 0 ? `the run ${run} has finished` : `the last run failed with exit code ${exitCode}`;
  if (terminal.canAsk) {
    const { askYes, cancelled } = await import('../prompts.js');
    terminal.remark('note', `${what}. Replacing it deletes its logs, and any files outside its mounts`);
    if (await askYes('Replace it?', false)) return;
    throw cancelled();
  }
  const fix = `see trainrun logs${run === MAIN ? '' : ` ${run}`} and trainrun diagnose --container ${name}; then add --force, or remove it with trainrun down`;
  throw failure('previous_run', `${what}, and replacing it would delete its logs and files`, fix, EXIT.finding);
}
