import { Append, type Data } from '../../base/data.js';
import type { Edit } from '../../base/edits.js';
import { kubernetesSize } from '../../base/units.js';
import { nofileWrapper, shmVolume } from '../../targets/kubernetes/pod.js';
import { itemRemoval, patchEdits, prependItems, scalarEdit, Unfixable } from '../../yaml/edit.js';
import { entriesOf, itemsOf, nodeAt, resolved, textOf, type YamlNode } from '../../yaml/tree.js';
import { quantityOf } from '../quantities.js';
import type { Repair, Setting, Subject } from '../subject.js';
import { wordsOf, type YamlFile } from './yaml-file.js';

const ULIMIT = /(ulimit\s+-S?n\s*)(\d+|unlimited|\S+)/;

interface Pod {
  source: YamlFile;
  name: string;
  spec: YamlNode;
  /** It is reached through an anchor, so an edit would show elsewhere too. */
  shared: boolean;
}

/** Every container of every pod, wherever its kind keeps the pod: a Job, a CronJob, a PyTorchJob, a List. */
export function kubernetesSubjects(source: YamlFile): Subject[] {
  const pods = source.documents.flatMap((document) => podsIn(source, document, '', false));
  return pods.flatMap((pod) => itemsOf(nodeAt(pod.spec, 'containers')).map((container) => subjectOf(pod, container)));
}

function podsIn(source: YamlFile, node: YamlNode, owner: string, shared: boolean): Pod[] {
  if (node.kind === 'alias') return []; // Its anchor is audited where it stands.
  const name = owner || (textOf(nodeAt(node, 'metadata', 'name')) ?? '');
  if (resolved(nodeAt(node, 'containers'))?.kind === 'list') return [{ source, name, spec: node, shared }];
  const children = node.kind === 'map' ? node.entries.map((entry) => entry.value) : itemsOf(node);
  return children.flatMap((child) => podsIn(source, child, name, shared || Boolean(node.shared)));
}

function subjectOf(pod: Pod, container: YamlNode): Subject {
  const { source, spec } = pod;
  const setting = (node: YamlNode | undefined): Setting | undefined => {
    const text = textOf(node);
    return text === undefined ? undefined : { ...source.placeOf(node), text: /\$|\{\{/.test(text) ? undefined : text };
  };
  const volume = shmVolumeOf(pod, container);
  const emptyDir = nodeAt(volume, 'emptyDir');
  const inMemory = textOf(nodeAt(emptyDir, 'medium')) === 'Memory';
  const size = inMemory ? setting(nodeAt(emptyDir, 'sizeLimit')) : undefined;
  const hostIpc = /^true$/i.test(textOf(nodeAt(spec, 'hostIPC')) ?? '') && !volume;
  // With no sizeLimit, the volume is as large as the pod's memory.
  const elsewhere =
    hostIpc || (inMemory && !size) || /^\/dev\/shm|^\/run\/shm/.test(textOf(nodeAt(volume, 'hostPath', 'path')) ?? '');
  const lifter = ulimitWord(container);
  const lifted = ULIMIT.exec(textOf(lifter) ?? '')?.[2];
  const sysctl = mapsSysctl(pod);
  return {
    ...source.placeOf(container),
    format: 'kubernetes',
    name: textOf(nodeAt(container, 'name')) ?? pod.name,
    owner: pod.name,
    image: textOf(nodeAt(container, 'image')) ?? '',
    command: `${wordsOf(nodeAt(container, 'command'))} ${wordsOf(nodeAt(container, 'args'))}`.trim(),
    gpus: [...entriesOf(nodeAt(container, 'resources', 'limits')).keys()].some((key) => /gpu|mig-/.test(key)),
    shm: size,
    otherShm: elsewhere ? { ...source.placeOf(volume ?? spec), what: 'a shared /dev/shm' } : undefined,
    // A lift to the hard limit gives all that a pod can have.
    nofile:
      lifted === undefined
        ? undefined
        : {
            ...source.placeOf(lifter),
            text: /^\d+$|^unlimited$/.test(lifted)
              ? lifted
              : /ulimit\s+-Hn|hard/.test(textOf(lifter) ?? '')
                ? '524288'
                : undefined,
          },
    memory: setting(nodeAt(container, 'resources', 'limits', 'memory')),
    request: setting(nodeAt(container, 'resources', 'requests', 'memory')),
    mapsSysctl: sysctl && source.placeOf(sysctl),
    findings: [],
    fixEdits: (repair) => [[source.file, fixEdits(pod, container, repair)]],
  };
}

function fixEdits(pod: Pod, container: YamlNode, repair: Repair): Edit[] {
  const { text, layout } = pod.source;
  const containers = nodeAt(pod.spec, 'containers');
  if (pod.shared || pod.spec.shared || containers?.kind !== 'list' || containers.shared) throw new Unfixable();
  const edits: Edit[] = [];
  const [ofContainer, ofPod]: [Data, Data] = [{}, {}];

  const volume = shmVolumeOf(pod, container);
  if (repair.shm && volume) {
    const volumes = nodeAt(pod.spec, 'volumes');
    if (!nodeAt(volume, 'emptyDir') || volumes?.kind !== 'list' || volumes.shared) throw new Unfixable();
    const old = quantityOf(textOf(nodeAt(volume, 'emptyDir', 'sizeLimit')) ?? '', 'kubernetes').bytes ?? 0;
    edits.push(
      ...patchEdits(
        text,
        volume,
        { emptyDir: { medium: 'Memory', sizeLimit: old >= repair.shm ? undefined : kubernetesSize(repair.shm) } },
        layout,
      ),
    );
  } else if (repair.shm) {
    const taken = itemsOf(nodeAt(pod.spec, 'volumes')).map((one) => textOf(nodeAt(one, 'name')));
    const mounted = textOf(nodeAt(shmMountOf(container), 'name'));
    const name =
      mounted ??
      ['shm', `shm-${textOf(nodeAt(container, 'name'))}`].find((free) => !taken.includes(free)) ??
      `shm-${taken.length}`;
    if (!mounted) ofContainer.volumeMounts = new Append([{ name, mountPath: '/dev/shm' }]);
    ofPod.volumes = new Append([shmVolume(name, repair.shm)]);
  }

  const sized = (bytes: number | null | undefined): Data | undefined =>
    bytes ? { memory: kubernetesSize(bytes) } : undefined;
  if (repair.memory || repair.request)
    ofContainer.resources = { limits: sized(repair.memory), requests: sized(repair.request) };

  if (repair.nofile) {
    const [lifter, command] = [ulimitWord(container), nodeAt(container, 'command')];
    if (container.shared || !(lifter ?? command)) throw new Unfixable();
    if (lifter) edits.push(scalarEdit(text, lifter, (written) => written.replace(ULIMIT, `$1${repair.nofile}`)));
    else if (command) edits.push(prependItems(text, command, nofileWrapper(repair.nofile)));
  }

  const [sysctl, sysctls] = [mapsSysctl(pod), nodeAt(pod.spec, 'securityContext', 'sysctls')];
  if (repair.sysctl === null && sysctl && sysctls) {
    if (itemsOf(sysctls).length > 1) edits.push(itemRemoval(text, sysctls, sysctl));
    else ofPod.securityContext = { sysctls: [] };
  }
  return [...edits, ...patchEdits(text, container, ofContainer, layout), ...patchEdits(text, pod.spec, ofPod, layout)];
}

function shmMountOf(container: YamlNode): YamlNode | undefined {
  return itemsOf(nodeAt(container, 'volumeMounts')).find((mount) =>
    /^\/dev\/shm\/?$/.test(textOf(nodeAt(mount, 'mountPath')) ?? ''),
  );
}

function shmVolumeOf({ spec }: Pod, container: YamlNode): YamlNode | undefined {
  const name = textOf(nodeAt(shmMountOf(container), 'name'));
  return name === undefined
    ? undefined
    : itemsOf(nodeAt(spec, 'volumes')).find((volume) => textOf(nodeAt(volume, 'name')) === name);
}

function ulimitWord(container: YamlNode): YamlNode | undefined {
  return ['command', 'args']
    .flatMap((key) => itemsOf(nodeAt(container, key)))
    .find((word) => ULIMIT.test(textOf(word) ?? ''));
}

function mapsSysctl({ spec }: Pod): YamlNode | undefined {
  return itemsOf(nodeAt(spec, 'securityContext', 'sysctls')).find(
    (one) => textOf(nodeAt(one, 'name')) === 'vm.max_map_count',
  );
}
