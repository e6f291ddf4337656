import { EXIT, type Finding, TrainrunError } from '../base/finding.js';

/** What went wrong, in terms that hold for any runtime. */
export type RuntimeErrorKind =
  /** No answer came. The job may well be running. */
  | 'unreachable'
  /** Another process is creating, starting or removing the same thing. */
  | 'conflict'
  /** A limit is above the runtime's own hard limit. */
  | 'limit_refused'
  /** The image has no /bin/sh. */
  | 'no_shell'
  | 'refused';

export class RuntimeError extends TrainrunError {
  constructor(
    readonly kind: RuntimeErrorKind,
    /** The runtime's own words. */
    readonly reason: string,
    finding: Finding,
  ) {
    super([finding], EXIT.engine);
  }
}

export function isRuntimeError(caught: unknown, kind?: RuntimeErrorKind): caught is RuntimeError {
  return caught instanceof RuntimeError && (kind === undefined || caught.kind === kind);
}

/** For a call whose failure changes nothing. A bug is still thrown. */
export function ignoreRuntimeError(caught: unknown): undefined {
  if (isRuntimeError(caught)) return undefined;
  throw caught;
}
