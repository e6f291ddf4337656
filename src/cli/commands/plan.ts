import { hasErrors } from '../../base/finding.js';
import { plan } from '../../sizing/plan.js';
import type { Action } from '../context.js';
import type { JobOptions } from '../job-flags.js';
import { loadJob } from '../load-job.js';
import { formatPlan } from '../output/plan-table.js';

export const showPlan: Action<JobOptions> = (context, options) => {
  const { terminal } = context;
  const { job } = loadJob(context, options);
  const result = plan(job);
  if (options.json) terminal.json(result);
  else terminal.print(formatPlan(terminal.out, job, result));
  return Number(hasErrors(result.findings));
};
