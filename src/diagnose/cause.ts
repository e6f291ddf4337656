export const CAUSE_NAMES = [
  'shm',
  'nccl_shm',
  'nofile',
  'max_map_count',
  'oom',
  'pinned',
  'memlock',
  'pids',
  'seccomp',
  'config',
  'not_limits',
] as const;
export type CauseName = (typeof CAUSE_NAMES)[number];

export const CONFIDENCES = ['certain', 'likely', 'possible'] as const;
export type Confidence = (typeof CONFIDENCES)[number];

export interface Evidence {
  /** In the log, from 1. 0 for what came from the engine or the kernel. */
  line: number;
  text: string;
}

export interface Cause {
  cause: CauseName;
  /** Where that says more than `cause`. */
  kind?: 'cancelled' | 'time_limit' | undefined;
  confidence: Confidence;
  /** What happened, in a sentence. */
  summary: string;
  evidence: Evidence[];
  fix: string;
}
