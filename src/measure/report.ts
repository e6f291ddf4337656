import * as v from 'valibot';

/** What templates/probe writes for one process. The job can write there too, so it is checked like any input. */

const amount = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const maybe = v.nullish(amount);

const field = v.object({
  name: v.string(),
  count: v.pipe(amount, v.minValue(1)),
  /** Of the largest storage, and of the part of it that the tensor shows. */
  bytes: amount,
  own_bytes: amount,
  shape: v.array(amount),
  dtype: v.string(),
  array: v.boolean(),
  kept: v.nullable(v.object({ peak: amount, peak_at: amount, carried: amount })),
});

const loader = v.object({
  batch_size: v.pipe(amount, v.minValue(1)),
  num_workers: amount,
  prefetch_factor: amount,
  pin_memory: v.boolean(),
  persistent_workers: v.boolean(),
  dataset_length: maybe,
  /** Batches in an epoch, as the loader says and as they were counted. */
  length: maybe,
  whole_epoch: maybe,
  default_collate: v.boolean(),
  shuffled: v.boolean(),
  batches: amount,
  inspected_at: amount,
  epochs: amount,
  fields: v.array(field),
});

const report = v.object({
  since: v.optional(v.number()),
  until: v.number(),
  overlap: v.boolean(),
  memory: amount,
  worker_memory: amount,
  shm_before: maybe,
  cache: v.object({ tensors: amount, arrays: amount, shared: amount }),
  local_ranks: maybe,
  world: maybe,
  sharing_strategy: v.picklist(['file_descriptor', 'file_system']),
  start_method: v.optional(v.picklist(['fork', 'spawn', 'forkserver'])),
  faults: v.array(v.string()),
  loaders: v.array(loader),
});

export type FieldReport = v.InferOutput<typeof field>;
export type LoaderReport = v.InferOutput<typeof loader>;
export type RankReport = v.InferOutput<typeof report>;

export interface Reports {
  sawPython: boolean;
  sawTorch: boolean;
  processes: RankReport[];
}

/** From the files in the probe's folder of reports, by name. */
export function reportsOf(files: Map<string, string>): Reports {
  const processes = [...files].flatMap(([name, text]) => {
    try {
      return name.endsWith('.json') ? v.parse(report, JSON.parse(text)) : [];
    } catch {
      return [];
    }
  });
  return { sawPython: files.has('python'), sawTorch: files.has('torch'), processes };
}

/** The processes that have had a batch. */
export function ranksOf({ processes }: Reports): RankReport[] {
  return processes.filter((process) => process.loaders.some((one) => one.batches > 0));
}
