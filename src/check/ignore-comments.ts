import type { Finding } from '../base/finding.js';
import { type Place, type ReadFile, unlessUnreadable } from './subject.js';

const DIRECTIVE = /(?:#|\/\/|<!--)\s*trainrun:\s*ignore(-file)?[ =]+([a-z_]+(?:(?:, *| +)[a-z_]+)*)/;
/** A comment, or the fence that stands between a command in Markdown and the comment above it. */
const NO_CONTENT = /^\s*(#|\/\/|<!--|```|~~~|---\s*$)/;

/**
 * Whether a comment says to ignore a finding: on its line or just above, on its container's first line or just above, or at
 * the top of the file.
 */
export function isIgnored({ code, file = '', line = 1 }: Finding, read: ReadFile, container?: Place): boolean {
  return [{ file, line }, ...(container ? [container] : [])].some((place) => {
    const text = unlessUnreadable(() => read(place.file)) ?? '';
    if (!text.includes('trainrun:')) return false;
    const lines = text.split(/\r\n|\n|\r/);
    const firstContent = lines.findIndex((one) => one.trim() !== '' && (!NO_CONTENT.test(one) || /^\s*```/.test(one)));
    let above = place.line - 1;
    while (above > 0 && (NO_CONTENT.test(lines[above - 1] ?? '') || lines[above - 1]?.trim() === '')) above--;
    return lines.some((one, index) => {
      const [, wholeFile, codes] = DIRECTIVE.exec(one) ?? [];
      const reaches = wholeFile || index < firstContent || (index >= above && index < place.line);
      return reaches && codes?.split(/[, ]+/).includes(code);
    });
  });
}
