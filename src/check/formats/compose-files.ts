import { basename, dirname, isAbsolute, join } from 'node:path';
import type { Variables } from '../../config/variables.js';
import { COMPOSE_FILES } from '../../targets/compose.js';
import { itemsOf, nodeAt, textOf, type YamlNode } from '../../yaml/tree.js';
import { type ReadFile, textOrFailure, unlessUnreadable } from '../subject.js';
import { type Service, servicesOf } from './compose-project.js';
import { yamlFile } from './yaml-file.js';

/** Which Compose files are read together. */

type Project = [string, ...string[]];

const OVERRIDE_FILES = [
  'compose.override.yml',
  'compose.override.yaml',
  'docker-compose.override.yml',
  'docker-compose.override.yaml',
];

/** Each base file with its overrides. A file that others only extend or include is read through them. */
export function composeProjects(files: string[], read: ReadFile, env: Variables): Project[] {
  const isDefault = (file: string): boolean => COMPOSE_FILES.includes(basename(file));
  const projects: Project[] = [];
  const [taken, reached] = [new Set<string>(), new Set<string>()];
  const baseIn = new Map<string, Project>();
  const described = files.map((file) => {
    const project = withCompanions(file, read);
    const services = unlessUnreadable(() => servicesIn(project, read, env)) ?? [];
    for (const { source } of services.flatMap(({ layers }) => layers))
      if (!project.includes(source.file)) reached.add(source.file);
    const isOverride = /override/.test(file) || services.some((one) => !one.find('image') && !one.find('build'));
    return { file, project, rank: isDefault(file) ? 0 : isOverride ? 2 : 1 };
  });
  for (const { file, project, rank } of described.toSorted((a, b) => a.rank - b.rank)) {
    if (taken.has(file) || (reached.has(file) && rank > 0)) continue;
    for (const one of project) taken.add(one);
    const base = baseIn.get(dirname(file));
    if (base && rank === 2 && project.length === 1) base.push(file);
    else projects.push(project);
    if (!base && rank < 2) baseIn.set(dirname(file), project);
  }
  return projects;
}

/** The file with the others that a plain `docker compose up` would read with it. */
export function withCompanions(file: string, read: ReadFile): Project {
  const first = (names: string[]): string | undefined =>
    names.map((name) => join(dirname(file), name)).find((path) => unlessUnreadable(() => read(path)) !== undefined);
  const [base, override] = [first(COMPOSE_FILES), first(OVERRIDE_FILES)];
  return base && override && [base, override].includes(join(file)) ? [base, override] : [join(file)];
}

/** With those of every project that it includes. A file that is not there, or is remote, adds none. */
export function servicesIn(files: string[], read: ReadFile, env: Variables, above: string[] = []): Service[] {
  const sources = files.map((file) => yamlFile(file, textOrFailure(file, read)));
  const included = sources.flatMap(({ file, documents }) =>
    documents.flatMap((document) => itemsOf(nodeAt(document, 'include')).map((item) => pathsOf(item, file))),
  );
  const seen = [...above, ...files];
  const others = included
    .filter((paths) => paths.length > 0 && !paths.some((path) => seen.includes(path)))
    .flatMap((paths) => unlessUnreadable(() => servicesIn(paths, read, env, seen)) ?? []);
  return [...servicesOf(sources, read, env), ...others];
}

function pathsOf(item: YamlNode, from: string): string[] {
  const path = nodeAt(item, 'path') ?? item;
  return [path, ...itemsOf(path)]
    .flatMap((node) => textOf(node) ?? [])
    .map((written) => (isAbsolute(written) ? written : join(dirname(from), written)));
}
