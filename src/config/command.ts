import { join, split } from 'shlex';
import { BadValue } from '../base/finding.js';

/** Splits a command into words as a shell would. No shell runs it, so a shell's operators are refused. */
export function parseCommand(text: string): string[] {
  const words = splitWords(text);
  const unquoted = text.replace(/\\.|'[^']*'|"(?:\\.|[^"\\])*"/gs, '_');
  const operator = /&&|\|\||(?<=^|\s)(?:\||&|\d?>>?|<)|;(?=\s|$)/.exec(unquoted)?.[0];
  if (operator || /^\w+=/.test(words[0] ?? '')) {
    throw new BadValue(
      `the command is not run by a shell, so ${operator ?? `setting ${words[0]?.split('=')[0]}`} would not work`,
      operator ? "wrap it: bash -c 'the whole command'" : 'move the variable to env',
    );
  }
  if (/\S\s*\n\s*\S/.test(unquoted.replace(/\n\s*-/g, ' -'))) {
    throw new BadValue(
      'the command has several lines, and no shell to run them in turn',
      "wrap them: bash -c 'the whole command'",
    );
  }
  return words;
}

function splitWords(text: string): string[] {
  try {
    return split(text);
  } catch {
    throw new BadValue(
      'the command has a quote that is never closed',
      'close it, or write the command as a list of words',
    );
  }
}

export function formatCommand(words: string[]): string {
  return join(words);
}

/** Whether the command visibly starts several training processes. */
export function hasLauncher(words: string[]): boolean {
  return /\b(torchrun|torch\.distributed\.(run|launch)|deepspeed|accelerate|mpirun|mpiexec|horovodrun|srun|fabric)\b/.test(
    words.join(' '),
  );
}

/** Of the launchers, only this one reads the variables that join several nodes. */
export function hasTorchrun(words: string[]): boolean {
  return /\b(torchrun|torch\.distributed\.(run|launch))\b/.test(words.join(' '));
}
