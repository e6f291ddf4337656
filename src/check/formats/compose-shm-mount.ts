import type { YamlNode } from '../../yaml/tree.js';
import { itemsOf, nodeAt, textOf } from '../../yaml/tree.js';
import type { Layer, Service } from './compose-project.js';
export interface ShmMount {
  layer: Layer;
  node: YamlNode;
  sized: boolean;
  size: string | undefined;
}

/** A volume or tmpfs on /dev/shm, which replaces the one that shm_size sizes. */
export function shmMount(service: Service): ShmMount | undefined {
  return ['volumes', 'tmpfs']
    .flatMap((key) => service.findAll(key).map((found) => ({ ...found, key })))
    .flatMap(({ layer, entry, key }) =>
      (textOf(entry.value) ? [entry.value] : itemsOf(entry.value)).flatMap((node): ShmMount | [] => {
        const short = textOf(node);
        const isShm =
          short === undefined
            ? /^\/dev\/shm\/?$/.test(textOf(nodeAt(node, 'target')) ?? '')
            : (key === 'tmpfs' ? /^\/dev\/shm\/?(:|$)/ : /:\/dev\/shm\/?(:|$)/).test(short);
        const size = nodeAt(node, 'tmpfs', 'size');
        if (!isShm) return [];
        return {
          layer,
          node,
          sized: Boolean(size) || /size=/.test(short ?? ''),
          size: size ? service.text(size) : /size=([^,]*)/.exec(service.text(node) ?? '')?.[1],
        };
      }),
    )
    .at(-1);
}
