import { dirname, join } from 'node:path';
import { findNodeAtLocation } from 'jsonc-parser';
import { valueAt } from '../../base/data.js';
import { parseJsonc } from '../../base/jsonc.js';
import { lineFinder } from '../../base/lines.js';
import { subjectOfRun } from '../run-arguments.js';
import { UNKNOWN } from '../shell-script.js';
import type { Subject } from '../subject.js';

/** A dev container is one container, or one service of some Compose files. */
export function readDevcontainer(
  file: string,
  text: string,
): { subject: Subject } | { composeFiles: string[]; service: string } {
  const { root, data } = parseJsonc(text, file);
  if (data.dockerComposeFile) {
    return {
      composeFiles: [data.dockerComposeFile].flat().map((path) => join(dirname(file), String(path))),
      service: String(data.service),
    };
  }
  const lineAt = lineFinder(text);
  const runArgs = findNodeAtLocation(root, ['runArgs']);
  const mounts = findNodeAtLocation(root, ['mounts'])?.children ?? [];
  const given = [...(runArgs?.children ?? []), ...mounts].map((node) => {
    const source = `${mounts.includes(node) ? '--mount=' : ''}${node.value ?? `target=${findNodeAtLocation(node, ['target'])?.value}`}`;
    const filled = source.replace(
      /\$\{(?:localEnv|env):\w+:([^}]*)\}|\$\{[^}]*\}/g,
      (_, fallback) => fallback ?? UNKNOWN,
    );
    return { file, line: lineAt(node.offset), source, text: filled };
  });
  const subject = subjectOfRun(given, { file, line: lineAt((runArgs ?? root).offset) }, 'devcontainer');
  const gpus = subject.gpus || Boolean(valueAt(data, ['hostRequirements', 'gpu']));
  const dockerfile = valueAt(data, ['build', 'dockerfile']) ?? data.dockerFile;
  const context = valueAt(data, ['build', 'context']) ?? data.context ?? '.';
  const beside = (path: unknown): string => join(dirname(file), String(path));
  const build = dockerfile ? { context: beside(context), dockerfile: beside(dockerfile) } : undefined;
  return { subject: { ...subject, name: 'the dev container', image: String(data.image ?? ''), gpus, build } };
}
