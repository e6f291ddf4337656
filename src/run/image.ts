import type { Job } from '../config/job.js';
import type { Image, ResolvedSpec } from '../runtime/runtime.js';
import { plan } from '../sizing/plan.js';
import { containerSpec } from '../targets/spec.js';
import { containerName, MAIN } from './labels.js';
import { resolveSpec } from './resolve.js';
import type { Session } from './session.js';
import { report } from './session.js';
/** The spec as this machine runs it. `secrets` were given on the command line. */
export function specToRun(session: Session, job: Job, secrets: Record<string, string>): ResolvedSpec {
  const { project, home, variables, runtime } = session;
  // Two projects of one name must not build over each other's image.
  const image = job.image ?? (job.build && `trainrun-${containerName(project, job.name, MAIN)}`);
  const surroundings = {
    folder: project.folder,
    home,
    variables: { ...variables, ...secrets },
    remote: runtime.remote,
  };
  const { spec, findings } = resolveSpec(containerSpec({ ...job, image }, plan(job)), surroundings);
  report(session, ...findings);
  return spec;
}

/** Builds the image if the job has a build, and pulls it if the runtime lacks it. */
export async function prepareImage(session: Session, spec: ResolvedSpec): Promise<Image> {
  const { image } = spec;
  try {
    return await session.runtime.prepareImage(spec, session.project.folder, {
      begin: (action) => session.emit({ type: 'image', action, image }),
      pulled: (done, total) => session.emit({ type: 'pull_progress', done, total }),
      report: (finding) => report(session, finding),
    });
  } finally {
    session.emit({ type: 'image', action: 'ready', image });
  }
}
