import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The name, version and licence of every package that these bundled files come from. */
export function licenceNotices(paths) {
  const folders = paths.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
  const notices = [...new Set(folders)].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const file = readdirSync(folder).find((one) => /^licen[cs]e/i.test(one));
    return `== ${name} ${version}\n\n${file ? readFileSync(join(folder, file), 'utf8') : license}`;
  });
  return notices.join('\n\n');
}
