import type { Finding } from '../base/finding.js';
import type { Host, Job } from '../job/job.js';
import { configAdvice } from './advice/config.js';
import { savings } from './advice/savings.js';
import { shortfalls } from './advice/shortfall.js';
import { type Limits, limitsOf } from './limits.js';
import { type Load, loadsOf, perBatch, storagesOf } from './load.js';

export type { Limit } from './limits.js';

export interface Plan {
  limits: Limits;
  /** What one batch of each loader holds. */
  batches: Batch[];
  findings: Finding[];
}

export interface Batch {
  loader: string;
  batch_size: number;
  /** In /dev/shm, in whole pages. */
  bytes: number;
  tensors: number;
  fields: { name: string; tensors: number; bytes: number }[];
}

/** Every limit of the job. `host` adds to, and wins over, the facts in the job's own `host`. */
export function plan(described: Job, host: Host = {}): Plan {
  const job = onHost(described, host);
  const loads = loadsOf(job);
  const limits = limitsOf(job, loads);
  const findings = [...shortfalls(job, limits), ...configAdvice(job, limits), ...savings(job, limits)];
  return { limits, batches: loads.map(batchOf), findings };
}

export function onHost(job: Job, host: Host): Job {
  const known = Object.entries(host).filter(([, value]) => value !== undefined);
  return { ...job, host: { ...job.host, ...Object.fromEntries(known) } };
}

function batchOf(load: Load): Batch {
  return {
    loader: load.loader.name,
    batch_size: load.batchSize,
    bytes: perBatch(load, (part) => part.sharedBytes),
    tensors: perBatch(load, storagesOf),
    fields: load.parts.map(({ field, storages, bytes }) => ({
      name: field.name,
      tensors: storages,
      bytes: storages * bytes,
    })),
  };
}
