// The scripts on other people's libraries, and a full run of one.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { folderWith, IMAGES, JOBS, ROOT, run } from '../support.mjs';

export const SCRIPTS = `${ROOT}/bench/libraries`;
const docker = (...words) => run(['docker', ...words]);

export function scriptsMatching(pattern = '') {
  return readdirSync(SCRIPTS, { recursive: true })
    .sort()
    .filter((file) => /\/\w+\.py$/.test(file) && new RegExp(pattern).test(file));
}

export function commandOf(file) {
  return (/^# Run: (.*)/m.exec(readFileSync(`${SCRIPTS}/${file}`, 'utf8'))?.[1] ?? 'python train.py').split(' ');
}

/** A folder of synthetic data. */
export async function makeData() {
  const data = folderWith({});
  await docker(
    'run',
    '--rm',
    `-v=${SCRIPTS}:/s:ro`,
    `-v=${data}:/data`,
    IMAGES.frameworks,
    'python',
    '/s/make_data.py',
  );
  return data;
}

export function projectOf(file) {
  const folder = folderWith({});
  cpSync(`${SCRIPTS}/${file}`, `${folder}/train.py`);
  return folder;
}

/** The whole script, sampled from a container beside it. */
export async function truePeaks(file, data, flags = []) {
  const mounts = ['-v', `${projectOf(file)}:/workspace`, '-v', `${data}:/data:ro`, '-w', '/workspace'];
  const limits = ['--init', '--shm-size=16g', '--ulimit=nofile=16384'];
  const id = (
    await docker('run', '-d', ...limits, ...mounts, ...flags, IMAGES.frameworks, ...commandOf(file))
  ).stdout.trim();
  const { stdout } = await docker(
    'run',
    '--rm',
    `--pid=container:${id}`,
    '-v',
    `${JOBS}:/jobs:ro`,
    IMAGES.new,
    'python',
    '/jobs/peaks.py',
    '--beside',
  );
  const [ending, log] = [await docker('wait', id), await docker('logs', id)];
  await docker('rm', id);
  if (ending.stdout.trim() !== '0')
    throw new Error(`${file} fails by itself:\n${(log.stdout + log.stderr).slice(-2000)}`);
  if (log.stderr.includes('trainrun_guard: off')) throw new Error(log.stderr);
  return JSON.parse(stdout.trim().split('\n').at(-1));
}
