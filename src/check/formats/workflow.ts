import { entriesOf, itemsOf, nodeAt, resolved, textOf, type YamlNode } from '../../yaml/tree.js';
import { subjectOfRun } from '../run-arguments.js';
import { commandsIn } from '../shell-script.js';
import type { Subject } from '../subject.js';
import { scriptSubjects } from './script.js';
import type { YamlFile } from './yaml-file.js';

/** GitHub Actions: each job's container, and each docker run in its steps. */
export function workflowSubjects(source: YamlFile): Subject[] {
  return [...entriesOf(nodeAt(source.documents[0], 'jobs'))].flatMap(([name, { value: job }]) => {
    const steps = itemsOf(nodeAt(job, 'steps')).flatMap((step) => resolved(nodeAt(step, 'run')) ?? []);
    const container = entriesOf(job).get('container');
    const runs = steps.flatMap((step) => {
      const isBlock = /[|>]/.test(source.text[step.start] ?? '');
      return scriptSubjects(source.file, asShell(step), source.placeOf(step).line + Number(isBlock));
    });
    if (!container) return runs;
    const options = nodeAt(container.value, 'options');
    const given = [
      ...commandsIn(asShell(options).replace(/\s+/g, ' '))
        .flat()
        .map((word) => ({ ...word, ...source.placeOf(options) })),
      ...itemsOf(nodeAt(container.value, 'volumes')).map((volume) => {
        const text = `--volume=${textOf(volume)}`;
        return { text, source: text, ...source.placeOf(volume) };
      }),
    ];
    const subject = subjectOfRun(given, source.placeOf(container.key), 'workflow');
    const image = textOf(nodeAt(container.value, 'image') ?? container.value) ?? '';
    const isExpression = /^\$\{\{/.test(textOf(container.value) ?? '');
    return [{ ...subject, name, image, command: steps.map(asShell).join('\n'), partial: isExpression }, ...runs];
  });
}

/** An expression becomes a variable that nothing sets. */
function asShell(node: YamlNode | undefined): string {
  return (textOf(node) ?? '').replace(
    /\$\{\{(.*?)\}\}/g,
    (_, inner: string) => `\${${inner.trim().replace(/\W+/g, '_')}}`,
  );
}
