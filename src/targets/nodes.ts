import { type Finding, warning } from '../base/finding.js';
import { hasTorchrun } from '../config/command.js';
import type { Job } from '../config/job.js';

export const RENDEZVOUS_PORT = 29500;

export function wordsOf({ entrypoint = [], command = [] }: Pick<Job, 'entrypoint' | 'command'>): string[] {
  return [...entrypoint, ...command];
}

/** torchrun reads each of its options from a PET_ variable, unless a flag gives it. That is how nodes are joined. */
export function wiringFindings(job: Job, code: 'k8s_launcher' | 'slurm_launcher'): Finding[] {
  if (job.nodes === 1) return [];
  const words = wordsOf(job);
  const clash = words.join(' ').match(/--(standalone|node[-_]rank|master[-_]addr|rdzv[-_]\w+|nnodes[= ]1\b)/)?.[0];
  return [
    !hasTorchrun(words) &&
      warning(
        code,
        'the nodes are wired for torchrun, and the command does not run it',
        'write command: torchrun train.py',
      ),
    clash && warning(code, `${clash} in the command overrides the wiring between the nodes`, 'remove that flag'),
  ].filter((finding) => typeof finding === 'object');
}
