// Compares what `tune` chooses with an exhaustive sweep.   --write: update the docs   --only PATTERN: some jobs
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import {
  folderWith,
  IMAGES,
  JOBS,
  markdownTable,
  publish,
  publishTargets,
  requireEngine,
  run,
  TRAINRUN,
} from './support.mjs';

const { values } = parseArgs({ options: { write: { type: 'boolean' }, only: { type: 'string', default: '' } } });
/** With the workers that each script has to begin with. */
const START = { cpu: 0, cpu_step: 8, storage: 2, far_storage: 4, stragglers: 2, step: 8, small_tensors: 4, stream: 1 };
const GRID = [
  [0, 2],
  ...[1, 2, 3, 4, 6, 8, 12, 16].flatMap((workers) => [1, 2, 4].map((prefetch) => [workers, prefetch])),
];
const SECONDS = 2.5;

requireEngine();
const cwd = folderWith({ 'train.py': readFileSync(`${JOBS}/tune_job.py`, 'utf8') });

/** One start of the script for each setting, as a sweep of a script takes. */
async function timed(job, setting) {
  const flags = ['--rm', '--shm-size=2g', '--ulimit=nofile=16384', `-v=${cwd}:/w:ro`, IMAGES.new];
  const { stdout, seconds } = await run([
    'docker',
    'run',
    ...flags,
    'python',
    '/w/train.py',
    job,
    ...[...setting, SECONDS].map(String),
  ]);
  return { setting, rate: Number(stdout), seconds };
}

async function resultOf(job) {
  const command = ['python', 'train.py', job, String(START[job]), '2'];
  const tuned = await run([...TRAINRUN, 'tune', '--json', '--image', IMAGES.new, '--', ...command], { cwd });
  const { best, bottleneck } = JSON.parse(tuned.stdout);
  const chosen = [best.num_workers, best.prefetch_factor ?? 2];
  const sweep = [];
  for (const setting of GRID) sweep.push(await timed(job, setting));

  // The largest of many noisy figures is too large, so the leaders and the choice run twice more, in turns.
  const leaders = sweep
    .toSorted((a, b) => b.rate - a.rate)
    .slice(0, 2)
    .map(({ setting }) => setting);
  const rivals = new Map([chosen, ...leaders].map((setting) => [setting.join(), []]));
  for (const key of [...rivals.keys(), ...rivals.keys()]) rivals.get(key).push((await timed(job, key.split(','))).rate);
  const rateOf = (setting) => (rivals.get(setting.join())[0] + rivals.get(setting.join())[1]) / 2;
  const top = leaders.toSorted((a, b) => rateOf(b) - rateOf(a))[0];
  const usual = [0, 4, availableParallelism()].map(
    (workers) => sweep.find(({ setting }) => setting.join() === `${workers},2`)?.rate,
  );
  const result = {
    share: rateOf(chosen) / rateOf(top),
    time: tuned.seconds / sweep.reduce((total, { seconds }) => total + seconds, 0),
  };
  const percent = (share) => (Number.isFinite(share) ? `${Math.round(share * 100)}%` : '');
  const named = ([workers, prefetch]) => (workers === 0 ? '0' : `${workers} × ${prefetch}`);
  const row = [
    job,
    `${named(top)}: ${rateOf(top).toFixed(1)}`,
    `${named(chosen)}: ${percent(result.share)}`,
    bottleneck,
    `${Math.round(tuned.seconds)} s, ${percent(result.time)}`,
    ...usual.map((rate) => percent(rate / rateOf(top))),
  ];
  console.error(row.join(' | '));
  return { ...result, row };
}

const results = [];
for (const job of Object.keys(START).filter((name) => new RegExp(values.only).test(name)))
  results.push(await resultOf(job));
const head = [
  'Job',
  "The sweep's best",
  "`tune`'s choice",
  'Its bottleneck',
  "Its time, of the sweep's",
  '0 workers',
  '4',
  'One for each core',
];
publish('tune jobs', markdownTable([head, ...results.map(({ row }) => row)]));
const count = (test) => [`${results.filter(test).length} of ${results.length} jobs`, 'all', results.every(test)];
publishTargets('tune', [
  ["Within 10% of the sweep's best", ...count(({ share }) => share >= 0.9)],
  ["In at most a quarter of the sweep's time", ...count(({ time }) => time <= 0.25)],
]);
