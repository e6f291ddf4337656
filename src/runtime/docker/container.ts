import type { Duplex, Readable } from 'node:stream';
import type Docker from 'dockerode';
import { type Client, EngineError, hasStatus } from './client.js';
import type { CreateBody } from './create-body.js';
import { pump, type Sink } from './frames.js';

export interface ContainerState {
  id: string;
  name: string;
  /** created, running, paused, exited and so on. */
  status: string;
  running: boolean;
  exitCode: number;
  oomKilled: boolean;
  created: number;
  tty: boolean;
  autoRemove: boolean;
  command: string[];
  /** What was asked for, which need not be what is in force. */
  asked: Partial<Record<'shm' | 'nofile' | 'memory' | 'pids', number | undefined>>;
}

export interface Listed {
  id: string;
  name: string;
  image: string;
  status: string;
  /** The engine's own words, such as "Up 2 hours". */
  summary: string;
  created: number;
  labels: Record<string, string>;
}

/** Creating and starting can wait on a GPU driver, or on a slow disk. */
const SLOW = 10;

export async function createContainer(
  client: Client,
  name: string,
  body: CreateBody,
): Promise<{ container: Container; warnings: string[] }> {
  const request = { path: '/containers/create', query: { name }, body: { ...body } };
  const { Id, Warnings } = await client.json<{ Id: string; Warnings?: string[] | null }>(
    request,
    client.timeoutSeconds * SLOW,
  );
  return { container: new Container(client, Id), warnings: Warnings ?? [] };
}

export async function listContainers(client: Client, label: string): Promise<Listed[]> {
  const listed = await client.call((docker, options) =>
    docker.listContainers({ ...options, all: true, filters: { label: [label] } }),
  );
  return listed.map(({ Id, Names, Image, State, Status, Labels, Created }) => ({
    id: Id,
    name: Names[0]?.replace(/^\//, '') ?? Id,
    image: Image,
    status: State,
    summary: Status,
    created: Created * 1000,
    labels: Labels ?? {},
  }));
}

export class Container {
  readonly path: string;

  constructor(
    readonly client: Client,
    readonly id: string,
  ) {
    this.path = `/containers/${encodeURIComponent(id)}`;
  }

  /** undefined if there is no such container. */
  async state(): Promise<ContainerState | undefined> {
    const found = await this.allowing([404], (container, options) => container.inspect(options));
    if (!found) return undefined;
    const { State, Config, HostConfig } = found;
    const positive = (value: number | null | undefined): number | undefined => (value && value > 0 ? value : undefined);
    return {
      id: found.Id,
      name: found.Name.replace(/^\//, ''),
      status: State.Status,
      running: State.Running,
      exitCode: State.ExitCode,
      oomKilled: State.OOMKilled,
      created: Date.parse(found.Created),
      tty: Config.Tty,
      autoRemove: HostConfig.AutoRemove ?? false,
      command: Config.Cmd ?? [],
      asked: {
        shm: /^(host|container:)/.test(HostConfig.IpcMode ?? '') ? undefined : positive(HostConfig.ShmSize),
        nofile: positive(HostConfig.Ulimits?.find(({ Name }: Docker.Ulimit) => /nofile/i.test(Name ?? ''))?.Soft),
        memory: positive(HostConfig.Memory),
        pids: positive(HostConfig.PidsLimit),
      },
    };
  }

  async start(): Promise<void> {
    await this.allowing([304], (container, options) => container.start(options), this.client.timeoutSeconds * SLOW);
  }

  /** Sends the container's stop signal, and kills it when its grace period is over. */
  async stop(): Promise<void> {
    await this.allowing([304, 404], (container, options) => container.stop(options), 86_400);
  }

  async kill(): Promise<void> {
    // Podman answers 500 where Docker answers 409 for a container that has already stopped.
    await this.allowing([404, 409], (container, options) => container.kill(options)).catch(async (caught) => {
      if ((await this.state())?.running) throw caught;
    });
  }

  /** Without `force`, the engine refuses to remove a container that is running. */
  async remove({ force = false } = {}): Promise<void> {
    await this.allowing(
      [404],
      (container, options) => container.remove({ ...options, force, v: true }),
      this.client.timeoutSeconds * SLOW,
    );
  }

  /** Its exit code, which is the only way to get that of a container that the engine removes as it ends. */
  async waitForExit(seconds: number): Promise<number | undefined> {
    return (await this.allowing([404], (container, options) => container.wait(options), seconds))?.StatusCode;
  }

  /** Removes it, or waits while the engine or another process does. */
  async discard({ force = false } = {}): Promise<void> {
    try {
      await this.remove({ force });
    } catch (caught) {
      if (
        !(
          caught instanceof EngineError &&
          /already in progress|being removed|has already been removed/.test(caught.reason)
        )
      )
        throw caught;
      await this.allowing([404], (container, options) => container.wait({ ...options, condition: 'removed' }));
    }
  }

  attach({ stdin = false } = {}): Promise<Duplex> {
    return this.client.hijack({
      path: `${this.path}/attach`,
      query: { stream: 1, stdout: 1, stderr: 1, stdin: Number(stdin) },
    });
  }

  async resize(columns: number, rows: number): Promise<void> {
    await this.allowing([404, 409, 500], (container) => container.resize({ w: columns, h: rows }));
  }

  async logs(
    { follow = false, tail = 'all', tty }: { follow?: boolean; tail?: number | 'all'; tty: boolean },
    sink: Sink,
  ): Promise<void> {
    const query = { stdout: 1, stderr: 1, follow: Number(follow), tail };
    await pump(await this.client.stream({ method: 'GET', path: `${this.path}/logs`, query }), tty, sink);
  }

  async putArchive(path: string, archive: Buffer): Promise<void> {
    await this.allowing([], (container, options) => container.putArchive(archive, { ...options, path }));
  }

  async getArchive(path: string): Promise<Readable | undefined> {
    return (await this.allowing([404], (container, options) => container.getArchive({ ...options, path }))) as
      | Readable
      | undefined;
  }

  /** A call for which these statuses mean that there is nothing to do. */
  private async allowing<T>(
    statuses: number[],
    ask: (container: Docker.Container, options: { abortSignal: AbortSignal }) => Promise<T>,
    seconds?: number,
  ): Promise<T | undefined> {
    try {
      return await this.client.call(
        (docker, options) => ask(docker.getContainer(encodeURIComponent(this.id)), options),
        seconds,
      );
    } catch (caught) {
      if (hasStatus(caught, ...statuses)) return undefined;
      throw caught;
    }
  }
}
