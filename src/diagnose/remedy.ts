import { formatCount, formatSize, UNLIMITED } from '../base/units.js';
import type { Amounts, Job, LimitName, Platform } from '../config/job.js';
import { isCluster, MOST_OPEN_FILES } from '../config/job.js';
import type { Plan } from '../sizing/plan.js';
import { GUESSED_SHM, recommendedLimit } from '../sizing/recommend.js';
import { CLONE_FIX, ONE_TENSOR_FIX } from '../sizing/resource.js';
import { raiseMapLimit } from '../sizing/resources/maps.js';
import { MORE_RAM } from '../sizing/resources/memory.js';
import { RAISE_ENGINE_NOFILE } from '../sizing/resources/nofile.js';
import { PODMAN_PIDS } from '../sizing/resources/pids.js';
import { SHARED_SHM_FIX } from '../sizing/resources/shm.js';
import { configValue, limitWords } from '../sizing/resources.js';
import type { CauseName } from './cause.js';

/** Whatever is known besides the log. Every part is optional. */
export interface Circumstances {
  job?: Job | undefined;
  plan?: Plan | undefined;
  /** Where it ran, if that is known from more than the config. */
  platform?: Platform | undefined;
  /** The limits that the job ran under. */
  limits?: Amounts | undefined;
  /** The machine's RAM. */
  ram?: number | undefined;
  /** Its /dev/shm was the host's, or another container's. */
  sharesShm?: boolean | undefined;
  /** What the user has done already, and so must not be told to do. */
  history?: History | undefined;
}

interface History {
  /** There is a record to learn from. */
  recorded: boolean;
  /** The command that wrote the config just before the run. */
  sizedBy?: 'measure' | 'report' | undefined;
  /** The config has been corrected from this run. */
  corrected?: boolean | undefined;
}

interface Remedy {
  summary: string;
  /** A command whose output says whether this was the cause. */
  settle: string;
  fix(circumstances: Circumstances): string;
}

const MEASURE = 'trainrun measure --write finds what the job really needs';

export const OUTGROWN_AGAIN =
  'the config was corrected from the run before, and the job outgrew it again: look in the curve for something that grows without end';

export const REMEDIES: Record<CauseName, Remedy> = {
  shm: {
    summary: '/dev/shm ran out',
    settle: 'run df -h /dev/shm in the container while the job runs',
    fix: (known) => lines(shmFix(known), guardLine(known.job)),
  },
  nccl_shm: {
    summary: 'NCCL could not get its buffers in /dev/shm',
    settle: 'run again with NCCL_DEBUG=WARN',
    fix: shmFix,
  },
  nofile: {
    summary: 'a process ran out of open files',
    settle: 'run ulimit -n in the container',
    fix(known) {
      const { job, plan, limits, history } = known;
      const had = limits?.nofile ?? job?.limits.nofile ?? 0;
      const value = Math.min(
        job?.host.nofile_max ?? MOST_OPEN_FILES,
        recommendedLimit('nofile', plan?.limits.nofile ?? { need: 0 }, had),
      );
      const change =
        isCluster(platformOf(known)) && limits?.nofile !== undefined && had < (plan?.limits.nofile.grant ?? 0)
          ? `the node allows no more than ${formatCount(had)}, which only the cluster's administrator can raise`
          : value > had
            ? setLimit(known, 'nofile', value)
            : `--ulimit nofile is at its highest here: ${RAISE_ENGINE_NOFILE}`;
      return lines(
        change,
        needLine(plan?.limits.nofile.need, had, formatCount, history),
        `if it dies late in an epoch, ${CLONE_FIX}; if at once, ${ONE_TENSOR_FIX}`,
        guardLine(job),
      );
    },
  },
  max_map_count: {
    summary: 'a process ran out of memory maps (vm.max_map_count), not out of memory',
    settle: 'run wc -l /proc/PID/maps, and compare that with sysctl vm.max_map_count',
    fix: ({ job, plan, limits, platform }) =>
      lines(
        CLONE_FIX,
        `or ${raiseMapLimit(Math.max(plan?.limits.maps.need ?? 0, limits?.maps ?? 0), platformOf({ job, platform }))}`,
        'the file_system strategy does not help',
        guardLine(job),
      ),
  },
  oom: {
    summary: 'RAM ran out',
    settle: 'run dmesg | grep -i oom on the host',
    fix(known) {
      const { job, plan, limits, history } = known;
      const platform = platformOf(known);
      const had = limits ? limits.memory : job?.limits.memory;
      const need = plan?.limits.memory.need;
      const less = 'or use fewer workers (trainrun fit --memory): pages in /dev/shm count as RAM';
      if (limits && had === undefined)
        return lines(
          `${isCluster(platform) ? 'the job had no memory' : 'the container had no --memory'} limit, so the machine ran out: ${MORE_RAM[platform ?? 'linux']}`,
          less,
        );
      if (had === undefined && need === undefined)
        return lines(
          "raise --memory, or the RAM of the machine, of Docker Desktop's VM or of the Slurm job (--mem)",
          less,
        );
      const value = recommendedLimit('memory', plan?.limits.memory ?? { need: 0 }, had);
      return lines(setLimit(known, 'memory', value), needLine(need, had ?? 0, formatSize, history), less);
    },
  },
  pinned: {
    summary: 'host RAM could not be pinned',
    settle: 'run again with pin_memory=False',
    fix: ({ plan }) =>
      lines(
        'use pin_memory=False or fewer workers, and keep no pinned batches; WSL2 pins little, and memlock does not help',
        plan?.limits.pinned.need ? `the plan pins ${formatSize(plan.limits.pinned.need)}` : '',
      ),
  },
  memlock: {
    summary: 'the limit on locked memory is too low',
    settle: 'run ulimit -l in the container',
    fix: (known) => `use ${limitWords(platformOf(known), 'memlock', UNLIMITED)}; in trainrun.yaml, rdma: true`,
  },
  pids: {
    summary: 'the limit on processes and threads was reached',
    settle: 'run cat /sys/fs/cgroup/pids.max and ulimit -u in the container',
    fix(known) {
      const { job, plan, limits } = known;
      const value = recommendedLimit(
        'pids',
        plan?.limits.pids ?? { need: PODMAN_PIDS },
        limits?.pids ?? job?.limits.pids,
      );
      return lines(setLimit(known, 'pids', value), 'or use fewer workers, and set OMP_NUM_THREADS');
    },
  },
  seccomp: {
    summary: "an old engine's seccomp profile blocks the way that this image starts threads (clone3)",
    settle: 'run docker version: engines before 20.10.10 have this fault',
    fix: () => 'upgrade Docker to 20.10.10 or later, with its runc and libseccomp. A higher pids limit does not help',
  },
  config: {
    summary: "the container's settings are wrong",
    settle: 'run trainrun check',
    fix: () => 'run trainrun check',
  },
  not_limits: {
    summary: "the container's limits were not the cause",
    settle: 'run the job alone, and read what it prints first',
    fix: () => "read the job's last lines",
  },
};

function platformOf({ platform, job }: Circumstances): Platform | undefined {
  return platform ?? job?.host.platform ?? (isCluster(job?.runtime) ? job.runtime : undefined);
}

function shmFix(known: Circumstances): string {
  const { job, plan, limits, sharesShm = job?.ipc === 'host', history } = known;
  if (platformOf(known) === 'slurm')
    return "Slurm does not size /dev/shm, which is the node's or half of its RAM, and counts against --mem: look for what other jobs left there, or see trainrun fit";
  if (sharesShm && platformOf(known) !== 'kubernetes') return SHARED_SHM_FIX;
  const had = limits?.shm ?? job?.limits.shm ?? 0;
  const need = plan?.limits.shm.need;
  const size = recommendedLimit('shm', plan?.limits.shm ?? { need: 0, grant: GUESSED_SHM }, had);
  return lines(
    setLimit(known, 'shm', size),
    needLine(need, had, formatSize, history),
    'it takes a new container; if the size cannot change, see trainrun fit',
  );
}

/** Without a config, that workers' batches were the cause is only the usual case. */
function guardLine(job: Job | undefined): string {
  if (job?.guard)
    return "under the guard, workers' batches are not the cause: check with trainrun verify that it is active, and look at what the script shares or opens itself";
  if (job && !job.loaders.some(({ num_workers }) => num_workers > 0)) return '';
  const how = job ? 'add guard: true' : 'trainrun emit guard -o trainrun_guard.py, then import trainrun_guard';
  return `if it was a DataLoader's batches, the guard ends this under any limits: ${how}`;
}

function setLimit(known: Circumstances, name: LimitName, value: number): string {
  return `use ${limitWords(platformOf(known), name, value)}; in trainrun.yaml, limits: { ${name}: ${configValue(name, value)} }`;
}

function needLine(
  need: number | undefined,
  had: number,
  format: (amount: number) => string,
  history: History | undefined,
): string {
  if (need === undefined) return `that figure is a guess: ${MEASURE}`;
  if (history?.corrected) return 'the config has been corrected from this run';
  const correct =
    history?.sizedBy === 'report'
      ? OUTGROWN_AGAIN
      : history?.recorded
        ? 'trainrun report --write corrects it from this run'
        : MEASURE;
  if (need <= had) return `the config accounts for only ${format(need)}: ${correct}`;
  return `by its config, the job needs ${format(need)}`;
}

function lines(...parts: string[]): string {
  return parts.filter(Boolean).join('\n');
}
