import { formatAmount, titleOf } from '../sizing/resources.js';
import type { Amounts, WatchedResource } from '../watch/reading.js';
import { type Cause, type CauseName, CONFIDENCES, type Confidence } from './cause.js';
import { type Circumstances, REMEDIES } from './remedy.js';
import type { Hit } from './scanner.js';

/** What the engine and the kernel saw of a job that has ended. */
export interface ExitInfo extends Circumstances {
  exitCode?: number | undefined;
  oomKilled?: boolean | undefined;
  refusedForks?: number | undefined;
  peaks?: Amounts | undefined;
}

type Candidate = Pick<Cause, 'cause' | 'confidence' | 'evidence'> & Pick<Hit['signature'], 'role' | 'summary' | 'fix'>;

const RESOURCE_OF: Partial<Record<CauseName, WatchedResource>> = {
  shm: 'shm',
  nccl_shm: 'shm',
  nofile: 'nofile',
  max_map_count: 'maps',
  oom: 'memory',
  pids: 'pids',
};
const ROLE_RANK = { notice: 1, echo: 2 };
const FULL = 0.95;

/** The causes of a failure, likeliest first. A root cause drives out the echoes of any other. */
export function diagnose(hits: Hit[], exit: ExitInfo = {}): Cause[] {
  const all = [...hits.flatMap(fromHit), ...fromKernel(exit)].filter((candidate) => !isRuledOut(candidate, exit));
  const roots = all.filter(({ role }) => !role);
  const rankOf = ({ role, confidence }: Candidate): number =>
    (role ? ROLE_RANK[role] : 0) * 10 + CONFIDENCES.indexOf(confidence);
  const ranked = all
    .filter(({ role, cause }) => role !== 'echo' || roots.length === 0 || roots.some((root) => root.cause === cause))
    .sort((a, b) => rankOf(a) - rankOf(b));
  const isSettled = ranked[0]?.confidence !== 'possible' && !ranked[0]?.role;

  const causes = [...new Set(ranked.map(({ cause }) => cause))].flatMap((name): Cause | [] => {
    const same = ranked.filter(({ cause }) => cause === name);
    const best = same[0] as Candidate;
    const seen = peakEvidence(name, exit);
    const confidence =
      seen.full && best.evidence.some(({ line }) => line > 0) ? raised(best.confidence) : best.confidence;
    if (isSettled && confidence === 'possible') return [];
    const fix = best.fix ?? REMEDIES[name].fix(exit);
    const logged = same
      .flatMap((candidate) => candidate.evidence)
      .filter((one, index, list) => list.findIndex(({ text }) => text === one.text) === index);
    return {
      cause: name,
      confidence,
      summary: best.summary ?? REMEDIES[name].summary,
      evidence: [...logged.slice(0, 3), ...seen.evidence],
      fix: confidence === 'possible' ? `to settle it, ${REMEDIES[name].settle}\n${fix}` : fix,
    };
  });
  return causes.length > 0 || !exit.exitCode ? causes : [blameless(exit)];
}

/** The watched resource that the log has named for certain, if any. */
export function exhaustedIn(hits: Hit[]): 'shm' | 'nofile' | undefined {
  const named = hits
    .map(({ signature }) => signature)
    .filter(({ role, confidence }) => !role && confidence === 'certain');
  return (['shm', 'nofile'] as const).find((name) => named.some(({ cause }) => cause === name));
}

function fromHit({ signature: { cause, confidence, or, role, summary, fix }, evidence }: Hit): Candidate[] {
  const common = { confidence, evidence, ...(role && { role }) };
  return [
    { ...common, cause, ...(summary && { summary }), ...(fix && { fix }) },
    ...(or ? [{ ...common, cause: or }] : []),
  ];
}

function fromKernel(exit: ExitInfo): Candidate[] {
  const fact = (cause: CauseName, confidence: Confidence, text: string): Candidate => ({
    cause,
    confidence,
    evidence: text ? [{ line: 0, text }] : [],
  });
  const full = (['shm', 'nofile', 'max_map_count', 'oom', 'pids'] as const).filter(
    (cause) => exit.exitCode && peakEvidence(cause, exit).full,
  );
  return [
    ...(exit.oomKilled ? [fact('oom', 'certain', 'the kernel killed a process for lack of memory (OOMKilled)')] : []),
    ...(exit.refusedForks ? [fact('pids', 'certain', 'the kernel refused a new process or thread (pids.events)')] : []),
    ...(exit.exitCode === 135
      ? [{ ...fact('shm', 'possible', 'exit code 135 is a bus error'), role: 'echo' as const }]
      : []),
    ...full.map((cause) => ({ ...fact(cause, 'possible', ''), role: 'echo' as const })),
  ];
}

/** A guess from the log gives way to what the engine knows. */
function isRuledOut({ cause, confidence, role }: Candidate, exit: ExitInfo): boolean {
  if (confidence !== 'possible') return false;
  if (cause === 'oom') return exit.oomKilled === false && role === 'echo' && !peakEvidence(cause, exit).full;
  return cause === 'seccomp' && Boolean(exit.refusedForks);
}

function peakEvidence(cause: CauseName, { peaks, limits }: ExitInfo): { full: boolean; evidence: Cause['evidence'] } {
  const name = RESOURCE_OF[cause];
  const [peak, limit] = name ? [peaks?.[name], limits?.[name]] : [];
  if (!name || limit === undefined) return { full: false, evidence: [] };
  const full = peak !== undefined && peak >= FULL * limit;
  // The last moments fall between two samples, so a low peak is no evidence either way.
  const text = full
    ? `${titleOf(name)} reached ${formatAmount(name, peak)} of ${formatAmount(name, limit)}`
    : `the limit on ${titleOf(name)} was ${formatAmount(name, limit)}`;
  return { full, evidence: [{ line: 0, text }] };
}

function raised(confidence: Confidence): Confidence {
  return confidence === 'possible' ? 'likely' : 'certain';
}

function blameless({ exitCode = 0, peaks }: ExitInfo): Cause {
  const watched = Object.keys(peaks ?? {}).length > 0;
  const signal = {
    137: 'killed from outside (SIGKILL)',
    143: 'stopped from outside (SIGTERM)',
    139: 'ended by a segmentation fault',
    130: 'interrupted',
  }[exitCode];
  const missing = { 126: 'its command cannot be run', 127: 'its command was not found in the image' }[exitCode];
  const text = `exit code ${exitCode}, no out-of-memory kill, and nothing in the log names a limit${watched ? '; no peak came near one' : ''}`;
  return {
    cause: 'not_limits',
    confidence: 'likely',
    summary: `${REMEDIES.not_limits.summary}${signal ? `: the job was ${signal}` : ''}${missing ? `: ${missing}` : ''}`,
    evidence: [{ line: 0, text }],
    fix: missing ? 'check command, entrypoint and the image' : '',
  };
}
