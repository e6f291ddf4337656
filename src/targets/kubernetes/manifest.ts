import { type Data, unlessEmpty } from '../../base/data.js';
import { error, type Finding, info, warning } from '../../base/finding.js';
import { formatCount, kubernetesSize } from '../../base/units.js';
import { hasLauncher } from '../../config/command.js';
import { gpuCount } from '../../config/gpus.js';
import type { GpuVendor, LimitName } from '../../config/job.js';
import { recommendedLimit } from '../../sizing/recommend.js';
import { DEFAULT_MAX_MAP_COUNT } from '../../sizing/resources/maps.js';
import { assumedModelFinding } from '../../sizing/resources/memory.js';
import { blockLines } from '../../yaml/write.js';
import { GUARD_FILE, GUARD_FOLDER, GUARD_NAMES, guardText, switchGuardOn } from '../guard.js';
import { applyLimits } from '../spec.js';
import type { Emitted, TargetFormat } from '../target.js';
import { composeOnlyFindings, type EmitInput, HEADER, isGenerated, provenance, requireImage } from '../target.js';
import { environmentOf, nodeSelectorOf, portsOf, securityOf, volumesOf, withDefaults } from './pod-parts.js';

const RENDEZVOUS_PORT = 29500;

const GPU_RESOURCES: Record<GpuVendor, string> = {
  nvidia: 'nvidia.com/gpu',
  amd: 'amd.com/gpu',
  intel: 'gpu.intel.com/i915',
};

/** What is left for the user to do about each limit. podSpecOf applies the others. */
const LIMITS_IN_A_POD: Record<LimitName, () => Finding | undefined> = {
  shm: () => undefined,
  nofile: () => undefined,
  memory: () => undefined,
  memlock: () =>
    warning(
      'k8s_memlock',
      'a pod cannot set memlock',
      "the IPC_LOCK capability lifts it for root; otherwise set LimitMEMLOCK in the nodes' containerd unit",
    ),
  pids: () => warning('k8s_pids', 'a pod cannot set a limit on tasks', "the kubelet's podPidsLimit sets it"),
};

export const kubernetes: TargetFormat = {
  emit: emitKubernetes,
  usualFile: 'job.yaml',
  offeredByWizard: true,
  isOwnFile: isGenerated,
};

/** A Job; for several nodes, an Indexed Job and the headless Service through which torchrun finds node 0. */
function emitKubernetes(input: EmitInput): Emitted {
  const { job, spec } = input;
  const findings = nodeFindings(input);
  const several = job.nodes > 1;
  const podSpec = podSpecOf(input, findings);
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: spec.name },
    spec: {
      clusterIP: 'None',
      publishNotReadyAddresses: true,
      selector: { 'job-name': spec.name },
      ports: [{ name: 'rendezvous', port: RENDEZVOUS_PORT }],
    },
  };
  const batchJob = {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name: spec.name },
    spec: {
      backoffLimit: 0,
      ...(several && { completionMode: 'Indexed', completions: job.nodes, parallelism: job.nodes }),
      template: { spec: podSpec },
    },
  };
  const comments: Record<string, string> = {
    backoffLimit: 'A failed run is not started again from the beginning.',
    command: `A pod cannot set ulimits, so a shell lifts the soft limit on open files and then becomes the job.`,
    resources: `Memory includes /dev/shm. ${provenance(input, 'memory')}`,
    sizeLimit: provenance(input, 'shm'),
  };
  const guardMap = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `${spec.name}-guard` },
    data: { [GUARD_FILE]: guardText() },
  };
  const documents = [...(several ? [service] : []), batchJob, ...(spec.guard ? [guardMap] : [])].map((document) =>
    blockLines(document, {
      comment: (path) => comments[String(path.at(-1))],
      inline: (path) => path.at(-1) === 'args',
      verbatim: (path) => path[0] === 'data',
    }).join('\n'),
  );
  return { text: `${HEADER}\n${documents.join('\n---\n')}\n`, findings };
}

/** A `command` that lifts the soft limit as far as the node allows, and then runs its `args`. */
export function nofileWrapper(nofile: number): string[] {
  return ['/bin/sh', '-c', `ulimit -Sn ${nofile} 2>/dev/null || ulimit -Sn \`ulimit -Hn\`; exec "$@"`, 'sh'];
}

export function shmVolume(name: string, bytes: number): Data {
  return { name, emptyDir: { medium: 'Memory', sizeLimit: kubernetesSize(bytes) } };
}

function podSpecOf(input: EmitInput, findings: Finding[]): Data {
  const { job, plan } = input;
  // A pod's command is always a program, since it replaces the image's ENTRYPOINT.
  const spec = switchGuardOn({ ...input.spec, entrypoint: input.spec.entrypoint ?? [] }, findings);
  const fixedShm = job.limits.shm ?? 0;
  const memory =
    spec.limits.memory ??
    recommendedLimit('memory', { need: plan.limits.memory.need + Math.max(0, fixedShm - plan.limits.shm.need) });
  if (fixedShm > memory)
    findings.push(
      warning(
        'k8s_shm',
        "a pod's /dev/shm cannot be larger than its memory limit, so it is cut to that",
        'raise limits.memory',
      ),
    );
  if (spec.limits.memory === null && job.model_memory === undefined) findings.push(assumedModelFinding());
  // The kubelet would cut a larger volume down to the memory limit without a word.
  const shm = Math.min(memory, spec.limits.shm ?? job.limits.shm ?? recommendedLimit('shm', plan.limits.shm));
  const { volumes, volumeMounts } = volumesOf(spec, findings);
  if (spec.guard) {
    const items = GUARD_NAMES.map((path) => ({ key: GUARD_FILE, path }));
    volumes.push({ name: 'trainrun-guard', configMap: { name: `${spec.name}-guard`, items } });
    volumeMounts.push({ name: 'trainrun-guard', mountPath: GUARD_FOLDER, readOnly: true });
  }
  const { env, envFrom } = environmentOf(spec, findings);
  const gpus = gpuCount(job);
  const words = [...(spec.entrypoint ?? []), ...(spec.command ?? [])];
  const { container: securityContext, pod: podSecurity } = securityOf(spec, job.rdma, findings);
  const container = {
    name: spec.name,
    image: withDefaults(requireImage(spec), findings),
    ...(words.length > 0 && { command: nofileWrapper(spec.limits.nofile), args: words.map(escapeDollars) }),
    workingDir: spec.workdir,
    env: [
      ...rendezvous(input),
      ...env.map((entry) => ('value' in entry ? { ...entry, value: escapeDollars(entry.value) } : entry)),
    ],
    envFrom: unlessEmpty(envFrom),
    ports: unlessEmpty(portsOf(spec, findings)),
    securityContext,
    resources: {
      requests: { memory: kubernetesSize(memory) },
      limits: { memory: kubernetesSize(memory), [GPU_RESOURCES[spec.gpuVendor ?? 'nvidia']]: gpus || undefined },
    },
    volumeMounts: [{ name: 'shm', mountPath: '/dev/shm' }, ...volumeMounts],
  };
  return {
    restartPolicy: 'Never',
    nodeSelector: nodeSelectorOf(spec),
    subdomain: job.nodes > 1 ? spec.name : undefined,
    ...(spec.network === 'host' && { hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' }),
    terminationGracePeriodSeconds: spec.stopSeconds,
    securityContext: podSecurity,
    containers: [container],
    volumes: [shmVolume('shm', shm), ...volumes],
  };
}

/** torchrun reads each of its options from a PET_ variable, unless a flag gives it. */
function rendezvous({ job, spec }: EmitInput): Data[] {
  if (job.nodes === 1) return [];
  const index = { fieldRef: { fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']" } };
  return [
    { name: 'PET_NNODES', value: String(job.nodes) },
    { name: 'PET_NPROC_PER_NODE', value: String(job.ranks) },
    { name: 'PET_NODE_RANK', valueFrom: index },
    { name: 'PET_MASTER_ADDR', value: `${spec.name}-0.${spec.name}` },
    { name: 'PET_MASTER_PORT', value: String(RENDEZVOUS_PORT) },
  ].filter(({ name }) => !Object.hasOwn(spec.env, name));
}

/** What a pod cannot express. */
function nodeFindings({ job, spec, plan }: EmitInput): Finding[] {
  const words = [...(spec.entrypoint ?? []), ...(spec.command ?? [])];
  const clash = words.join(' ').match(/--(standalone|node[-_]rank|master[-_]addr|rdzv[-_]\w+|nnodes[= ]1\b)/)?.[0];
  const several = job.nodes > 1;
  const maps = plan.limits.maps.need;
  const otherDevices = spec.devices.filter((device) => !/^\/dev\/(kfd|dri|nvidia)|\/gpu=/.test(device));
  return [
    words.length === 0 &&
      warning(
        'k8s_nofile',
        'without a command, the soft limit on open files cannot be lifted',
        'add command to the config',
      ),
    words.length > 0 &&
      !spec.entrypoint &&
      info(
        'k8s_entrypoint',
        "the pod's command replaces the image's ENTRYPOINT",
        'if the image needs its own, repeat it as entrypoint in the config',
      ),
    spec.build &&
      !job.image &&
      error(
        'k8s_build',
        'a cluster cannot build the image',
        'set image to a name in your registry, then build and push it',
      ),
    spec.build &&
      job.image &&
      info('k8s_build', 'a cluster cannot build the image', `build and push ${job.image} first`),
    job.gpus === 'all' &&
      warning(
        'k8s_gpus',
        `a pod cannot ask for all GPUs, so it asks for ${job.ranks}, one for each rank`,
        'write a count as gpus',
      ),
    Array.isArray(job.gpus) &&
      warning(
        'k8s_gpus',
        `a pod cannot pick GPUs by id, so it asks for any ${job.gpus.length}`,
        'write a count as gpus',
      ),
    spec.hostIpc &&
      info('k8s_ipc', 'the pod gets a /dev/shm of its own in place of host IPC, which most clusters forbid', ''),
    maps > DEFAULT_MAX_MAP_COUNT &&
      warning(
        'k8s_sysctl',
        `the job needs ${formatCount(maps)} memory maps, and a pod cannot set vm.max_map_count`,
        "ask the cluster's administrator to raise it on the nodes",
      ),
    ...applyLimits(spec.limits, LIMITS_IN_A_POD),
    otherDevices.length > 0 &&
      warning(
        'k8s_devices',
        `a pod cannot name devices (${otherDevices.join(', ')})`,
        "request them from your cluster's device plugin",
      ),
    spec.network &&
      spec.network !== 'host' &&
      warning(
        'k8s_network',
        `the network ${spec.network} has no meaning in a cluster`,
        'use a NetworkPolicy to restrict the pod',
      ),
    several &&
      !hasLauncher(words) &&
      warning(
        'k8s_launcher',
        'the nodes are wired for torchrun, and the command does not run it',
        'write command: torchrun train.py',
      ),
    several &&
      clash &&
      warning('k8s_launcher', `${clash} in the command overrides the wiring between the nodes`, 'remove that flag'),
    ...composeOnlyFindings(job, 'Kubernetes'),
  ].filter((finding) => typeof finding === 'object');
}

/** Kubernetes expands $(NAME) in commands and values, and reads $$ as $. */
function escapeDollars(text: string): string {
  return text.replace(/\$+\(?/g, (run) => (run === '$' ? run : run.replaceAll('$', '$$$$')));
}
