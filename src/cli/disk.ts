import { resolve } from 'node:path';
import { encode, type SavedText } from '../base/encoding.js';
import { readIfThere } from '../base/files.js';
import type { FileWrite } from '../base/write-files.js';
import type { ReadFile } from '../check/subject.js';
import type { Context } from './context.js';
import { unifiedDiff } from './output/diff.js';

/** Reads each file once, and saves it again in the encoding that it came in. */
export class Disk {
  private readonly files = new Map<string, SavedText | undefined>();

  constructor(private readonly context: Context) {}

  readonly read: ReadFile = (file) => {
    if (!this.files.has(file)) this.files.set(file, readIfThere(resolve(this.context.cwd, file)));
    return this.files.get(file)?.text;
  };

  changes(texts: Map<string, string>): (FileWrite & { file: string; diff: string })[] {
    return [...texts].flatMap(([file, text]) => {
      const saved = this.files.get(file);
      if (!saved || saved.text === text) return [];
      return {
        file,
        path: resolve(this.context.cwd, file),
        content: encode({ ...saved, text }),
        diff: unifiedDiff(file, saved.text, text),
      };
    });
  }
}
