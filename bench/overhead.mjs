// What recording and the probe cost a loader that uses every core. Runs differ from each other by more than either
// costs, so no two runs are compared.
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { folderWith, IMAGES, JOBS, median, publishTargets, requireEngine, run, TRAINRUN } from './support.mjs';

const SECONDS = 60;
const RECORDER_STAT = `cat /proc/$(grep -l 'TRAINRUN_SCRIP[T]' /proc/[0-9]*/cmdline | cut -d/ -f3 | sort -n | head -1)/stat`;
const percent = (share) => `${(100 * share).toFixed(2)}%`;
const JOB = ['--preset', 'tokens', '--image', IMAGES.new, '--mount', `${JOBS}:/jobs:ro`];

/** The recorder's CPU time over a minute, as a share of the cores. A job that uses them all can lose no more than that. */
async function recordingCost(maps) {
  const cwd = folderWith({});
  await run(
    [...TRAINRUN, 'up', '-d', '--name', 'job', ...JOB, '--', 'python', '/jobs/throughput.py', '999', String(maps)],
    { cwd },
  );
  const [{ id }] = JSON.parse((await run([...TRAINRUN, 'ps', '--json'], { cwd })).stdout).runs;
  const recorder = (
    await run(['docker', 'ps', '-q', '--filter', `name=trainrun-recorder-${id.slice(0, 12)}`])
  ).stdout.trim();
  const cpuSeconds = async () => {
    const [, fields] = (await run(['docker', 'exec', recorder, 'sh', '-c', RECORDER_STAT])).stdout.split(') ');
    // Its own ticks and its children's, in user and kernel mode.
    return (
      fields
        .split(' ')
        .slice(11, 15)
        .reduce((total, ticks) => total + Number(ticks), 0) / 100
    );
  };
  await sleep(15_000);
  const before = await cpuSeconds();
  await sleep(SECONDS * 1000);
  const spent = (await cpuSeconds()) - before;
  await run([...TRAINRUN, 'down', '--all', '--force'], { cwd });
  return spent / SECONDS / availableParallelism();
}

async function probeCost(workers) {
  const words = [
    'measure',
    '--verbose',
    '--batches',
    '1M',
    ...JOB,
    '--',
    'python',
    '/jobs/probe_cost.py',
    String(workers),
  ];
  const costs = [];
  for (let round = 0; round < 3; round++)
    costs.push(Number(/cost (\S+)/.exec((await run([...TRAINRUN, ...words], { cwd: folderWith({}) })).stderr)[1]));
  return median(costs);
}

requireEngine();
const rows = [];
const [plain, manyMaps] = await Promise.all([0, 50_000].map(recordingCost));
for (const [what, measure, most] of [
  ['Recording', () => plain, 0.005],
  ['Recording, with 50,000 maps in each of three processes', () => manyMaps, 0.005],
  ['The probe, with two workers', () => probeCost(2), 0.05],
  ['The probe, with no workers', () => probeCost(0), 0.05],
]) {
  const cost = await measure();
  rows.push([what, percent(cost), `under ${most * 100}%`, cost < most]);
}
publishTargets('overhead', rows);
