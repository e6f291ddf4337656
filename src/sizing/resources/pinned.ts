import { formatCount, formatSize, powerOfTwoAbove } from '../../base/units.js';
import { fullQueue, type Part, perBatch, perKeptBatch } from '../load.js';
import { batchesFormula, eachRank, KEPT, type Resource } from '../resource.js';

/** PyTorch's pinned allocator rounds each tensor up to a power of two. */
const pinnedBytes = (part: Part): number => part.storages * powerOfTwoAbove(part.bytes);

/** A part of `memory`, shown by itself. No limit but RAM binds it. */
export const pinned: Resource = {
  code: 'pinned',
  shares: ({ job, loads }) =>
    loads
      .filter((load) => load.pinned)
      .flatMap((load) => {
        const [batch, kept] = [perBatch(load, pinnedBytes), perKeptBatch(load, pinnedBytes)];
        const { name } = load.loader;
        // Freed blocks stay in the allocator's cache, so a loader at rest holds as much as when it ran.
        const cached = load.active || load.batches === 0 ? load : { ...load, active: true, batches: fullQueue(load) };
        return [
          {
            label: `${name}: batches`,
            value: cached.batches * batch,
            formula: `${batchesFormula(cached)} × ${formatSize(batch)}, in powers of two`,
          },
          {
            label: `${name}: ${KEPT}`,
            value: load.keptBatches * kept,
            formula: `${formatCount(load.keptBatches)} more batches × ${formatSize(kept)}`,
          },
        ];
      })
      .map((share) => eachRank(job, { ...share, derived: true })),
  grant: () => null,
  ceilings: () => [],
};
