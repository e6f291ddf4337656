import { dockerSize } from '../base/units.js';
import { formatGpus, isGpuDevice } from '../job/gpus.js';
import type { ContainerSpec } from './spec.js';
import type { Emitter } from './target.js';

/** Only the limit and GPU flags. None holds a space or a pattern, so they pass through $(...) unharmed. */
export const emitFlags: Emitter = ({ spec }) => ({ text: `${limitFlags(spec).flat().join(' ')}\n`, findings: [] });

/** Each flag with its value. */
export function limitFlags({ limits, hostIpc, gpus, devices }: ContainerSpec): string[][] {
  const flags: string[][] = [];
  if (hostIpc) flags.push(['--ipc=host']);
  if (limits.shm !== null) flags.push([`--shm-size=${dockerSize(limits.shm)}`]);
  flags.push(['--ulimit', `nofile=${limits.nofile}:${limits.nofile}`]);
  if (limits.memlock !== null) flags.push(['--ulimit', `memlock=${limits.memlock}:${limits.memlock}`]);
  // Left alone, Docker would allow as much swap again, and the job would crawl instead of ending.
  if (limits.memory !== null)
    flags.push([`--memory=${dockerSize(limits.memory)}`], [`--memory-swap=${dockerSize(limits.memory)}`]);
  if (limits.pids !== null) flags.push([`--pids-limit=${limits.pids}`]);
  // Docker reads this value as CSV, so a list of ids needs double quotes inside the argument.
  if (gpus !== 0)
    flags.push(['--gpus', Array.isArray(gpus) && gpus.length > 1 ? `"${formatGpus(gpus)}"` : formatGpus(gpus)]);
  return [...flags, ...devices.filter(isGpuOrItsDisplay).map((device) => ['--device', device])];
}

/** The other flags whose values are plain words, as devcontainer.json and the run line share them. */
export function accessFlags({ devices, network, capAdd, groupAdd }: ContainerSpec): string[][] {
  return [
    ...devices.filter((device) => !isGpuOrItsDisplay(device)).map((device) => ['--device', device]),
    ...(network ? [['--network', network]] : []),
    ...capAdd.map((capability) => ['--cap-add', capability]),
    ...groupAdd.map((group) => ['--group-add', group]),
  ];
}

function isGpuOrItsDisplay(device: string): boolean {
  return (isGpuDevice(device) || device.startsWith('/dev/dri')) && !/[*?[]/.test(device);
}
