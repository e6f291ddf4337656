import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Data } from '../../base/data.js';
import { presetPatch, readPreset } from '../../config/presets.js';
import type { Answers } from './answers.js';

export const DEFAULTS = {
  image: 'pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime',
  command: 'python train.py',
  preset: 'imagenet',
  batch_size: 32,
  num_workers: 4,
};

/** For --yes: a usual answer to every question that nothing has answered yet. */
export function takeDefaults(answers: Answers, name: string, templates: string): void {
  const unless = (value: unknown, ...path: string[]): unknown =>
    answers.at(...path) === undefined ? value : undefined;
  const { folder, config } = answers.draft;
  if (answers.at('image') === undefined && answers.at('build') === undefined) {
    answers.set(existsSync(join(folder, 'Dockerfile')) ? { build: '.' } : { image: DEFAULTS.image });
  }
  if (!config) answers.set({ command: unless(DEFAULTS.command, 'command') });
  // The script has no DataLoader, and was sized from its use.
  if (answers.at('loaders') === undefined && answers.at('extra') !== undefined) return;
  if (answers.at('loaders', name, 'sample') === undefined)
    answers.set(presetUnder(answers, name, DEFAULTS.preset, templates));
  answers.set({
    loaders: {
      [name]: {
        batch_size: unless(DEFAULTS.batch_size, 'loaders', name, 'batch_size'),
        num_workers: unless(DEFAULTS.num_workers, 'loaders', name, 'num_workers'),
      },
    },
  });
}

/** A preset's sample, and its other values only where the user has given none. */
export function presetUnder(answers: Answers, name: string, presetName: string, templates: string): Data {
  const preset = readPreset(presetName, templates);
  const missing = (values: Data, ...path: string[]): Data =>
    Object.fromEntries(Object.entries(values).filter(([key]) => answers.at(...path, key) === undefined));
  const { sample, collate } = preset.loader;
  const dataset = missing(preset.dataset, 'dataset');
  return presetPatch(
    {
      ...preset,
      dataset: { samples: dataset.samples },
      loader: { ...missing(preset.loader, 'loaders', name), collate, sample },
    },
    name,
  );
}
