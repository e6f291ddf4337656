import { mkdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { shortHash } from './hash.js';
import { writeFiles } from './write-files.js';
/** What trainrun remembers between commands lives outside the project, where nothing commits, mounts or builds it. */
export function stateFolder(env: Record<string, string | undefined>): string {
  if (env.TRAINRUN_STATE_DIR) return resolve(env.TRAINRUN_STATE_DIR);
  return join(env.XDG_STATE_HOME || env.LOCALAPPDATA || join(homedir(), '.local', 'state'), 'trainrun');
}

/** Which files are still as trainrun wrote them. It keeps only hashes, and works, less well, with no folder to keep them in. */
export class WriteLog {
  constructor(private readonly env: Record<string, string | undefined>) {}

  remember(path: string, text: string, by: string): void {
    try {
      if (this.writerOf(path, text) === by) return;
      mkdirSync(join(stateFolder(this.env), 'written'), { recursive: true, mode: 0o700 });
      writeFiles([{ path: this.entryFor(path), content: `${hashOf(text)} ${by}` }]);
    } catch {
      // Forgetting costs a needless copy at worst.
    }
  }

  /** The command that wrote this very text there; `changed` if one wrote another; undefined if nothing is known. */
  writerOf(path: string, text: string): string | undefined {
    try {
      const [hash, by] = readFileSync(this.entryFor(path), 'utf8').split(' ');
      return hash === hashOf(text) ? by : 'changed';
    } catch {
      return undefined;
    }
  }

  private entryFor(path: string): string {
    return join(stateFolder(this.env), 'written', shortHash(path));
  }
}

function hashOf(text: string): string {
  return shortHash(text.replaceAll('\r\n', '\n'));
}
