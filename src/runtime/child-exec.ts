import type { ChildProcess } from 'node:child_process';
import type { Channel, Exec } from './runtime.js';

/** A command in a job, by way of a program of the user's. `closed` gives that program's exit code. */
export function execOfChild(child: ChildProcess, closed: Promise<number | null | undefined>): Exec {
  return {
    input: child.stdin?.on('error', () => {}), // The command need not read all of it.
    resize: async () => {},
    async finish(sink) {
      const pass = async (channel: Channel): Promise<void> => {
        for await (const data of child[channel] ?? []) await sink(channel, data);
      };
      await Promise.all([pass('stdout'), pass('stderr')]);
      return (await closed) ?? undefined;
    },
  };
}
