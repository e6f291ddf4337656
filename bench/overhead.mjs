// What recording and the probe cost a loader that uses every core. Runs differ from each other by more than either
// costs, so each is switched on and off within one run.
import { setTimeout as sleep } from 'node:timers/promises';
import { folderWith, IMAGES, JOBS, median, publishTargets, requireEngine, run, TRAINRUN } from './support.mjs';

const [SLICES, SLICE_MS] = [80, 1000];
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const JOB = ['--preset', 'tokens', '--image', IMAGES.new, '--mount', `${JOBS}:/jobs:ro`];

/** Pauses the recorder, and with it the attached `up` that reads its samples. */
async function recordingCost(maps) {
  const slices = [];
  const cwd = folderWith({});
  async function alternate() {
    const [{ id }] = JSON.parse((await run([...TRAINRUN, 'ps', '--json'], { cwd })).stdout).runs;
    const recorder = await run(['docker', 'ps', '-q', '--filter', `name=trainrun-recorder-${id.slice(0, 12)}`]);
    for (let slice = 0; slice < SLICES; slice++) {
      const watching = (slice + (slice >> 1)) % 2 === 0;
      if (watching !== (slices.at(-1)?.watching ?? true))
        await run(['docker', watching ? 'unpause' : 'pause', recorder.stdout.trim()]);
      const start = Date.now() / 1000;
      await sleep(SLICE_MS);
      slices.push({ watching, start, end: Date.now() / 1000 });
    }
  }
  const command = ['python', '/jobs/throughput.py', String((SLICES * SLICE_MS) / 1000 + 2), String(maps)];
  const onStart = (child) => child.stdout.once('data', alternate);
  const { stdout } = await run([...TRAINRUN, 'up', '--rm', ...JOB, '--', ...command], { cwd, onStart });
  const times = JSON.parse(stdout.trim().split('\n').at(-1));
  const rates = slices.map(({ watching, start, end }) => ({
    watching,
    rate: times.filter((time) => time >= start && time < end).length / (end - start),
  }));
  const mean = (watching) => rates.reduce((total, slice) => total + (slice.watching === watching ? slice.rate : 0), 0);
  return 1 - mean(true) / mean(false);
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
for (const [what, measure, most] of [
  ['The watch', () => recordingCost(0), 0.02],
  ['The watch, with 50,000 maps in each of three processes', () => recordingCost(50_000), 0.02],
  ['The probe, with two workers', () => probeCost(2), 0.05],
  ['The probe, with no workers', () => probeCost(0), 0.05],
]) {
  const cost = await measure();
  rows.push([what, percent(cost), `under ${most * 100}%`, cost < most]);
}
publishTargets('overhead', rows);
