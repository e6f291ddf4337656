import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseJob, plan } from '../../src/index.js';
import { ROOT } from '../support/cli.js';
import { MiB } from '../support/jobs.js';

/** Real DataLoader jobs, and what they used. `npm run bench:accuracy -- --write` measures them again. */
const JOBS = readFileSync(`${ROOT}/test/fixtures/peaks.jsonl`, 'utf8').trim().split('\n').map(JSON.parse);

const MOST = {
  shm: (peak) => 1.35 * peak + 16 * MiB,
  nofile: (peak) => 2.5 * peak + 256,
  maps: (peak) => 2.5 * peak + 256,
  memory: (peak) => 1.5 * peak,
  pids: () => Number.POSITIVE_INFINITY,
};

test.each(JOBS)('$name needs its measured peaks, and not much more', ({ config, peaks }) => {
  const { limits } = plan(parseJob(JSON.stringify(config)));
  for (const [name, most] of Object.entries(MOST)) {
    expect(limits[name].need, name).toBeGreaterThanOrEqual(peaks[name]);
    expect(limits[name].need, name).toBeLessThanOrEqual(most(peaks[name]));
  }
});
