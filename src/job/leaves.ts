import * as z from 'zod/mini';
import { attempt, BadValue } from '../base/finding.js';
import { formatCount, MiB, parseBoolean, parseCount, parseSize, UNLIMITED } from '../base/units.js';
import { quoted, suggest } from '../base/words.js';

/** The building blocks of the schema. Scalars arrive as text, so each is read by one of our own parsers. */

type JsonSchema = Record<string, unknown>;

/** What an editor should know about a schema. json-schema.ts reads it. */
export const editorHints = new WeakMap<object, JsonSchema>();

export function hinted<T extends object>(schema: T, hint: JsonSchema): T {
  editorHints.set(schema, { ...editorHints.get(schema), ...hint });
  return schema;
}

/** A transform whose BadValue becomes an issue that carries the fix. */
export function converted<S extends z.ZodMiniType, T>(schema: S, convert: (value: z.output<S>) => T): z.ZodMiniType<T> {
  const transform = z.transform((value: z.output<S>, context) => {
    const result = attempt(() => convert(value));
    if (!(result instanceof BadValue)) return result;
    context.issues.push({ code: 'custom', input: value, message: result.message, params: { fix: result.fix } });
    return z.NEVER;
  });
  return z.pipe(schema, transform);
}

export function leaf<T>(
  parse: (text: string) => T,
  example: string,
  json: JsonSchema = { type: 'string' },
): z.ZodMiniType<T> {
  const schema = converted(z.unknown(), (value) => {
    if (value === undefined || value === null)
      throw new BadValue('a value is missing', `write one, such as ${example}`);
    if (typeof value === 'object') {
      throw new BadValue(
        `one value is expected, not a ${Array.isArray(value) ? 'list' : 'mapping'}`,
        `write one such as ${example}`,
      );
    }
    if (String(value).includes('\0')) throw new BadValue('the value holds a NUL character', 'remove it');
    return parse(String(value));
  });
  return hinted(schema, json);
}

const NUMERIC = { type: ['number', 'string'] };
export const anyText = leaf((text) => text, 'text', { type: ['string', 'number', 'boolean'] });
export const flag = leaf(parseBoolean, 'true', { type: 'boolean' });
export const size = leaf(parseSize, '2g', NUMERIC);

/** A size that is absurd without its unit: `shm: 8` is never meant as 8 bytes. */
export const largeSize = leaf(parseLargeSize, '8g', NUMERIC);

export const sizeOrUnlimited = leaf(
  (text) => (/^(unlimited|-1)$/i.test(text.trim()) ? UNLIMITED : parseSize(text)),
  'unlimited',
  NUMERIC,
);

export function parseLargeSize(text: string): number {
  const bytes = parseSize(text);
  if (bytes >= MiB) return bytes;
  throw new BadValue(`${quoted(text)} is only ${formatCount(bytes)} bytes`, 'add a unit, such as 512m or 8g');
}

export function count(least: number, most: number, example: string): z.ZodMiniType<number> {
  return leaf((text) => countBetween(text, least, most), example, NUMERIC);
}

export function countBetween(text: string, least: number, most: number): number {
  const value = /^\s*-\d/.test(text) ? -1 : parseCount(text);
  if (value >= least && value <= most) return value;
  throw new BadValue(
    `${text.trim()} is too ${value < least ? 'small' : 'large'}`,
    `write a number from ${least} to ${formatCount(most)}`,
  );
}

export function choice<const T extends string>(...choices: T[]): z.ZodMiniType<T> {
  const parse = (text: string): T => {
    const found = choices.find((option) => option === text.trim().toLowerCase().replace(' ', '_'));
    if (found) return found;
    throw new BadValue(`${quoted(text)} is not one of the choices`, suggest(text, choices));
  };
  return leaf(parse, choices.join(' or '), { enum: choices });
}

export function matching(pattern: RegExp, what: string, example: string): z.ZodMiniType<string> {
  const parse = (text: string): string => {
    if (pattern.test(text)) return text;
    throw new BadValue(`${quoted(text)} is not ${what}`, `write one such as ${example}`);
  };
  return leaf(parse, example, NUMERIC);
}

/** A list, or one item alone. In every union here the structured form comes first: issues.ts relies on it. */
export function oneOrMany<T>(item: z.ZodMiniType<T>): z.ZodMiniType<T[]> {
  return z.union([z.array(item), converted(item, (one) => [one])]);
}

export function optional<T>(schema: z.ZodMiniType<T>, description: string): z.ZodMiniOptional<z.ZodMiniType<T>> {
  return hinted(z.optional(schema), { description });
}

/** A mapping with these keys and no others. */
export function section<Shape extends z.core.$ZodLooseShape>(shape: Shape): z.ZodMiniObject<Shape, z.core.$strict> {
  // An unknown key's issue needs the known ones, for its suggestion.
  return z.strictObject(shape, { error: () => Object.keys(shape).join(' ') });
}
