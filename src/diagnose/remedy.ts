import { formatCount, formatSize, kubernetesSize, UNLIMITED } from '../base/units.js';
import type { Amounts, Job, LimitName } from '../config/job.js';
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
import { type FixPlatform, fixPlatformOf, hostOf, type Whereabouts } from './platform.js';

/** Whatever is known besides the log. Every part is optional. */
export interface Circumstances extends Whereabouts {
  plan?: Plan | undefined;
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

export interface Remedy {
  summary: string;
  /** A command whose output says whether this was the cause. */
  settle: string;
  /** Where that command is of no use. */
  settleOn?: Partial<Record<FixPlatform, string>>;
  fix(circumstances: Circumstances): string;
}

const MEASURE = 'trainrun measure --write finds what the job really needs';

const NO_FLAGS = 'the service sets this limit, and has no setting for it';

/** With no figure to go by. */
const RAISE_MEMORY = {
  docker: 'raise --memory if it is set, or else use a machine with more RAM',
  compose: 'raise mem_limit if it is set, or else use a machine with more RAM',
  desktop: 'raise --memory',
  kubernetes: "raise the pod's resources.limits.memory, and its request with it",
  slurm: 'ask for more with --mem; sacct -j JOB -o maxrss,reqmem shows what it used',
};

const ELSEWHERE: Record<LimitName, string> = {
  shm: 'in Compose it is shm_size, and on Kubernetes a Memory emptyDir; a hosted notebook cannot change it',
  memory: "on Kubernetes it is the pod's memory limit, under Slurm --mem, and on Docker Desktop or WSL the VM's memory",
  nofile: 'in Compose it is ulimits, and on Kubernetes or Slurm ulimit -Sn before the command',
  memlock: 'in Compose it is ulimits, on Kubernetes IPC_LOCK, and under Slurm ulimit -Sl',
  pids: "in Compose it is pids_limit, on Kubernetes the kubelet's podPidsLimit, and under Slurm ulimit -Su",
};

export const OUTGROWN_AGAIN =
  'the config was corrected from the run before, and the job outgrew it again: look in the curve for something that grows without end';

export const REMEDIES: Record<CauseName, Remedy> = {
  shm: {
    summary: '/dev/shm ran out',
    settle: 'run df -h /dev/shm in the container while the job runs',
    fix: (known) => lines(shmFix(known), guardLine(known.job), otherPlatforms(known, 'shm')),
  },
  nccl_shm: {
    summary: 'NCCL could not get its buffers in /dev/shm',
    settle: 'run again with NCCL_DEBUG=WARN',
    fix: (known) =>
      fixPlatformOf(known) === 'hosted'
        ? `${NO_FLAGS}: NCCL_SHM_DISABLE=1 does without, more slowly`
        : lines(shmFix(known), otherPlatforms(known, 'shm')),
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
        isCluster(fixPlatformOf(known)) && limits?.nofile !== undefined && had < (plan?.limits.nofile.grant ?? 0)
          ? `the node allows no more than ${formatCount(had)}, which only the cluster's administrator can raise`
          : value > had
            ? setLimit(known, 'nofile', value)
            : `--ulimit nofile is at its highest here: ${RAISE_ENGINE_NOFILE}`;
      return lines(
        change,
        needLine(plan?.limits.nofile.need, had, formatCount, history),
        `if it dies late in an epoch, ${CLONE_FIX}; if at once, ${ONE_TENSOR_FIX}`,
        guardLine(job),
        otherPlatforms(known, 'nofile'),
      );
    },
  },
  max_map_count: {
    summary: 'a process ran out of memory maps (vm.max_map_count), not out of memory',
    settle: 'run wc -l /proc/PID/maps, and compare that with sysctl vm.max_map_count',
    fix(known) {
      const { job, plan, limits } = known;
      const platform = fixPlatformOf(known);
      const host = hostOf(known) ?? (platform === 'desktop' ? 'desktop-windows' : undefined);
      const raise = `or ${raiseMapLimit(Math.max(plan?.limits.maps.need ?? 0, limits?.maps ?? 0), host)}`;
      return lines(
        CLONE_FIX,
        platform === 'hosted' ? '' : raise,
        'the file_system strategy does not help',
        guardLine(job),
      );
    },
  },
  oom: {
    summary: 'RAM ran out',
    settle: 'run dmesg | grep -i oom on the host',
    settleOn: {
      kubernetes: 'run kubectl describe pod, and look for OOMKilled',
      slurm: 'run sacct -j JOB -o state%20,maxrss,reqmem',
      desktop: 'run docker inspect -f {{.State.OOMKilled}} NAME',
      hosted: "run it again, and watch the service's graph of RAM",
    },
    fix(known) {
      const { job, plan, limits, history } = known;
      const platform = fixPlatformOf(known);
      const had = limits ? limits.memory : job?.limits.memory;
      const need = plan?.limits.memory.need;
      const less = 'or use fewer workers (trainrun fit --memory): pages in /dev/shm count as RAM';
      if (platform === 'hosted') return lines('choose a machine with more RAM', less);
      if (limits && had === undefined)
        return lines(
          `${isCluster(platform) ? 'the job had no memory' : 'the container had no --memory'} limit, so the machine ran out: ${moreRam(known)}`,
          less,
        );
      if (had === undefined && platform === 'desktop') return lines(moreRam(known), less);
      if (had === undefined && need === undefined)
        return lines(RAISE_MEMORY[platform ?? 'docker'], less, otherPlatforms(known, 'memory'));
      const value = recommendedLimit('memory', plan?.limits.memory ?? { need: 0 }, had);
      return lines(
        setLimit(known, 'memory', value),
        needLine(need, had ?? 0, formatSize, history),
        platform === 'desktop' ? `and ${moreRam(known)}` : '',
        less,
      );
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
    fix: (known) =>
      fixPlatformOf(known) === 'hosted'
        ? `${NO_FLAGS}: NCCL_IB_DISABLE=1 does without RDMA`
        : lines(
            `use ${wordsFor(known, 'memlock', UNLIMITED)}${known.job ? '; in trainrun.yaml, rdma: true' : ''}`,
            otherPlatforms(known, 'memlock'),
          ),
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
      const fewer =
        'use fewer workers, and set OMP_NUM_THREADS: each library starts a thread for every core of the host';
      if (fixPlatformOf(known) === 'hosted') return fewer;
      const isCgroups = limits?.pids !== undefined || fixPlatformOf(known) === 'slurm';
      const nproc = isCgroups
        ? ''
        : "if ulimit -u is low, raise that: it counts all of the user's threads on the machine";
      return lines(setLimit(known, 'pids', value), nproc, `or ${fewer}`, otherPlatforms(known, 'pids'));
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

function shmFix(known: Circumstances): string {
  const { job, plan, limits, sharesShm = job?.ipc === 'host', history } = known;
  const platform = fixPlatformOf(known);
  if (platform === 'hosted')
    return `${NO_FLAGS}: trainrun fit --shm SIZE finds loader settings that fit what df -h /dev/shm shows`;
  if (platform === 'slurm')
    return "Slurm does not size /dev/shm, which is the node's or half of its RAM, and counts against --mem: look for what other jobs left there, or see trainrun fit";
  if (sharesShm && platform !== 'kubernetes') return SHARED_SHM_FIX;
  const had = limits?.shm ?? job?.limits.shm ?? 0;
  const need = plan?.limits.shm.need;
  const size = recommendedLimit('shm', plan?.limits.shm ?? { need: 0, grant: GUESSED_SHM }, had);
  return lines(
    setLimit(known, 'shm', size),
    needLine(need, had, formatSize, history),
    platform === 'desktop' ? `it counts against the VM's RAM; if that is short, ${moreRam(known)}` : '',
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
  if (fixPlatformOf(known) === 'hosted')
    return `lift the soft limit at the top of the script: resource.setrlimit(resource.RLIMIT_NOFILE, ...), as far as ulimit -Hn`;
  const inConfig =
    known.job || known.plan ? `; in trainrun.yaml, limits: { ${name}: ${configValue(name, value)} }` : '';
  return `use ${wordsFor(known, name, value)}${inConfig}`;
}

function wordsFor(known: Circumstances, name: LimitName, value: number): string {
  const platform = fixPlatformOf(known);
  // A pod that trainrun did not make may have no such volume yet.
  if (platform === 'kubernetes' && name === 'shm' && !known.job)
    return `an emptyDir with medium: Memory and sizeLimit: ${kubernetesSize(value)}, mounted at /dev/shm`;
  if (platform !== 'compose') return limitWords(isCluster(platform) ? platform : undefined, name, value);
  const key = { shm: 'shm_size', memory: 'mem_limit', pids: 'pids_limit', nofile: '', memlock: '' }[name];
  return `${key ? `${key}: ${configValue(name, value)}` : `ulimits: { ${name}: ${value} }`} in the service`;
}

function moreRam(known: Circumstances): string {
  const host = hostOf(known);
  if (host || fixPlatformOf(known) !== 'desktop') return MORE_RAM[host ?? 'linux'];
  return `${MORE_RAM['desktop-mac']}, or on Windows ${MORE_RAM.wsl}`;
}

/** One line, where nothing says where the job ran. */
function otherPlatforms(known: Circumstances, name: LimitName): string {
  return fixPlatformOf(known) || known.limits ? '' : `${ELSEWHERE[name]}; --platform gives the whole fix`;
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

export function lines(...parts: string[]): string {
  return parts.filter(Boolean).join('\n');
}
