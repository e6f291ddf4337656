import { createHash } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { type Listed, listContainers } from '../runtime/docker/container.js';
import type { Engine } from '../runtime/docker/engine.js';
import { slug } from '../targets/spec.js';

/** A project is a config's place on the disk, whether or not the file exists. Its name plays no part. */
export interface Project {
  id: string;
  folder: string;
}

export interface Run extends Listed {
  run: string;
}

export const MAIN = 'main';

const [PROJECT, RUN, CONTAINER] = ['trainrun.project', 'trainrun.run', 'trainrun.container'];

export function projectOf(configPath: string): Project {
  const folder = realpathSync(dirname(configPath));
  return {
    folder,
    id: createHash('sha256')
      .update(`${folder}\0${basename(configPath)}`)
      .digest('hex')
      .slice(0, 16),
  };
}

export function containerName(project: Project, jobName: string | undefined, run: string): string {
  return [slug(jobName ?? basename(project.folder)), project.id.slice(0, 8), ...(run === MAIN ? [] : [run])].join('-');
}

export function labelsFor(project: Project, run: string, name: string): Record<string, string> {
  return { [PROJECT]: project.id, [RUN]: run, [CONTAINER]: name };
}

/**
 * The project's own containers. An image committed from one passes its labels on to strangers,
 * so a container counts only under the very name that it was given.
 */
export async function runsOf({ client }: Engine, project: Project): Promise<Run[]> {
  const listed = await listContainers(client, `${PROJECT}=${project.id}`);
  return listed
    .filter(({ labels, name }) => labels[PROJECT] === project.id && labels[CONTAINER] === name)
    .map((container) => ({ ...container, run: container.labels[RUN] ?? MAIN }));
}

export async function findRun(engine: Engine, project: Project, name: string): Promise<Run | undefined> {
  return (await runsOf(engine, project)).find((run) => run.run === name || run.name === name);
}
