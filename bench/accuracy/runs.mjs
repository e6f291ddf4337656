// The ways in which one job is run.
import { writeFileSync } from 'node:fs';
import { parseJob, plan } from '../../dist/index.js';
import { folderWith, IMAGES, JOBS, ROOT, run, TRAINRUN } from '../support.mjs';

const MOUNT = `${JOBS}:/jobs:ro`;
const PEAKS = ['python', '/jobs/peaks.py'];

/** Under trainrun's grants, through `up`, so that the watch's warnings show too. */
export async function underGrants(job, host) {
  const config = {
    ...job.config,
    image: IMAGES[job.torch],
    mounts: [MOUNT],
    host,
    model_memory: await idleMemory(job),
  };
  const cwd = folderWith({ 'trainrun.yaml': { ...config, command: [...PEAKS, ...commandOf(job)] } });
  const { stdout, stderr, code, seconds } = await run([...TRAINRUN, 'up', '--rm'], { cwd });
  if (code !== 0) console.error(stderr);
  const sinceStart = stderr.slice(stderr.indexOf('verified'));
  return {
    model_memory: config.model_memory,
    needs: needsIn(plan(parseJob(JSON.stringify(config)))),
    peaks: lastJson(stdout),
    finished: code === 0,
    warned: /^ warning /m.test(sinceStart),
    seconds,
  };
}

/** Keeps what `underGrants` saw, so that the tests can compare the model with it without an engine. */
export function savePeaks(results) {
  const lines = results.map(({ name, config, model_memory, peaks }) =>
    JSON.stringify({ name, peaks, config: { ...config, model_memory } }),
  );
  writeFileSync(`${ROOT}/test/fixtures/peaks.jsonl`, `${lines.join('\n')}\n`);
}

/** Whether it finishes with each size of /dev/shm and a soft nofile of 1024. One that finishes is not tried with more. */
export async function underFixedLimits(job, sizes, healthySeconds) {
  const finishes = [];
  for (const size of sizes) {
    const flags = [`--shm-size=${size}`, '--ulimit=nofile=1024:1024', ...envFlags(job, '-e')];
    // A starved loader may hang where it does not die.
    const command = ['timeout', '-s', 'KILL', String(Math.ceil(2 * healthySeconds + 15)), ...commandOf(job)];
    finishes.push(finishes.at(-1) || (await docker(job, flags, command)).code === 0);
  }
  return finishes;
}

/** From the image and the command alone. */
export async function underMeasure(job) {
  const words = [
    'measure',
    '--json',
    '--image',
    IMAGES[job.torch],
    '--mount',
    MOUNT,
    ...envFlags(job, '--env'),
    '--',
    ...commandOf(job),
  ];
  const { stdout, stderr } = await run([...TRAINRUN, ...words], { cwd: folderWith({}) });
  const result = JSON.parse(stdout);
  if (!result.limits) throw new Error(stderr);
  return {
    needs: needsIn(result),
    flagged: result.findings.some(({ code }) => code === 'leak'),
    config: result.config,
  };
}

const idle = new Map();

/** The true model_memory: one rank that has imported PyTorch and built its model, and loads nothing. */
async function idleMemory(job) {
  const key = `${job.torch} ${job.model_bytes}`;
  const alone = { ...job, launcher: undefined, config: { ...job.config, ranks: 1 } };
  if (!idle.has(key))
    idle.set(key, lastJson((await docker(job, [], [...PEAKS, ...commandOf(alone, { idle: true })])).stdout).memory);
  return idle.get(key);
}

function commandOf({ config, launcher, indexed, model_bytes }, more = {}) {
  const job = parseJob(JSON.stringify(config));
  const loaders = job.loaders.map(({ sample, keep, samples, ...rest }) => ({
    ...rest,
    fields: sample,
    samples_per_rank: samples / job.ranks,
    keep: keep && { fields: sample.map(({ name }) => name), ...keep },
  }));
  const { sharing_strategy, start_method, ranks, epochs, overlap } = job;
  const described = {
    sharing_strategy,
    start_method,
    ranks,
    epochs,
    overlap,
    stored_as: 'tensors',
    ...job.dataset,
    loaders,
    model_bytes,
    ...more,
  };
  const argument = JSON.stringify({ ...described, index_entries: indexed ? job.loaders[0].samples : 0 });
  return [...(launcher ? [launcher, `--nproc-per-node=${ranks}`] : ['python']), '/jobs/loader_job.py', argument];
}

function docker(job, flags, command) {
  return run(['docker', 'run', '--rm', '--init', '-v', MOUNT, ...flags, IMAGES[job.torch], ...command]);
}

function envFlags({ config }, flag) {
  return Object.entries(config.env ?? {}).flatMap(([name, value]) => [flag, `${name}=${value}`]);
}

function needsIn({ limits }) {
  return Object.fromEntries(Object.entries(limits).map(([name, { need }]) => [name, need]));
}

function lastJson(text) {
  return JSON.parse(text.trim().split('\n').at(-1));
}
