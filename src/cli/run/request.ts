import { EXIT } from '../../base/finding.js';
import type { LoadedJob } from '../../config/draft.js';
import type { Project } from '../../launch/project.js';
import type { Engine } from '../../runtime/docker/engine.js';
import type { Context, EngineOptions } from '../context.js';
import type { JobOptions } from '../job-flags.js';
import type { Outcome } from './attend.js';

export interface UpOptions extends JobOptions, EngineOptions {
  detach?: boolean;
  rm?: boolean;
  name?: string;
  interactive?: boolean;
  dryRun?: boolean;
  force?: boolean;
}

/** What `up` was asked to do, and where. */
export interface Request extends LoadedJob {
  context: Context;
  options: UpOptions;
  engine: Engine;
  project: Project;
  run: string;
  /** The command that was given after --. */
  command: string[] | undefined;
}

/** The exit code, with the result as JSON if that was asked for. */
export function finish(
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
