import { formatSize, powerOfTwoAbove } from '../../base/units.js';
import { type BatchField, fullQueue, perBatch, perKeptBatch } from '../pipeline.js';
import { batchesFormula, eachRank, keptTerm, type Resource } from '../resource.js';

/** PyTorch's pinned allocator rounds each tensor up to a power of two. */
const pinnedBytes = (part: BatchField): number => part.storages * powerOfTwoAbove(part.bytes);

/** A part of `memory`, shown by itself. No limit but RAM binds it. */
export const pinned: Resource = {
  title: 'pinned RAM',
  meaning: 'batches on their way to the GPU',
  unit: 'bytes',
  code: 'pinned',
  terms: ({ job, pipelines }) =>
    pipelines
      .filter((pipeline) => pipeline.pinned)
      .flatMap((pipeline) => {
        const [batch, kept] = [perBatch(pipeline, pinnedBytes), perKeptBatch(pipeline, pinnedBytes)];
        const { name } = pipeline.loader;
        // Freed blocks stay in the allocator's cache, so a loader at rest holds as much as when it ran.
        const cached =
          pipeline.active || pipeline.batches === 0
            ? pipeline
            : { ...pipeline, active: true, batches: fullQueue(pipeline) };
        return [
          {
            label: `${name}: batches`,
            value: cached.batches * batch,
            formula: `${batchesFormula(cached)} × ${formatSize(batch)}, in powers of two`,
          },
          keptTerm(pipeline, kept, formatSize(kept)),
        ];
      })
      .map((term) => eachRank(job, { ...term, derived: true })),
  withHeadroom: (need) => need,
};
