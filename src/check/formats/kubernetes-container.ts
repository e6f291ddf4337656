import { entriesOf, nodeAt, textOf, type YamlNode } from '../../yaml/tree.js';
import type { Setting, Subject } from '../subject.js';
import { fixContainer } from './kubernetes-fix.js';
import { mapsSysctl, type Pod, shmVolumeOf, ULIMIT, ulimitWord } from './kubernetes-pod.js';
import { wordsOf, type YamlFile } from './yaml-file.js';

export function containerSubject(pod: Pod, container: YamlNode): Subject {
  const { source, spec } = pod;
  const volume = shmVolumeOf(pod, container);
  const emptyDir = nodeAt(volume, 'emptyDir');
  const inMemory = textOf(nodeAt(emptyDir, 'medium')) === 'Memory';
  const size = inMemory ? settingOf(source, nodeAt(emptyDir, 'sizeLimit')) : undefined;
  const hostIpc = /^true$/i.test(textOf(nodeAt(spec, 'hostIPC')) ?? '') && !volume;
  // With no sizeLimit, the volume is as large as the pod's memory.
  const elsewhere = hostIpc || (inMemory && !size) || (volume !== undefined && !emptyDir);
  const lifter = ulimitWord(container);
  const lifted = ULIMIT.exec(textOf(lifter) ?? '')?.[2];
  const sysctl = mapsSysctl(pod);
  const { file, line } = source.placeOf(container);
  return {
    file,
    line,
    format: 'kubernetes',
    name: textOf(nodeAt(container, 'name')) ?? pod.name,
    owner: pod.name,
    image: textOf(nodeAt(container, 'image')) ?? '',
    partial: !nodeAt(container, 'image'),
    command: commandOf(container),
    gpus: hasGpus(nodeAt(container, 'resources')),
    shm: size,
    diskShm: emptyDir && !inMemory ? source.placeOf(volume) : undefined,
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
    memory: settingOf(source, nodeAt(container, 'resources', 'limits', 'memory')),
    request: settingOf(source, nodeAt(container, 'resources', 'requests', 'memory')),
    mapsSysctl: sysctl && source.placeOf(sysctl),
    findings: [],
    fixEdits: (repair) => [[source.file, fixContainer(pod, container, repair)]],
  };
}

/** A figure that a tool has yet to fill in is unknown. */
export function settingOf(source: YamlFile, node: YamlNode | undefined): Setting | undefined {
  const text = textOf(node);
  return text === undefined
    ? undefined
    : { ...source.placeOf(node), text: /^[\d.]+ ?\w*$/.test(text) ? text : undefined };
}

/** With the script that Argo keeps beside it. */
export function commandOf(container: YamlNode | undefined): string {
  return `${wordsOf(nodeAt(container, 'command'))} ${wordsOf(nodeAt(container, 'args'))}\n${wordsOf(nodeAt(container, 'source'))}`.trim();
}

export function hasGpus(resources: YamlNode | undefined): boolean {
  return ['limits', 'requests'].some((side) =>
    [...entriesOf(nodeAt(resources, side))].some(([key, { value }]) => /gpu|mig-/.test(key) && textOf(value) !== '0'),
  );
}
