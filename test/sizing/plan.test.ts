import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fit, plan } from '../../src/index.js';
import { codesOf, LOADER } from '../support/cli.js';
import { BATCH, GiB, jobWith, MiB, planWith, refusalOf } from '../support/jobs.js';

const needs = (more, loader) =>
  Object.fromEntries(Object.entries(planWith(more, loader).limits).map(([name, { need }]) => [name, need]));
const two = (more = {}) => ({ train: { ...LOADER, ...more }, val: { ...LOADER, ...more } });
const KEEPS_LABELS = { keep: { batches: 'epoch', fields: ['label'] } };

describe('/dev/shm, in batches', () => {
  test.each([
    ['four workers', {}, {}, 10],
    ['workers that are forked again for each epoch', { epochs: 2 }, {}, 11],
    ['deeper prefetch', {}, { prefetch_factor: 4 }, 18],
    ['no workers', {}, { num_workers: 0 }, 0],
    ['two ranks', { ranks: 2 }, {}, 20],
    ['file_system, which saves none', { sharing_strategy: 'file_system' }, {}, 10],
    ['an epoch of two batches', { dataset: { samples: 64 } }, {}, 3],
    ["each rank's share of the epoch", { dataset: { samples: 256 }, ranks: 2, nodes: 2 }, {}, 6],
    ['a window', {}, { keep: { batches: 4 } }, 14],
    ['a window that forked workers inherit', {}, { keep: { batches: 4, across_epochs: true } }, 18],
    ['a whole epoch', { dataset: { samples: 3200 } }, { keep: 'epoch' }, 101],
    ['loaders that overlap', { loaders: two() }, {}, 20],
    ['loaders that take turns', { loaders: two(), overlap: false }, {}, 11],
    ['persistent workers that fork in mid-epoch', { loaders: two({ persistent_workers: true }) }, {}, 27],
  ])('%s', (_, more, loader, batches) => expect(needs(more, loader).shm / BATCH).toBeCloseTo(batches, 1));
});

test('each tensor takes whole pages, a descriptor and a map', () => {
  const [few, many] = [1, 1001].map((count) => needs({}, { sample: { x: { shape: [], dtype: 'int64', count } } }));
  expect([many.shm - few.shm, many.nofile - few.nofile, many.maps - few.maps]).toEqual([10_000 * 4096, 10_000, 10_000]);
});

test('a list collate multiplies tensors by the batch, and file_system spares only descriptors', () => {
  const [stacked, listed, files] = [
    needs(),
    needs({}, { collate: 'list' }),
    needs({ sharing_strategy: 'file_system' }, { collate: 'list' }),
  ];
  expect(listed.nofile - stacked.nofile).toBe(10 * 2 * 31);
  expect([files.maps, files.nofile]).toEqual([listed.maps, stacked.nofile - 20]);
});

test('caches', () => {
  const added = (dataset, more = {}) => {
    const [without, cached] = [{}, { size: '10g', ...dataset }].map((one) =>
      needs({ ranks: 2, dataset: one, ...more }),
    );
    return ['shm', 'memory'].map((name) => Math.round((cached[name] - without[name]) / GiB));
  };
  expect(added({ cache: 'shared' })).toEqual([10, 10]);
  expect(added({ cache: 'ram' })).toEqual([0, 20]);
  // The private copy is gone before the workers take their 1.3 GiB a rank.
  expect(added({ cache: 'ram', stored_as: 'tensors' }, { start_method: 'spawn' })).toEqual([20, 37]);
  expect(added({ cache: 'ram', stored_as: 'arrays' }, { start_method: 'spawn' })).toEqual([0, 140]);
});

test('spawned workers, persistent workers and a Python index cost RAM', () => {
  expect(needs({ start_method: 'spawn' }).memory - needs().memory).toBeGreaterThan(4 * 200 * MiB);
  const [resting, persistent] = [false, true].map((persistent_workers) =>
    needs({ loaders: two({ persistent_workers }), overlap: false }),
  );
  expect([persistent.pids - resting.pids, persistent.memory > resting.memory]).toEqual([16, true]);
  const indexed = (index) => needs({ dataset: { samples: 1e6, index } }).memory;
  expect(indexed(100) - indexed(0)).toBe(5 * 100e6);
});

test('pinned tensors round up to a power of two, and only with a GPU', () => {
  const loader = { pin_memory: true, batch_size: 1, sample: { x: '130m' } };
  const { limits } = planWith({ gpus: 1 }, loader);
  expect([limits.pinned.need, limits.memlock.grant]).toEqual([10 * 256 * MiB, null]);
  expect(limits.pinned.terms.every((term) => term.derived)).toBe(true);
  expect(limits.memory.need - needs({ gpus: 1 }, { ...loader, pin_memory: false }).memory).toBe(limits.pinned.need);
  expect(needs({}, loader).pinned).toBe(0);
});

test('kept pinned batches cost RAM and no descriptors', () => {
  const result = planWith({ gpus: 1, dataset: { samples: 32e5 } }, { pin_memory: true, ...KEEPS_LABELS });
  expect(result.limits.nofile.need).toBeLessThan(300);
  expect(codesOf(result, 'warning')).toEqual(['pinned_kept']);
});

test('NCCL takes /dev/shm only with several GPUs, and is marked derived', () => {
  const nccl = (gpus) => planWith({ gpus }).limits.shm.terms.find(({ label }) => label === 'NCCL');
  expect(nccl(1)).toBeUndefined();
  expect(nccl(4)).toMatchObject({ value: 4 * (12 * 9_641_984 + 33 * MiB), derived: true });
});

test('grants', () => {
  const grants = (more, loader) => Object.values(planWith(more, loader).limits).map(({ grant }) => grant);
  expect(grants()).toEqual([GiB, 65536, null, null, null, null, null, null]);
  expect(grants({}, { batch_size: 256, num_workers: 8 })[0]).toBe(4 * GiB);
  expect(grants({ ipc: 'host', rdma: true, host: { nofile_max: 20000 }, limits: { memory: '8g', pids: 99 } })).toEqual([
    null,
    20000,
    null,
    8 * GiB,
    null,
    -1,
    99,
    null,
  ]);
  expect([5000, 40_000, 60_000].map((count) => grants({}, { sample: { x: { size: 8, count } } })[1])).toEqual([
    131072, 524288, 1048576,
  ]);
  expect(plan(jobWith({ ranks: 8 }, { num_workers: 64 }), { podman: true }).limits.pids.grant).toBe(8192);
});

test('under the floor is an error, and under the need a warning', () => {
  const fixed = (size) =>
    planWith({ gpus: 4, limits: { shm: '4g' } }, { batch_size: 1, num_workers: 12, sample: { x: size } }).findings.find(
      ({ code }) => code === 'shm',
    );
  expect([fixed('1g').severity, fixed('275m').severity, fixed('10m')]).toEqual(['error', 'warning', undefined]);
  expect(fixed('1g').fix).toContain('trainrun fit --shm 4g');
});

test('kept tensors that pass the map limit name the batch, the clone and the host command', () => {
  const keeping = (batches, host) =>
    planWith({ dataset: { samples: 32 * batches }, host }, KEEPS_LABELS).findings.find(
      ({ code }) => code === 'max_map_count',
    );
  expect(keeping(80_000)).toMatchObject({
    severity: 'error',
    message: expect.stringContaining('about batch 65,100'),
    fix: expect.stringMatching(/\.clone\(\).*sudo sysctl -w vm.max_map_count=1048576/),
  });
  expect(keeping(80_000, { platform: 'colima' }).fix).toContain('colima ssh');
  expect([keeping(64_000), keeping(80_000, { max_map_count: 1048576 })]).toEqual([undefined, undefined]);
});

test.each([
  ['no_launcher', { ranks: 2, command: 'python train.py' }, {}],
  ['model_memory', { limits: { memory: '64g' } }, {}],
  ['shm_with_host_ipc', { ipc: 'host', limits: { shm: '8g' } }, {}],
  ['pids', { ranks: 8 }, { num_workers: 64 }],
  ['memlock', { rdma: true, host: { memlock_max: '8m' } }, {}],
  ['memory', { host: { memory: '2g', platform: 'desktop-mac' } }, {}],
  ['unitless', {}, { sample: { ids: 2048 } }],
  ['secret', { env: { HF_TOKEN: 'abc' } }, {}],
  ['clone_kept', { dataset: { samples: 1e6 } }, KEEPS_LABELS],
  ['many_tensors', {}, { sample: { x: { size: 8, count: 6720 } } }],
  ['uint8', {}, { batch_size: 256 }],
  ['malloc', {}, { batch_size: 2, sample: { x: '8m' } }],
])('the finding %s', (code, more, loader) => {
  expect(codesOf(planWith(more, loader))).toContain(code);
  expect(codesOf(planWith())).toEqual([]);
});

test('a job beyond any machine is refused', () => {
  expect(
    refusalOf(() => planWith({ ranks: 1024 }, { batch_size: 1e9, num_workers: 4096, sample: { x: '1t' } }))[0].code,
  ).toBe('too_large');
});

const between = (min, max) => fc.integer({ min, max });
const knobs = fc.record({
  workers: between(0, 12),
  batch: between(1, 300),
  prefetch: between(1, 5),
  ranks: between(1, 6),
  kept: between(0, 40),
});
const traits = fc.record({
  batches: between(1, 200),
  size: between(1, 40 * MiB),
  count: fc.constantFrom(1, 1, 50),
  loader: fc.record({
    collate: fc.constantFrom('stack', 'list', 'custom'),
    pin_memory: fc.boolean(),
    persistent_workers: fc.boolean(),
  }),
  job: fc.record({
    gpus: between(0, 2),
    overlap: fc.boolean(),
    epochs: between(1, 3),
    start_method: fc.constantFrom('fork', 'spawn', 'forkserver'),
    sharing_strategy: fc.constantFrom('file_descriptor', 'file_system'),
  }),
  second: fc.boolean(),
});

function jobOf({ workers, batch, prefetch, ranks, kept }, { batches, size, count, loader, job, second }, more = {}) {
  const train = {
    ...loader,
    batch_size: batch,
    num_workers: workers,
    prefetch_factor: prefetch,
    samples: batches * batch * ranks,
    sample: { x: { size, count } },
    keep: { batches: kept },
  };
  return jobWith({
    ...job,
    ranks,
    loaders: { train, ...(second && { val: { ...LOADER, ...loader, samples: 320 * ranks } }) },
    ...more,
  });
}

test('no need falls as a knob grows', () => {
  fc.assert(
    fc.property(
      knobs,
      traits,
      fc.constantFrom('workers', 'batch', 'prefetch', 'ranks', 'kept'),
      between(1, 9),
      (base, trait, knob, step) => {
        const [before, after] = [base, { ...base, [knob]: base[knob] + step }].map(
          (one) => plan(jobOf(one, trait)).limits,
        );
        for (const name of Object.keys(before))
          expect(after[name].need, name).toBeGreaterThanOrEqual(before[name].need);
      },
    ),
    { numRuns: 500 },
  );
});

test('terms add up to the need, which lies between the floor and the grant', () => {
  fc.assert(
    fc.property(knobs, traits, (base, trait) => {
      const { limits } = plan(jobOf(base, trait));
      for (const { need, floor, terms } of Object.values(limits)) {
        expect(terms.reduce((total, { value }) => total + value, 0)).toBe(need);
        expect(floor >= 0 && floor <= need && terms.every(({ value }) => value > 0)).toBe(true);
      }
      expect(limits.shm.grant).toBeGreaterThanOrEqual(Math.max(GiB, 1.5 * limits.shm.need));
    }),
  );
});

describe('fit', () => {
  const optionsOf = (limits, loader, more) =>
    fit(jobWith({ limits, ...more }, loader)).options.map((one) => [
      one.num_workers,
      one.prefetch_factor,
      one.batch_size,
      one.accumulation,
    ]);

  test('settings that fit already are the only option', () =>
    expect(optionsOf({ shm: '1g' })).toEqual([[4, 2, 32, 1]]));
  test('prefetch goes before workers', () =>
    expect(optionsOf({ shm: '128m' })).toEqual([
      [4, 1, 32, 1],
      [2, 2, 32, 1],
      [0, null, 32, 1],
    ]));
  test('workers go before the batch, and no workers comes last', () => {
    expect(optionsOf({ shm: '64m' })).toEqual([
      [1, 1, 32, 1],
      [4, 1, 16, 2],
      [0, null, 32, 1],
    ]);
    expect(optionsOf({ shm: '32m' })[0]).toEqual([1, 1, 16, 2]);
  });
  test('a smaller batch is not offered where it would keep too many tensors', () => {
    expect(optionsOf({ shm: '40m', nofile: 1024 }, KEEPS_LABELS, { dataset: { samples: 32 * 600 } })).toEqual([
      [0, null, 32, 1],
    ]);
  });
  test('another loader shrinks too where it must', () => {
    expect(fit(jobWith({ limits: { shm: '200m' }, loaders: two() })).options[0].others).toEqual({
      val: { num_workers: 3, prefetch_factor: 1, batch_size: 32 },
    });
  });
  test('nothing fits', () =>
    expect(codesOf(fit(jobWith({ model_memory: '8g', limits: { memory: '4g' } })), 'error')).toContain('no_fit'));

  test('every option fits by plan, in every resource', () => {
    const limits = fc.record({
      shm: between(1, 4000).map((size) => size * MiB),
      nofile: between(200, 9000),
      memory: between(3, 60).map((size) => size * GiB),
    });
    fc.assert(
      fc.property(knobs, traits, limits, (base, trait, fixed) => {
        const job = jobOf(base, trait, { limits: fixed, model_memory: '2g' });
        for (const option of fit(job).options) {
          const loaders = job.loaders.map((loader) => {
            const { num_workers, prefetch_factor, batch_size } =
              (loader.name === 'train' ? option : option.others[loader.name]) ?? loader;
            return { ...loader, num_workers, prefetch_factor: prefetch_factor ?? 2, batch_size };
          });
          const { limits: after } = plan({ ...job, loaders });
          for (const [name, limit] of Object.entries({ ...fixed, maps: 65530 }))
            expect(after[name].need, name).toBeLessThanOrEqual(limit);
          expect([option.shm, option.batch_size * option.accumulation >= base.batch]).toEqual([after.shm.need, true]);
        }
      }),
      { numRuns: 100 },
    );
  });
});
