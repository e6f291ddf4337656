import { isData, type Path } from '../base/data.js';

export interface Layout {
  /** A comment for the line above a key. */
  comment?: (path: Path) => string | undefined;
  /** Whether a collection stays on its key's line. */
  inline?: (path: Path) => boolean;
  /** Whether a text is written line for line. It must be plain lines, of which the first is not indented. */
  verbatim?: (path: Path) => boolean;
  indent?: number;
}

const PLAIN = /^-{0,2}[\w./](?:[\w./@= -]|:(?=[\w./]))*(?<! )$/;
/** What some parser takes for a boolean, a null, a number or a date. Go's, which Compose and Kubernetes use, takes the most. */
const NOT_TEXT = /^(?:[yn]|yes|no|on|off|true|false|null|-?\.(?:inf|nan)|-?[._]*\d[-.\d_:a-foxtz ]*|\.\.\..*)$/i;

/** A mapping or list as block YAML, a line each. Keys whose value is undefined are left out. */
export function blockLines(data: unknown, layout: Layout = {}, path: Path = []): string[] {
  const indent = ' '.repeat(layout.indent ?? 2);
  const isBlock = (value: unknown, at: Path): boolean => membersOf(value).length > 0 && !layout.inline?.(at);
  return membersOf(data).flatMap(([key, value]) => {
    const at = [...path, key];
    const nested = isBlock(value, at) ? blockLines(value, layout, at) : undefined;
    if (typeof key === 'number') {
      return nested?.map((line, index) => `${index ? ' ' : '-'} ${line}`) ?? `- ${inlineYaml(value)}`;
    }
    const comments = layout.comment?.(at)?.split('\n') ?? [];
    const text = typeof value === 'string' && layout.verbatim?.(at) ? value.trimEnd().split('\n') : undefined;
    const head = `${inlineYaml(key)}:${nested || value === null ? '' : ` ${text ? '|' : inlineYaml(value)}`}`;
    return [
      ...comments.map((line) => line && `# ${line}`),
      head,
      ...(nested ?? text ?? []).map((line) => line && indent + line),
    ];
  });
}

/** Any value on one line, which means the same to YAML 1.1 and 1.2, in a block or between brackets. */
export function inlineYaml(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inlineYaml).join(', ')}]`;
  if (isData(value)) {
    const pairs = membersOf(value).map(([key, item]) => `${inlineYaml(key)}: ${inlineYaml(item)}`);
    return pairs.length > 0 ? `{ ${pairs.join(', ')} }` : '{}';
  }
  if (typeof value === 'number' && !Number.isFinite(value))
    return Number.isNaN(value) ? '.nan' : `${value < 0 ? '-' : ''}.inf`;
  if (typeof value !== 'string') return String(value ?? null);
  if (PLAIN.test(value) && !NOT_TEXT.test(value)) return value;
  // A JSON string is a YAML string, once what YAML 1.1 takes for a control or a line break is escaped too.
  return JSON.stringify(value).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

function membersOf(value: unknown): [string | number, unknown][] {
  if (Array.isArray(value)) return [...value.entries()];
  return isData(value) ? Object.entries(value).filter(([, item]) => item !== undefined) : [];
}
