import { join } from 'node:path';
import { type Data, isData, unlessEmpty } from '../base/data.js';
import { readable, TrainrunError } from '../base/finding.js';
import { parseMount } from '../config/mount.js';
import { COMPOSE_FILES } from '../targets/compose.js';
import { isGenerated } from '../targets/target.js';
import { dataOf, itemsOf, nodeAt, textOf, type YamlNode } from '../yaml/tree.js';
import { withCompanions } from './discover.js';
import { composeSubject } from './formats/compose.js';
import { type Service, servicesOf } from './formats/compose-project.js';
import { yamlFile } from './formats/yaml-file.js';
import { trainingSubjects } from './select.js';
import type { ReadFile } from './subject.js';

export interface OwnCompose {
  file: string;
  /** The training service, if there is one, and its settings as a patch for trainrun.yaml. */
  service?: { name: string; patch: Data };
}

/** The Compose file that the user already has in a folder, if trainrun did not write it. */
export function ownCompose(folder: string, read: ReadFile): OwnCompose | undefined {
  const file = COMPOSE_FILES.map((name) => join(folder, name)).find((path) => read(path) !== undefined);
  if (!file || isGenerated(read(file) ?? '')) return undefined;
  const services = servicesIn(file, read);
  const name = trainingSubjects(services.map(composeSubject), undefined, true)[0]?.name;
  const service = services.find((one) => one.name === name);
  if (!service) return { file };

  const value = (key: string): unknown => dataOf(service.find(key)?.entry.value, 'text') ?? undefined;
  const build = value('build');
  const mounts = service.findAll('volumes').flatMap(({ entry }) => itemsOf(entry.value).map(shortMount));
  const patch = {
    image: value('image'),
    build: isData(build)
      ? { context: build.context ?? '.', dockerfile: build.dockerfile, target: build.target }
      : build,
    entrypoint: unescaped(value('entrypoint')),
    command: unescaped(value('command')),
    workdir: value('working_dir'),
    mounts: unlessEmpty(mounts.filter((mount) => readable(() => parseMount(mount)))),
  };
  return { file, service: { name: service.name, patch } };
}

/** A file that cannot be read has nothing to offer, and is still the user's. */
function servicesIn(file: string, read: ReadFile): Service[] {
  try {
    return servicesOf(
      withCompanions(file, read).map((path) => yamlFile(path, read(path) ?? '')),
      read,
      {},
    );
  } catch (caught) {
    if (caught instanceof TrainrunError) return [];
    throw caught;
  }
}

function shortMount(node: YamlNode): string {
  const [source, target, readOnly] = ['source', 'target', 'read_only'].map((key) => textOf(nodeAt(node, key)));
  const short = textOf(node) ?? `${source ?? ''}:${target}${readOnly === 'true' ? ':ro' : ''}`;
  return short.replace(/(?<!\$)\$([A-Za-z_]\w*)/g, (_, name) => `\${${name}}`).replaceAll('$$', '$');
}

/** Compose's $$ is a plain $ in trainrun.yaml. */
function unescaped(value: unknown): unknown {
  return Array.isArray(value) ? value.map(unescaped) : typeof value === 'string' ? value.replaceAll('$$', '$') : value;
}
