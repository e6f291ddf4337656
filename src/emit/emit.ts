import { failure } from '../base/finding.js';
import { suggest } from '../base/words.js';
import { type Job, TARGETS, type Target } from '../job/job.js';
import { type Plan, plan as planOf } from '../sizing/plan.js';
import { emitCompose } from './compose.js';
import { emitDevcontainer } from './devcontainer.js';
import { emitFlags } from './flags.js';
import { emitKubernetes } from './kubernetes.js';
import { emitRun } from './run.js';
import { containerSpec } from './spec.js';
import type { Emitted, Emitter } from './target.js';

const EMITTERS: Record<Target, Emitter> = {
  flags: emitFlags,
  run: emitRun,
  compose: emitCompose,
  kubernetes: emitKubernetes,
  devcontainer: emitDevcontainer,
};

export interface EmitOptions {
  /** The config's folder as the output sees it, with forward slashes. Default: the same folder. */
  base?: string | undefined;
  /** The text goes to a file: `run` then gives a script, not a line. */
  toFile?: boolean | undefined;
  /** The file's present text, which `devcontainer` merges into. */
  existing?: string | undefined;
}

/** The text of one target, and what that target cannot express. It depends on its arguments alone. */
export function emit(target: Target, job: Job, options: EmitOptions = {}): Emitted {
  return emitPlanned(parseTarget(target), job, planOf(job), options);
}

/** For a caller that has the job's plan already. */
export function emitPlanned(
  target: Target,
  job: Job,
  plan: Plan,
  { base = '.', toFile = false, existing }: EmitOptions,
): Emitted {
  return EMITTERS[target]({ job, plan, spec: containerSpec(job, plan), base, toFile, existing });
}

export function parseTarget(name: string): Target {
  const target = TARGETS.find((known) => known === (name === 'k8s' ? 'kubernetes' : name));
  if (target) return target;
  throw failure('usage', `there is no target ${name}`, suggest(name, TARGETS));
}
