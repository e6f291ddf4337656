import { error, type Finding, info, warning } from '../../base/finding.js';
import { formatCount } from '../../base/units.js';
import type { LimitName } from '../../config/job.js';
import { DEFAULT_MAX_MAP_COUNT } from '../../sizing/resources/maps.js';
import { wiringFindings, wordsOf } from '../nodes.js';
import { applyLimits } from '../spec.js';
import { composeOnlyFindings } from '../target.js';
import type { PodInput } from './pod.js';

/** What is left for the user to do about each limit. The pod has the others. */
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

/** What a pod cannot express. */
export function podFindings({ job, spec, plan }: PodInput): Finding[] {
  const words = wordsOf(spec);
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
    ...wiringFindings(job, 'k8s_launcher'),
    ...composeOnlyFindings(job, 'Kubernetes'),
  ].filter((finding) => typeof finding === 'object');
}
