import { type Data, REMOVE, Replace } from '../base/data.js';
import { type Finding, info, warning } from '../base/finding.js';
import { formatCount, formatSize, MiB } from '../base/units.js';
import { listOf } from '../base/words.js';
import { formatTensor, isDtype } from '../config/shape.js';
import { CLONE_FIX } from '../sizing/resource.js';
import type { FieldReport, LoaderReport } from './report.js';
import { epochLength, type Retention, retentionOf } from './retention.js';

export interface MeasuredLoader {
  /** For the loader's place in the config. */
  patch: Data;
  samples: number | undefined;
  findings: Finding[];
}

/** `model` lends its samples to a loader that was built and never iterated. `world` counts every rank. */
export function learnLoader(name: string, report: LoaderReport, model: LoaderReport, world: number): MeasuredLoader {
  const source = report.batches > 0 ? report : model;
  const listed =
    source.batch_size > 1 &&
    source.fields.length > 0 &&
    source.fields.every((field) => field.count % source.batch_size === 0 && !isStacked(field, source));
  const sample = Object.fromEntries(source.fields.map((field) => [field.name, sampleField(field, source, listed)]));
  const retention = retentionOf(report);
  const keptFields = retention?.keep.fields ?? [];
  const patch = {
    batch_size: report.batch_size,
    num_workers: report.num_workers,
    prefetch_factor: report.num_workers > 0 ? report.prefetch_factor : REMOVE,
    pin_memory: report.pin_memory,
    persistent_workers: report.persistent_workers,
    collate: listed ? 'list' : source.default_collate ? 'stack' : 'custom',
    sample: new Replace(source.fields.length > 0 ? sample : { no_tensors: '0 bytes' }),
    keep: retention
      ? new Replace({ ...retention.keep, fields: keptFields.length < source.fields.length ? keptFields : undefined })
      : REMOVE,
  };
  return { patch, samples: samplesOf(report, world), findings: findingsOn(name, report, retention) };
}

function isStacked({ shape, count }: FieldReport, { batch_size, default_collate }: LoaderReport): boolean {
  return default_collate || (shape[0] === batch_size && count < batch_size);
}

/** One sample's part of a field. A view counts with its whole storage, since that is what travels. */
function sampleField(field: FieldReport, { batch_size }: LoaderReport, listed: boolean): unknown {
  const { shape, dtype, bytes } = field;
  const count = listed ? field.count / batch_size : field.count;
  const hasShape =
    bytes === field.own_bytes && isDtype(dtype) && (listed || shape[0] === batch_size || batch_size === 1);
  const each = listed ? bytes : Math.ceil(bytes / batch_size);
  const own = listed || shape[0] !== batch_size ? shape : shape.slice(1);
  if (count === 1) return formatTensor({ bytes: each, ...(hasShape && { shape: own, dtype }) });
  return hasShape ? { shape: own, dtype, count } : { size: each, count };
}

/** All ranks' samples together. Without a distributed sampler, every rank reads the whole dataset. */
function samplesOf(report: LoaderReport, world: number): number | undefined {
  const epoch = epochLength(report);
  if (epoch === undefined) return undefined;
  const agrees = (samples: number): boolean => Math.ceil(Math.ceil(samples / world) / report.batch_size) === epoch;
  const stated = report.dataset_length ?? 0;
  return [stated, stated * world].find(agrees) ?? epoch * report.batch_size * world;
}

function findingsOn(name: string, report: LoaderReport, retention: Retention | undefined): Finding[] {
  const findings: Finding[] = [];
  if (report.batches === 0) {
    const fix = 'if its samples differ, correct them in the config, or measure for longer with --batches';
    findings.push(
      warning(
        'not_iterated',
        `${name} was built and never iterated. Its arguments are real; its samples are a guess, taken from the loader that ran`,
        fix,
      ),
    );
  }
  if (retention && retention.kind !== 'window') {
    const { batches, fields = [] } = retention.keep;
    const count = formatCount(batches === 'epoch' ? (epochLength(report) ?? 0) : batches);
    const outlook =
      retention.kind === 'epoch'
        ? `${count} batches by the end of an epoch`
        : `${count} batches so far, with no end seen, so the plan is too low for a long run`;
    findings.push(
      warning('leak', `the loop keeps ${listOf(fields)} from the batches of ${name}: ${outlook}`, CLONE_FIX),
    );
  }
  for (const field of report.fields) {
    if (report.num_workers > 0 && field.bytes > 2 * field.own_bytes && field.bytes > MiB) {
      const message = `${field.name} in ${name} shows ${formatSize(field.own_bytes)} of a ${formatSize(field.bytes)} storage, and all of that travels`;
      findings.push(warning('view', message, 'if it is a slice of something larger, .clone() it before returning it'));
    }
    if (field.array && report.num_workers > 0) {
      findings.push(
        info(
          'numpy',
          `${field.name} in ${name} is a NumPy array, which travels through a pipe and costs RAM; the plan counts it as a tensor`,
          '',
        ),
      );
    }
  }
  return findings;
}
