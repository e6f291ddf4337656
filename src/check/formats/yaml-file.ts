import { lineFinder } from '../../base/lines.js';
import { itemsOf, parseYaml, textOf, type YamlNode } from '../../yaml/tree.js';
import type { Layout } from '../../yaml/write.js';
import type { Place } from '../subject.js';

export interface YamlFile {
  file: string;
  text: string;
  documents: YamlNode[];
  /** The file's own indentation, for lines that are added to it. */
  layout: Layout;
  placeOf(node: YamlNode | undefined): Place;
}

export function yamlFile(file: string, text: string): YamlFile {
  const lineAt = lineFinder(text);
  const indent = /^\w+:[ \t]*\r?\n(?:\s*#.*\n|\s*?\n)* ( *)\w/m.exec(text.slice(0, 10_000))?.[1];
  return {
    file,
    text,
    documents: parseYaml(text, file),
    layout: { indent: indent === undefined ? 2 : indent.length + 1 },
    placeOf: (node) => ({ file, line: lineAt(Math.max(0, node?.start ?? 0)) }),
  };
}

/** A command, whether it is written as a string or as a list. */
export function wordsOf(node: YamlNode | undefined): string {
  return textOf(node) ?? itemsOf(node).map(textOf).join(' ');
}
