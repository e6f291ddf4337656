import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The probe is put into the container before it starts, and its reports are fetched from there, so no folder is shared. */

const HOME = '/.trainrun';
export const REPORTS_FOLDER = `${HOME}/reports`;

/** Those without content are folders. */
export function probeFiles(templates: string): { path: string; mode: number; content?: Buffer }[] {
  const names = readdirSync(join(templates, 'probe')).filter((file) => file.endsWith('.py'));
  return [
    { path: HOME, mode: 0o755 },
    { path: `${HOME}/probe`, mode: 0o755 },
    { path: REPORTS_FOLDER, mode: 0o1777 },
    ...names.map((name) => ({
      path: `${HOME}/probe/${name}`,
      mode: 0o644,
      content: readFileSync(join(templates, 'probe', name)),
    })),
  ];
}

/** The probe's folder, ahead of the PYTHONPATH that the job or its image sets. */
export function probePath(existing: string | undefined): string {
  return [`${HOME}/probe`, existing].filter(Boolean).join(':');
}
