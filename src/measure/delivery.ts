import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import type { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { extract, pack } from 'tar-stream';
import { MiB } from '../base/units.js';
import { type Reports, reportsOf } from './report.js';

/** The probe travels as an archive through the API, and its reports come back the same way, so no folder is shared. */

const HOME = '.trainrun';
export const REPORTS_FOLDER = `/${HOME}/reports`;

/** An archive to unpack at the container's root. */
export function probeArchive(templates: string): Promise<Buffer> {
  const archive = pack();
  archive.entry({ name: HOME, type: 'directory', mode: 0o755 });
  archive.entry({ name: `${HOME}/probe`, type: 'directory', mode: 0o755 });
  archive.entry({ name: `${HOME}/reports`, type: 'directory', mode: 0o1777 });
  for (const name of readdirSync(join(templates, 'probe')).filter((file) => file.endsWith('.py'))) {
    archive.entry({ name: `${HOME}/probe/${name}`, mode: 0o644 }, readFileSync(join(templates, 'probe', name)));
  }
  archive.finalize();
  return buffer(archive);
}

/** The probe's folder, ahead of the PYTHONPATH that the job or its image sets. */
export function probePath(existing: string | undefined): string {
  return [`/${HOME}/probe`, existing].filter(Boolean).join(':');
}

export async function readReports(archive: Readable): Promise<Reports> {
  const entries = extract();
  archive.on('error', (cause) => entries.destroy(cause)).pipe(entries);
  const files = new Map<string, string>();
  for await (const entry of entries) {
    if ((entry.header.size ?? 0) < 8 * MiB) files.set(posix.basename(entry.header.name), await text(entry));
    else entry.resume();
  }
  return reportsOf(files);
}
