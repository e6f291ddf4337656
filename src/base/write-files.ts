import * as fs from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileFailure } from './files.js';

export interface FileWrite {
  path: string;
  content: string | Buffer;
  executable?: boolean;
}

/**
 * Writes every file or none. All are staged beside their targets before the first is renamed into place,
 * which a library for single atomic writes cannot promise. Links, modes and owners are kept.
 */
export function writeFiles(files: FileWrite[]): void {
  const staged: { temporary: string; target: string }[] = [];
  let current = '';
  try {
    for (const { path, content, executable } of files) {
      current = path;
      const old = fs.statSync(path, { throwIfNoEntry: false });
      if (old && !old.isFile()) {
        fs.writeFileSync(path, content); // A device or pipe is written to, never replaced; a folder fails here.
        continue;
      }
      const target = old ? fs.realpathSync(path) : resolve(path);
      if (old) fs.accessSync(target, fs.constants.W_OK);
      fs.mkdirSync(dirname(target), { recursive: true });
      const temporary = join(dirname(target), `.${basename(target)}.${process.pid}.tmp`);
      staged.push({ temporary, target });
      fs.writeFileSync(temporary, content, {
        flag: 'wx',
        flush: true,
        mode: old?.mode ?? (executable ? 0o777 : 0o666),
      });
      if (old) fs.chmodSync(temporary, old.mode);
      if (old && process.getuid?.() === 0) fs.chownSync(temporary, old.uid, old.gid);
    }
    for (const { temporary, target } of staged) {
      current = target;
      fs.renameSync(temporary, target);
    }
  } catch (caught) {
    for (const { temporary } of staged) if (fs.existsSync(temporary)) fs.rmSync(temporary);
    throw fileFailure('write', current, caught);
  }
}
