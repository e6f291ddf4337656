import { printable } from '../base/words.js';
import { HARMLESS, SIGNATURES } from './signatures/index.js';
import type { Signature } from './signatures/signature.js';

const CONTEXT_LINES = 10;

const compile = (pattern: string): RegExp => new RegExp(pattern.replaceAll(' ', ''));
const harmless = compile(HARMLESS);
let compiled: { signature: Signature; line: RegExp; after: RegExp | undefined }[] | undefined;

/** The signature of a log's line, given the text before it. */
export function signatureOf(rawLine: string, rawBefore: string): Signature | undefined {
  compiled ??= SIGNATURES.map((signature) => ({
    signature,
    line: compile(signature.line),
    after: signature.after ? compile(signature.after) : undefined,
  }));
  const line = squash(rawLine);
  if (harmless.test(line)) return undefined;
  const earlier = rawBefore
    .split(/[\r\n]+/)
    .filter(Boolean)
    .slice(-CONTEXT_LINES);
  const previous = squash(earlier.at(-1) ?? '');
  let context: string | undefined;
  return compiled.find(({ signature, line: pattern, after }) => {
    // A box or a narrow terminal may have broken the message in two.
    if (!pattern.test(line) && !straddles(pattern, previous, line)) return false;
    if (signature.when?.(pattern.exec(previous + line)?.slice(1) ?? []) === false) return false;
    context ??= `${earlier.map(squash).join('').split('traceback(mostrecentcalllast)').at(-1)}${line}`;
    return !after || after.test(context);
  })?.signature;
}

/** A log's line as its writer meant it: without colours, box borders, NULs or Docker's JSON wrapping. */
export function cleanLine(raw: string): string {
  return printable(unwrapJson(raw.replaceAll('\0', '')))
    .replace(/[\u2500-\u257f\ufeff]+|\n/g, ' ')
    .trim();
}

function straddles(pattern: RegExp, previous: string, line: string): boolean {
  return previous !== '' && pattern.test(previous + line) && !pattern.test(previous);
}

function squash(raw: string): string {
  return cleanLine(raw)
    .toLowerCase()
    .replace(/&lt;/g, '<')
    .replace(/\\[nrt](?=[a-z\s]|$)|\[[\d;]*m|[\s'"`‘’“”\\]/g, '');
}

function unwrapJson(line: string): string {
  const escaped = /^\s*\{.*?"(?:log|message|msg)":\s*"((?:\\.|[^"\\])*)/.exec(line)?.[1];
  try {
    // Kubernetes puts the reason beside the message.
    return escaped === undefined || line.includes('"reason"') ? line : JSON.parse(`"${escaped}"`);
  } catch {
    return line;
  }
}
