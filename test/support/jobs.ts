import { parseJob, plan, TrainrunError } from '../../src/index.js';
import { config } from './cli.js';

export const [MiB, GiB] = [2 ** 20, 2 ** 30];
/** One batch of the usual loader in /dev/shm: 32 images, and a page of labels. */
export const BATCH = 32 * 3 * 224 * 224 * 4 + 4096;

export const jobWith = (more, loader) => parseJob(config(more, loader));
export const planWith = (more, loader) => plan(jobWith(more, loader));

/** The findings of the TrainrunError that the work must throw. */
export function refusalOf(work) {
  try {
    work();
  } catch (caught) {
    if (caught instanceof TrainrunError) return caught.findings;
    throw caught;
  }
  throw new Error('it was not refused');
}
