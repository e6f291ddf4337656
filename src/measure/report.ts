import * as z from 'zod/mini';

/** What templates/probe writes for one process. The job can write there too, so it is checked like any input. */

const amount = z.int().check(z.gte(0));
const maybe = z.nullish(amount);

const field = z.object({
  name: z.string(),
  count: z.int().check(z.gte(1)),
  /** Of the largest storage, and of the part of it that the tensor shows. */
  bytes: amount,
  own_bytes: amount,
  shape: z.array(amount),
  dtype: z.string(),
  array: z.boolean(),
  kept: z.nullable(z.object({ peak: amount, peak_at: amount, carried: amount })),
});

const loader = z.object({
  batch_size: z.int().check(z.gte(1)),
  num_workers: amount,
  prefetch_factor: amount,
  pin_memory: z.boolean(),
  persistent_workers: z.boolean(),
  dataset_length: maybe,
  /** Batches in an epoch, as the loader says and as they were counted. */
  length: maybe,
  whole_epoch: maybe,
  default_collate: z.boolean(),
  shuffled: z.boolean(),
  batches: amount,
  inspected_at: amount,
  epochs: amount,
  fields: z.array(field),
});

const report = z.object({
  since: z.optional(z.number()),
  until: z.number(),
  overlap: z.boolean(),
  memory: amount,
  worker_memory: amount,
  shm_before: maybe,
  cache: z.object({ tensors: amount, arrays: amount, shared: amount }),
  local_ranks: maybe,
  world: maybe,
  sharing_strategy: z.enum(['file_descriptor', 'file_system']),
  start_method: z.optional(z.enum(['fork', 'spawn', 'forkserver'])),
  faults: z.array(z.string()),
  loaders: z.array(loader),
});

export type FieldReport = z.output<typeof field>;
export type LoaderReport = z.output<typeof loader>;
export type RankReport = z.output<typeof report>;

export interface Reports {
  sawPython: boolean;
  sawTorch: boolean;
  processes: RankReport[];
}

/** From the files in the probe's folder of reports, by name. */
export function reportsOf(files: Map<string, string>): Reports {
  const processes = [...files].flatMap(([name, text]) => {
    try {
      return name.endsWith('.json') ? report.parse(JSON.parse(text)) : [];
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
