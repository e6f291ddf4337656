import { formatSize } from '../../base/units.js';
import type { Job } from '../../config/job.js';
import { containerName, MAIN, type Project } from '../../launch/project.js';
import { type ResolvedSpec, resolveSpec } from '../../launch/resolve.js';
import type { Engine } from '../../runtime/docker/engine.js';
import { buildImage, type Image, inspectImage, pullImage } from '../../runtime/docker/images.js';
import { plan } from '../../sizing/plan.js';
import { containerSpec } from '../../targets/spec.js';
import type { Context } from '../context.js';
import { progress } from '../output/progress.js';

/** The spec as this machine runs it, with its warnings shown. */
export function specToRun(
  { terminal, env }: Context,
  engine: Engine,
  project: Project,
  job: Job,
  secrets: Record<string, string>,
): ResolvedSpec {
  // Two projects of one name must not build over each other's image.
  const image = job.image ?? (job.build && `trainrun-${containerName(project, job.name, MAIN)}`);
  const surroundings = {
    folder: project.folder,
    home: engine.settings.home,
    variables: { ...env, ...secrets },
    remote: engine.remote,
  };
  const { spec, findings } = resolveSpec(containerSpec({ ...job, image }, plan(job)), surroundings);
  terminal.report(findings);
  return spec;
}

/** Builds the image if the job has a build, and pulls it if the engine lacks it. */
export async function ensureImage(
  { terminal }: Context,
  engine: Engine,
  project: Project,
  { image, build }: ResolvedSpec,
): Promise<Image> {
  if (build) {
    terminal.remark('building', image);
    await buildImage(engine, build, image, project.folder);
  }
  const present = await inspectImage(engine, image);
  if (present) return present;
  terminal.remark('pulling', image);
  const bar = progress(terminal, 'pulling');
  try {
    return await pullImage(engine, image, {
      progress: (done, total) => bar.update(done, total, `${formatSize(done)} of ${formatSize(total)}`),
      report: (finding) => terminal.report([finding]),
    });
  } finally {
    bar.stop();
  }
}
