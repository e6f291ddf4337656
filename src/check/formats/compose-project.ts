import { dirname, isAbsolute, join } from 'node:path';
import { readable } from '../../base/finding.js';
import { parseEnvFile } from '../../config/env-file.js';
import { interpolate } from '../../config/interpolate.js';
import type { Variables } from '../../config/variables.js';
import { entriesOf, nodeAt, resolved, textOf, type YamlEntry, type YamlNode } from '../../yaml/tree.js';
import { type ReadFile, unlessUnreadable } from '../subject.js';
import { type YamlFile, yamlFile } from './yaml-file.js';

/** One file's part of a service. */
export interface Layer {
  source: YamlFile;
  entry: YamlEntry;
  /** It came through `extends`, so other services may rest on it. */
  extended: boolean;
  /** The `services` mapping is an anchor that something else uses. */
  shared: boolean;
}

export interface LayerEntry {
  layer: Layer;
  entry: YamlEntry;
}

/** A service as Compose would merge it from its files: later layers win. */
export class Service {
  constructor(
    readonly name: string,
    readonly layers: Layer[],
    private readonly variables: Variables,
    /** Every service of its project. */
    readonly peers: Service[],
  ) {}

  /** Where its image is built from. The context is relative to the file that names it, or to the project's first. */
  get build(): { context: string; dockerfile: string | undefined } | undefined {
    const found =
      this.find('build', 'context') ??
      this.findAll('build').findLast(({ entry }) => textOf(entry.value)) ??
      this.find('build');
    if (!found) return undefined;
    const from = found.layer.extended ? found.layer : this.layers.find((layer) => !layer.extended);
    const written = this.text(found.entry.value) ?? '.';
    return {
      context: isAbsolute(written) ? written : join(dirname(from?.source.file ?? ''), written),
      dockerfile: this.text(this.find('build', 'dockerfile')?.entry.value),
    };
  }

  /** The winning entry at a path. */
  find(...path: string[]): LayerEntry | undefined {
    return this.findAll(...path).at(-1);
  }

  /** Every layer's entry at a path, for lists, which Compose joins. */
  findAll(...path: string[]): LayerEntry[] {
    let found: LayerEntry[] = [];
    for (const layer of this.layers) {
      let entry: YamlEntry | undefined = layer.entry;
      for (const key of path) {
        entry = entriesOf(entry?.value).get(key);
        const tag = resolved(entry?.value)?.tag;
        if (tag === '!reset' || tag === '!override') found = [];
        if (tag === '!reset') entry = undefined;
      }
      if (entry && entry.value.start >= 0) found.push({ layer, entry });
    }
    return found;
  }

  /** A scalar with its variables filled in; undefined if one of them has no value. */
  text(node: YamlNode | undefined): string | undefined {
    const written = textOf(node);
    let isKnown = true;
    const unknown = (): string => {
      isKnown = false;
      return '';
    };
    const text = written?.includes('$')
      ? readable(() => interpolate(written, (name) => this.variables[name], unknown))
      : written;
    return isKnown ? text : undefined;
  }
}

/** The services of a Compose file and its overrides. Variables come from the environment and from .env, as in Compose. */
export function servicesOf(sources: YamlFile[], read: ReadFile, env: Variables): Service[] {
  const variables = { ...dotEnvBeside(sources[0]?.file ?? '.', read, env), ...env };
  const tables = new Map<string, Map<string, Layer[]>>();
  const tableOf = (source: YamlFile): Map<string, Layer[]> => {
    const table = new Map<string, Layer[]>();
    for (const services of source.documents.map((document) => nodeAt(document, 'services'))) {
      const own = new Set(services?.kind === 'map' && !services.shared ? services.entries : []);
      for (const [name, entry] of entriesOf(services))
        table.set(name, [...(table.get(name) ?? []), { source, entry, extended: false, shared: !own.has(entry) }]);
    }
    tables.set(source.file, table);
    return table;
  };
  const withBases = (layer: Layer, depth: number): Layer[] => {
    const base = nodeAt(layer.entry.value, 'extends');
    const name = textOf(base) ?? textOf(nodeAt(base, 'service'));
    if (name === undefined || depth > 8) return [layer];
    const relative = textOf(nodeAt(base, 'file'));
    const file = relative ? join(dirname(layer.source.file), relative) : layer.source.file;
    const table = tables.get(file) ?? tableOf(yamlFile(file, read(file) ?? ''));
    return [
      ...(table.get(name)?.slice(0, 1) ?? []).flatMap((one) => withBases({ ...one, extended: true }, depth + 1)),
      layer,
    ];
  };
  const merged = new Map<string, Layer[]>();
  for (const table of sources.map(tableOf)) {
    for (const [name, layers] of table)
      merged.set(name, [...(merged.get(name) ?? []), ...layers.flatMap((layer) => withBases(layer, 0))]);
  }
  const services: Service[] = [];
  for (const [name, layers] of merged) services.push(new Service(name, layers, variables, services));
  return services;
}

/** One that cannot be read here, for want of a variable say, leaves its values unknown and stops no check. */
function dotEnvBeside(composeFile: string, read: ReadFile, env: Variables): Variables {
  const file = join(dirname(composeFile), '.env');
  return unlessUnreadable(() => parseEnvFile(read(file) ?? '', file, env)) ?? {};
}
