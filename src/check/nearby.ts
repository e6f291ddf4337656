import { dirname, join } from 'node:path';
import { type ReadFile, type Subject, unlessUnreadable } from './subject.js';

/** The files around a container's description that tell what it runs. */

export interface NearbyFile {
  file: string;
  text: string;
}

export interface Dockerfile extends NearbyFile {
  base: string;
  command: string;
  /** The container is built from it, where otherwise it only stands near. */
  isOwn: boolean;
}

const MOST_PARENTS = 6;
const REQUIREMENTS = ['requirements.txt', 'pyproject.toml', 'setup.py', 'environment.yml', 'environment.yaml'];

export function dockerfileOf(subject: Subject, read: ReadFile): Dockerfile | undefined {
  const near = foldersAbove(subject.file, read).flatMap((folder) =>
    ['Dockerfile', 'docker/Dockerfile'].map((name) => join(folder, name)),
  );
  const found = firstOf(subject.build ? [subject.build.dockerfile] : near, read);
  if (!found) return undefined;
  const { text, own } = stagesOf(found.text.replace(/\\\r?\n/g, ' '), subject.build?.target);
  const last = (instruction: string): string =>
    [...own.matchAll(new RegExp(`^${instruction} +(.*)`, 'gim'))].at(-1)?.[1]?.replace(/[[\]",]/g, ' ') ?? '';
  return {
    ...found,
    text,
    base: (text.match(/^(FROM|ARG +\w*(IMAGE|BASE)\w*=).*/gim) ?? []).join(' '),
    command: `${last('ENTRYPOINT')} ${last('CMD')}`.replace(/\s+/g, ' ').trim(),
    isOwn: Boolean(subject.build),
  };
}

/** All that is built on the way to the target, and of that, the stages from which it has its command. */
function stagesOf(dockerfile: string, target: string | undefined): { text: string; own: string } {
  const all = dockerfile.split(/^(?=FROM )/im).map((text) => {
    const [, base, name] = /^FROM +(?:--\S+ +)*(\S+)(?: +AS +(\S+))?/i.exec(text) ?? [];
    return { text, base, name };
  });
  const built = all.slice(0, all.findIndex(({ name }) => target !== undefined && name === target) + 1 || all.length);
  const own = built.slice(-1);
  for (const stage of built.toReversed()) if (stage.name && stage.name === own[0]?.base) own.unshift(stage);
  return { text: built.map(({ text }) => text).join(''), own: own.map(({ text }) => text).join('') };
}

/** The Python file or shell script that a command names. Its path is the container's, so leading folders may not be ours. */
export function scriptOf(subject: Subject, command: string, read: ReadFile): NearbyFile | undefined {
  const modules = [...command.matchAll(/-m +([\w.]+)/g)].map(([, name]) => `${name?.replaceAll('.', '/')}.py`);
  const named = [...(command.match(/(?<![\w./-])[\w./-]+\.(?:py|sh)\b/g) ?? []).toReversed(), ...modules].slice(0, 3);
  if (named.length === 0) return undefined;
  const folders = [...(subject.build ? [subject.build.context] : []), ...foldersAbove(subject.file, read)];
  const paths = named.flatMap((path) => {
    const parts = path.split('/').filter((part) => !/^\.{0,2}$/.test(part));
    return parts.flatMap((_, index) => folders.map((folder) => join(folder, ...parts.slice(index))));
  });
  return firstOf(paths, read);
}

/** The nearest folder's lists of Python packages, as one text. */
export function requirementsOf(subject: Subject, read: ReadFile): NearbyFile | undefined {
  for (const folder of [...(subject.build ? [subject.build.context] : []), ...foldersAbove(subject.file, read)]) {
    const found = REQUIREMENTS.flatMap((name) => firstOf([join(folder, name)], read) ?? []);
    if (found[0]) return { file: found[0].file, text: found.map(({ text }) => text).join('\n') };
  }
  return undefined;
}

/** Up to the repository's root, or the folder that is being checked from. */
export function foldersAbove(file: string, read: ReadFile): string[] {
  const folders = [dirname(file)];
  for (let folder = dirname(file); folders.length <= MOST_PARENTS; folder = dirname(folder)) {
    if (folder === dirname(folder) || folder.endsWith('..') || firstOf([join(folder, '.git/HEAD')], read)) break;
    folders.push(dirname(folder));
  }
  return folders;
}

export function firstOf(paths: string[], read: ReadFile): NearbyFile | undefined {
  for (const file of paths) {
    const text = unlessUnreadable(() => read(file));
    if (text !== undefined) return { file, text };
  }
  return undefined;
}
