import { existsSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { type Data, isData, unlessEmpty } from '../base/data.js';
import type { SavedText } from '../base/encoding.js';
import { readIfThere } from '../base/files.js';
import { failure } from '../base/finding.js';
import { DEFAULT_FILE, type Job } from '../job/job.js';
import { type ConfigFile, configData, jobOf, MAX_CONFIG_BYTES, type Override, parseConfig } from '../job/parse.js';
import type { CommonOptions, Context } from './context.js';
import { type JobFlags, type JobOptions, jobFlags } from './job-flags.js';

/** The config and the flags, read and not yet validated. */
export interface Draft extends JobFlags {
  /** Absolute, whether or not the file exists. */
  path: string;
  folder: string;
  saved: SavedText | undefined;
  config: ConfigFile | undefined;
}

export type Loaded = Draft & { job: Job };

interface DraftOptions {
  /** Without a file, mount the folder and work in it. */
  workspace?: boolean;
  /** A file that -f names need not exist yet. */
  mayCreate?: boolean;
}

export function configPath({ cwd }: Context, { file }: CommonOptions): string {
  if (file) return resolve(cwd, file);
  for (let folder = cwd; ; folder = dirname(folder)) {
    const found = [DEFAULT_FILE, 'trainrun.yml'].map((name) => join(folder, name)).find((path) => existsSync(path));
    if (found || folder === dirname(folder)) return found ?? join(cwd, DEFAULT_FILE);
  }
}

export function loadDraft(
  context: Context,
  options: JobOptions,
  { workspace = false, mayCreate = false }: DraftOptions = {},
): Draft {
  const path = configPath(context, options);
  const saved = readIfThere(path, MAX_CONFIG_BYTES);
  if (!saved && options.file && !mayCreate)
    throw failure('file', `there is no file ${options.file}`, 'check the path, or create it with trainrun init');
  const config = saved && parseConfig(saved.text, shown(context, path));
  const base: Override[] =
    workspace && !config ? [{ origin: 'the default', patch: { workdir: '/workspace', mounts: ['.:/workspace'] } }] : [];
  const { overrides, secrets } = jobFlags(context, options, configData(config, base), dirname(path));
  return { path, folder: dirname(path), saved, config, overrides: [...base, ...overrides], secrets };
}

export function loadJob(context: Context, options: JobOptions, draftOptions?: DraftOptions): Loaded {
  const draft = loadDraft(context, options, draftOptions);
  const data = dataOf(draft);
  if (!draft.config && data.loaders === undefined) {
    throw failure(
      'no_config',
      `there is no ${DEFAULT_FILE} here or in a parent folder`,
      'run trainrun init, or describe the job with flags, such as --preset imagenet',
    );
  }
  if (!draft.config && !options.preset) {
    const missing = Object.entries({
      '--sample': options.sample,
      '--batch-size': options.batchSize,
      '--workers': options.workers,
    }).filter(([, value]) => value === undefined);
    if (missing.length > 0)
      throw failure(
        'usage',
        `with no ${DEFAULT_FILE}, the job also needs ${missing.map(([flag]) => flag).join(' and ')}`,
        'add them, or start from a --preset',
      );
  }
  return { ...draft, job: jobOf(draft.config, draft.overrides) };
}

/** For commands that do more with a job, and something without one. */
export function loadJobIfAny(context: Context, options: JobOptions): Loaded | undefined {
  const { config, overrides } = loadDraft(context, options);
  return config || overrides.length > 0 ? loadJob(context, options) : undefined;
}

export function dataOf({ config, overrides }: Draft): Data {
  return configData(config, overrides);
}

/** The job so far, with stand-ins for what measuring or asking has yet to tell. */
export function provisionalJob(draft: Draft): Job {
  const { loaders, ranks, gpus } = dataOf(draft);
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

/** A path as the user would type it. */
export function shown({ cwd }: Context, path: string): string {
  const near = relative(cwd, path);
  return near.split(/[/\\]/).filter((part) => part === '..').length > 3 ? path : near;
}
