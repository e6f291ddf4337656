// Compares the sizing model, measure and the watch with real DataLoader jobs.
//   --write: update the docs and the tests' peaks   --only TEXT: some jobs   --seed N   --quick: skip the fixed limits
//   --cache FILE: keep each run's result there, and do not repeat those that it has
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { benchmarkJobs } from './accuracy/jobs.mjs';
import { plot } from './accuracy/plot.mjs';
import { savePeaks, underFixedLimits, underGrants, underMeasure } from './accuracy/runs.mjs';
import { engineCaps, MiB, markdownTable, publish, publishTargets, ROOT, requireEngine } from './support.mjs';

const [text, flag] = [{ type: 'string' }, { type: 'boolean' }];
const { values } = parseArgs({ options: { write: flag, quick: flag, only: text, seed: text, cache: text } });
const SIZES = ['64m', '2g', '4g', '6g'];
const NAMES = ['shm', 'nofile', 'maps', 'memory'];

requireEngine();
const cache = values.cache && existsSync(values.cache) ? JSON.parse(readFileSync(values.cache, 'utf8')) : {};
async function cached(key, work) {
  cache[key] ??= await work();
  if (values.cache) writeFileSync(values.cache, JSON.stringify(cache));
  return cache[key];
}

const host = await engineCaps();
const results = [];
for (const job of benchmarkJobs(Number(values.seed ?? 1)).filter(({ name }) =>
  new RegExp(values.only ?? '').test(name),
)) {
  const granted = await cached(`grants: ${job.name}`, () => underGrants(job, host));
  const measured = await cached(`measure: ${job.name}`, () => underMeasure(job));
  const fixed = values.quick
    ? []
    : await cached(`fixed: ${job.name}`, () => underFixedLimits(job, SIZES, granted.seconds));
  const leaks = Object.values(job.config.loaders).some(({ keep }) => keep?.batches === 'epoch');
  results.push({ ...job, ...granted, measured, fixed, leaks });
  console.error(rowOf(results.at(-1)).join(' | '));
}

function rowOf({ name, torch, peaks, needs, measured, fixed }) {
  const pair = (resource, unit = 1) => `${Math.round(peaks[resource] / unit)} / ${Math.round(needs[resource] / unit)}`;
  const learnt = ['shm', 'memory'].map((resource) => Math.round(measured.needs[resource] / MiB)).join(', ');
  return [
    name,
    { new: '2.14', old: '1.13' }[torch],
    pair('shm', MiB),
    pair('nofile'),
    pair('maps'),
    pair('memory', MiB),
    learnt,
    SIZES[fixed.indexOf(true)] ?? (values.quick ? 'not tried' : 'none'),
  ];
}

function target(what, holds) {
  const misses = results.filter((result) => !holds(result));
  if (misses.length > 0) console.error(`missed, ${what}: ${misses.map(({ name }) => name).join('; ')}`);
  return [what, `${results.length - misses.length} of ${results.length} jobs`, 'all', misses.length === 0];
}

publishTargets('accuracy', [
  target('No need is below its peak', ({ needs, peaks }) =>
    [...NAMES, 'pids'].every((name) => needs[name] >= peaks[name]),
  ),
  target('shm need ≤ 1.35 × peak + 16 MiB', ({ needs, peaks }) => needs.shm <= 1.35 * peaks.shm + 16 * MiB),
  target('nofile need ≤ 2.5 × peak + 256', ({ needs, peaks }) => needs.nofile <= 2.5 * peaks.nofile + 256),
  target('memory need ≤ 1.5 × peak', ({ needs, peaks }) => needs.memory <= 1.5 * peaks.memory),
  target('Finishes under the grants', ({ finished }) => finished),
  target('Draws no warning from the watch', ({ warned }) => !warned),
  target('`measure`: no need is below its peak', ({ measured, peaks }) =>
    NAMES.every((name) => measured.needs[name] >= peaks[name]),
  ),
  target(
    '`measure`: shm need ≤ 1.5 × peak + 32 MiB',
    ({ measured, peaks }) => measured.needs.shm <= 1.5 * peaks.shm + 32 * MiB,
  ),
  target(
    '`measure`: flagged as leaking if it leaks, and only then',
    ({ measured, leaks }) => measured.flagged === leaks,
  ),
]);
const finishing = (holds) => `${results.filter(holds).length} of ${results.length}`;
const fixedCounts = SIZES.map((_, index) => finishing(({ fixed }) => fixed[index]));
if (!values.quick)
  publish(
    'fixed',
    markdownTable([
      ['Limits', "Docker's default", '2 GiB', '4 GiB', '6 GiB', 'trainrun'],
      ['Jobs that finish', ...fixedCounts, finishing(({ finished }) => finished)],
    ]),
  );
publish(
  'jobs',
  markdownTable([
    ['Job', 'PyTorch', 'shm, MiB', 'nofile', 'maps', 'RAM, MiB', '`measure`: shm, RAM', 'Least fixed size'],
    ...results.map(rowOf),
  ]),
);
if (values.write) writeFileSync(join(ROOT, 'docs/accuracy.svg'), plot(results));
if (values.write && !values.only) savePeaks(results);
