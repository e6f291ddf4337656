import { formatGpus, isGpuDevice } from '../config/gpus.js';
import { LIMIT_NAMES } from '../config/job.js';
import { RESOURCES } from '../sizing/resources.js';
import type { ContainerSpec } from './spec.js';
import { dockerGpus } from './spec.js';
import type { TargetFormat } from './target.js';

/** Only the limit and GPU flags. None holds a space or a pattern, so they pass through $(...) unharmed. */
export const flags: TargetFormat = {
  usualFile: 'docker-flags.txt',
  offeredByWizard: false,
  isOwnFile: (text) => /^--(shm-size|ipc)=\S+ --ulimit nofile=.*\s*$/.test(text),
  emit: ({ spec }) => ({ text: `${limitFlags(spec).flat().join(' ')}\n`, findings: [] }),
};

/** Each flag with its value. */
export function limitFlags(spec: ContainerSpec): string[][] {
  const { limits, hostIpc, dockerRuntime } = spec;
  const { gpus, devices } = dockerGpus(spec);
  const flags: string[][] = [];
  if (hostIpc) flags.push(['--ipc=host']);
  for (const name of LIMIT_NAMES) if (limits[name] !== null) flags.push(...RESOURCES[name].dockerFlags(limits[name]));
  if (dockerRuntime) flags.push([`--runtime=${dockerRuntime}`]);
  // Docker reads this value as CSV, so a list of ids needs double quotes inside the argument.
  if (gpus !== 0)
    flags.push(['--gpus', Array.isArray(gpus) && gpus.length > 1 ? `"${formatGpus(gpus)}"` : formatGpus(gpus)]);
  return [...flags, ...devices.filter(isGpuOrItsDisplay).map((device) => ['--device', device])];
}

/** The other flags whose values are plain words, as devcontainer.json and the run line share them. */
export function accessFlags({ devices, network, capAdd, groupAdd, platform }: ContainerSpec): string[][] {
  return [
    ...(platform ? [['--platform', platform]] : []),
    ...devices.filter((device) => !isGpuOrItsDisplay(device)).map((device) => ['--device', device]),
    ...(network ? [['--network', network]] : []),
    ...capAdd.map((capability) => ['--cap-add', capability]),
    ...groupAdd.map((group) => ['--group-add', group]),
  ];
}

function isGpuOrItsDisplay(device: string): boolean {
  return (isGpuDevice(device) || device.startsWith('/dev/dri')) && !/[*?[]/.test(device);
}
