import type { LogClue } from './scanner.js';

/** The clues that the rest of the log does not speak against. */
export function withoutVetoed(clues: LogClue[]): LogClue[] {
  const current = clues.filter(({ old }) => !old);
  const standing = current.filter((clue) => clue.role === 'if_first' && !isAResult(clue, current));
  const start = Math.min(...standing.map(lineOf));
  const kept = clues.filter((clue) => {
    if (clue.role === 'if_first') return standing.includes(clue);
    // Once a job is being stopped, its processes are killed and its files vanish. Only the kernel's own word outlasts that.
    if (lineOf(clue) > start && clue.confidence !== 'certain') return false;
    return !isGpuAllocation(clue, current);
  });
  const hasBetter = kept.some(({ role, old }) => role !== 'faint' && !old);
  return kept
    .filter(({ role, old }) => role !== 'faint' || !(hasBetter || old))
    .map((clue) => (clue.role === 'if_first' ? { ...clue, role: undefined } : clue));
}

/** Whether other ranks only told of the script's exception. */
export function hasEchoesOfException(clues: LogClue[]): boolean {
  return clues.some(
    ({ role, kind }) => (role === 'if_first' || role === 'faint') && (kind === 'network' || kind === 'cancelled'),
  );
}

export function lineOf({ evidence }: Pick<LogClue, 'evidence'>): number {
  return evidence[0]?.line ?? 0;
}

function isAResult(clue: LogClue, others: LogClue[]): boolean {
  if (clue.confidence === 'certain') return false;
  return others.some((other) => {
    const { role, cause, confidence } = other;
    if (confidence === 'certain' && role !== 'notice') return true;
    const isDeath =
      cause === 'shm' ||
      (role === 'echo' && cause === 'oom') ||
      (role === 'faint' && cause === 'not_limits' && !other.kind);
    const isFailure = role === 'exception' || isDeath || ((!role || role === 'if_first') && confidence === 'likely');
    return isFailure && role !== 'notice' && other.kind !== clue.kind && lineOf(other) < lineOf(clue);
  });
}

/** C++ has one word for every failed allocation, on the GPU too. */
function isGpuAllocation({ cause, evidence }: LogClue, others: LogClue[]): boolean {
  return (
    cause === 'oom' &&
    evidence.every(({ text }) => /bad_alloc/.test(text)) &&
    others.some(({ kind }) => kind === 'gpu_memory')
  );
}
