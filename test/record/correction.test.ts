import { expect, test } from 'vitest';
import { patched } from '../../src/base/data.js';
import { progressIn } from '../../src/diagnose/progress.js';
import { parseJob, plan } from '../../src/index.js';
import { correctionFrom } from '../../src/record/correction.js';
import { codesOf, config } from '../support/cli.js';
import { BATCH, GiB, jobWith, MiB } from '../support/jobs.js';
import { recordOf } from '../support/records.js';

/** The config after a run under it has corrected it. */
function corrected(more, run, cause) {
  const job = jobWith(more);
  const record = recordOf({ job, exit: { exitCode: cause ? 1 : 0 }, ...run });
  const causes = cause ? [{ cause, confidence: 'certain' }] : [];
  const correction = correctionFrom(record, causes, job);
  const after = parseJob(JSON.stringify(patched(JSON.parse(config(more)), correction.patch)));
  return { ...correction, job: after, limits: plan(after).limits, again: correctionFrom(record, causes, after) };
}

test('a run within its plan changes nothing', () => expect(corrected({}, {}).reasons).toEqual([]));

test('what no loader explains goes to extra, once, and the workers still scale the rest', () => {
  const { job, limits, reasons, again } = corrected({}, { at: () => ({ shm: 744 * MiB, maps: 2000 }) });
  expect([reasons[0], again.reasons]).toEqual([
    '/dev/shm: saw 744 MiB, and the loaders and the model explain 184 MiB',
    [],
  ]);
  expect([limits.shm.need / MiB, limits.maps.need]).toEqual([
    expect.closeTo(744 * 1.1, -0.5),
    expect.closeTo(2200, -1.5),
  ]);
  const more = plan({ ...job, loaders: [{ ...job.loaders[0], num_workers: 5 }] });
  expect((more.limits.shm.need - limits.shm.need) / BATCH).toBeCloseTo(2, 1);
});

test('RAM that is in /dev/shm is not counted twice', () => {
  const { job } = corrected({ model_memory: '1g' }, { at: () => ({ shm: 4 * GiB, memory: 5 * GiB }) });
  expect(Object.keys(job.extra)).toEqual(['shm']);
});

test('a death that the plan foresaw raises only the limit', () =>
  expect(corrected({ limits: { shm: '64m' } }, { limits: { shm: 64 * MiB } }, 'shm').patch).toEqual({
    limits: { shm: '1g' },
  }));

test('a death that it did not foresee leaves twice the room, in the need and in a fixed limit', () => {
  const { job, limits, again } = corrected(
    { limits: { memory: '4g' } },
    { limits: { memory: 4 * GiB }, at: () => ({ memory: 3 * GiB }) },
    'oom',
  );
  expect([limits.memory.need / GiB, job.limits.memory / GiB, again.reasons]).toEqual([expect.closeTo(8, 1), 11, []]);
});

test('a steady climb is projected to the end, where the log says how far that is', () => {
  const run = { seconds: 100, limits: { nofile: 1024 }, at: (second) => ({ nofile: 24 + 10 * second }) };
  const needAt = (progress) => corrected({}, { ...run, log: { clues: [], progress } }, 'nofile').limits.nofile.need;
  expect([needAt(0.1) / 11_000, needAt(undefined) / 2048]).toEqual([expect.closeTo(1, 1), expect.closeTo(1, 1)]);
});

test('so is what climbed beside it, but only after a death', () => {
  const at = (second) => ({ nofile: 24 + 10 * second, shm: second * MiB });
  const run = { seconds: 100, limits: { nofile: 1024 }, at, log: { clues: [], progress: 0.1 } };
  expect([corrected({}, run, 'nofile').limits.shm.need / MiB / 1090, corrected({}, run).job.extra.shm]).toEqual([
    expect.closeTo(1, 1),
    undefined,
  ]);
});

test('a fixed limit on RAM follows a need that /dev/shm has raised', () =>
  expect(corrected({ limits: { memory: '4g' } }, { at: () => ({ shm: 3 * GiB }) }).job.limits.memory).toBeGreaterThan(
    6 * GiB,
  ));

test('the limit on maps is no config to correct, and the finding says what is', () => {
  const keeps = { loaders: { train: { batch_size: 1, num_workers: 1, sample: 'int64', keep: 70_000 } } };
  const correction = corrected(keeps, {}, 'max_map_count');
  expect([correction.reasons, codesOf(correction, 'error')]).toEqual([[], ['max_map_count']]);
});

test.each([
  ['step 15/900 loss 0.3\nstep 90 of 900\nTraceback', 0.1],
  ['Epoch 3/10:  50%|#####     | 5/10 [00:01<00:01]', 0.25],
  [' 25%|##   | 1,000/4,000 [00:01<00:03, 9it/s]', 0.25],
  ['saved to /out/1/2, accuracy 9/10', undefined],
  ['step 12/3', undefined],
])('the progress in %j is %s', (tail, progress) => expect(progressIn(tail)).toBe(progress));
