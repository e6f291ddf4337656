import { Append, type Data } from '../../base/data.js';
import type { Edit } from '../../base/edits.js';
import { kubernetesSize } from '../../base/units.js';
import { nofileWrapper, shmVolume } from '../../targets/kubernetes/pod.js';
import { itemRemoval, patchEdits, prependItems, scalarEdit, Unfixable } from '../../yaml/edit.js';
import { itemsOf, nodeAt, textOf, type YamlNode } from '../../yaml/tree.js';
import { quantityOf } from '../quantities.js';
import type { Repair } from '../subject.js';
import { mapsSysctl, type Pod, shmMountOf, shmVolumeOf, ULIMIT, ulimitWord } from './kubernetes-pod.js';

export function fixContainer(pod: Pod, container: YamlNode, repair: Repair): Edit[] {
  const { text, layout } = pod.source;
  if (pod.shared || pod.spec.shared) throw new Unfixable();
  const edits: Edit[] = [];
  const [ofContainer, ofPod]: [Data, Data] = [{}, {}];

  const volume = shmVolumeOf(pod, container);
  if (repair.shm && volume) {
    const volumes = nodeAt(pod.spec, 'volumes');
    if (!nodeAt(volume, 'emptyDir') || volumes?.kind !== 'list' || volumes.shared) throw new Unfixable();
    const written = textOf(nodeAt(volume, 'emptyDir', 'sizeLimit'));
    // With no sizeLimit, it may take all of the pod's memory, and a figure would be less.
    const old = written === undefined ? Number.POSITIVE_INFINITY : (quantityOf(written, 'kubernetes').bytes ?? 0);
    edits.push(
      ...patchEdits(
        text,
        volume,
        { emptyDir: { medium: 'Memory', sizeLimit: old >= repair.shm ? undefined : kubernetesSize(repair.shm) } },
        layout,
      ),
    );
  } else if (repair.shm) {
    const taken = [...itemsOf(nodeAt(pod.spec, 'volumes')), ...(pod.inherited ?? [])].map((one) =>
      textOf(nodeAt(one, 'name')),
    );
    const mounted = textOf(nodeAt(shmMountOf(container), 'name'));
    const forgotten = mounted ? undefined : unmountedShm(pod);
    const name =
      mounted ??
      forgotten ??
      ['shm', `shm-${textOf(nodeAt(container, 'name'))}`].find((free) => !taken.includes(free)) ??
      `shm-${taken.length}`;
    if (!mounted) ofContainer.volumeMounts = new Append([{ name, mountPath: '/dev/shm' }]);
    if (!forgotten) ofPod.volumes = new Append([shmVolume(name, repair.shm)]);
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

/** The name of a volume that was plainly meant for /dev/shm, and that nothing mounts. */
function unmountedShm({ spec, containers }: Pod): string | undefined {
  const inUse = [...containers, ...itemsOf(nodeAt(spec, 'initContainers'))]
    .flatMap((container) => itemsOf(nodeAt(container, 'volumeMounts')))
    .map((mount) => textOf(nodeAt(mount, 'name')));
  return itemsOf(nodeAt(spec, 'volumes'))
    .filter((volume) => textOf(nodeAt(volume, 'emptyDir', 'medium')) === 'Memory')
    .map((volume) => textOf(nodeAt(volume, 'name')))
    .find((name) => /shm|shared-?mem/.test(name ?? '') && !inUse.includes(name));
}
