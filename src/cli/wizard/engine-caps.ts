import type { Data } from '../../base/data.js';
import { TrainrunError } from '../../base/finding.js';
import { dockerSize } from '../../base/units.js';
import type { Job } from '../../config/job.js';
import { mapVariables } from '../../config/variables.js';
import { hasShell, survey } from '../../launch/survey.js';
import type { Engine } from '../../runtime/docker/engine.js';
import { inspectImage, listImages } from '../../runtime/docker/images.js';
import { formatAmount, titleOf } from '../../sizing/resources.js';
import type { Context } from '../context.js';
import { HeldSignals } from '../run/signals.js';

/** The engine's hard limits that are below the job's grants, as a patch and in words. Nothing is pulled to find them. */
export async function engineCaps(
  context: Context,
  engine: Engine,
  job: Job,
): Promise<{ patch: Data; words: string } | undefined> {
  const held = new HeldSignals();
  try {
    const image = await probeImage(context, engine, job);
    if (!image)
      context.terminal.remark(
        'note',
        'the engine has no image yet to try its hard limits with; trainrun up checks them',
      );
    const { nofile_max, memlock_max } = image ? await survey({ engine, image, templates: context.templates }, job) : {};
    const caps = [
      ['nofile', nofile_max],
      ['memlock', memlock_max],
    ] as const;
    const words = caps
      .flatMap(([name, cap]) => (cap === undefined ? [] : `${titleOf(name)} ${formatAmount(name, cap)}`))
      .join(' and ');
    return words
      ? { words, patch: { host: { nofile_max, memlock_max: memlock_max && dockerSize(memlock_max) } } }
      : undefined;
  } catch (caught) {
    if (!(caught instanceof TrainrunError)) throw caught;
    context.terminal.remark('note', `the engine's hard limits could not be read: ${caught.message}`);
    return undefined;
  } finally {
    held.release();
    held.throwIfSignalled();
  }
}

/** The job's own image, or else one of the smallest that has a shell. */
async function probeImage({ env, templates }: Context, engine: Engine, job: Job): Promise<string | undefined> {
  const own = job.image && mapVariables(job.image, ({ name, fallback }) => env[name] || fallback || 'unset');
  if (own && (await inspectImage(engine, own))) return own;
  for (const image of (await listImages(engine)).slice(0, 4)) {
    if (await hasShell({ engine, templates, image }).catch(() => false)) return image;
  }
  return undefined;
}
