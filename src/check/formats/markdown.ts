import { lineFinder } from '../../base/lines.js';
import type { Subject } from '../subject.js';
import { NAMES_AN_ENGINE, scriptSubjects } from './script.js';

const FENCE = /^[ \t>]*(`{3,}|~{3,})[ \t]*\{?\.?([\w-]*)[^`\r\n]*\r?\n([\s\S]*?)^[ \t>]*\1/m;
const INDENTED = /^(?: {4}|\t)[ \t]*(?:\$ |sudo )*(?:nvidia-)?docker run (?:.*\\ *\r?\n)*.*/;
const BLOCK = new RegExp(`${FENCE.source}|${INDENTED.source}`, 'gm');
const SHELLS = /^(|sh|bash|zsh|shell|console|shell-?session|shell-?script|terminal|text|commandline)$/i;

/** Each docker run in a block of code. The prose between blocks is no shell, and its apostrophes no quotes. */
export function markdownSubjects(file: string, text: string): Subject[] {
  if (!NAMES_AN_ENGINE.test(text)) return [];
  const lineAt = lineFinder(text);
  return [...text.matchAll(BLOCK)].flatMap(({ 0: whole, 1: fence, 2: language = '', 3: fenced = '', index }) => {
    if (!fence) return scriptSubjects(file, asShell(whole), lineAt(index));
    return SHELLS.test(language) ? scriptSubjects(file, asShell(fenced), lineAt(index) + 1) : [];
  });
}

/** Without prompts, and with variables in place of what the reader is to fill in. */
function asShell(block: string): string {
  return block
    .replace(/^[ \t>]*[$%] /gm, '')
    .replace(/\\[ \t]+(#.*)?(?=\r?\n)/g, '\\')
    .replace(/(?<=\\\r?\n)[ \t]*> /g, ' ')
    .replace(/(?<!<)<([A-Za-z][^<>\n]{0,60})>|(?<=[\s=:/])\[([A-Za-z][\w .-]*)\](?=[\s:/])/g, (_, angled, square) => {
      return `\${${(angled ?? square).replace(/\W/g, '_')}}`;
    })
    .replace(/(?<= --(?:shm-size|memory|memory-swap)[= ])\p{L}[\p{L}_-]*(?=\s)/gu, () => '$SIZE')
    .replace(/(?<= -[pv] \S{1,60}:) (?=\w)/g, '')
    .replace(/(?<=\s)(\.{3}|\u2026)(?=\s|$)/g, () => '$OPTIONS');
}
