import { type Finding, placeOf } from '../../base/finding.js';
import { printable } from '../../base/words.js';
import type { Output } from './output.js';

const LABEL_WIDTH = 8;

export function formatFinding(output: Output, finding: Finding): string {
  const { red, yellow, cyan, green } = output.colors;
  const [label, paint] = ({ error: ['error', red], warning: ['warning', yellow], info: ['note', cyan] } as const)[
    finding.severity
  ];
  const message = printable([placeOf(finding), finding.message].filter(Boolean).join(': '));
  return [
    labelled(output, label, message, paint),
    finding.fix && labelled(output, 'fix', printable(finding.fix), green),
  ]
    .filter(Boolean)
    .join('\n');
}

/** Text in a column, with a label in the margin. */
export function labelled(output: Output, label: string, text: string, paint: (text: string) => string): string {
  return hanging(`${paint(label.padStart(LABEL_WIDTH))}  `, LABEL_WIDTH + 2, text, output.columns);
}

/** `head` is `width` columns wide, and every later line is indented as far. */
export function hanging(head: string, width: number, text: string, columns: number): string {
  const lines = text.split('\n').flatMap((line) => wrap(line, Math.max(20, columns - width)));
  return head + lines.join(`\n${' '.repeat(width)}`);
}

/** Rows in columns two spaces apart. */
export function table(rows: string[][], rightAligned: number[] = []): string[] {
  const widths = rows.reduce<number[]>(
    (most, row) => row.map((cell, index) => Math.max(cell.length, most[index] ?? 0)),
    [],
  );
  const pad = (cell: string, index: number): string =>
    rightAligned.includes(index) ? cell.padStart(widths[index] ?? 0) : cell.padEnd(widths[index] ?? 0);
  return rows.map((row) => row.map(pad).join('  ').trimEnd());
}

function wrap(text: string, width: number): string[] {
  const lines: string[] = [];
  let rest = text;
  while (rest.length > width) {
    const before = rest.lastIndexOf(' ', width);
    const space = before > 0 ? before : rest.indexOf(' ', width);
    if (space < 0) break;
    lines.push(rest.slice(0, space));
    rest = rest.slice(space + 1);
  }
  return [...lines, rest];
}
