import { formatSize, KiB, roundUp, sum } from '../base/units.js';
import { plural } from '../base/words.js';
import {
  type BatchField,
  isShared,
  keepsShared,
  PAGE,
  type Pipeline,
  type PipelineState,
  perBatch,
} from './pipeline.js';
import { batchesFormula, type UsageTerm } from './resource.js';

/** What batches cost under the guard. These constants are those of templates/trainrun_guard.py. */
export const GUARD = {
  LARGE: 512 * KiB,
  MOST_MAPPED_IN_BATCH: 16,
  MOST_MAPPED_IN_WORKER: 64,
  MOST_MAPPED_IN_LOOP: 8192,
};

export const GUARD_FIX = 'add guard: true (or --guard), which ends this with no change to the script';

/** A tensor's and its storage's Python and C++ objects. */
const OBJECTS = KiB;

/** In RAM, for all of a field's storages. */
export function guardedBytes({ storages, bytes }: BatchField): number {
  return storages * (OBJECTS + (bytes < GUARD.LARGE ? bytes : roundUp(bytes, PAGE)));
}

function largeIn(parts: BatchField[]): number {
  return sum(parts, ({ storages, bytes }) => (bytes < GUARD.LARGE ? 0 : storages));
}

function mappedIn(parts: BatchField[]): number {
  return Math.min(GUARD.MOST_MAPPED_IN_BATCH, largeIn(parts));
}

/** The fields that are packed together, and that the loop's process copies into its own heap. */
export function packedParts({ parts }: Pipeline): BatchField[] {
  return parts.filter(({ bytes }) => bytes < GUARD.LARGE || largeIn(parts) > GUARD.MOST_MAPPED_IN_BATCH);
}

/** What no collate has stacked straight into a file is there twice while it is sent, and a pack while it is received. */
export function handOverTerm(pipeline: PipelineState): UsageTerm {
  const packed = sum(packedParts(pipeline), guardedBytes);
  const sent = pipeline.loader.collate === 'stack' ? packed : perBatch(pipeline, guardedBytes);
  const workers = Math.min(pipeline.workers, pipeline.epoch);
  return {
    label: `${pipeline.loader.name}: being handed over`,
    value: pipeline.active ? workers * sent + packed : 0,
    formula: `${plural(workers, 'worker')} × ${formatSize(sent)} + ${formatSize(packed)}`,
    least: 0,
  };
}

export function guardedMaps(pipelines: PipelineState[]): UsageTerm[] {
  return pipelines.filter(isShared).map((pipeline) => {
    const each = mappedIn(pipeline.parts);
    const kept = keepsShared(pipeline) ? mappedIn(pipeline.parts.filter((part) => part.kept)) : 0;
    return {
      label: `${pipeline.loader.name}: large tensors`,
      value: Math.min(GUARD.MOST_MAPPED_IN_LOOP, pipeline.batches * each + pipeline.keptBatches * kept),
      formula: `${batchesFormula(pipeline)} × ${each}${kept ? `, and those kept, up to ${GUARD.MOST_MAPPED_IN_LOOP}` : ''}`,
      least: 0,
    };
  });
}

/** A worker holds a batch's files until the loop takes it, and those that its collate has yet to send. */
export function guardedFiles(pipelines: PipelineState[]): UsageTerm {
  const inWorker = ({ parts, loader }: Pipeline): number =>
    (loader.prefetch_factor + 1) * (mappedIn(parts) + 1) +
    Math.min(GUARD.MOST_MAPPED_IN_WORKER, (loader.prefetch_factor + 1) * largeIn(parts));
  const value = Math.max(0, ...pipelines.filter(isShared).map(inWorker));
  return { label: "a worker's batches, under the guard", value, formula: plural(value, 'file'), least: 0 };
}
