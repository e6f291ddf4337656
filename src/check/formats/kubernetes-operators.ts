import { dataOf, itemsOf, nodeAt, textOf, type YamlNode } from '../../yaml/tree.js';
import type { Subject } from '../subject.js';
import { commandOf, containerSubject, hasGpus, settingOf } from './kubernetes-container.js';
import type { ClusterFiles } from './kubernetes-files.js';
import { type Pod, podsIn, shmMountOf, shmVolumeOf } from './kubernetes-pod.js';
import type { YamlFile } from './yaml-file.js';

/** Kinds whose operator makes a pod that differs from what is written. */

export interface Manifest {
  source: YamlFile;
  node: YamlNode;
  kind: string;
  name: string;
}

const KUBERAY_NOFILE = '65536';

/** KubeRay gives the first container of each pod a /dev/shm as large as its memory, unless it has one, and lifts nofile. */
export function kubeRaySubjects({ source, node, name }: Manifest): Subject[] {
  const submitter = nodeAt(node, 'spec', 'submitterPodTemplate', 'spec');
  const entrypoint = textOf(nodeAt(node, 'spec', 'entrypoint'));
  return podsIn(source, node, name).flatMap((pod) => {
    const [container] = pod.containers;
    if (!container || pod.spec === submitter) return [];
    const subject = containerSubject(pod, container);
    const place = source.placeOf(container);
    return {
      ...subject,
      command: entrypoint ?? subject.command,
      otherShm: shmMountOf(container) ? subject.otherShm : { ...place, what: "KubeRay's /dev/shm" },
      nofile: subject.nofile ?? { ...place, text: KUBERAY_NOFILE },
    };
  });
}

/** Each template is a pod, with the workflow's volumes beside its own. */
export function argoSubjects({ source, node, kind, name }: Manifest): Subject[] {
  const workflow = nodeAt(node, 'spec', 'workflowSpec') ?? nodeAt(node, 'spec');
  const inherited = itemsOf(nodeAt(workflow, 'volumes'));
  return itemsOf(nodeAt(workflow, 'templates')).flatMap((spec) => {
    const own = nodeAt(spec, 'container') ?? nodeAt(spec, 'script');
    const set = nodeAt(spec, 'containerSet');
    const containers = own ? [own] : itemsOf(nodeAt(set, 'containers'));
    const step = textOf(nodeAt(spec, 'name')) ?? name;
    const pod: Pod = { source, name: step, spec, containers, inherited, shared: false };
    const additions = [
      nodeAt(workflow, 'podSpecPatch'),
      nodeAt(workflow, 'templateDefaults'),
      nodeAt(spec, 'podSpecPatch'),
      nodeAt(set, 'volumeMounts'),
    ];
    const isPatched = additions.some((one) => JSON.stringify(dataOf(one, 'text')).includes('/dev/shm'));
    return containers.map((container) => {
      const subject = containerSubject(pod, container);
      // The workflow that calls a template may bring the volume.
      const lacksVolume = kind.endsWith('Template') && shmMountOf(container) && !shmVolumeOf(pod, container);
      return { ...subject, partial: subject.partial || isPatched || Boolean(lacksVolume) };
    });
  });
}

/** Kubeflow's own runtimes have no /dev/shm. */
const STOCK_RUNTIMES = /^(torch|deepspeed)-distributed$|^torchtune-/;
const OTHER_FRAMEWORKS = /(^|-)(jax|mlx|xgboost|flux)(-|$)/;

/** A TrainJob is its runtime's container, with what its own `trainer` and patches change. */
export function trainJobSubjects({ source, node, name }: Manifest, cluster: ClusterFiles): Subject[] {
  const runtimeName = textOf(nodeAt(node, 'spec', 'runtimeRef', 'name')) ?? '';
  const trainer = nodeAt(node, 'spec', 'trainer');
  const nodeOf = (pods: Pod[]): Subject[] =>
    pods.flatMap((pod) => pod.containers.map((one) => containerSubject(pod, one))).filter((one) => one.name === 'node');
  const runtime = cluster.runtime(runtimeName);
  const [base] = runtime ? nodeOf(podsIn(runtime.source, runtime.node, name)) : [];
  const hasShm = (one: Subject | undefined): boolean => Boolean(one?.shm ?? one?.otherShm ?? one?.diskShm);
  const withShm = [...nodeOf(podsIn(source, node, name)), base].find(hasShm);
  const resources = nodeAt(trainer, 'resourcesPerNode');
  const isTorch = /torch|deepspeed/.test(runtimeName) || nodeAt(runtime?.node, 'spec', 'mlPolicy', 'torch');
  const why = `it is a TrainJob of the runtime ${runtimeName}`;
  return [
    {
      ...source.placeOf(trainer ?? node),
      format: 'kubernetes',
      name,
      image: textOf(nodeAt(trainer, 'image')) ?? base?.image ?? '',
      command: commandOf(trainer) || (base?.command ?? ''),
      gpus: hasGpus(resources) || Boolean(base?.gpus),
      byKind: { purpose: OTHER_FRAMEWORKS.test(runtimeName) ? 'other' : isTorch ? 'trains' : 'ml', why },
      shm: withShm?.shm,
      otherShm: withShm?.otherShm,
      diskShm: withShm?.diskShm,
      shmAdvice:
        'in the runtime or under spec.runtimePatches (podTemplateOverrides in Trainer 2.1, podSpecOverrides in 2.0)',
      hidden:
        runtime || STOCK_RUNTIMES.test(runtimeName)
          ? undefined
          : `the runtime ${runtimeName}, which is not among the files`,
      nofile: base?.nofile,
      memory: settingOf(source, nodeAt(resources, 'limits', 'memory')) ?? base?.memory,
      request: settingOf(source, nodeAt(resources, 'requests', 'memory')) ?? base?.request,
      findings: [],
    },
  ];
}
