import type * as z from 'zod/mini';
import { type Path, valueAt } from '../base/data.js';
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

/** Turns the validator's issues into problems that say what to write. */
export function problemsOf(issues: readonly z.core.$ZodIssue[], data: unknown, base: Path = []): Problem[] {
  return issues.flatMap((issue): Problem | Problem[] => {
    const path = [...base, ...issue.path.map((key) => (typeof key === 'number' ? key : String(key)))];
    switch (issue.code) {
      case 'invalid_union': {
        const fits = (branch: z.core.$ZodIssue[]): boolean =>
          !branch.some((one) => one.code === 'invalid_type' && one.path.length === 0);
        return problemsOf(issue.errors.find(fits) ?? issue.errors[0] ?? [], data, path);
      }
      case 'unrecognized_keys':
        return issue.keys.map((key) => ({
          path: [...path, key],
          message: 'there is no such key',
          fix: keyFix(key, issue.message.split(' ')),
        }));
      case 'custom':
        return { path, message: issue.message, fix: String(issue.params?.fix) };
      default:
        if (path.join() === 'loaders' && valueAt(data, path) === undefined) {
          return {
            path,
            message: 'no loader is described',
            fix: 'run trainrun init or trainrun measure, or add --preset imagenet',
          };
        }
        return {
          path,
          message: 'keys and values are expected here',
          fix: 'write each as key: value on a line of its own, indented',
        };
    }
  });
}

function keyFix(key: string, known: string[]): string {
  const near = closest(key.replace(/[- ]/g, '_'), known);
  if (Object.hasOwn(MEANT, key) && !near?.includes(key)) return `write ${MEANT[key]}`;
  return near ? `did you mean ${near}?` : `the keys here are ${listOf(known)}`;
}
