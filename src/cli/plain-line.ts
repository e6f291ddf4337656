import { parseArgs } from 'node:util';
import { COMMON_FLAGS, type CommandSpec, type Flag, JOB_FLAGS } from './command-spec.js';

export interface Line {
  options: Record<string, unknown>;
  operands: string[];
}

/**
 * Reads a correct line for a command that needs no engine, in a fraction of the time that commander takes to start.
 * Anything else, such as help or a mistake, gives undefined and is left to commander.
 */
export function plainLine(spec: CommandSpec, words: string[]): Line | undefined {
  if (spec.engine) return undefined;
  const line = words.some((word) => word.startsWith('-'))
    ? withFlags([...COMMON_FLAGS, ...(spec.flags ?? []), ...(spec.job ? JOB_FLAGS : [])], words)
    : { options: {}, operands: words };
  const most = spec.usage.includes('[') ? 1 : 0;
  return line && !spec.usage.includes('<') && line.operands.length <= most ? line : undefined;
}

function withFlags(flags: Flag[], args: string[]): Line | undefined {
  const known = flags.map(([names, , multiple = false]) => {
    const short = names[1] === '-' ? {} : { short: names[1] as string };
    const type = names.includes('<') ? 'string' : 'boolean';
    return [names.slice(names.indexOf('--') + 2).split(' ')[0] ?? '', { type, multiple, ...short }] as const;
  });
  try {
    const { values, positionals } = parseArgs({ args, options: Object.fromEntries(known), allowPositionals: true });
    const given = Object.entries(values);
    if (given.some(([name]) => name.startsWith('no-'))) return undefined;
    const camelCase = (name: string): string =>
      name.split('-').reduce((head, word) => head + word.charAt(0).toUpperCase() + word.slice(1));
    return {
      options: Object.fromEntries(given.map(([name, value]) => [camelCase(name), value])),
      operands: positionals,
    };
  } catch {
    return undefined;
  }
}
