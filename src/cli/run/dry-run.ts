import { hasErrors } from '../../base/finding.js';
import { staleCaps, survey } from '../../launch/survey.js';
import { inspectImage } from '../../runtime/docker/images.js';
import { emit } from '../../targets/emit.js';
import { composeOnlyFindings, oneNodeFindings } from '../../targets/target.js';
import { specToRun } from './image.js';
import { approve } from './launch.js';
import type { Request } from './request.js';

/** Everything up to the start: the findings on this engine, and the run line. */
export async function dryRun({ context, options, engine, project, job, secrets }: Request): Promise<number> {
  const { terminal } = context;
  const { image } = specToRun(context, engine, project, job, secrets);
  const site = { engine, templates: context.templates, image };
  const present = await inspectImage(engine, image);
  if (!present)
    terminal.remark(
      'note',
      `up would ${job.build ? 'build' : 'pull'} ${image} first; without it, the engine's hard limits were not checked`,
    );
  const checked = await approve(site, job, present && (await survey(site, job)), options.force ?? false);
  const findings = [
    ...checked.findings,
    ...(present ? await staleCaps(site, job) : []),
    ...oneNodeFindings(job, 'up'),
    ...composeOnlyFindings(job, 'up'),
  ];
  const { text } = emit('run', checked.job, { base: project.folder.replaceAll('\\', '/') });
  if (options.json) terminal.json({ command: text.trim(), limits: checked.plan.limits, findings });
  else terminal.out.write(text);
  if (!options.json) terminal.report(findings);
  return Number(hasErrors(findings));
}
