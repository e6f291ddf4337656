// Compares what `measure` finds with a full run, for scripts on other people's libraries.
//   --write: update the docs   --only PATTERN: some scripts   --cache FILE: keep the full runs' peaks there
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { commandOf, makeData, projectOf, SCRIPTS, scriptsMatching, truePeaks } from './libraries/runs.mjs';
import {
  IMAGES,
  MiB,
  markdownTable,
  median,
  publish,
  publishTargets,
  requireEngine,
  run,
  TRAINRUN,
} from './support.mjs';

const { values } = parseArgs({
  options: { write: { type: 'boolean' }, only: { type: 'string' }, cache: { type: 'string' } },
});
const NAMES = ['shm', 'nofile', 'maps', 'memory', 'pids'];
const FULL_RUNS = 2;

requireEngine();
const cache = values.cache && existsSync(values.cache) ? JSON.parse(readFileSync(values.cache, 'utf8')) : {};
const data = await makeData();

async function resultOf(file) {
  const command = commandOf(file);
  // What malloc keeps differs by a third from run to run, and a need has to cover the worse.
  for (let runs = cache[file] ? (cache[file].runs ?? 1) : 0; runs < FULL_RUNS; runs++) {
    const peaks = await truePeaks(file, data);
    const most = NAMES.map((name) => [name, Math.max(peaks[name], cache[file]?.[name] ?? 0)]);
    cache[file] = { ...Object.fromEntries(most), runs: runs + 1 };
  }
  if (values.cache) writeFileSync(values.cache, JSON.stringify(cache));
  const job = ['--image', IMAGES.frameworks, '--mount', '.:/workspace', '--mount', `${data}:/data:ro`];
  const { stdout, stderr, seconds } = await run([...TRAINRUN, 'measure', '--json', ...job, '--', ...command], {
    cwd: projectOf(file),
  });
  const { limits, findings } = JSON.parse(stdout);
  const needs = Object.fromEntries(NAMES.map((name) => [name, limits?.[name].need ?? 0]));
  const result = {
    file,
    peaks: cache[file],
    needs,
    seconds,
    warnings: findings.filter(({ severity }) => severity !== 'info'),
  };
  console.error(rowOf(result).join(' | '));
  if (result.warnings.some(({ code }) => code === 'crashed')) console.error(stderr);
  return result;
}

function rowOf({ file, peaks, needs, seconds, warnings }) {
  const pair = (name) => {
    const unit = ['shm', 'memory'].includes(name) ? MiB : 1;
    const text = `${Math.round(peaks[name] / unit)} / ${Math.round(needs[name] / unit)}`;
    return needs[name] < peaks[name] ? `**${text}**` : text;
  };
  return [
    file.slice(0, -3),
    ...NAMES.map(pair),
    Math.round(seconds),
    [...new Set(warnings.map(({ code }) => code))].join(', '),
  ];
}

const results = [];
for (const file of scriptsMatching(values.only)) {
  await resultOf(file).then(
    (result) => results.push(result),
    (caught) => {
      console.error(caught.message);
      process.exitCode = 1;
    },
  );
}

if (values.write && !values.only)
  writeFileSync(
    `${SCRIPTS}/peaks.json`,
    `${JSON.stringify(Object.fromEntries(results.map(({ file, peaks }) => [file, peaks])), null, 2)}\n`,
  );

function target(what, share, holds) {
  const count = results.filter(holds).length;
  return [
    what,
    `${count} of ${results.length} scripts`,
    share === 1 ? 'all' : 'four in five',
    count >= share * results.length,
  ];
}
const seconds = median(results.map((result) => result.seconds));
publishTargets('libraries', [
  target('No need is below its peak', 1, ({ needs, peaks }) => NAMES.every((name) => needs[name] >= peaks[name])),
  target('shm need ≤ 1.5 × peak + 32 MiB', 0.8, ({ needs, peaks }) => needs.shm <= 1.5 * peaks.shm + 32 * MiB),
  target('RAM need ≤ 1.6 × peak', 0.8, ({ needs, peaks }) => needs.memory <= 1.6 * peaks.memory),
  ['Median time of `measure`', `${Math.round(seconds)} s`, 'under 45 s', seconds < 45],
]);
publish(
  'scripts',
  markdownTable([
    ['Script', 'shm, MiB', 'nofile', 'maps', 'RAM, MiB', 'tasks', 'Seconds', 'Warnings'],
    ...results.map(rowOf),
  ]),
);
