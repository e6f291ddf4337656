import type { Duplex } from 'node:stream';
import { EngineError } from './client.js';
import type { Container } from './container.js';
import { exec } from './exec.js';
import { pump } from './frames.js';

const DONE = '\ntrainrun-done\n';

/**
 * One `sh` kept open in a container, so that a question costs a line of input and not a new exec.
 * It ends by itself when its input closes, so nothing is left behind however trainrun ends.
 */
export class Shell {
  /** What the container printed that was no answer, such as the runtime's word that there is no sh. */
  leftover = '';
  private waiting: ((answer: string | undefined) => void) | undefined;
  private closed = false;

  private constructor(
    private readonly stream: Duplex,
    private readonly timeoutSeconds: number,
  ) {
    const end = (): void => {
      this.closed = true;
      this.waiting?.(undefined);
    };
    stream.on('error', end);
    pump(stream, false, (_, data) => void this.take(data.toString('latin1'))).then(end, end);
  }

  static async open(container: Container, script: string): Promise<Shell> {
    const { stream } = await exec(container, ['/bin/sh']);
    if (!stream.writable) throw new EngineError('the engine gave no way to write to the process', 500);
    const shell = new Shell(stream, container.client.timeoutSeconds);
    stream.write(`exec 2>/dev/null\n${script}\n`);
    return shell;
  }

  /** What the line prints, or undefined once the shell has gone or stopped answering. */
  ask(line: string): Promise<string | undefined> {
    if (this.closed) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.close(), this.timeoutSeconds * 1000);
      this.waiting = (answer) => {
        clearTimeout(timer);
        this.waiting = undefined;
        resolve(answer);
      };
      this.stream.write(`${line}; echo; echo trainrun-done\n`);
    });
  }

  close(): void {
    this.closed = true;
    this.stream.destroy();
    this.waiting?.(undefined);
  }

  private take(text: string): void {
    this.leftover += text;
    if (!this.leftover.endsWith(DONE)) return;
    const answer = this.leftover.slice(0, -DONE.length);
    this.leftover = '';
    this.waiting?.(answer);
  }
}
