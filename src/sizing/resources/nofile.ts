import { formatCount, powerOfTwoAbove } from '../../base/units.js';
import { plural } from '../../base/words.js';
import { gpuCount } from '../../job/gpus.js';
import { MOST_OPEN_FILES } from '../../job/job.js';
import { perBatch, type Running, storagesOf, workersIn } from '../load.js';
import { fixedCeiling, type Resource, type Share } from '../resource.js';
import { storageShares } from '../storages.js';

/** Under this, the default limit on memory maps is what binds. */
const LEAST_GRANT = 65_536;
/** systemd's default hard limit. */
const MOST_USUAL_GRANT = 524_288;

export const RAISE_ENGINE_NOFILE =
  "raise the engine's hard limit (LimitNOFILE in its systemd unit; for a rootless engine, your own ulimit -Hn)";

export const nofile: Resource = {
  code: 'nofile',
  shares(scene) {
    const { job, loads } = scene;
    const workers = workersIn(scene);
    const peers = job.ranks * job.nodes - 1;
    return [
      ...(job.sharing_strategy === 'file_descriptor' ? [...storageShares(scene), ...loads.map(shortEpochShare)] : []),
      { label: "workers' pipes", value: 5 * workers, formula: `5 × ${plural(workers, 'worker')}`, least: 2 * workers },
      { label: 'other ranks', value: 4 * peers, formula: `4 × ${plural(peers, 'rank')}`, least: 0 },
      { label: 'GPU driver', value: gpuCount(job) > 0 ? 128 : 0, formula: 'an allowance', least: 0, derived: true },
      { label: 'Python, logs and data files', value: 64, formula: 'an allowance', least: 4 },
    ];
  },
  grant: (need, { limits, host }) => Math.min(limits.nofile ?? roomyNofile(need), host.nofile_max ?? MOST_OPEN_FILES),
  ceilings(need, job) {
    const most = job.host.nofile_max;
    return [
      fixedCeiling(job, 'nofile', String(roomyNofile(need))),
      most === undefined
        ? { value: MOST_OPEN_FILES, phrase: `Linux allows ${formatCount(MOST_OPEN_FILES)}`, raise: '' }
        : { value: most, phrase: `the engine allows ${formatCount(most)}`, raise: RAISE_ENGINE_NOFILE },
    ];
  },
};

export function roomyNofile(need: number): number {
  return Math.min(
    Math.max(LEAST_GRANT, powerOfTwoAbove(2 * need)),
    need > MOST_USUAL_GRANT ? MOST_OPEN_FILES : MOST_USUAL_GRANT,
  );
}

/** A worker holds two descriptors for each tensor that it is sending. Only in a very short epoch does that outdo the main process. */
function shortEpochShare(load: Running): Share {
  const inWorker = load.active && load.workers > 0 ? Math.min(load.loader.prefetch_factor, load.epoch) + 2 : 0;
  const each = perBatch(load, storagesOf);
  return {
    label: `${load.loader.name}: being sent`,
    value: Math.max(0, inWorker - load.batches) * each,
    formula: plural(each, 'tensor'),
    least: 0,
  };
}
