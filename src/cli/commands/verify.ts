import { error, hasErrors } from '../../base/finding.js';
import { lookInside } from '../../launch/survey.js';
import { onHost, plan } from '../../sizing/plan.js';
import { againstDefaults, againstNeeds, summaryOf } from '../../watch/verify.js';
import { findContainer } from '../connection.js';
import type { Action, EngineOptions } from '../context.js';
import type { JobOptions } from '../job-flags.js';
import { loadJobIfAny } from '../load-job.js';
import { labelled } from '../output/findings.js';

export const verify: Action<JobOptions & EngineOptions> = async (context, options, [name]) => {
  const { terminal } = context;
  const loaded = loadJobIfAny(context, options);
  const { engine, container, state } = await findContainer(context, options, name, {
    anyContainer: true,
    running: true,
  });
  const inside = await lookInside(container, context.templates);
  if ('why' in inside) {
    const findings = [error('unverified', `${state.name} is unverified: ${inside.why}`, '')];
    if (options.json) terminal.json({ findings });
    else terminal.report(findings, terminal.out);
    return 1;
  }
  const { reading } = (await inside.sampler.next()) ?? inside.first;
  inside.close();

  const job = loaded && onHost(loaded.job, engine.host);
  const findings = job ? againstNeeds(reading, job, plan(job)) : againstDefaults(reading);
  if (options.json) {
    terminal.json({ findings, limits: reading.limits });
  } else {
    const isVerified = job && !hasErrors(findings) && !findings.some(({ code }) => code === 'unverified');
    terminal.print(
      labelled(terminal.out, isVerified ? 'verified' : 'limits', summaryOf(reading), terminal.out.colors.cyan),
    );
    terminal.report(findings, terminal.out);
    if (!job) terminal.remark('note', 'there is no trainrun.yaml, so there is no plan to compare these with');
  }
  return Number(hasErrors(findings));
};
