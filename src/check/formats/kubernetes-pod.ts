import { entriesOf, itemsOf, nodeAt, textOf, type YamlNode } from '../../yaml/tree.js';
import type { YamlFile } from './yaml-file.js';

/** A pod, or what another kind of object has in its place. */
export interface Pod {
  source: YamlFile;
  /** The object's. */
  name: string;
  /** The mapping that holds its volumes. */
  spec: YamlNode;
  containers: YamlNode[];
  /** Volumes that it has from further up. */
  inherited?: YamlNode[];
  /** Its containers are another pod's too, whose volumes may differ. */
  shared: boolean;
}

export const ULIMIT = /(ulimit\s+-S?n\s*)(\d+|unlimited|[^\s;&]+)/;

/** Every pod under a node, wherever its kind keeps it: a Job, a CronJob, a PyTorchJob. */
export function podsIn(source: YamlFile, node: YamlNode, name: string): Pod[] {
  if (node.kind === 'alias') return []; // Its anchor is audited where it stands.
  const list = nodeAt(node, 'containers');
  const containers = itemsOf(list).filter((item) => entriesOf(item).size > 0);
  if (containers.length > 0)
    return [{ source, name, spec: node, containers, shared: list?.kind !== 'list' || Boolean(list.shared) }];
  const children = node.kind === 'map' ? node.entries.map((entry) => entry.value) : itemsOf(node);
  return children.flatMap((child) => podsIn(source, child, name));
}

export function shmMountOf(container: YamlNode): YamlNode | undefined {
  return itemsOf(nodeAt(container, 'volumeMounts')).find((mount) =>
    /^\/dev\/shm\/?$/.test(textOf(nodeAt(mount, 'mountPath')) ?? ''),
  );
}

export function shmVolumeOf({ spec, inherited = [] }: Pod, container: YamlNode): YamlNode | undefined {
  const name = textOf(nodeAt(shmMountOf(container), 'name'));
  return name === undefined
    ? undefined
    : [...itemsOf(nodeAt(spec, 'volumes')), ...inherited].find((volume) => textOf(nodeAt(volume, 'name')) === name);
}

export function ulimitWord(container: YamlNode): YamlNode | undefined {
  return ['command', 'args']
    .flatMap((key) => itemsOf(nodeAt(container, key)))
    .find((word) => ULIMIT.test(textOf(word) ?? ''));
}

export function mapsSysctl({ spec }: Pod): YamlNode | undefined {
  return itemsOf(nodeAt(spec, 'securityContext', 'sysctls')).find(
    (one) => textOf(nodeAt(one, 'name')) === 'vm.max_map_count',
  );
}
