import { type Finding, info } from '../base/finding.js';
import type { Host, Job } from '../config/job.js';
import { ceilingOf } from '../sizing/limits.js';
import { onHost, type Plan, plan } from '../sizing/plan.js';
import { DEFAULT_MAX_MAP_COUNT } from '../sizing/resources/maps.js';
import { formatAmount, titleOf } from '../sizing/resources.js';

export interface Preflight {
  /** With the real machine's facts. */
  job: Job;
  plan: Plan;
  findings: Finding[];
}

/** The plan on a real engine. A grant is lowered to its hard limit; a hard limit below the need is an error. */
export function preflight(described: Job, facts: Host): Preflight {
  const job = onHost(described, facts);
  const [before, after] = [plan(described), plan(job)];
  const capped = (['nofile', 'memlock'] as const).filter((name) => facts[`${name}_max`] !== undefined);
  const isShort = (name: (typeof capped)[number]): boolean =>
    (ceilingOf(name, 0, { ...job, limits: {} })?.value ?? Number.POSITIVE_INFINITY) < after.limits[name].need;

  const findings = after.findings
    .filter(({ severity }) => severity !== 'info')
    .map(
      (finding): Finding =>
        capped.some((name) => name === finding.code && isShort(name)) ? { ...finding, severity: 'error' } : finding,
    );
  for (const name of capped.filter((one) => !isShort(one))) {
    const [asked, { grant, need }] = [before.limits[name].grant ?? 0, after.limits[name]];
    const message = `${titleOf(name)}: lowered from ${formatAmount(name, asked)} to the engine's hard limit of ${formatAmount(name, grant ?? 0)}, which covers the need of ${formatAmount(name, need)}`;
    findings.push(
      info(
        `${name}_lowered`,
        message,
        `record host.${name}_max: ${grant} (trainrun init does), so that emitted files start here too`,
      ),
    );
  }
  return { job, plan: after, findings };
}

/** Whether something that only a probe can tell might doom the job. Other jobs are spared the wait. */
export function needsSurvey(job: Job): boolean {
  return job.ipc === 'host' || plan(job).limits.maps.need > DEFAULT_MAX_MAP_COUNT;
}
