import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Data } from '../base/data.js';
import { isData, unlessEmpty } from '../base/data.js';
import type { SavedText } from '../base/encoding.js';
import type { Job } from './job.js';
import { CONFIG_FILES, DEFAULT_FILE } from './job.js';
import type { ConfigFile, Override } from './parse.js';
import { configData, jobOf } from './parse.js';
/** The config and the flags, read and not yet validated. */
export interface Draft {
  /** Absolute, whether or not the file exists. */
  path: string;
  folder: string;
  saved: SavedText | undefined;
  config: ConfigFile | undefined;
  overrides: Override[];
  /** Values that were given on the command line and look secret. The job only names them. */
  secrets: Record<string, string>;
}

export type LoadedJob = Draft & { job: Job };

export function findConfig(cwd: string, file: string | undefined): string {
  return file ? resolve(cwd, file) : (nearestConfig(cwd) ?? join(cwd, DEFAULT_FILE));
}

/** In this folder or above it. `known` keeps the answer for each folder, for a caller that asks of many. */
export function nearestConfig(folder: string, known = new Map<string, string | undefined>()): string | undefined {
  if (!known.has(folder)) {
    const here = CONFIG_FILES.map((name) => join(folder, name)).find((path) => existsSync(path));
    known.set(folder, here ?? (folder === dirname(folder) ? undefined : nearestConfig(dirname(folder), known)));
  }
  return known.get(folder);
}

export function draftData({ config, overrides }: Draft): Data {
  return configData(config, overrides);
}

/** The job so far, with stand-ins for what measuring or asking has yet to tell. */
export function provisionalJob(draft: Draft): Job {
  const { loaders, ranks, gpus } = draftData(draft);
  const filler = { batch_size: 1, num_workers: 0, sample: '0 bytes' };
  const filled = Object.entries(loaders && !isData(loaders) ? {} : (loaders ?? { train: {} })).map(([name, loader]) => [
    name,
    Object.fromEntries(Object.entries(filler).filter(([key]) => isData(loader) && loader[key] === undefined)),
  ]);
  const patch = {
    ranks: ranks === undefined && gpus === 'all' ? 1 : undefined,
    loaders: unlessEmpty(Object.fromEntries(filled.filter(([, values]) => Object.keys(values ?? {}).length > 0))),
  };
  return jobOf(draft.config, [...draft.overrides, { origin: 'the default', patch }]);
}
