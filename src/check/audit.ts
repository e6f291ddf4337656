import type { FindingCode } from '../base/finding-codes.js';
import type { Job, LimitName } from '../config/job.js';
import type { Plan } from '../sizing/plan.js';
import { memlock, nofile, pids, stack, sysctl } from './rules/kernel-limits.js';
import { memory, swap } from './rules/memory.js';
import type { Rule } from './rules/rule.js';
import { shm, shmAboveMemory } from './rules/shm.js';
import type { Audit, Evidence, Subject } from './subject.js';

/** A trainrun.yaml, and what it calls for. */
export interface Config {
  file: string;
  job: Job;
  plan: Plan;
}

/** A container that is worth a look, with the config that describes it, if one does. */
export interface Chosen extends Evidence {
  subject: Subject;
  config?: Config | undefined;
}

/** Every limit has a rule, and there are others. */
const RULES: Record<LimitName, Rule> & Record<string, Rule> = {
  shm,
  memory,
  swap,
  shmAboveMemory,
  nofile,
  memlock,
  pids,
  stack,
  sysctl,
};

/** These need no evidence of training. */
const WRONG_FOR_ANY_JOB: FindingCode[] = [
  'bare_number',
  'wrong_unit',
  'shm_under_build',
  'swap_below_memory',
  'nofile_invalid',
  'nofile_unlimited',
  'sysctl_max_map_count',
  'flag_swallowed',
  'flag_after_image',
];

/** What is wrong with a container, as far as the evidence of its purpose bears that out. */
export function audit({ subject, purpose, config }: Chosen): Audit[] {
  const found = [
    ...subject.findings,
    ...Object.values(RULES)
      .flatMap((rule) => rule(subject, config?.plan.limits, config?.job.limits ?? {}))
      .filter((one) => typeof one === 'object'),
  ];
  if (purpose === 'job' || purpose === 'trains') return found;
  const mayMatter: FindingCode[] = {
    ml: ['shm', 'shm_swarm', 'shm_above_memory', 'unknown_value'] as const,
    serves: ['shm_above_memory'] as const,
    unknown: [],
    other: [],
  }[purpose].slice();
  return found.flatMap((one): Audit[] => {
    if (WRONG_FOR_ANY_JOB.includes(one.code)) return [one];
    return mayMatter.includes(one.code) ? [{ ...one, severity: 'warning', repair: undefined }] : [];
  });
}
