import { error, type Finding, info, type Severity, warning } from '../base/finding.js';
import type { FindingCode } from '../base/finding-codes.js';
import { formatCount, formatSize, GiB, MiB, UNLIMITED } from '../base/units.js';
import { quoted } from '../base/words.js';
import type { LimitName } from '../config/job.js';
import { MOST_OPEN_FILES } from '../config/job.js';
import type { Plan } from '../sizing/plan.js';
import { GUESSED_SHM, recommendedLimit } from '../sizing/recommend.js';
import { raiseMapLimit } from '../sizing/resources/maps.js';
import { titleOf } from '../sizing/resources.js';
import { adviceFor } from './advice.js';
import { quantityOf } from './quantities.js';
import { type Audit, at, type Place, type Repair, type Setting, type Subject } from './subject.js';

/** The needs are undefined where there is no trainrun.yaml. */
type Rule = (subject: Subject, needs: Plan['limits'] | undefined) => (Audit | false | undefined)[];

const DEFAULT_SHM = 64 * MiB;
const DEFAULT_NOFILE = 1024;
const shm: Rule = (subject, needs) => {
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
  if (subject.swarmShm) {
    const meant = quantityOf(subject.swarmShm.text ?? '', subject.format).meant ?? 0;
    const found = problem(
      subject,
      subject.swarmShm,
      enough ? 'warning' : 'error',
      'shm_swarm',
      'Swarm ignores shm_size, so /dev/shm is 64 MiB',
      { shm: meant >= (need ?? DEFAULT_SHM + 1) ? meant : wanted },
    );
    return [{ ...found, fix: `mount a volume of type tmpfs at /dev/shm, with tmpfs.size: ${found.repair?.shm}` }];
  }
  if (enough) return [];
  if (subject.hidden) return [hiddenIn(subject, '/dev/shm')];
  if (subject.unknownIpc) return [unknown(subject.unknownIpc, 'the IPC mode')];
  if (subject.buildShm)
    return [
      problem(
        subject,
        subject.buildShm,
        'error',
        'shm_under_build',
        `shm_size under build applies only while building. The job gets 64 MiB, ${needed}`,
        { shm: wanted },
      ),
    ];
  const absent =
    subject.format === 'kubernetes' ? 'has no memory-backed /dev/shm, so it gets' : 'has no shm size, so /dev/shm is';
  return [problem(subject, subject, 'error', 'shm', `${subject.name} ${absent} 64 MiB, ${needed}`, { shm: wanted })];
};

const memory: Rule = (subject, needs) => {
  const need = needs?.memory.need ?? 0;
  const guess = needs?.memory.terms.some((term) => term.assumed && term.kind === 'model')
    ? ' (with model_memory guessed)'
    : '';
  const wanted = recommendedLimit('memory', needs?.memory ?? { need });
  const needed = `and the job needs ${formatSize(need)}${guess}`;
  const request =
    subject.request &&
    sized(
      subject,
      subject.request,
      'request',
      need,
      Math.min(wanted, Math.max(need, bytesOf(subject, subject.memory) ?? wanted)),
      needed,
    );
  return [
    subject.memory && sized(subject, subject.memory, 'memory', need, wanted, needed),
    // A low request does not stop the job: it lets the scheduler put it where it cannot grow.
    request?.code === 'memory_request' ? { ...request, severity: 'warning' } : request,
  ];
};

const shmAboveMemory: Rule = (subject, needs) => {
  const [size, limit] = [bytesOf(subject, subject.shm), bytesOf(subject, subject.memory)];
  if (subject.format !== 'kubernetes' || !subject.shm || size === undefined || limit === undefined || size <= limit)
    return [];
  const message = `sizeLimit ${formatSize(size)} is above the memory limit of ${formatSize(limit)}, which /dev/shm counts against: the pod is killed before it fills`;
  const rest = needs ? needs.memory.need - needs.shm.need : 2 * GiB;
  return [
    problem(subject, subject.shm, 'error', 'shm_above_memory', message, {
      memory: Math.ceil((size + rest) / GiB) * GiB,
    }),
  ];
};

const nofile: Rule = (subject, needs) => {
  const need = needs?.nofile.need;
  const repair = {
    nofile: recommendedLimit('nofile', needs?.nofile ?? { need: 0 }),
  };
  const needed = need === undefined ? 'which a loader soon uses up' : `and the job needs ${formatCount(need)}`;
  const { nofile: soft, nofileHard: hard } = subject;
  if (!soft) {
    const short = (need ?? 0) > DEFAULT_NOFILE;
    if (subject.hidden) return [hiddenIn(subject, 'nofile')];
    const message = `${subject.name} sets no nofile, so under containerd 2 a process may open 1,024 files${short ? `, ${needed}` : ''}`;
    const found = problem(subject, subject, short ? 'error' : 'warning', 'nofile', message, repair);
    // Wrapping a pod's command needs a shell in its image, so that is done only for a job that must have it.
    return [
      subject.format === 'kubernetes' && !short
        ? { ...found, severity: need === undefined ? 'warning' : 'info', repair: undefined }
        : found,
    ];
  }
  if (soft.text === undefined) return [unknown(soft, 'nofile')];
  const [value, most] = [countOf(soft), countOf(hard?.text === undefined ? soft : hard)];
  const enough = value !== undefined && value >= (need ?? DEFAULT_NOFILE + 1) && value <= MOST_OPEN_FILES;
  const noLower = { nofile: enough ? Math.max(value, repair.nofile) : repair.nofile };
  if (value === undefined || most === undefined) {
    const message = 'nofile must be one whole number, or a whole soft and a whole hard one';
    return [problem(subject, soft, 'error', 'nofile_invalid', message, noLower)];
  }
  if ([value, most].some((limit) => limit === UNLIMITED || limit > MOST_OPEN_FILES)) {
    const message = 'nofile cannot be unlimited, or above 1,048,576: the container fails to start on many hosts';
    return [problem(subject, soft, 'error', 'nofile_unlimited', message, noLower)];
  }
  if (value > most)
    return [
      problem(subject, soft, 'error', 'nofile_invalid', 'the soft nofile is above the hard one', {
        nofile: Math.max(value, repair.nofile),
      }),
    ];
  return [!enough && problem(subject, soft, 'error', 'nofile', `nofile is ${formatCount(value)}, ${needed}`, repair)];
};

const memlock: Rule = (subject, needs) => {
  const need = needs?.memlock.need ?? 0;
  const value = subject.memlock ? countOf(subject.memlock) : 8 * MiB;
  if (need === 0 || subject.format === 'kubernetes' || value === UNLIMITED || (value ?? 0) >= need) return [];
  if (!subject.memlock && subject.hidden) return [hiddenIn(subject, 'memlock')];
  if (value === undefined) return [unknown(subject.memlock ?? subject, 'memlock')];
  return [
    problem(
      subject,
      subject.memlock ?? subject,
      'error',
      'memlock',
      `memlock is ${formatSize(value)}, and RDMA needs it lifted`,
      { memlock: recommendedLimit('memlock', { need }) },
    ),
  ];
};

const pids: Rule = (subject, needs) => {
  const [value = 0, need = 0] = [subject.pids && countOf(subject.pids), needs?.pids.need];
  const message = `the pids limit is ${formatCount(value)}, and the job needs ${formatCount(need)} with its threads`;
  return [
    value > 0 &&
      value < need &&
      problem(subject, subject.pids ?? subject, 'error', 'pids', message, {
        pids: recommendedLimit('pids', needs?.pids ?? { need }),
      }),
  ];
};

const stack: Rule = (subject) => [
  subject.stack &&
    countOf(subject.stack) === UNLIMITED &&
    problem(
      subject,
      subject.stack,
      'warning',
      'stack_unlimited',
      'an unlimited stack gives each thread only 2 MB, which can crash NCCL',
      { stack: 64 * MiB },
    ),
];

const sysctl: Rule = ({ mapsSysctl }, needs) => [
  mapsSysctl &&
    at(
      mapsSysctl,
      error(
        'sysctl_max_map_count',
        'vm.max_map_count belongs to the host: the container is refused',
        `remove it, and ${raiseMapLimit(needs?.maps.need ?? 0, undefined)}`,
      ),
      { sysctl: null },
    ),
];

/** Every limit has a rule, and there are others. */
const RULES: Record<LimitName, Rule> & Record<string, Rule> = {
  shm,
  memory,
  shmAboveMemory,
  nofile,
  memlock,
  pids,
  stack,
  sysctl,
};

export function audit(subject: Subject, plan: Plan | undefined): Audit[] {
  return [
    ...subject.findings,
    ...Object.values(RULES).flatMap((rule) => rule(subject, plan?.limits).filter((found) => typeof found === 'object')),
  ];
}

/** In a pod, no more than its memory limit where that limit is enough. */
function shmWanted(subject: Subject, needs: Plan['limits'] | undefined): number {
  const recommended = needs ? recommendedLimit('shm', needs.shm) : GUESSED_SHM;
  const limit = subject.format === 'kubernetes' ? bytesOf(subject, subject.memory) : undefined;
  if (limit === undefined || limit <= DEFAULT_SHM) return recommended;
  return Math.min(
    recommended,
    Math.floor((needs && limit < needs.memory.need ? recommendedLimit('memory', needs.memory) : limit) / MiB) * MiB,
  );
}

/** A size must be spelt in the platform's units, and be enough. */
function sized(
  subject: Subject,
  setting: Setting,
  key: 'shm' | 'memory' | 'request',
  need: number,
  wanted: number,
  needed: string,
): Audit | undefined {
  const title = { shm: titleOf('shm'), memory: 'the memory limit', request: 'the memory request' }[key];
  if (setting.text === undefined) return unknown(setting, title);
  const { bytes, meant = 0, bare } = quantityOf(setting.text, subject.format);
  if (key !== 'shm' && bytes === 0) return undefined; // No limit.
  if (bare && meant > 0 && meant < 4 * MiB) {
    const found = problem(
      subject,
      setting,
      'error',
      'bare_number',
      `${title} has no unit, so it is ${formatCount(meant)} bytes`,
      { [key]: wanted },
    );
    // With no need to go by, the unit of a memory limit would be a guess.
    return need > 0 || key === 'shm' ? found : { ...found, fix: 'add its unit', repair: undefined };
  }
  if (bytes === undefined || bytes < meant / 1000) {
    const platform = subject.format === 'kubernetes' ? 'Kubernetes' : 'Docker';
    const reading =
      bytes === undefined
        ? `${platform} refuses ${quoted(setting.text)}`
        : `to Kubernetes, ${setting.text} is ${bytes} bytes, since m means a thousandth`;
    return problem(subject, setting, 'error', 'wrong_unit', `${title}: ${reading}`, {
      [key]: meant >= Math.max(1, need) ? meant : wanted,
    });
  }
  // Docker takes a size of 0 for its default.
  const real = bytes || DEFAULT_SHM;
  return real < need
    ? problem(
        subject,
        setting,
        'error',
        key === 'request' ? 'memory_request' : key,
        `${title} is ${formatSize(real)}, ${needed}`,
        { [key]: wanted },
      )
    : undefined;
}

function problem(
  subject: Subject,
  place: Place,
  severity: Severity,
  code: FindingCode,
  message: string,
  repair: Repair,
): Audit {
  const make = { error, warning, info }[severity];
  return at(place, make(code, message, adviceFor(repair, subject.format)), repair);
}

function hiddenIn(subject: Subject, what: string): Finding | undefined {
  return /trainrun\s+emit\s+flags/.test(subject.hidden ?? '')
    ? undefined
    : unknown(subject, what, `it may be set by ${subject.hidden}`);
}

function unknown(place: Place, what: string, why = 'it comes from a variable or a command'): Finding {
  return at(
    place,
    warning(
      'unknown_value',
      `cannot know ${what}: ${why}`,
      'give the variable a default, or check the running container with trainrun verify',
    ),
  );
}

function bytesOf({ format }: Subject, setting: Setting | undefined): number | undefined {
  const bytes = setting?.text === undefined ? undefined : quantityOf(setting.text, format).bytes;
  return bytes !== undefined && bytes >= MiB ? bytes : undefined;
}

function countOf({ text }: Setting): number | undefined {
  if (text === 'unlimited') return UNLIMITED;
  return text !== undefined && /^(-1|\d+)$/.test(text) ? Number(text) : undefined;
}
