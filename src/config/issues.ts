import type { BaseIssue } from 'valibot';
import type { Path } from '../base/data.js';
import { closest, listOf } from '../base/words.js';

/** Something wrong at one key of a config. */
export interface Problem {
  path: Path;
  message: string;
  fix: string;
}

/** Keys that people bring from Compose, Docker or another level of the file. */
const MEANT: Record<string, string> = {
  volumes: 'mounts',
  environment: 'env',
  working_dir: 'workdir',
  network_mode: 'network',
  shm_size: 'limits.shm',
  mem_limit: 'limits.memory',
  ulimits: 'limits.nofile',
  workers: 'num_workers, in a loader',
  num_workers: 'it inside a loader, under loaders',
  batch_size: 'it inside a loader, under loaders',
  restart: 'it under compose',
};

const MISSING: Record<string, string> = {
  batch_size: 'write one, such as 256',
  num_workers: 'write one, such as 8',
  sample: 'describe one, such as { image: 3x224x224 float32 }',
  batches: 'write a number, or epoch',
};

/** Turns one of the validator's issues into a problem that says what to write. */
export function problemOf({ type, path: steps, message, expected }: BaseIssue<unknown>): Problem {
  const path = (steps ?? []).map(({ key }) => (typeof key === 'number' ? key : String(key)));
  const key = String(path.at(-1));
  if (type === 'never') return { path, message: 'there is no such key', fix: keyFix(key, message.split(' ')) };
  if (type === 'raw_transform') return { path, message, fix: expected ?? '' };
  if (key === 'loaders')
    return {
      path,
      message: 'no loader is described',
      fix: 'run trainrun init or trainrun measure, or add --preset imagenet',
    };
  return { path, message: 'a value is missing', fix: MISSING[key] ?? '' };
}

function keyFix(key: string, known: string[]): string {
  const near = closest(key.replace(/[- ]/g, '_'), known);
  if (Object.hasOwn(MEANT, key) && !near?.includes(key)) return `write ${MEANT[key]}`;
  return near ? `did you mean ${near}?` : `the keys here are ${listOf(known)}`;
}
