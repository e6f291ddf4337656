import { dataOf, itemsOf, nodeAt, textOf, type YamlNode } from '../../yaml/tree.js';
import type { Evidence, Reading, Subject } from '../subject.js';
import { containerSubject } from './kubernetes-container.js';
import type { ClusterFiles } from './kubernetes-files.js';
import { argoSubjects, kubeRaySubjects, type Manifest, trainJobSubjects } from './kubernetes-operators.js';
import { podsIn } from './kubernetes-pod.js';
import type { YamlFile } from './yaml-file.js';

/** What a kind says of the containers in it. */
const KINDS: [RegExp, Evidence['purpose']][] = [
  [/^PyTorchJob$/, 'trains'],
  [/TrainingRuntime$/, 'ml'],
  [/^(InferenceService|(Cluster)?ServingRuntime|RayService)$/, 'serves'],
  [/^(DaemonSet|TFJob|XGBoostJob|JAXJob|MXJob|SparkApplication)$/, 'other'],
];
/** These name images, and start none. */
const NO_WORKLOAD = /^(ConfigMap|Secret|CustomResourceDefinition|Kustomization|Component|\w*Config|\w*Policy|Cluster)$/;

/** Such a file runs to megabytes, and has no container, so it is worth telling without parsing it. */
export function onlyDefinesKinds(text: string): boolean {
  return text
    .split(/^---/m)
    .every((part) => /^kind: CustomResourceDefinition\b/m.test(part) || !/^ *[^#\s]/m.test(part));
}

/** Every container of every object in a file. */
export function readManifests(source: YamlFile, cluster: ClusterFiles): Reading {
  const reading: Required<Omit<Reading, 'service'>> = { subjects: [], unread: [] };
  const isPatched = cluster.isCompletedElsewhere(source.file);
  for (const node of source.documents.flatMap(objectsIn)) {
    const kind = textOf(nodeAt(node, 'kind')) ?? '';
    const name = textOf(nodeAt(node, 'metadata', 'name') ?? nodeAt(node, 'metadata', 'generateName')) ?? '';
    if (NO_WORKLOAD.test(kind)) continue;
    const subjects = withKind({ source, node, kind, name }, cluster);
    for (const subject of subjects) reading.subjects.push({ ...subject, partial: subject.partial || isPatched });
    if (subjects.length === 0 && kind && /"image":|image: /.test(JSON.stringify(dataOf(node, 'text'))))
      reading.unread.push({ ...source.placeOf(node), kind });
  }
  return reading;
}

function objectsIn(node: YamlNode): YamlNode[] {
  const isList = /List$/.test(textOf(nodeAt(node, 'kind')) ?? '');
  return isList || node.kind === 'list' ? itemsOf(nodeAt(node, 'items') ?? node).flatMap(objectsIn) : [node];
}

function withKind(manifest: Manifest, cluster: ClusterFiles): Subject[] {
  const purpose = KINDS.find(([pattern]) => pattern.test(manifest.kind))?.[1];
  const byKind = purpose && { purpose, why: `it is in a ${manifest.kind}` };
  return subjectsOf(manifest, cluster).map((subject) => ({ ...subject, byKind: subject.byKind ?? byKind }));
}

function subjectsOf(manifest: Manifest, cluster: ClusterFiles): Subject[] {
  const { source, node, kind, name } = manifest;
  // A trial of Katib's is a whole object of another kind.
  const inner = nodeAt(node, 'spec', 'trialTemplate', 'trialSpec');
  if (inner) return withKind({ source, node: inner, kind: textOf(nodeAt(inner, 'kind')) ?? '', name }, cluster);
  const group = textOf(nodeAt(node, 'apiVersion'))?.split('/')[0];
  if (kind === 'TrainJob') return trainJobSubjects(manifest, cluster);
  if (group === 'ray.io') return kubeRaySubjects(manifest);
  if (group === 'argoproj.io' && /Workflow/.test(kind)) return argoSubjects(manifest);
  return podsIn(source, node, name).flatMap((pod) => pod.containers.map((one) => containerSubject(pod, one)));
}
