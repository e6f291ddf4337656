import { attempt, BadValue, error, TrainrunError } from '../base/finding.js';
import { lineFinder } from '../base/lines.js';
import { interpolate } from './interpolate.js';
import type { Variables } from './variables.js';

const BLANK = String.raw`[ \t\v\f\r\u0085\u00a0]*`;
const NAME = new RegExp(String.raw`(?:export\s+)?([\p{L}\p{N}_.[\]-]+)${BLANK}(?:([=:])${BLANK}|\n|$)`, 'uy');
const QUOTED = /"((?:\\[\s\S]|[^"\\])*)"|'((?:\\[\s\S]|[^'\\])*)'/y;
const ESCAPES: Record<string, string> = {
  a: '\x07',
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
  $: '$$',
  '"': '"',
  '\\': '\\',
};

/**
 * The variables of an env file, as Compose reads it. A name alone, and ${NAME}, come from `variables` or else from the
 * lines above. Its errors give the line and never a value.
 */
export function parseEnvFile(text: string, file: string, variables: Variables): Record<string, string> {
  const values = new Map<string, string>();
  let at = 0;
  const take = (pattern: RegExp): RegExpExecArray | undefined => {
    pattern.lastIndex = at;
    const match = pattern.exec(text) ?? undefined;
    if (match) at = pattern.lastIndex;
    return match;
  };
  const lookUp = (name: string): string | undefined => (Object.hasOwn(variables, name) ? variables[name] : undefined);
  const fill = (value: string): string =>
    interpolate(value, (name) => lookUp(name) ?? values.get(name), requireVariable);

  function readValue(): string {
    if (text[at] !== '"' && text[at] !== "'") return fill((take(/[^\n]*/y)?.[0] ?? '').split(' #')[0]?.trimEnd() ?? '');
    const [, double, single] = take(QUOTED) ?? [];
    if (single !== undefined) return single.replace(/\\([\s\S])/g, (pair, next) => (next === "'" ? next : pair));
    if (double === undefined) throw new BadValue('a quote is never closed', 'close it');
    return fill(
      double.replace(/\\(0[0-3][0-7]{2}|[\s\S])/g, (pair, next: string) =>
        next.length > 1 ? String.fromCharCode(Number.parseInt(next, 8)) : (ESCAPES[next] ?? pair),
      ),
    );
  }

  for (take(/(?:\s|#[^\n]*)*/y); at < text.length; take(/(?:\s|#[^\n]*)*/y)) {
    const start = at;
    const read = attempt(() => {
      const [, name, assigns] = take(NAME) ?? [];
      if (name === undefined)
        throw new BadValue(
          'this line is not NAME=value',
          'use letters, digits and _ in the name, or start the line with #',
        );
      const value = assigns ? readValue() : lookUp(name);
      if (value !== undefined) values.set(name, value);
    });
    if (read instanceof BadValue)
      throw new TrainrunError([{ ...error('env_file', read.message, read.fix), file, line: lineFinder(text)(start) }]);
  }
  return Object.fromEntries(values);
}

function requireVariable(name: string, required: string | undefined): string {
  if (required === undefined) return '';
  throw new BadValue(
    `the variable ${name} is required, and has no value${required && `: ${required}`}`,
    `export ${name}`,
  );
}
