import { DockerRuntime } from './docker/docker-runtime.js';
import type { Settings } from './docker/endpoint.js';
import { connect } from './docker/engine.js';
import type { Runtime } from './runtime.js';

/** The one place that chooses among the runtimes. */
export async function connectRuntime(settings: Settings): Promise<Runtime> {
  return new DockerRuntime(await connect(settings));
}
