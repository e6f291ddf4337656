import { lineFinder } from '../../base/lines.js';
import { subjectOfRun } from '../run-arguments.js';
import { commandsIn, type Word } from '../shell-script.js';
import type { Subject } from '../subject.js';

/** Each docker run in a shell script. */
export function scriptSubjects(file: string, text: string): Subject[] {
  const lineAt = lineFinder(text);
  return commandsIn(text).flatMap((words) => {
    const start = argumentsStart(words);
    if (start < 0) return [];
    const given = words
      .slice(start)
      .map(({ text: word, source, offset }) => ({ text: word, source, file, line: lineAt(offset) }));
    return subjectOfRun(given, { file, line: lineAt(words[0]?.offset ?? 0) }, 'script');
  });
}

/** Where the arguments of `[sudo] docker [options] [container] run` begin, or -1. */
function argumentsStart(words: Word[]): number {
  const program = words.findIndex(
    ({ text, source }) =>
      /(^|\/)(docker|nvidia-docker|podman|nerdctl)(\.exe)?$/.test(text) ||
      /^"?\$\{?(docker|podman)\w*\}?"?$/i.test(source),
  );
  if (program < 0 || words.slice(0, program).some(({ text }) => /^(echo|printf)$/.test(text))) return -1;
  let at = program + 1;
  while (words[at]?.text.startsWith('-'))
    at += /^(-[Hcl]|--(host|context|config|log-level))$/.test(words[at]?.text ?? '') ? 2 : 1;
  if (words[at]?.text === 'container') at++;
  return /^(run|create)$/.test(words[at]?.text ?? '') ? at + 1 : -1;
}
