import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Container } from './container.js';

/** A process started in a running container. */
export interface Exec {
  stream: Duplex;
  resize(columns: number, rows: number): Promise<void>;
  /** Call it once the stream has ended. */
  exitCode(): Promise<number | undefined>;
}

export async function exec(
  { client, path }: Container,
  command: string[],
  { tty = false, stdin = true } = {},
): Promise<Exec> {
  const body = { Cmd: command, Tty: tty, AttachStdin: stdin, AttachStdout: true, AttachStderr: true };
  const { Id } = await client.json<{ Id: string }>({ path: `${path}/exec`, body });
  const stream = await client.hijack({ path: `/exec/${Id}/start`, body: { Tty: tty, Detach: false } });
  return {
    stream,
    // The process may have ended already, and then its size does not matter.
    resize: (w, h) => client.call((docker) => docker.getExec(Id).resize({ w, h })).catch(() => {}),
    async exitCode() {
      for (let tries = 0; tries < 40; tries++) {
        const { Running, ExitCode } = await client.call((docker) => docker.getExec(Id).inspect());
        if (!Running) return ExitCode ?? undefined;
        await sleep(50);
      }
      return undefined;
    },
  };
}
