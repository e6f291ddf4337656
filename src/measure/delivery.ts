import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Mount } from '../config/job.js';

/** The probe is put into the container before it starts, and its reports are fetched from there, so no folder is shared. */

const HOME = '/.trainrun';
export const REPORTS_FOLDER = `${HOME}/reports`;

/**
 * Prints where each Python of an image looks for its standard library as a zip file. That is searched before the library
 * itself, whatever PYTHONPATH says and in any virtual environment, and is usually absent. A folder there works as well.
 */
export const FIND_PYTHONS = `IFS=:
for prefix in $(echo "$PATH:" | sed 's|/bin/*:|:|g') /usr /usr/local /opt/* /opt/*/envs/* /root/* /root/*/envs/* /home/*/* \
  /home/*/*/envs/* /root/.pyenv/versions/* /root/.local/share/uv/python/*; do
  for found in "$prefix"/lib*/python3*/os.py; do
    [ -f "$found" ] && cd -P "\${found%/os.py}/.." || continue
    version=\${found%/os.py} && version=\${version##*/python3.}
    [ -e "python3$version.zip" ] || echo "$PWD/python3$version.zip"
  done
done`;

/** Those without content are folders. `pythons` is what FIND_PYTHONS printed. */
export function probeFiles(
  templates: string,
  { pythons, mounts, shortens }: { pythons: string; mounts: Mount[]; shortens: boolean },
): { path: string; mode: number; content?: Buffer }[] {
  const names = readdirSync(join(templates, 'probe')).filter((file) => file.endsWith('.py'));
  const file = (path: string, name?: string): { path: string; mode: number; content: Buffer } => ({
    path,
    mode: 0o644,
    content: name ? readFileSync(join(templates, 'probe', name)) : Buffer.alloc(0),
  });
  const folders = [...new Set(pythons.match(/^\/.*\.zip$/gm))].filter(
    (folder) => !mounts.some(({ target }) => folder.startsWith(`${target}/`)),
  );
  return [
    { path: HOME, mode: 0o755 },
    { path: REPORTS_FOLDER, mode: 0o1777 },
    ...[`${HOME}/probe`, ...folders].flatMap((folder) => [
      { path: folder, mode: 0o755 },
      file(`${folder}/.trainrun-probe`),
      file(`${folder}/sitecustomize.py`, 'sitecustomize.py'),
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
export function probeEnv(
  own: Record<string, string | null>,
  image: Record<string, string>,
): Record<string, string | null> {
  const trackers = Object.entries(TRACKERS_OFF).filter(([name]) => (own[name] ?? image[name]) === undefined);
  const path = [`${HOME}/probe`, own.PYTHONPATH ?? image.PYTHONPATH].filter(Boolean).join(':');
  return { ...own, ...Object.fromEntries(trackers), PYTHONPATH: path };
}
