import { expect, test } from 'vitest';
import { fit } from '../../src/index.js';
import { recommendedLimit } from '../../src/sizing/recommend.js';
import { codesOf, LOADER } from '../support/cli.js';
import { GiB, jobWith, planWith } from '../support/jobs.js';

const CACHE = { samples: 100_000, cache: 'ram', size: '1g' };
const KEEPS = { keep: { batches: 5, across_epochs: true } };

/** Emitted files hold these figures, so a change to one must be meant. The measured jobs are in peaks.test.ts. */
test('need, floor and grant of jobs that use each term', async () => {
  const jobs = [
    [
      { gpus: 4, nodes: 2, rdma: true, host: { cpus: 32 } },
      { pin_memory: true, ...KEEPS },
    ],
    [{ gpus: 1, overlap: false, loaders: { a: { ...LOADER, pin_memory: true }, b: { ...LOADER, pin_memory: true } } }],
    [{ ranks: 2, epochs: 3, sharing_strategy: 'file_system', env: { OMP_NUM_THREADS: 3 } }, KEEPS],
    [{ start_method: 'spawn', dataset: CACHE }],
    [{ start_method: 'forkserver', dataset: { ...CACHE, stored_as: 'arrays' }, worker_memory: '1g' }],
    [{ start_method: 'spawn', dataset: { ...CACHE, stored_as: 'tensors' } }, { num_workers: 0 }],
    [
      { epochs: 9, dataset: { samples: 32 } },
      { persistent_workers: true, collate: 'list', prefetch_factor: 4 },
    ],
    [{ epochs: 2, loaders: { a: LOADER, b: { ...LOADER, persistent_workers: true } } }],
    [{}, { num_workers: 300, keep: 3, collate: 'custom' }],
  ];
  const lines = jobs.flatMap(([more, loader]) => [
    JSON.stringify([more, loader]),
    ...Object.entries(planWith(more, loader).limits).map(
      ([name, { need, floor, grant }]) => `  ${name} ${need} ${floor} ${grant}`,
    ),
  ]);
  await expect(`${lines.join('\n')}\n`).toMatchFileSnapshot('../fixtures/figures.txt');
});

test.each([
  ['shm', { need: GiB, grant: 32 * GiB }, 0, 32 * GiB],
  ['shm', { need: GiB, grant: GiB }, 0, GiB],
  ['shm', { need: 2 * GiB, grant: GiB }, 0, 3 * GiB],
  ['shm', { need: GiB, grant: 4 * GiB }, 4 * GiB, 8 * GiB],
  ['nofile', { need: 100, grant: 65_536 }, 65_536, 131_072],
  ['memlock', { need: 100, grant: -1 }, 50, -1],
])('%s of %j, having run out at %d, is recommended at %d', (name, limit, exhausted, value) =>
  expect(recommendedLimit(name, limit, exhausted)).toBe(value),
);

test.each([
  [{}, null],
  [{ rdma: true }, -1],
  [{ rdma: true, host: { memlock_max: '1g' } }, GiB],
  [{ limits: { memlock: '2g' }, host: { memlock_max: '1g' } }, GiB],
  [{ limits: { memlock: '1g' }, host: { memlock_max: '2g' } }, GiB],
  [{ host: { memlock_max: '2g' } }, null],
])('the memlock grant of %j is %s', (more, grant) => expect(planWith(more).limits.memlock.grant).toBe(grant));

test('a ceiling is fine at the need, a warning down to the floor, and an error below; the lowest one counts', () => {
  const { need, floor } = planWith({ model_memory: '1g' }).limits.memory;
  const severitiesAt = (memory) =>
    planWith({ model_memory: '1g', limits: { memory: '64g' }, host: { memory } }).findings.map(
      ({ severity }) => severity,
    );
  expect([need, need - 1, floor, floor - 1].map(severitiesAt)).toEqual([[], ['warning'], ['warning'], ['error']]);
});

test.each([
  ['nofile_capped', { limits: { nofile: 9001 }, host: { nofile_max: 9000 } }, { limits: { nofile: 9000 } }],
  ['shm_with_host_ipc', { ipc: 'host', limits: { shm: '2g' } }, { ipc: 'private' }],
  ['shm_managers', { sharing_strategy: 'file_system', start_method: 'spawn' }, { start_method: 'fork' }],
  ['shm_managers', { sharing_strategy: 'file_system', start_method: 'spawn' }, { sharing_strategy: 'file_descriptor' }],
  ['stored_as', { start_method: 'spawn', dataset: CACHE }, { dataset: { ...CACHE, stored_as: 'arrays' } }],
  ['rdma_devices', { rdma: true }, { devices: ['/dev/infiniband'] }],
  ['secret', { env: { TOKEN: 'hunter2' } }, { env: { TOKEN: null } }],
  ['model_memory', { limits: { memory: '64g' } }, { model_memory: '1g' }],
])('%s is said of %j, and not with %j', (code, more, cure) =>
  expect([more, { ...more, ...cure }].map((job) => codesOf(planWith(job)))).toEqual([[code], []]),
);

test('fit changes the loader that is named, keeps its batch if it can, and warns when no worker fits', () => {
  const loaders = { train: { ...LOADER, num_workers: 0 }, val: LOADER };
  const { loader, options } = fit(jobWith({ loaders, limits: { shm: '100m' } }), 'val');
  expect([loader, options.map((one) => [one.num_workers, one.prefetch_factor, one.batch_size])]).toEqual([
    'val',
    [
      [3, 1, 32],
      [1, 2, 32],
      [4, 2, 16],
      [0, null, 32],
    ],
  ]);
  expect(codesOf(fit(jobWith({ limits: { shm: '1m' } })))).toEqual(['no_workers', 'guard']);
});
