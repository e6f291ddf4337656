import { readdirSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { COMPOSE_FILES } from '../targets/compose.js';
import type { Format, ReadFile } from './subject.js';

const OVERRIDE_FILES = [
  'compose.override.yml',
  'compose.override.yaml',
  'docker-compose.override.yml',
  'docker-compose.override.yaml',
];
const USUAL_FOLDERS = ['.', '.devcontainer', 'docker', 'scripts', 'k8s', 'kubernetes', 'deploy', 'manifests'];

/** The files in the usual places that may describe a container. */
export function discover(folder: string): string[] {
  return USUAL_FOLDERS.flatMap((name) => {
    try {
      const files = readdirSync(join(folder, name), { withFileTypes: true }).filter((entry) => !entry.isDirectory());
      return files
        .map((entry) => join(folder, name, entry.name))
        .filter((file) => /\.(ya?ml|sh|bash|sbatch)$|devcontainer\.json$/.test(file))
        .sort();
    } catch {
      return [];
    }
  });
}

export function formatOf(file: string, text: string): Format | undefined {
  if (/\.(sh|bash|zsh|sbatch|slurm)$/.test(file) || text.startsWith('#!')) return 'script';
  if (/(^|[{,])[ \t]*["']?services["']?[ \t]*:/m.test(text) && !/^["']?apiVersion/m.test(text)) return 'compose';
  if (/\bapiVersion["']?\s*:/.test(text) && /\bkind["']?\s*:/.test(text)) return 'kubernetes';
  if (/devcontainer[^/]*\.jsonc?$/.test(file) || /"(runArgs|dockerComposeFile)"/.test(text)) return 'devcontainer';
  if (/compose.*\.ya?ml$/.test(basename(file))) return 'compose';
  return !/\.(ya?ml|json)$/.test(file) && /(docker|podman)\s/.test(text) ? 'script' : undefined;
}

/** The file with the others that a plain `docker compose up` would read with it. */
export function withCompanions(file: string, read: ReadFile): string[] {
  const first = (names: string[]): string | undefined =>
    names.map((name) => join(dirname(file), name)).find((path) => read(path) !== undefined);
  const pair = [first(COMPOSE_FILES), first(OVERRIDE_FILES)].filter((path) => path !== undefined);
  return pair.includes(join(file)) ? pair : [join(file)];
}
