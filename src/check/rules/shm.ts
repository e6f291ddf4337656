import { formatSize, MiB } from '../../base/units.js';
import type { Plan } from '../../sizing/plan.js';
import { GUESSED_SHM, recommendedLimit } from '../../sizing/recommend.js';
import { quantityOf, spell } from '../quantities.js';
import type { Setting, Subject } from '../subject.js';
import { bytesOf, DEFAULT_SHM, hiddenIn, problem, type Rule, sized, unknown } from './rule.js';

export const shm: Rule = (subject, needs) => {
  if (subject.otherShm) {
    const beside = `the shm size does nothing beside ${subject.otherShm.what}${subject.otherShm.isIpc ? ', and Podman refuses to start' : ''}`;
    return [subject.shm && problem(subject, subject.shm, 'warning', 'shm_ignored', beside, { shm: null })];
  }
  const wanted = shmWanted(subject, needs);
  const need = needs?.shm.need;
  const needed =
    need === undefined ? 'too little for a DataLoader with workers' : `and the job needs ${formatSize(need)}`;
  if (subject.shm) return [sized(subject, subject.shm, 'shm', need ?? DEFAULT_SHM + 1, wanted, needed)];
  const enough = need !== undefined && need <= DEFAULT_SHM;
  const asMeant = ({ text = '' }: Setting): number => {
    const { meant = 0 } = quantityOf(text, subject.format);
    return meant >= (need ?? DEFAULT_SHM + 1) ? meant : wanted;
  };
  if (subject.swarmShm) {
    const size = asMeant(subject.swarmShm);
    const message = 'Swarm ignores shm_size, so /dev/shm is 64 MiB';
    const { isGuess } = subject.swarmShm;
    const found = problem(subject, subject.swarmShm, enough || isGuess ? 'warning' : 'error', 'shm_swarm', message, {
      shm: size,
    });
    const fix = `${isGuess ? 'if this file is for Swarm, ' : ''}mount a volume of type tmpfs at /dev/shm, with tmpfs.size: ${size}`;
    return [{ ...found, fix, repair: isGuess ? undefined : found.repair }];
  }
  if (enough || subject.partial) return [];
  if (subject.diskShm) {
    const message = '/dev/shm is an emptyDir on the disk, so batches are written out and may get the pod evicted';
    const found = problem(subject, subject.diskShm, needs ? 'error' : 'warning', 'shm', message, { shm: wanted });
    return [{ ...found, fix: 'give the emptyDir medium: Memory', repair: needs && found.repair }];
  }
  if (subject.hidden) return [hiddenIn(subject, '/dev/shm')];
  if (subject.unknownIpc) return [unknown(subject.unknownIpc, 'the IPC mode')];
  if (subject.buildShm) {
    const message = `shm_size under build applies only while building. The job gets 64 MiB, ${needed}`;
    return [
      problem(subject, subject.buildShm, 'error', 'shm_under_build', message, { shm: asMeant(subject.buildShm) }),
    ];
  }
  const absent =
    subject.format === 'kubernetes' ? 'has no memory-backed /dev/shm, so it gets' : 'has no shm size, so /dev/shm is';
  return [problem(subject, subject, 'error', 'shm', `${subject.name} ${absent} 64 MiB, ${needed}`, { shm: wanted })];
};

export const shmAboveMemory: Rule = (subject, needs) => {
  const [size, limit] = [bytesOf(subject, subject.shm), bytesOf(subject, subject.memory)];
  if (subject.format !== 'kubernetes' || !subject.shm || size === undefined || limit === undefined || size <= limit)
    return [];
  if (needs && limit < needs.memory.need) return []; // The limit is the fault, and has its own finding.
  const message = `sizeLimit ${formatSize(size)} is above the memory limit of ${formatSize(limit)}, which /dev/shm counts against: the pod is killed before it fills`;
  const found = problem(subject, subject.shm, needs ? 'error' : 'warning', 'shm_above_memory', message, {});
  // Which of the two figures is the wrong one, only their owner knows.
  const fix = `lower sizeLimit to ${spell(limit, 'kubernetes')} or less, or raise the memory limit`;
  return [{ ...found, fix, repair: undefined }];
};

/** In a pod, no more than its memory limit where that limit is enough. */
function shmWanted(subject: Subject, needs: Plan['limits'] | undefined): number {
  const recommended = needs ? recommendedLimit('shm', needs.shm) : GUESSED_SHM;
  const limit = subject.format === 'kubernetes' ? bytesOf(subject, subject.memory) : undefined;
  if (limit === undefined || limit <= Math.max(DEFAULT_SHM, needs?.shm.need ?? 0)) return recommended;
  return Math.min(recommended, Math.floor(limit / MiB) * MiB);
}
