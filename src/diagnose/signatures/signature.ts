import type { CauseKind, CauseName, Confidence } from '../cause.js';

/**
 * notice: no failure by itself.
 * echo: it follows many causes, and gives way to any of them.
 * exception: the script's own, which shows that the job outlived what came before it.
 * if_first: the cause if it comes first, and otherwise only the result of what did.
 * faint: it says something only where nothing else does.
 */
export const ROLES = ['notice', 'echo', 'exception', 'if_first', 'faint'] as const;

/**
 * One kind of log line. Patterns are written in lower case with spaces, and matched with all spaces and quotes taken out
 * of both sides.
 */
export interface Signature {
  /** Phrases, parted by |, one of which is in every such line. Only letters count, and each needs six. */
  cues: string;
  line: string;
  /** Must be in the line, or in the few before it. */
  after?: string;
  /** A test of what `line` captured. */
  when?(captured: string[]): boolean;
  cause: CauseName;
  kind?: CauseKind | undefined;
  confidence: Confidence;
  /** The other cause that these words can have. */
  or?: CauseName | undefined;
  role?: (typeof ROLES)[number] | undefined;
  /** These replace the cause's usual words. */
  summary?: string | undefined;
  fix?: string | undefined;
  /** This goes before the usual fix. */
  hint?: string | undefined;
}

export const NO_SPACE = '(no space left|errno 28(?!\\d)|\\(28\\))';
export const NO_MEMORY = '(cannot allocate memory|errno 12(?!\\d)|\\(12\\))';

/** However a launcher says that a process died of a signal: by its number, or by the status that a shell makes of it. */
export function endedBy(signal: number): string {
  const status =
    '(exit (code|status|state)s?|exited( with)?( code| status)?|return (code|value)|(zero|with|status|error) (code|status)|\\] error)';
  const numbers = `(-${signal}|${128 + signal}|${256 - signal})`;
  const sacct = `(\\d|state:?) failed (0:${signal}|(${signal}|${128 + signal}):0)$`;
  return `(${status}( is| was| of)?[:=(\\[]* ${numbers}|signal( number)?[:=(]* -?${signal}|${sacct})(?![\\d]|\\.\\d)`;
}

export const STATUS_CUES =
  'exit code|exit status|exit state|exited|return code|return value|zero code|with code|with status|status code|error code|signal|makefile|failed';
