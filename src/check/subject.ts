import type { Edit } from '../base/edits.js';
import type { Finding } from '../base/finding.js';
import type { LimitName } from '../config/job.js';

export interface Place {
  file: string;
  line: number;
}

export interface Setting extends Place {
  /** With variables filled in. undefined where it cannot be known. */
  text: string | undefined;
}

export type Format = 'compose' | 'kubernetes' | 'devcontainer' | 'script';

/** Values to set; null takes a setting out. */
export type Repair = Partial<Record<LimitName | 'request' | 'stack', number | null>> & { sysctl?: null };

export type Audit = Finding & { repair?: Repair | undefined };

/** One container as some file describes it, in the terms that the rules share. */
export interface Subject extends Place {
  format: Format;
  name: string;
  /** The Job or Deployment that it belongs to. */
  owner?: string;
  image: string;
  command: string;
  gpus: boolean;
  /** The size of its own /dev/shm. */
  shm?: Setting | undefined;
  /** Its /dev/shm is not sized here: it is the host's, another container's, or a tmpfs with no size. */
  otherShm?: (Place & { what: string; isIpc?: boolean }) | undefined;
  /** Its IPC mode is a variable, so its /dev/shm may be the host's. */
  unknownIpc?: Place | undefined;
  /** A shm_size under build. */
  buildShm?: Place | undefined;
  /** A shm_size that Swarm will ignore. */
  swarmShm?: Setting | undefined;
  nofile?: Setting | undefined;
  nofileHard?: Setting | undefined;
  memlock?: Setting | undefined;
  stack?: Setting | undefined;
  memory?: Setting | undefined;
  request?: Setting | undefined;
  pids?: Setting | undefined;
  mapsSysctl?: Place | undefined;
  /** Some of its flags come from where we cannot look, so what seems absent may not be. */
  hidden?: string | undefined;
  /** What was wrong in the reading of it. */
  findings: Finding[];
  /** The edits for a repair, by file. Absent for formats that are not edited. */
  fixEdits?: (repair: Repair) => [file: string, edits: Edit[]][];
}

/** A file's text, which may be ahead of what is on the disk. undefined if there is no such file. */
export type ReadFile = (path: string) => string | undefined;

export function at({ file, line }: Place, finding: Finding, repair?: Repair): Audit {
  return { ...finding, file, line, repair };
}
