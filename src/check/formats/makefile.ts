import type { Subject } from '../subject.js';
import { NAMES_AN_ENGINE, scriptSubjects } from './script.js';

const ASSIGNMENT = /^ *(?:(?:export|override) +)*([\w.-]+)[ \t]*(\?|\+|:{0,3})=[ \t]*(.*)$/s;
const TARGET = /^([\w.%/-]+)[^=:]*:(?!=)/;
const MOST_NESTING = 8;
const LONGEST_VALUE = 4096;

/** Each docker run in a Makefile's recipes, with its variables filled in. Nothing is run, so $(shell) stays unknown. */
export function makefileSubjects(file: string, text: string): Subject[] {
  if (!NAMES_AN_ENGINE.test(text)) return [];
  const variables = new Map<string, string | undefined>();
  const recipes: { target: string; line: number; text: string }[] = [];
  let [target, line] = ['', 1];
  for (const [whole, macro, body = ''] of text.matchAll(
    /^define +(\w+).*\r?\n([\s\S]*?)^endef.*\n?|(?:.*\\\r?\n)*.*\r?\n?/gm,
  )) {
    const [, name, operator, value = ''] = ASSIGNMENT.exec(joined(whole).replace(/\s*(#.*)?$/s, '')) ?? [];
    if (macro)
      variables.set(
        macro,
        joined(body)
          .trim()
          .replace(/\r?\n\s*@?/g, '; '),
      );
    else if (whole.startsWith('\t') && target) recipes.push({ target, line, text: whole });
    else if (name) assign(variables, name, operator, value);
    else target = TARGET.exec(whole)?.[1] ?? target;
    line += whole.split('\n').length - 1;
  }
  return recipes.flatMap((recipe) => {
    const script = expand(recipe.text, variables, 0).replace(/^\s*[@+-]+/, '');
    return scriptSubjects(file, script, recipe.line).map((subject) => ({ ...subject, owner: recipe.target }));
  });
}

function joined(text: string): string {
  return text.replace(/\\\r?\n\s*/g, ' ');
}

/** A variable that is given two values is unknown, since conditions are not followed. */
function assign(
  variables: Map<string, string | undefined>,
  name: string,
  operator: string | undefined,
  value: string,
): void {
  const old = variables.get(name);
  const itself = [`$(${name})`, `\${${name}}`].find((reference) => value.includes(reference));
  if (!variables.has(name)) variables.set(name, value);
  else if (old === undefined || operator === '?') return;
  else if (operator === '+') variables.set(name, `${old} ${value}`);
  else variables.set(name, itself ? value.replace(itself, () => old) : old === value ? old : undefined);
}

/** What is not known becomes a shell variable that nothing sets. */
function expand(text: string, variables: Map<string, string | undefined>, depth: number): string {
  return text.replace(/\$(?:\$|\(((?:[^()]|\([^()]*\))*)\)|\{([^{}]*)\}|[@<^*])/g, (whole, round, curly) => {
    if (whole === '$$') return '$';
    const name: string = (round ?? curly ?? 'automatic').replace(/^call +(\w+).*/s, '$1');
    const value = depth < MOST_NESTING ? variables.get(name) : undefined;
    const filled = value === undefined ? undefined : expand(value, variables, depth + 1);
    if (filled === '') return `\${empty:-}`;
    return filled !== undefined && filled.length <= LONGEST_VALUE ? filled : `\${${/^\w*/.exec(name)?.[0] || 'value'}}`;
  });
}
