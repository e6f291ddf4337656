import { relative, resolve } from 'node:path';
import { Append, type Data, isData, Replace, valueAt } from '../base/data.js';
import { failure, readable } from '../base/finding.js';
import { suggest } from '../base/words.js';
import type { Draft } from '../config/draft.js';
import { formatMount, parseMount } from '../config/mount.js';
import { presetPatch, readPreset } from '../config/presets.js';
import { splitAssignment } from '../config/schema.js';
import { looksSecret } from '../config/secrets.js';
import { rebaseSource } from '../targets/target.js';
import type { CommonOptions, Context } from './context.js';

export interface JobOptions extends CommonOptions {
  preset?: string;
  loader?: string;
  image?: string;
  command?: string | string[];
  mount?: string[];
  env?: string[];
  samples?: string;
  datasetSize?: string;
  sample?: string[];
  batchSize?: string;
  workers?: string;
  prefetchFactor?: string;
  pinMemory?: boolean | string;
  gpus?: string;
  ranks?: string;
  ipc?: string;
  guard?: boolean;
}

/** The job's flags as changes to the saved config, which is in `folder`. */
export function jobFlags(
  { cwd, templates }: Context,
  options: JobOptions,
  saved: Data,
  folder: string,
): Pick<Draft, 'overrides' | 'secrets'> {
  const loaderName = mainLoader(saved, options.loader);
  const loader = (values: Data): Data => ({ loaders: { [loaderName]: values } });
  const assignments = (options.env ?? []).map(splitAssignment);
  const secrets = Object.fromEntries(
    assignments.flatMap(([name, value]) => (value !== null && looksSecret(name, value) ? [[name, value]] : [])),
  );
  const env = Object.fromEntries(
    assignments.map(([name, value]) => [name, Object.hasOwn(secrets, name) ? null : value]),
  );
  const here = relative(folder, resolve(cwd)).replaceAll('\\', '/') || '.';

  const flags: [origin: string, value: unknown, patch: () => Data][] = [
    ['--preset', options.preset, () => presetPatch(readPreset(options.preset ?? '', templates), loaderName)],
    ['--image', options.image, () => ({ image: options.image })],
    ['--command', options.command, () => ({ command: options.command })],
    [
      '--mount',
      options.mount,
      () => ({
        mounts: withMounts(
          saved,
          (options.mount ?? []).map((mount) => seenFrom(here, mount)),
        ),
      }),
    ],
    [
      '--env',
      options.env,
      () => ({
        env: Array.isArray(saved.env)
          ? new Append(Object.entries(env).map(([name, value]) => (value === null ? name : `${name}=${value}`)))
          : env,
      }),
    ],
    [
      '--samples',
      options.samples,
      () =>
        valueAt(saved, ['loaders', loaderName, 'samples'])
          ? loader({ samples: plain(options.samples) })
          : { dataset: { samples: plain(options.samples) } },
    ],
    ['--dataset-size', options.datasetSize, () => ({ dataset: { size: plain(options.datasetSize) } })],
    ['--sample', options.sample, () => loader({ sample: new Replace(sampleOf(options.sample ?? [])) })],
    ['--batch-size', options.batchSize, () => loader({ batch_size: plain(options.batchSize) })],
    ['--workers', options.workers, () => loader({ num_workers: plain(options.workers) })],
    ['--prefetch-factor', options.prefetchFactor, () => loader({ prefetch_factor: plain(options.prefetchFactor) })],
    ['--pin-memory', options.pinMemory, () => loader({ pin_memory: options.pinMemory })],
    ['--gpus', options.gpus, () => ({ gpus: plain(options.gpus) })],
    ['--ranks', options.ranks, () => ({ ranks: plain(options.ranks) })],
    ['--ipc', options.ipc, () => ({ ipc: options.ipc })],
    ['--guard', options.guard, () => ({ guard: options.guard })],
  ];
  return {
    overrides: flags
      .filter(([, value]) => value !== undefined)
      .map(([origin, , patch]) => ({ origin, patch: patch() })),
    secrets,
  };
}

/** The loader that flags and questions are about: the one named, or train, or the first. */
export function mainLoader(saved: Data, asked?: string): string {
  const names = Object.keys(isData(saved.loaders) ? saved.loaders : {});
  if (asked !== undefined && names.length > 0 && !names.includes(asked))
    throw failure('usage', `there is no loader ${asked}`, suggest(asked, names));
  return asked ?? (names.includes('train') ? 'train' : (names[0] ?? 'train'));
}

/** Digits as a number, so that a file gets 8 and not "8". */
export function plain(text: string | undefined): string | number | undefined {
  return text !== undefined && /^(0|[1-9]\d{0,14})$/.test(text) ? Number(text) : text;
}

/** From texts such as "3x224x224:float32" or "image=3x224x224:float32". */
export function sampleOf(fields: string[]): Data {
  const entries = fields.map((field, index) => {
    const [, name = `field${index + 1}`, tensor = field] = /^\s*([A-Za-z_][\w.-]*)\s*=(.*)$/s.exec(field) ?? [];
    return [name, tensor.trim().replace(/\s*:\s*/, ' ')] as const;
  });
  const twice = entries.find(([name], index) => entries.findIndex(([other]) => other === name) < index);
  if (twice) throw failure('usage', `two fields of the sample are called ${twice[0]}`, 'give each its own name');
  return Object.fromEntries(entries);
}

/** A patch for `mounts` that adds these, in place of any on the same target. */
export function withMounts(saved: Data, added: string[]): unknown {
  const old = [saved.mounts ?? []].flat().map(String);
  const kept = old.filter((mount) => !added.some((one) => targetOf(one) === targetOf(mount)));
  return kept.length === old.length && Array.isArray(saved.mounts) ? new Append(added) : [...kept, ...added];
}

export function targetOf(mount: string): string {
  return readable(() => parseMount(mount))?.target ?? mount;
}

/** A flag's path is relative to the shell's folder, and the config's to the config's. */
function seenFrom(here: string, text: string): string {
  const mount = here === '.' ? undefined : readable(() => parseMount(text));
  return mount ? formatMount({ ...mount, source: rebaseSource(mount.source, here) }) : text;
}
