import { dirname, join } from 'node:path';
import { lineFinder } from '../../base/lines.js';
import { subjectOfRun } from '../run-arguments.js';
import { commandsIn, UNKNOWN, type Word } from '../shell-script.js';
import type { Subject } from '../subject.js';

export const NAMES_AN_ENGINE = /docker|podman|nerdctl/i;

/** Each docker run in a shell script, which may be the part of a file that starts at `firstLine`. */
export function scriptSubjects(file: string, text: string, firstLine = 1): Subject[] {
  if (!NAMES_AN_ENGINE.test(text)) return [];
  const lineIn = lineFinder(text);
  const lineAt = (offset: number): number => lineIn(offset) + firstLine - 1;
  const calls = commandsIn(text).flatMap((words) => engineCall(words) ?? []);
  return calls
    .filter(({ verb }) => verb === 'run' || verb === 'create')
    .map(({ program, words }) => {
      const given = words.map(({ text: word, source, offset }) => ({ text: word, source, file, line: lineAt(offset) }));
      const subject = subjectOfRun(given, { file, line: lineAt(program.offset) }, 'script');
      // The flags that are hidden in a variable are often chosen a few lines above.
      const gpus = /nvidia-docker/.test(program.text) || Boolean(subject.hidden && /--gpus|nvidia/.test(text));
      return { ...subject, gpus: subject.gpus || gpus, build: buildOf(subject.image, calls, file) };
    });
}

interface EngineCall {
  program: Word;
  verb: string;
  words: Word[];
}

/** Reads `[sudo] docker [options] [container] VERB`. */
function engineCall(words: Word[]): EngineCall | undefined {
  const start = words.findIndex(
    ({ text, source }) =>
      /(^|\/)(docker|nvidia-docker|podman|nerdctl)(\.exe)?$/.test(text) ||
      (text === UNKNOWN && /^"?\$\{?(docker|podman)\w*\}?"?$/i.test(source)),
  );
  const program = words[start];
  if (!program || words.slice(0, start).some(({ text }) => /^(echo|printf)$/.test(text))) return undefined;
  let at = start + 1;
  while (words[at]?.text.startsWith('-'))
    at += /^(-[Hcl]|--(host|context|config|log-level))$/.test(words[at]?.text ?? '') ? 2 : 1;
  if (/^(container|buildx)$/.test(words[at]?.text ?? '')) at++;
  return { program, verb: words[at]?.text ?? '', words: words.slice(at + 1) };
}

/** The build in the same script that gives the image its name. It is taken to run in the script's folder. */
function buildOf(image: string, calls: EngineCall[], file: string): Subject['build'] {
  const untagged = (name: string): string => name.replace(/:latest$/, '');
  for (const { words } of calls.filter(({ verb }) => verb === 'build')) {
    const after = (flag: RegExp): string | undefined =>
      words.find((_, at) => flag.test(words[at - 1]?.text ?? ''))?.text;
    if (untagged(after(/^(-t|--tag)$/) ?? '') !== untagged(image)) continue;
    const last = words.at(-1)?.text ?? '.';
    const context = join(dirname(file), /^\.|\/$/.test(last) ? last : '.');
    const named = after(/^(-f|--file)$/);
    if (named?.includes(UNKNOWN) || context.includes(UNKNOWN)) return undefined;
    return {
      context,
      dockerfile: named ? join(dirname(file), named) : join(context, 'Dockerfile'),
      target: after(/^--target$/),
    };
  }
  return undefined;
}
