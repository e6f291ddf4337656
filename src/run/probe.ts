import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { FileToAdd, Image, ResolvedSpec, StartRequest } from '../runtime/runtime.js';
import { GUARD_FILE } from '../targets/guard.js';

/** The probe is put into the container before it starts, and its reports are fetched from there, so no folder is shared. */

const HOME = '/.trainrun';
export const REPORTS_FOLDER = `${HOME}/reports`;

export function probeStartup(
  templates: string,
  { shortens, guard }: { shortens: boolean; guard: boolean | undefined },
): Pick<StartRequest, 'files' | 'pythonStartup'> {
  const folder = `${HOME}/probe`;
  const sources = readdirSync(join(templates, 'probe'))
    .filter((name) => name.endsWith('.py'))
    .map((name) => join(templates, 'probe', name));
  const file = (path: string, content = Buffer.alloc(0)): FileToAdd => ({ path, mode: 0o644, content });
  const files = [
    { path: HOME, mode: 0o755 },
    { path: REPORTS_FOLDER, mode: 0o1777 },
    { path: folder, mode: 0o755 },
    file(`${folder}/.trainrun-probe`),
    ...[...sources, ...(guard ? [join(templates, GUARD_FILE)] : [])].map((path) =>
      file(`${folder}/${basename(path)}`, readFileSync(path)),
    ),
    ...(shortens ? [file(`${HOME}/shorten-epochs`)] : []),
  ];
  return { files, pythonStartup: folder };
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

/** The job's variables with experiment trackers off unless the user chose. */
export function probeEnv(spec: ResolvedSpec, image: Image): ResolvedSpec['env'] {
  const trackers = Object.entries(TRACKERS_OFF).filter(([name]) => (spec.env[name] ?? image.env[name]) === undefined);
  return { ...spec.env, ...Object.fromEntries(trackers) };
}
