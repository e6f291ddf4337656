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
      memory:
        setting(/^#SBATCH .*--mem[= ]["']?([^\s"']+)/m, (size) => times(size, 1)) ??
        setting(/^#SBATCH .*--mem-per-cpu[= ]["']?([^\s"']+)/m, (size) => times(size, coresOnANode(text))),
      nofile: setting(/^[^#\n]*?\bulimit +-S?n *(\S+)/m, (count) => (/^\d+$/.test(count) ? count : undefined)),
      findings: [],
    },
  ];
}

/** Slurm's unit, where none is given, is the MiB. */
function times(size: string, count: number | undefined): string | undefined {
  const [, number, unit = 'm'] = /^(\d+)([KMGT]B?)?$/i.exec(size) ?? [];
  return number && count ? `${Number(number) * count}${unit}` : undefined;
}

/** undefined where Slurm is left to choose. */
function coresOnANode(text: string): number | undefined {
  const count = (flags: string): number | undefined =>
    Number(new RegExp(`^#SBATCH (?:.* )?(?:${flags})[= ]*(\\d+)`, 'm').exec(text)?.[1]) || undefined;
  const [cores, tasks = 1] = [count('--cpus-per-task|-c'), count('--ntasks|-n')];
  const tasksOnANode = count('--ntasks-per-node') ?? (tasks === 1 || count('--nodes|-N') === 1 ? tasks : undefined);
  return cores && tasksOnANode && cores * tasksOnANode;
}
