import { plural } from '../base/words.js';
import { isShared, keepsShared, perBatch, perKeptBatch, type Snapshot, storagesOf } from './pipeline.js';
import { batchesFormula, keptTerm, type UsageTerm } from './resource.js';

/** The shared storages that are alive in one rank's main process. Each costs a mapping and, by default, a descriptor. */
export function storageTerms({ pipelines }: Snapshot): UsageTerm[] {
  return pipelines.filter(isShared).flatMap((pipeline) => {
    const each = perBatch(pipeline, storagesOf);
    const kept = keepsShared(pipeline) ? perKeptBatch(pipeline, storagesOf) : 0;
    const { name } = pipeline.loader;
    return [
      {
        label: `${name}: batches`,
        value: pipeline.batches * each,
        formula: `${batchesFormula(pipeline)} × ${plural(each, 'tensor')}`,
      },
      keptTerm(pipeline, kept, plural(kept, 'tensor')),
    ];
  });
}
