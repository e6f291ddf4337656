import { error, TrainrunError } from '../../base/finding.js';
import { lineFinder } from '../../base/lines.js';
import { itemsOf, parseYaml, textOf, type YamlNode } from '../../yaml/tree.js';
import type { Layout } from '../../yaml/write.js';
import type { Place } from '../subject.js';

/** Helm's and Jinja's, and envsubst's where YAML takes none: alone on a line, or inside brackets. */
const PLACEHOLDER = /(?<!\$)\{\{|\{%|^[ \t]*\$\{?\w+\}?[ \t]*\r?$|: [[{].*\$\{\w+\}/m;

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
    documents: documentsOf(file, text),
    layout: { indent: indent === undefined ? 2 : indent.length + 1 },
    placeOf: (node) => ({ file, line: lineAt(Math.max(0, node?.start ?? 0)) }),
  };
}

function documentsOf(file: string, text: string): YamlNode[] {
  try {
    return parseYaml(text, file, { likeGo: true });
  } catch (caught) {
    if (!(caught instanceof TrainrunError) || !PLACEHOLDER.test(text)) throw caught;
    const fix = 'render it first: helm template CHART | trainrun check -';
    throw new TrainrunError([
      { ...error('template', 'this is a template, so its values cannot be known', fix), file, line: 1 },
    ]);
  }
}

/** A command, whether it is written as a string or as a list. */
export function wordsOf(node: YamlNode | undefined): string {
  return textOf(node) ?? itemsOf(node).map(textOf).join(' ');
}
