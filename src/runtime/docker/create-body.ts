import type Docker from 'dockerode';
import { isCdiDevice } from '../../config/gpus.js';
import type { Mount } from '../../config/job.js';
import { formatMount, sourceKind } from '../../config/mount.js';
import { portsIn } from '../../config/port.js';
import type { ContainerSpec, Grants } from '../../targets/spec.js';

export interface CreateOptions {
  labels: Record<string, string>;
  podman: boolean;
  tty?: boolean;
  stdin?: boolean;
  autoRemove?: boolean;
}

export type CreateBody = Omit<Docker.ContainerCreateOptions, 'name'>;

/** The API's form of a spec whose variables and paths have been resolved. */
export function createBody(
  spec: ContainerSpec,
  { labels, podman, tty = false, stdin = false, autoRemove = false }: CreateOptions,
): CreateBody {
  const { shm, memory, pids } = spec.limits;
  const bindings: Record<string, { HostIp: string; HostPort: string }[]> = {};
  for (const { ip = '', host, container, protocol } of spec.ports) {
    portsIn(container).forEach((port, index) => {
      const key = `${port}/${protocol}`;
      bindings[key] = [
        ...(bindings[key] ?? []),
        { HostIp: ip.replace(/[[\]]/g, ''), HostPort: String(portsIn(host)[index] ?? '') },
      ];
    });
  }
  return {
    Image: spec.image,
    Entrypoint: spec.entrypoint?.length === 0 ? [''] : spec.entrypoint,
    Cmd: spec.command,
    WorkingDir: spec.workdir,
    User: spec.user,
    Env: Object.entries(spec.env).flatMap(([name, value]) => (value === null ? [] : `${name}=${value}`)),
    Labels: labels,
    Tty: tty,
    OpenStdin: stdin,
    StdinOnce: stdin,
    AttachStdin: stdin,
    StopTimeout: spec.stopSeconds,
    ExposedPorts: Object.fromEntries(Object.keys(bindings).map((port) => [port, {}])),
    HostConfig: {
      Init: true,
      AutoRemove: autoRemove,
      IpcMode: spec.hostIpc ? 'host' : 'private',
      ShmSize: shm ?? undefined,
      Ulimits: ulimitsOf(spec.limits),
      Memory: memory ?? undefined,
      MemorySwap: memory ?? undefined,
      PidsLimit: pids ?? undefined,
      // A plain bind would create a missing source on the host, as root. Only options that Mounts lacks need one.
      Mounts: spec.mounts.filter(isPlain).map(({ source, target, options }) => ({
        Type: sourceKind(source) === 'volume' ? 'volume' : 'bind',
        Source: source,
        Target: target,
        ReadOnly: options.includes('ro'),
      })),
      Binds: spec.mounts.filter((mount) => !isPlain(mount)).map(formatMount),
      PortBindings: bindings,
      NetworkMode: spec.network,
      CapAdd: spec.capAdd,
      GroupAdd: spec.groupAdd,
      Devices: spec.devices.filter((device) => !isCdiDevice(device)).map(deviceOf),
      DeviceRequests: deviceRequests(spec, podman),
    },
  };
}

export function ulimitsOf({ nofile, memlock }: Partial<Pick<Grants, 'nofile' | 'memlock'>>): Docker.Ulimit[] {
  return Object.entries({ nofile, memlock }).flatMap(([Name, value]) =>
    typeof value === 'number' ? { Name, Soft: value, Hard: value } : [],
  );
}

function isPlain({ options }: Mount): boolean {
  return options.every((option) => option === 'ro' || option === 'rw');
}

function deviceOf(device: string): Docker.DeviceMapping {
  const [onHost = '', ...rest] = device.split(':');
  return {
    PathOnHost: onHost,
    PathInContainer: rest.find((part) => part.startsWith('/')) ?? onHost,
    CgroupPermissions: rest.find((part) => !part.startsWith('/')) ?? 'rwm',
  };
}

function deviceRequests({ gpus, devices }: ContainerSpec, podman: boolean): Docker.DeviceRequest[] {
  const cdi = devices.filter(isCdiDevice);
  const requests: Docker.DeviceRequest[] = [];
  if (podman) {
    // Podman drops any request that is not CDI, without an error.
    const ids = typeof gpus === 'number' ? Array.from({ length: gpus }, (_, index) => index) : [gpus].flat();
    cdi.push(...ids.map((id) => `nvidia.com/gpu=${id}`));
  } else if (gpus !== 0) {
    requests.push({
      Driver: '',
      Capabilities: [['gpu']],
      ...(Array.isArray(gpus) ? { DeviceIDs: gpus } : { Count: gpus === 'all' ? -1 : gpus }),
    });
  }
  return cdi.length > 0 ? [...requests, { Driver: 'cdi', DeviceIDs: cdi }] : requests;
}
