import type { Job, Platform } from '../config/job.js';
import { isCluster } from '../config/job.js';

/** Whose words a fix is given in. hosted: a notebook or a training service, where no flag can be set. */
export const FIX_PLATFORMS = ['docker', 'compose', 'kubernetes', 'slurm', 'desktop', 'hosted'] as const;
export type FixPlatform = (typeof FIX_PLATFORMS)[number];

/** The outer platform comes first: a pod's log may name Docker too. */
const SIGNS: [FixPlatform, RegExp][] = [
  [
    'slurm',
    /slurmstepd|\bs(run|batch|alloc): |slurm_script|\bSLURM_JOB|\bsacct\b|JobID +JobName|OUT_OF_ME(\+|MORY +\d)/,
  ],
  [
    'kubernetes',
    /kubelet|kubectl|kubepods|kubernetes\.io|READY +STATUS +RESTARTS|\d\/\d +(OOMKilled|Evicted|Error)|Last State: |State: +Terminated|CrashLoopBackOff|"reason": ?"OOMKilled|(liveness|startup) probe|[Rr]eason: +(OOMKilled|Evicted)|\bPod (failed|ephemeral|was)|low on resource|EmptyDir volume|containerd task/,
  ],
  [
    'hosted',
    /["' ]\/content\/|google[./]colab|\/kaggle\/|\/opt\/ml\/(code|input|model)|sagemaker|\/home\/aistudio|\/databricks\/|\/teamspace\/|Your (session crashed|notebook tried)/i,
  ],
  ['desktop', /microsoft-standard|\bWSL2?\b|\/usr\/lib\/wsl|\/mnt\/[c-f]\/|docker[- ]desktop|linuxkit/i],
  ['compose', /docker[ -]compose|^[\w.-]+[-_]\d+ +(\| |exited with code)/m],
  [
    'docker',
    /Error response from daemon|docker (run|ps|inspect|exec)|CONTAINER ID +IMAGE|Exited \(\d+\)|\/var\/lib\/docker/,
  ],
];

export function platformIn(log: string): FixPlatform | undefined {
  return SIGNS.find(([, sign]) => sign.test(log))?.[0];
}

export interface Whereabouts {
  job?: Job | undefined;
  /** Where it ran, if that is known from more than the config. */
  platform?: Platform | FixPlatform | undefined;
}

/** undefined: nothing says. A config that names no other is for Docker. */
export function fixPlatformOf(known: Whereabouts): FixPlatform | undefined {
  const platform = known.platform ?? hostOf(known) ?? (known.job && 'docker');
  if (platform === undefined || platform === 'linux') return platform && 'docker';
  return FIX_PLATFORMS.find((one) => one === platform) ?? 'desktop';
}

/** The machine's kind, where that is known exactly. */
export function hostOf({ platform, job }: Whereabouts): Platform | undefined {
  if (platform === 'docker' || platform === 'compose' || platform === 'hosted') return undefined;
  const configured = job?.host.platform ?? (isCluster(job?.runtime) ? job.runtime : undefined);
  if (platform === 'desktop') return configured === 'linux' || isCluster(configured) ? undefined : configured;
  return platform ?? configured;
}
