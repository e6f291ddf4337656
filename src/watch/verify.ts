import { error, type Finding, warning } from '../base/finding.js';
import { dockerSize, MiB, UNLIMITED } from '../base/units.js';
import { gpuCount } from '../config/gpus.js';
import type { Job } from '../config/job.js';
import type { Limit } from '../sizing/limits.js';
import type { Plan } from '../sizing/plan.js';
import { recommendedLimit } from '../sizing/recommend.js';
import { largestOf } from '../sizing/resource.js';
import { raiseMapLimit } from '../sizing/resources/maps.js';
import type { ResourceName } from '../sizing/resources.js';
import { dockerFlag, formatAmount, RESOURCES, titleOf } from '../sizing/resources.js';
import type { ContainerSpec } from '../targets/spec.js';
import { ceilingIn, type Reading, WATCHED } from './reading.js';

type Held = Exclude<ResourceName, 'pinned'>;

/** The kernel rounds a size to its pages, which may be this large. */
const ROUNDING = 65_536;

/** Whether the engine gave the container what it was asked for. */
export function againstGrants(reading: Reading, spec: ContainerSpec): Finding[] {
  const findings = (['shm', 'nofile', 'memlock', 'memory', 'pids'] as const).flatMap((name) => {
    const [asked, seen] = [spec.limits[name], name === 'nofile' ? reading.granted.nofile : reading.limits[name]];
    if (asked === null) return [];
    if (seen === undefined) return unknown(name);
    const slack = name === 'shm' || name === 'memory' ? ROUNDING : 0;
    // More than was asked does no harm, except where the limit is there to stop the job.
    const isCap = name === 'memory' || name === 'pids';
    if (Math.abs(seen - asked) <= slack || (!isCap && asked !== UNLIMITED && (seen === UNLIMITED || seen > asked)))
      return [];
    const fix = isCap
      ? `the engine cannot apply it (a rootless one needs cgroup v2 with systemd); fix that, or remove limits.${name}`
      : 'the engine changed or ignored it: check its settings, or record its cap under host';
    return error(
      name,
      `${titleOf(name)}: ${formatAmount(name, asked)} was asked for, and the container has ${formatAmount(name, seen)}`,
      fix,
    );
  });
  return [...findings, ...missingGpus(reading, spec.gpus === 'all' ? 1 : gpuCount({ ...spec, ranks: 1 }))];
}

/** Whether any container's limits cover the job. Here, a limit below the need is an error even above the floor. */
export function againstNeeds(reading: Reading, job: Job, { limits }: Plan): Finding[] {
  const findings = [...WATCHED, 'memlock' as const].flatMap((name) => {
    const { need, terms } = limits[name];
    const seen = name === 'memlock' ? reading.limits.memlock : (ceilingIn(reading, name) ?? reading.limits[name]);
    if (need === 0 || seen === UNLIMITED) return [];
    if (seen === undefined) return name === 'pids' ? [] : unknown(name);
    if (seen >= need) return [];
    const largest = largestOf(terms);
    const message = `${titleOf(name)}: the container has ${formatAmount(name, seen)}, and the job needs ${formatAmount(name, need)}\n${largest?.label}: ${largest?.formula}`;
    const isRam = name === 'memory' && seen === reading.ram;
    return error(
      RESOURCES[name].code,
      message,
      isRam ? 'use a machine with more RAM, or see trainrun fit --memory' : fixFor(name, limits[name], job),
    );
  });
  if (limits.memory.grant !== null && reading.limits.memory === UNLIMITED) {
    findings.push(
      warning(
        'memory',
        'the config sets limits.memory, and the container has no memory limit',
        `start it with --memory=${dockerSize(limits.memory.grant)}`,
      ),
    );
  }
  return [...findings, ...missingGpus(reading, job.gpus === 0 ? Math.min(1, gpuCount(job)) : gpuCount(job))];
}

/** With no job to compare them with: the defaults that are too small for nearly any. */
export function againstDefaults({ limits }: Reading): Finding[] {
  const isAtMost = (seen: number | undefined, most: number): boolean =>
    seen !== undefined && seen !== UNLIMITED && seen <= most;
  const fix = 'describe the job with trainrun init, and verify says how much it needs';
  return [
    isAtMost(limits.shm, 64 * MiB) &&
      warning(
        'shm',
        `/dev/shm is ${formatAmount('shm', limits.shm ?? 0)}, too little for most loaders with workers`,
        fix,
      ),
    isAtMost(limits.nofile, 1024) &&
      warning('nofile', `a process may open only ${formatAmount('nofile', limits.nofile ?? 0)} files`, fix),
  ].filter((finding) => finding !== false);
}

/** The limits in force, in a few words. */
export function summaryOf({ limits, gpus }: Reading): string {
  const parts = (['shm', 'nofile', 'memlock', 'memory'] as const).flatMap((name) => {
    const limit = limits[name];
    return limit === undefined ? [] : `${name === 'memlock' ? name : titleOf(name)} ${formatAmount(name, limit)}`;
  });
  return [...parts, ...(gpus.length > 0 ? [`GPUs ${gpus.length}`] : [])].join(', ');
}

function fixFor(name: Held, limit: Limit, job: Job): string {
  if (name === 'maps') return raiseMapLimit(limit.need, job.host.platform);
  return `create the container again with ${dockerFlag(name, recommendedLimit(name, limit))}, or with trainrun up`;
}

function unknown(name: Held): Finding {
  return warning('unverified', `${titleOf(name)} is unverified: the container does not show that limit`, '');
}

/** NVIDIA has a device for each GPU. AMD and WSL have one for all. */
function missingGpus({ gpus }: Reading, wanted: number): Finding[] {
  if (gpus.length >= wanted || gpus.some((device) => !device.includes('nvidia'))) return [];
  const message = `the job asks for ${wanted === 1 ? 'a GPU' : `${wanted} GPUs`}, and the container has ${gpus.length || 'none'}`;
  return [
    error(
      'gpu_missing',
      message,
      "check nvidia-smi on the host and the engine's GPU toolkit; Podman needs nvidia-ctk cdi generate",
    ),
  ];
}
