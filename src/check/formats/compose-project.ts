import { dirname, join } from 'node:path';
import { parse as parseDotenv } from 'dotenv';
import type { Variables } from '../../config/variables.js';
import { entriesOf, nodeAt, resolved, textOf, type YamlEntry, type YamlNode } from '../../yaml/tree.js';
import type { ReadFile } from '../subject.js';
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
  ) {}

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
    let text = textOf(node)?.replaceAll('$$', '\0');
    // Innermost first, for ${A:-${B:-1g}}. A value that is not known may still go unused.
    const pattern = /\$\{(\w+)(?:(:?)([-?+])([^${}]*))?\}|\$(\w+)/g;
    for (let depth = 0; depth < 8 && text?.includes('$'); depth++) {
      text = text.replace(pattern, (_, braced, colon, operator, word, bare) => {
        const value = this.variables[braced ?? bare]?.replaceAll('$', '\0');
        const isSet = colon ? Boolean(value) : value !== undefined;
        if (operator === '+') return isSet ? word : '';
        return isSet ? value : operator === '-' ? word : '\x01';
      });
    }
    return text?.includes('\x01') ? undefined : text?.replaceAll('\0', '$');
  }
}

/** The services of a Compose file and its overrides. Variables come from the environment and from .env, as in Compose. */
export function servicesOf(sources: YamlFile[], read: ReadFile, env: Variables): Service[] {
  const variables = { ...parseDotenv(read(join(dirname(sources[0]?.file ?? '.'), '.env')) ?? ''), ...env };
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
  return [...merged].map(([name, layers]) => new Service(name, layers, variables));
}
