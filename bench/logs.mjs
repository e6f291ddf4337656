// diagnose on a gigabyte of log, and trainrun's own memory while a job prints one.
import { closeSync, openSync, readFileSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { engineCaps, folderWith, IMAGES, MiB, median, publishTargets, run, TRAINRUN } from './support.mjs';

const GB = 1e9;
const STEP =
  '2026-03-01 10:00:00,123 INFO [rank0] Epoch 3 [1200/5005] loss: 2.3026 lr: 0.001 time: 0.41 memory: 9123 accuracy: 0.71';
const ERROR = 'OSError: [Errno 24] Too many open files';

/** Runs trainrun, and samples its resident memory in MiB. */
async function watched(words, options) {
  const [samples, timers] = [[], []];
  let peak = 0;
  const onStart = ({ pid }) => {
    const sample = () => {
      const status = readFileSync(`/proc/${pid}/status`, 'utf8');
      const [now, most] = ['VmRSS', 'VmHWM'].map(
        (key) => Number(new RegExp(`${key}:\\s+(\\d+)`).exec(status)?.[1] ?? 0) / 1024,
      );
      if (now > 0) samples.push(now);
      peak = Math.max(peak, most);
    };
    timers.push(setInterval(sample, 100));
  };
  const result = await run([...TRAINRUN, ...words], {
    ...options,
    onStart: (child) => onStart(child.on('exit', () => timers.forEach(clearInterval))),
  });
  return { ...result, samples, peak };
}

/** Machines differ severalfold in this, and diagnose with them. */
function speedOfAdding() {
  const block = Buffer.alloc(1e6, 1);
  const sumOf = (bytes) => {
    let sum = 0;
    for (let at = 0; at < bytes.length; at++) sum += bytes[at];
    return sum;
  };
  const start = performance.now();
  let total = 0;
  while (total < GB) total += sumOf(block);
  return total / 1000 / (performance.now() - start);
}

const rows = [];
const log = join(folderWith({}), 'train.log');
for (const [what, unit] of [
  ['ordinary lines', `${STEP}\n`],
  ['one line', `${STEP} `],
  ['one error, repeated', `2026-03-01 10:00:00,123 [rank0] ${ERROR}\n`],
]) {
  const [fd, block] = [openSync(log, 'w'), Buffer.from(unit.repeat(MiB / unit.length))];
  for (let written = 0; written < GB; ) written += writeSync(fd, block);
  writeSync(fd, ERROR);
  closeSync(fd);
  const { stdout, seconds, peak } = await watched(['diagnose', '--json', log]);
  if (JSON.parse(stdout).causes[0].cause !== 'nofile') throw new Error(`diagnose missed the cause in ${what}`);
  const speed = GB / 1e6 / seconds;
  rows.push([
    `\`diagnose\`, 1 GB of ${what}`,
    `${Math.round(speed)} MB/s, ${Math.round(peak)} MiB`,
    '100 MB/s, under 150 MiB',
    speed >= 100 && peak < 150,
  ]);
}
rmSync(log);
rows.push([
  'For scale, a loop that only adds up bytes in RAM',
  `${Math.round(speedOfAdding())} MB/s`,
  'none set',
  true,
]);

if (process.env.TRAINRUN_TEST_DOCKER) {
  const job = {
    image: IMAGES.shell,
    loaders: { train: { batch_size: 1, num_workers: 1, sample: '1k' } },
    host: await engineCaps(),
  };
  const cwd = folderWith({
    'trainrun.yaml': { ...job, command: ['sh', '-c', `yes '${STEP.repeat(4)}' | head -c ${GB}`] },
  });
  const { peak, samples, code, seconds } = await watched(['up', '--rm'], { cwd, discard: true });
  const [second, last] = [1, 3].map((quarter) =>
    median(samples.slice((quarter * samples.length) / 4, ((quarter + 1) * samples.length) / 4)),
  );
  const measured = `${Math.round(peak)} MiB at most; ${Math.round(second)} in the second quarter of ${Math.round(seconds)} s, ${Math.round(last)} in the last`;
  rows.push([
    '`up` while the job prints 1 GB',
    measured,
    'under 150 MiB, and flat',
    code === 0 && peak < 150 && last < 1.15 * second,
  ]);
} else {
  console.error('Skipped `up`: it needs an engine, as .ci/rig/with-engines gives.');
}
publishTargets('logs', rows);
