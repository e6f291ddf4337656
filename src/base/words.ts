import { distance } from 'fastest-levenshtein';

/** Text from a file, log or engine, made safe for a terminal: no escape sequences, controls or direction marks. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (control) => (control === '\t' ? ' ' : ''));
}

const CONTROLS =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
  /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x09\x0b-\x1f\x7f-\x9f\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

/** A user's value inside a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 57)}...` : text);
}

/** 1,281,167. Intl would cost more at start-up than the whole plan does. */
export function grouped(count: number): string {
  return count >= 1000 && Number.isFinite(count)
    ? `${grouped(Math.floor(count / 1000))},${String(count % 1000).padStart(3, '0')}`
    : String(count);
}

export function plural(count: number, one: string, many = `${one}s`): string {
  return `${grouped(count)} ${count === 1 ? one : many}`;
}

export function listOf(items: readonly string[], last = 'and'): string {
  return items.length < 2 ? items.join('') : `${items.slice(0, -1).join(', ')} ${last} ${items.at(-1)}`;
}

/** The choice that a misspelt word most likely meant. */
export function closest(word: string, choices: readonly string[]): string | undefined {
  const typed = word.toLowerCase().slice(0, 100);
  const gap = (choice: string): number =>
    Math.min(distance(typed, choice), typed.length > 3 && choice.includes(typed) ? 2 : Number.POSITIVE_INFINITY);
  const best = choices.toSorted((a, b) => gap(a) - gap(b))[0];
  return best !== undefined && gap(best) <= Math.max(2, typed.length / 4) ? best : undefined;
}

/** "did you mean x?" where one is close, else the whole list. */
export function suggest(word: string, choices: readonly string[]): string {
  const near = closest(word, choices);
  return near ? `did you mean ${near}?` : `use ${listOf(choices, 'or')}`;
}
