import type { Variables } from '../config/variables.js';
import { type FileFormat, formatOf } from './format.js';
import { composeSubject } from './formats/compose.js';
import { composeProjects, servicesIn } from './formats/compose-files.js';
import { readDevcontainer } from './formats/devcontainer.js';
import { onlyDefinesKinds, readManifests } from './formats/kubernetes.js';
import { ClusterFiles } from './formats/kubernetes-files.js';
import { makefileSubjects } from './formats/makefile.js';
import { markdownSubjects } from './formats/markdown.js';
import { scriptSubjects } from './formats/script.js';
import { slurmSubjects } from './formats/slurm.js';
import { workflowSubjects } from './formats/workflow.js';
import { yamlFile } from './formats/yaml-file.js';
import { type ReadFile, type Reading, textOrFailure, unlessUnreadable } from './subject.js';

export interface Inputs {
  files: string[];
  /** Whether the user named a file, so that it is worth a word if it says nothing of training. */
  isNamed(file: string): boolean;
  read: ReadFile;
  env: Variables;
}

/** A file, with those that are read together with it. */
export interface Source {
  files: [string, ...string[]];
  /** Reads them anew. undefined: they are in no format that describes a container. Throws if they cannot be read. */
  read(): Reading | undefined;
}

/** Nothing is held from one source to the next, so a tree of any size fits in memory. */
export function* sourcesOf({ files, isNamed, read, env }: Inputs): Generator<Source> {
  const cluster = new ClusterFiles(files, read);
  const compose = (paths: string[]): Reading => ({ subjects: servicesIn(paths, read, env).map(composeSubject) });
  const readers: Record<FileFormat, (file: string, text: string) => Reading> = {
    compose: (file) => compose([file]),
    kubernetes: (file, text) => readManifests(yamlFile(file, text), cluster),
    workflow: (file, text) => ({ subjects: workflowSubjects(yamlFile(file, text)) }),
    makefile: (file, text) => ({ subjects: makefileSubjects(file, text) }),
    markdown: (file, text) => ({ subjects: markdownSubjects(file, text) }),
    script: (file, text) => {
      const runs = scriptSubjects(file, text);
      return { subjects: runs.length > 0 ? runs : slurmSubjects(file, text) };
    },
    devcontainer: (file, text) => {
      const found = readDevcontainer(file, text);
      return 'subject' in found
        ? { subjects: [found.subject] }
        : { ...compose(found.composeFiles), service: found.service };
    },
  };

  const composeFiles: string[] = [];
  const ofDevcontainers = new Set<string>();
  for (const file of files) {
    const text = unlessUnreadable(() => read(file)) ?? '';
    const format = formatOf(file, text);
    if (format === 'kubernetes' && !isNamed(file) && onlyDefinesKinds(text)) continue;
    if (format === 'compose') {
      composeFiles.push(file);
      continue;
    }
    const devcontainer = format === 'devcontainer' && unlessUnreadable(() => readDevcontainer(file, text));
    if (devcontainer && 'composeFiles' in devcontainer)
      for (const override of devcontainer.composeFiles.slice(1)) ofDevcontainers.add(override);
    yield {
      files: [file],
      read: () => {
        const now = textOrFailure(file, read);
        return format && readers[format](file, now);
      },
    };
  }
  const others = composeFiles.filter((file) => !ofDevcontainers.has(file));
  for (const project of composeProjects(others, read, env)) yield { files: project, read: () => compose(project) };
}
