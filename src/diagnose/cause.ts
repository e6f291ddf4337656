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

/** What says more than `config` or `not_limits`. */
export const CAUSE_KINDS = [
  'gpu_missing',
  'gpu_driver',
  'gpu_lost',
  'gpu_arch',
  'permission',
  'missing_library',
  'cpu',
  'gpu_memory',
  'disk',
  'time_limit',
  'cancelled',
  'network',
] as const;
export type CauseKind = (typeof CAUSE_KINDS)[number];

export const CONFIDENCES = ['certain', 'likely', 'possible'] as const;
export type Confidence = (typeof CONFIDENCES)[number];

export interface Evidence {
  /** In the log, from 1. 0 for what came from the engine or the kernel. */
  line: number;
  text: string;
}

export interface Cause {
  cause: CauseName;
  kind?: CauseKind | undefined;
  confidence: Confidence;
  /** What happened, in a sentence. */
  summary: string;
  evidence: Evidence[];
  fix: string;
}
