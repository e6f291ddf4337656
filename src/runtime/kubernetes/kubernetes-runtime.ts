import type { Host } from '../../config/job.js';
import type { Variables } from '../../config/variables.js';
import { ClusterRuntime, summaryOf } from '../cluster/cluster.js';
import { ignoreRuntimeError } from '../errors.js';
import type { InstanceSummary, Runtime, ScratchMount, Started, StartRequest } from '../runtime.js';
import { TRAINRUN_FOLDER } from '../runtime.js';
import { KubernetesInstance, workloadOf } from './instance.js';
import { snapshotName } from './job-objects.js';
import { Kubectl } from './kubectl.js';
import { ID_LABEL, noteOn } from './objects.js';
import { stateOf } from './state.js';
import { isSent, submit } from './submit.js';

export async function connectKubernetes(
  env: Variables,
  context: string | undefined,
  namespace: string | undefined,
): Promise<Runtime> {
  return new KubernetesRuntime(await Kubectl.open(env, context, namespace));
}

/** A run is a Job in one namespace, with a Secret, and a Service for several nodes. Nothing else is made. */
class KubernetesRuntime extends ClusterRuntime implements Runtime {
  readonly kind = 'kubernetes';
  readonly address: string;
  readonly host: Host = { platform: 'kubernetes' };
  private readonly instances = new Map<string, KubernetesInstance>();
  private readonly started = new Map<string, Started>();

  constructor(private readonly kubectl: Kubectl) {
    super(kubectl.env);
    this.address = `the context ${kubectl.context}, namespace ${kubectl.namespace}`;
  }

  /** A snapshot is a copy already. Nothing can stand in for a claim. */
  async scratchMount({ owner, mount, job }: Parameters<Runtime['scratchMount']>[0]): Promise<ScratchMount | undefined> {
    const claims = job.kubernetes?.claims ?? {};
    if (!isSent(mount.written ?? mount.source, claims)) return undefined;
    return {
      volume: mount.source,
      written: async () => {
        const files = await this.started
          .get(owner)
          ?.instance.readFolder(`${TRAINRUN_FOLDER}/changes`)
          .catch(ignoreRuntimeError);
        const prefix = `./${snapshotName(mount)}/`;
        return (files?.get('written') ?? '')
          .split('\n')
          .flatMap((path) => (path.startsWith(prefix) ? path.slice(prefix.length) : []));
      },
      remove: async () => {},
    };
  }

  async start(request: StartRequest): Promise<Started> {
    const started = await submit(this.kubectl, request);
    this.started.set(request.name, started);
    return started;
  }

  async list(): Promise<InstanceSummary[]> {
    const objects = await this.kubectl.get('jobs,pods', '-l', ID_LABEL);
    const summaries = objects.map(async (job) => {
      const [note, id = ''] = [job.kind === 'Job' && noteOn(job), job.metadata.labels?.[ID_LABEL]];
      if (!note) return [];
      const workload = workloadOf(
        job,
        objects.filter(({ metadata }) => metadata.labels?.[ID_LABEL] === id),
      );
      const known = stateOf(workload, {});
      // Only its events say why a pod is missing.
      const state = known?.waiting && workload.pods.length === 0 ? await this.instance(id).state() : known;
      return state ? summaryOf(state, note.labels) : [];
    });
    return (await Promise.all(summaries)).flat();
  }

  instance(id: string): KubernetesInstance {
    const instance = this.instances.get(id) ?? new KubernetesInstance(this.kubectl, id);
    this.instances.set(id, instance);
    return instance;
  }
}
