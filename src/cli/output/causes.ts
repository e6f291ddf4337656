import { printable } from '../../base/words.js';
import type { Cause } from '../../diagnose/cause.js';
import { labelled } from './findings.js';
import type { Output } from './output.js';

export function formatCauses(output: Output, causes: Cause[]): string {
  const { red, green, dim } = output.colors;
  const blocks = causes.map(({ cause, kind, confidence, summary, evidence, fix }, index) => {
    const quotes = evidence.map(({ line, text }) => printable(line > 0 ? `line ${line}: ${text}` : text));
    return [
      labelled(output, index === 0 ? 'cause' : 'or', `${summary} (${kind ?? cause}, ${confidence})`, red),
      labelled(output, 'evidence', quotes.join('\n'), dim),
      fix && labelled(output, 'fix', fix, green),
    ];
  });
  return blocks.flat().filter(Boolean).join('\n');
}
