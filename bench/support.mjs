import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const TRAINRUN = [process.execPath, join(ROOT, 'bin/trainrun.cjs')];
export const JOBS = join(ROOT, 'bench/jobs');
export const MiB = 2 ** 20;

export const IMAGES = {
  new: process.env.TRAINRUN_TEST_IMAGE ?? 'trainrun-test/torch-new',
  old: process.env.TRAINRUN_TEST_OLD_IMAGE ?? 'trainrun-test/torch-old',
  frameworks: 'trainrun-test/frameworks',
  shell: process.env.TRAINRUN_TEST_SHELL_IMAGE ?? 'trainrun-test/shell',
};

/** Benchmarks, like tests, use only an engine that they are given. */
const env = { ...process.env, DOCKER_HOST: process.env.TRAINRUN_TEST_DOCKER ?? 'unix:///nonexistent/docker.sock' };
// With these, Node takes three times as long to start, which would flatter every ratio to it.
delete env.NODE_EXTRA_CA_CERTS;
delete env.NODE_OPTIONS;
env.TRAINRUN_STATE_DIR = mkdtempSync(join(tmpdir(), 'trainrun-bench-'));

export function requireEngine() {
  if (process.env.TRAINRUN_TEST_DOCKER) return;
  console.error('This benchmark needs an engine: run it through .ci/rig/with-engines, or set TRAINRUN_TEST_DOCKER.');
  process.exit(2);
}

export async function run([program, ...words], { cwd, onStart, discard = false } = {}) {
  const start = performance.now();
  const child = spawn(program, words, { cwd, env, stdio: ['ignore', discard ? 'ignore' : 'pipe', 'pipe'] });
  const result = { stdout: '', stderr: '' };
  for (const name of Object.keys(result)) {
    child[name]?.on('data', (data) => {
      result[name] += data;
    });
  }
  onStart?.(child);
  const [code] = await once(child, 'close');
  return { ...result, code, seconds: (performance.now() - start) / 1000 };
}

/** A new folder with these files, removed at exit. An object is written as JSON, which is YAML too. */
export function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), 'trainrun-bench-'));
  folders.push(folder);
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
  return folder;
}
const folders = [env.TRAINRUN_STATE_DIR];
process.on('exit', () => {
  for (const folder of folders) rmSync(folder, { recursive: true, force: true });
});

export function median(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

export function markdownTable([head, ...rows]) {
  return [head, head.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
}

/** Prints a result, and with --write puts it between its markers in docs/benchmarks.md. */
export function publish(name, text) {
  console.log(`\n${text}`);
  if (!process.argv.includes('--write')) return;
  const page = join(ROOT, 'docs/benchmarks.md');
  const section = new RegExp(`(<!-- ${name} -->)[\\s\\S]*?(<!-- /${name} -->)`);
  writeFileSync(
    page,
    readFileSync(page, 'utf8').replace(section, (_, open, close) => `${open}\n${text}\n${close}`),
  );
}

/** Rows of [what, measured, target, met]. A miss fails the benchmark. */
export function publishTargets(name, rows) {
  publish(
    name,
    markdownTable([
      ['What', 'Measured', 'Target', 'Met'],
      ...rows.map((row) => [...row.slice(0, 3), row[3] ? 'yes' : '**no**']),
    ]),
  );
  if (rows.some((row) => !row[3])) process.exitCode = 1;
}

/** The engine's cap on open files, as `init` would record it. */
export async function engineCaps() {
  const { stdout } = await run(
    [...TRAINRUN, 'up', '--dry-run', '--json', '--preset', 'tokens', '--image', IMAGES.shell],
    { cwd: folderWith({}) },
  );
  return { nofile_max: JSON.parse(stdout).limits.nofile.grant };
}
