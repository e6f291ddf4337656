import type { Job, RuntimeName } from '../config/job.js';
import type { Settings } from './docker/endpoint.js';
import type { Runtime } from './runtime.js';

/** The one place that chooses among the runtimes. */
export async function connectRuntime(kind: RuntimeName, settings: Settings, job: Job | undefined): Promise<Runtime> {
  if (kind === 'kubernetes') {
    const { connectKubernetes } = await import('./kubernetes/kubernetes-runtime.js');
    return connectKubernetes(settings.env, settings.context ?? job?.kubernetes?.context, job?.kubernetes?.namespace);
  }
  if (kind === 'slurm') return (await import('./slurm/slurm-runtime.js')).connectSlurm(settings.env);
  const [{ DockerRuntime }, { connect }] = await Promise.all([
    import('./docker/docker-runtime.js'),
    import('./docker/engine.js'),
  ]);
  return new DockerRuntime(await connect(settings));
}
