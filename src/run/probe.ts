import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { FileToAdd, Image, ResolvedSpec } from '../runtime/runtime.js';
import { GUARD_FILE } from '../targets/guard.js';
import { withPythonPath } from './python-startup.js';

/** The probe is put into the container before it starts, and its reports are fetched from there, so no folder is shared. */

const HOME = '/.trainrun';
export const REPORTS_FOLDER = `${HOME}/reports`;

/** `startup` has the other folders where Python looks. */
export function probeFiles(
  templates: string,
  { startup, shortens, guard }: { startup: string[]; shortens: boolean; guard: boolean | undefined },
): FileToAdd[] {
  const names = readdirSync(join(templates, 'probe')).filter((file) => file.endsWith('.py'));
  const file = (path: string, name?: string): FileToAdd => ({
    path,
    mode: 0o644,
    content: name ? readFileSync(join(templates, 'probe', name)) : Buffer.alloc(0),
  });
  return [
    { path: HOME, mode: 0o755 },
    { path: REPORTS_FOLDER, mode: 0o1777 },
    ...[`${HOME}/probe`, ...startup].flatMap((folder) => [
      { path: folder, mode: 0o755 },
      file(`${folder}/.trainrun-probe`),
      file(`${folder}/sitecustomize.py`, 'sitecustomize.py'),
      ...(guard ? [file(`${folder}/${GUARD_FILE}`, `../${GUARD_FILE}`)] : []),
    ]),
    ...names.filter((name) => name !== 'sitecustomize.py').map((name) => file(`${HOME}/probe/${name}`, name)),
    ...(shortens ? [file(`${HOME}/shorten-epochs`)] : []),
  ];
}

const TRACKERS_OFF = {
  WANDB_MODE: 'disabled',
  COMET_MODE: 'disabled',
  COMET_START_ONLINE: '0',
  NEPTUNE_MODE: 'debug',
  CLEARML_OFFLINE_MODE: '1',
  SWANLAB_MODE: 'disabled',
  MLFLOW_TRACKING_URI: '/tmp/mlruns',
};

/** The job's variables with the probe's folder first on PYTHONPATH, and experiment trackers off unless the user chose. */
export function probeEnv(spec: ResolvedSpec, image: Image): ResolvedSpec['env'] {
  const trackers = Object.entries(TRACKERS_OFF).filter(([name]) => (spec.env[name] ?? image.env[name]) === undefined);
  return { ...withPythonPath(spec, image, `${HOME}/probe`), ...Object.fromEntries(trackers) };
}
