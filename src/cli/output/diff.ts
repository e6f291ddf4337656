import { createTwoFilesPatch } from 'diff';
import { printable } from '../../base/words.js';
import type { Output } from './terminal.js';

export function unifiedDiff(file: string, before: string, after: string): string {
  return createTwoFilesPatch(file, file, before, after, undefined, undefined, { context: 2 }).replace(
    /^(Index: .*\n)?=+\n/,
    '',
  );
}

export function formatDiff({ colors }: Output, diff: string): string {
  const paints: Record<string, (text: string) => string> = { '+': colors.green, '-': colors.red, '@': colors.cyan };
  const lines = printable(diff).trimEnd().split('\n');
  return lines.map((line) => (paints[line[0] ?? ''] ?? String)(line)).join('\n');
}
