import type { Edit } from '../base/edits.js';
import { type Finding, failure, TrainrunError } from '../base/finding.js';
import type { LimitName } from '../config/job.js';

export interface Place {
  file: string;
  line: number;
}

export interface Setting extends Place {
  /** With variables filled in. undefined where it cannot be known. */
  text: string | undefined;
}

export type Format = 'compose' | 'kubernetes' | 'devcontainer' | 'script' | 'workflow' | 'slurm';

/**
 * What a container is for, as far as can be seen. job: the config describes it. trains: it plainly trains with PyTorch.
 * ml: it may. serves: it runs a model, and does not train. other: it is known for something else.
 */
export type Purpose = 'job' | 'trains' | 'ml' | 'serves' | 'unknown' | 'other';

export interface Evidence {
  purpose: Purpose;
  /** Completes "it was chosen because". */
  why: string;
}

/** Values to set; null takes a setting out. */
export type Repair = Partial<Record<LimitName | 'request' | 'stack', number | null>> & { sysctl?: null };

export type Audit = Finding & { repair?: Repair | undefined };

/** One container as some file describes it, in the terms that the rules share. */
export interface Subject extends Place {
  format: Format;
  name: string;
  /** The Job, Deployment or Make target that it belongs to. */
  owner?: string | undefined;
  image: string;
  command: string;
  gpus: boolean;
  /** Where its image is built from, by paths like `file`. */
  build?: { context: string; dockerfile: string; target?: string | undefined } | undefined;
  /** What its kind of object says of its purpose. */
  byKind?: Evidence | undefined;
  /** Another file completes it, so what it lacks is no fault. */
  partial?: boolean | undefined;
  /** The size of its own /dev/shm. */
  shm?: Setting | undefined;
  /** Its /dev/shm is not sized here: it is the host's, another container's, or a tmpfs with no size. */
  otherShm?: (Place & { what: string; isIpc?: boolean }) | undefined;
  /** Its /dev/shm is an emptyDir that is not in memory. */
  diskShm?: Place | undefined;
  /** Where its /dev/shm is set, if that is not in the container itself. */
  shmAdvice?: string | undefined;
  /** Its IPC mode is a variable, so its /dev/shm may be the host's. */
  unknownIpc?: Place | undefined;
  /** A shm_size under build. */
  buildShm?: Setting | undefined;
  /** A shm_size that Swarm will ignore. It is a guess where only the file's name speaks of Swarm. */
  swarmShm?: (Setting & { isGuess: boolean }) | undefined;
  nofile?: Setting | undefined;
  nofileHard?: Setting | undefined;
  memlock?: Setting | undefined;
  stack?: Setting | undefined;
  memory?: Setting | undefined;
  /** Memory and swap together. */
  swap?: Setting | undefined;
  request?: Setting | undefined;
  pids?: Setting | undefined;
  mapsSysctl?: Place | undefined;
  /** Some of its flags come from where we cannot look, so what seems absent may not be. */
  hidden?: string | undefined;
  /** What was wrong in the reading of it. */
  findings: Finding[];
  /** Absent for formats that are not edited. What it shares with `alike`, and with no others, may be edited too. */
  fixEdits?: ((repair: Repair, alike: Subject[]) => FileEdits) | undefined;
}

export type FileEdits = [file: string, edits: Edit[]][];

/** What one file, or one Compose project, holds. */
export interface Reading {
  subjects: Subject[];
  /** Objects that name an image, and are of a kind that is not read. */
  unread?: (Place & { kind: string })[];
  /** The one service that a dev container's Compose files are read for. */
  service?: string;
}

/** A file's text, which may be ahead of what is on the disk. undefined if there is no such file. */
export type ReadFile = (path: string) => string | undefined;

export function at({ file, line }: Place, finding: Finding, repair?: Repair): Audit {
  return { ...finding, file, line, repair };
}

/** For what is only looked into on the way: a file that cannot be read has nothing to tell. */
export function unlessUnreadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (caught) {
    if (caught instanceof TrainrunError) return undefined;
    throw caught;
  }
}

export function textOrFailure(file: string, read: ReadFile): string {
  const text = read(file);
  if (text === undefined) throw failure('file', `there is no file ${file}`, 'check the path');
  return text;
}
