import { closeSync, type Dirent, openSync, readdirSync, readSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { unlessRefused } from '../base/files.js';
import { IgnoreRules } from '../base/git-ignore.js';
import { mayDescribeContainer } from './format.js';

/** Other people's code, which is not always in .gitignore. */
const INSTALLED = /^(\.git|node_modules|site-packages|__pycache__|\.tox)$/;
const ENVIRONMENT_MARKS = ['pyvenv.cfg', 'conda-meta'];

export interface Walked {
  files: string[];
  /** Folders that could not be listed. */
  closed: string[];
}

/** The files under a folder that may describe a container, less what git ignores. Links to folders are not followed. */
export function walk(root: string, excluded: IgnoreRules): Walked {
  const walked: Walked = { files: [], closed: [] };
  const visit = (folder: string, above: IgnoreRules): void => {
    const entries = listing(folder);
    if (!entries) return void walked.closed.push(folder);
    if (folder !== root && entries.some(({ name }) => ENVIRONMENT_MARKS.includes(name))) return;
    const rules = entries.some(({ name }) => name === '.gitignore') ? above.entering(folder) : above;
    for (const entry of entries) {
      const isFolder = entry.isDirectory();
      const hasNoSuffix = !entry.name.includes('.');
      if (isFolder ? INSTALLED.test(entry.name) : !hasNoSuffix && !mayDescribeContainer(entry.name)) continue;
      const path = join(folder, entry.name);
      if (rules.ignores(path, isFolder) || excluded.ignores(path, isFolder)) continue;
      if (isFolder) visit(path, rules);
      else if (isPlainFile(entry, path) && (mayDescribeContainer(entry.name) || isShellScript(path)))
        walked.files.push(path);
    }
  };
  const above = IgnoreRules.above(root);
  // A folder that is asked for by name is checked, though git ignores it.
  visit(root, above.ignores(root, true) ? new IgnoreRules() : above);
  return walked;
}

function listing(folder: string): Dirent[] | undefined {
  return unlessRefused(() => readdirSync(folder, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1)));
}

/** Reading a pipe would never end. */
function isPlainFile(entry: Dirent, path: string): boolean {
  return entry.isFile() || (entry.isSymbolicLink() && Boolean(unlessRefused(() => statSync(path).isFile())));
}

function isShellScript(path: string): boolean {
  const head = Buffer.alloc(40);
  unlessRefused(() => {
    const descriptor = openSync(path, 'r');
    try {
      readSync(descriptor, head);
    } finally {
      closeSync(descriptor);
    }
  });
  return /^#!.*\b(ba|z|da)?sh\b/.test(head.toString('latin1'));
}
