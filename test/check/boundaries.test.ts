import { load } from 'js-yaml';
import { expect, test } from 'vitest';
import { check } from '../../src/check/check.js';
import { repair } from '../../src/check/repair.js';
import { plan } from '../../src/index.js';
import { request } from '../support/check.js';
import { GiB, jobWith, MiB } from '../support/jobs.js';

const JOB = jobWith({ rdma: true, model_memory: '2g' }, { num_workers: 8, sample: { x: { size: '8k', count: 100 } } });
const NEEDS = plan(JOB).limits;
const ENOUGH = { shm: 8 * GiB, memory: 64 * GiB, pids: 4096, nofile: 65536, memlock: -1 };

function requestFor(limits, job) {
  const { shm, memory, pids, nofile, memlock } = { ...ENOUGH, ...limits };
  const service = {
    image: 'pytorch/pytorch',
    shm_size: shm,
    mem_limit: memory,
    pids_limit: pids,
    ulimits: { nofile, memlock },
  };
  const text = JSON.stringify({ services: { train: service } }, null, 2);
  return request({ 'compose.yaml': text }, { job });
}
const codesFor = (limits, job) => check(requestFor(limits, job)).findings.map(({ code }) => code);

test.each(Object.keys(ENOUGH))('%s is enough at the need, and not one below it', (name) =>
  expect([0, 1].map((less) => codesFor({ [name]: NEEDS[name].need - less }, JOB))).toEqual([[], [name]]),
);

test.each([
  [{ shm: 64 * MiB + 1, nofile: 1025, memory: 0, pids: -1 }, []],
  [{ shm: 64 * MiB }, ['shm']],
  [{ nofile: 1024 }, ['nofile']],
  [{ nofile: 1_048_576 }, []],
  [{ nofile: 1_048_577 }, [expect.stringContaining('nofile')]],
  [{ nofile: { soft: 4096, hard: 4096 } }, []],
  [{ nofile: { soft: 4097, hard: 4096 } }, [expect.stringContaining('nofile')]],
])('with no job, %j gives %j', (limits, codes) => expect(codesFor(limits)).toEqual(codes));

test.each([
  [{ shm: '32Gi' }, { shm_size: '32g' }],
  [{ nofile: { soft: 500_000, hard: 4096 } }, { ulimits: { nofile: { soft: 500_000, hard: 500_000 } } }],
])('a fix for %j gives no less than was meant', (limits, service) =>
  expect(load([...repair(requestFor(limits, JOB))][0][1]).services.train).toMatchObject(service),
);
