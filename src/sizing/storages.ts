import { formatCount } from '../base/units.js';
import { plural } from '../base/words.js';
import { isShared, keepsShared, perBatch, perKeptBatch, type Scene, storagesOf } from './load.js';
import { batchesFormula, KEPT, type Share } from './resource.js';

/** The shared storages that are alive in one rank's main process. Each costs a mapping and, by default, a descriptor. */
export function storageShares({ loads }: Scene): Share[] {
  return loads.filter(isShared).flatMap((load) => {
    const each = perBatch(load, storagesOf);
    const kept = keepsShared(load) ? perKeptBatch(load, storagesOf) : 0;
    const { name } = load.loader;
    return [
      {
        label: `${name}: batches`,
        value: load.batches * each,
        formula: `${batchesFormula(load)} × ${plural(each, 'tensor')}`,
      },
      {
        label: `${name}: ${KEPT}`,
        value: load.keptBatches * kept,
        formula: `${formatCount(load.keptBatches)} more batches × ${plural(kept, 'tensor')}`,
      },
    ];
  });
}
