import { basename } from 'node:path';
import { lineFinder } from '../../base/lines.js';
import type { Setting, Subject } from '../subject.js';

/** An sbatch script is one job. Apptainer and pyxis leave it the node's /dev/shm and limits, so only --mem caps it. */
export function slurmSubjects(file: string, text: string): Subject[] {
  const start = /^#SBATCH\b|\bsrun\b[^#]{0,400}--container-image/m.exec(text);
  if (!start) return [];
  const lineAt = lineFinder(text);
  const setting = (pattern: RegExp, read: (written: string) => string | undefined): Setting | undefined => {
    const found = pattern.exec(text);
    return found ? { file, line: lineAt(found.index), text: read(found[1] ?? '') } : undefined;
  };
  const place = { file, line: lineAt(start.index) };
  return [
    {
      ...place,
      format: 'slurm',
      name: /^#SBATCH +(?:--job-name[= ]|-J *)["']?([\w.-]+)/m.exec(text)?.[1] ?? basename(file),
      image: /(?:--container-image[= ]|docker:\/\/)["']?([^\s"']+)/.exec(text)?.[1] ?? '',
      command: text.replace(/^\s*#.*/gm, ''),
      gpus: /--gpus|--gres[= ]gpu/.test(text),
      otherShm: { ...place, what: "the node's /dev/shm" },
      // Slurm's unit, where none is given, is the MiB.
      memory: setting(/^#SBATCH .*--mem[= ]["']?([^\s"']+)/m, (size) =>
        /^\d+([KMGT]B?)?$/i.test(size) ? size.replace(/\d$/, '$&m') : undefined,
      ),
      nofile: setting(/^[^#\n]*?\bulimit +-S?n *(\S+)/m, (count) => (/^\d+$/.test(count) ? count : undefined)),
      findings: [],
    },
  ];
}
