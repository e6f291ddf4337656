import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { containerSpec, plan } from '../../src/index.js';
import { parseReading } from '../../src/watch/reading.js';
import { Sampler } from '../../src/watch/sampler.js';
import { againstGrants, againstNeeds } from '../../src/watch/verification.js';
import { Watcher } from '../../src/watch/watcher.js';
import { ROOT, Sandbox } from '../support/cli.js';
import { GiB, jobWith, MiB } from '../support/jobs.js';
import { v2Reading } from '../support/stub-engine.js';

const V1 = readFileSync(`${ROOT}/test/fixtures/cgroup-v1.txt`, 'utf8');

test('a reading recorded on cgroup v1', () => {
  expect(parseReading(V1)).toMatchObject({
    limits: { shm: GiB, nofile: 4096, maps: 65530, memory: 512 * MiB, pids: 100, memlock: 8 * MiB },
    used: { shm: 8 * MiB },
    oomKills: 0,
    refusedForks: 0,
  });
  // The container had also written a 32 MiB file, which is cache.
  expect(parseReading(V1).used.memory / MiB).toBeCloseTo(10, -1);
});

test.skipIf(process.platform !== 'linux')('the sampling script reads a cgroup v2 folder', async () => {
  const sandbox = new Sandbox({
    'memory.current': '1000\n',
    'memory.max': 'max\n',
    'memory.stat': 'anon 500\nfile 500\nshmem 200\ninactive_file 200\nactive_file 100\n',
    'memory.events': 'max 4\noom 2\noom_kill 1\n',
    'pids.current': '7\n',
    'pids.max': '2048\n',
    'pids.events': 'max 3\n',
    'cpu.stat': 'usage_usec 1500000\n',
  });
  const { stdout } = await sandbox.run(['sh', '-c', `. '${ROOT}/templates/sample.sh'; cgroup=$PWD; usage 2>/dev/null`]);
  expect(parseReading(stdout)).toMatchObject({
    used: { memory: 700, pids: 7 },
    limits: { memory: -1, pids: 2048 },
    oomKills: 1,
    refusedForks: 3,
    cpuSeconds: 1.5,
  });
});

test('damaged /proc text gives numbers or nothing', () => {
  fc.assert(
    fc.property(
      fc.nat(V1.length),
      fc.nat(200),
      fc.oneof(fc.string(), fc.constantFrom('max', '9'.repeat(400), '-1', '\n')),
      (at, cut, put) => {
        const { used, limits, granted } = parseReading(V1.slice(0, at) + put + V1.slice(at + cut));
        expect(
          [used, limits, granted]
            .flatMap(Object.values)
            .every((value) => value === undefined || (Number.isFinite(value) && value >= -1)),
        ).toBe(true);
      },
    ),
    { numRuns: 1000 },
  );
});

describe('verification', () => {
  const job = jobWith({ gpus: 2, model_memory: '1g', limits: { memory: '8g' } });
  const failures = (reading) =>
    againstGrants(parseReading(v2Reading({ memory: 8 * GiB, gpus: 2, ...reading })), containerSpec(job, plan(job))).map(
      ({ code }) => code,
    );

  test('passes what was asked for', () => expect(failures({})).toEqual([]));
  test('notices each limit that was not applied', () => {
    expect([{ shm: 64 * MiB }, { nofile: 1024 }, { memory: 'max' }, { gpus: 1 }].map(failures)).toEqual([
      ['shm'],
      ['nofile'],
      ['memory'],
      ['gpu_missing'],
    ]);
  });
  test('a limit between the floor and the need is an error for any container', () => {
    expect(againstNeeds(parseReading(v2Reading({ shm: 64 * MiB })), jobWith(), plan(jobWith()))).toMatchObject([
      { code: 'shm', severity: 'error' },
    ]);
  });
});

describe('the watch', () => {
  /** The warnings over a run, each with its second. */
  function watch(name, limit, useAt, { seconds = 300, needs } = {}) {
    const watcher = new Watcher(needs);
    return Array.from({ length: seconds }, (_, time) => {
      const reading = { used: { [name]: useAt(time) }, limits: { [name]: limit }, cpuSeconds: time };
      return watcher.add({ time, reading, fresh: [name] }).map((finding) => ({ time, ...finding }));
    }).flat();
  }

  test('announces a leak once, early, with its rate and its end', () => {
    const warnings = watch('nofile', 8000, (time) => 30 + 14 * time + (time % 3) * 5);
    expect(warnings).toMatchObject([
      {
        code: 'nofile_leak',
        message: expect.stringMatching(
          /^descriptors grow by 1[345] a second and run out in about (9|10) minutes: the loop probably keeps tensors/,
        ),
      },
    ]);
    expect(warnings[0].time).toBeLessThan(30);
  });

  test('finds a leak that is too slow for a minute to show', () => {
    expect(
      watch('nofile', 1024, (time) => 30 + Math.floor(time / 40) + ((time * 7) % 20), { seconds: 3600 }),
    ).toMatchObject([{ code: 'nofile_leak' }]);
  });

  test('warns once when a limit is near', () =>
    expect(watch('shm', GiB, () => 0.95 * GiB)).toMatchObject([{ code: 'shm_near', time: 0 }]));

  test.each([
    ['a queue that fills at once', 'shm', (time) => Math.min(time, 6) * 100 * MiB, {}],
    ['a queue that fills slowly, as planned', 'shm', (time) => Math.min(time, 100) * 6 * MiB, { shm: 700 * MiB }],
    ['a queue that fills and drains', 'shm', (time) => (time % 9) * 60 * MiB, {}],
    ['a second loader that starts', 'shm', (time) => (time < 100 ? 100 : 500) * MiB, {}],
    ['a model that loads', 'memory', (time) => Math.min(time, 90) * 4 * MiB, {}],
  ])('stays quiet for %s', (_, name, useAt, needs) => expect(watch(name, GiB, useAt, { needs })).toEqual([]));

  test('says once that an idle job with a full /dev/shm is hung', () => {
    const hangs = (cpuAt) => {
      const watcher = new Watcher();
      return Array.from({ length: 60 }, (_, time) => {
        watcher.add({
          time,
          reading: { used: { shm: GiB }, limits: { shm: GiB }, cpuSeconds: cpuAt(time) },
          fresh: ['shm'],
        });
        return watcher.hang(undefined, time);
      }).flat();
    };
    expect([hangs(() => 5).map(({ code }) => code), hangs((time) => time)]).toEqual([['shm_hang'], []]);
  });

  test('a costly part is sampled less often', async () => {
    let now = 0;
    const asked = { usage: 0, descriptors: 0, maps: 0 };
    const sampler = new Sampler(
      async (part) => {
        asked[part]++;
        now += part === 'maps' ? 0.101 : 0.001;
        return '';
      },
      () => now,
    );
    for (let second = 0; second < 100; second++, now = second) await sampler.next();
    expect(asked).toEqual({ usage: 100, descriptors: 100, maps: 6 });
  });
});
