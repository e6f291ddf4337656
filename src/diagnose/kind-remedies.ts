import type { CauseKind } from './cause.js';
import { type FixPlatform, fixPlatformOf, type Whereabouts } from './platform.js';
import { lines, type Remedy } from './remedy.js';

export const TIME_LIMIT_FIX =
  'ask for longer (slurm.time, which is --time), or save checkpoints and resume from the last';

/** Docker's words stand for Compose's and Desktop's, and for those of a platform that is not known. */
function byPlatform(words: { docker: string } & Partial<Record<FixPlatform, string>>): (known: Whereabouts) => string {
  return (known) => words[fixPlatformOf(known) ?? 'docker'] ?? words.docker;
}

const giveGpus = byPlatform({
  docker: 'add --gpus all',
  compose: 'add gpus: all to the service',
  kubernetes: 'ask for nvidia.com/gpu under resources.limits; some clusters also need runtimeClassName: nvidia',
  slurm: 'ask for --gpus-per-node, and give Apptainer --nv',
  desktop: 'add --gpus all; Desktop passes GPUs only through WSL 2, and none on a Mac',
  hosted: "choose a machine with a GPU in the service's settings",
});

const findSpace = byPlatform({
  docker: 'free it (docker system df shows what Docker holds), or mount a larger one for caches, checkpoints and /tmp',
  kubernetes: 'mount a volume for caches, checkpoints and /tmp, or raise ephemeral-storage under resources',
  slurm: 'point HF_HOME, TORCH_HOME, TMPDIR and the checkpoints at scratch space',
  desktop: "free it, or enlarge Desktop's virtual disk (Settings, Resources)",
  hosted: 'keep fewer checkpoints, clear the caches, or choose a larger volume',
});

const allowWrites = byPlatform({
  docker: "or run as the folder's owner (--user), on a mount without :ro",
  compose: "or run as the folder's owner (user:), on a volume without :ro",
  kubernetes: 'or mount an emptyDir there; securityContext.fsGroup makes a volume writable',
  slurm: "or bind a folder of your own there: Apptainer's image is read-only",
  hosted: '',
});

const addLibrary = byPlatform({
  docker: 'add its package to the image; apt-file search NAME finds it',
  hosted: 'install its package with apt-get or conda',
});

const passNetwork = byPlatform({
  docker: 'across machines, give the containers --network host',
  compose: 'across machines, give the services network_mode: host',
  kubernetes: 'the pods need a headless Service, and no NetworkPolicy between them',
  slurm: '',
  hosted: '',
});

export const KIND_REMEDIES: Record<CauseKind, Remedy> = {
  gpu_missing: {
    summary: 'the job has no GPU',
    settle: 'run nvidia-smi -L where the job runs',
    fix: (known) =>
      lines(
        `${giveGpus(known)}${known.job ? '; in trainrun.yaml, gpus: 1' : ''}`,
        'nvidia-smi -L, run beside the job, lists the GPUs that it has',
      ),
  },
  gpu_driver: {
    summary: "the host's GPU driver does not suit the image",
    settle: 'run nvidia-smi on the host',
    fix: () =>
      "run nvidia-smi on the host: it must work, and its CUDA version must be at least the image's. Use an image with an older CUDA, or have the driver updated",
  },
  gpu_lost: {
    summary: 'a GPU was lost, or failed, while the job ran',
    settle: 'run nvidia-smi on the host',
    fix: () =>
      'run nvidia-smi and dmesg | grep -i xid on the host. If the GPU is gone there too, it needs a reset or a reboot; then resume from the last checkpoint',
  },
  gpu_arch: {
    summary: 'the image was not built for this GPU',
    settle: 'run nvidia-smi --query-gpu=compute_cap --format=csv',
    fix: () =>
      lines(
        "compare nvidia-smi --query-gpu=compute_cap --format=csv with python -c 'import torch; print(torch.cuda.get_arch_list())'",
        'use an image that has the card, and build extensions with it in TORCH_CUDA_ARCH_LIST',
      ),
  },
  permission: {
    summary: "the job's user cannot write, or read, a path",
    settle: 'run id, and ls -ld on the path, in the container',
    fix: (known) =>
      lines('for a cache, point HOME, or HF_HOME and its kin, at a folder that can be written', allowWrites(known)),
  },
  missing_library: {
    summary: 'the image lacks a system library',
    settle: 'run ldconfig -p in the container',
    fix: addLibrary,
  },
  cpu: {
    summary: 'the loader has far more workers than the job has cores, which can stall it or use up its RAM',
    settle: 'run nproc in the container',
    fix: () =>
      "lower num_workers: os.cpu_count() counts the host's cores, and len(os.sched_getaffinity(0)) the job's. trainrun tune finds the best figure",
  },
  gpu_memory: {
    summary: "the GPU's own memory ran out, which no container limit affects",
    settle: 'run nvidia-smi, and look for other users of the GPU',
    fix: () => 'use a smaller batch with gradient accumulation, mixed precision, or activation checkpointing',
  },
  disk: {
    summary: 'a disk is full',
    settle: 'run df -h and df -i in the container',
    fix: (known) => `find it with df -h and df -i; ${findSpace(known)}`,
  },
  time_limit: {
    summary: 'the job reached its time limit',
    settle: 'run sacct, or kubectl describe job',
    fix: byPlatform({
      docker: 'ask for longer, or save checkpoints and resume from the last',
      slurm: TIME_LIMIT_FIX,
      kubernetes: 'raise activeDeadlineSeconds, or save checkpoints and resume from the last',
    }),
  },
  cancelled: {
    summary: 'the job was stopped from outside',
    settle: "run the platform's own history: sacct, kubectl get events or docker events",
    fix: byPlatform({
      docker:
        'start it again from its last checkpoint; a closed terminal sends SIGHUP, which a detached job does not get',
      slurm: 'sacct -j JOB -o state%30 says who cancelled it',
      kubernetes: 'kubectl get events says what stopped it',
    }),
  },
  network: {
    summary: 'the ranks cannot reach each other',
    settle: 'run again with NCCL_DEBUG=INFO',
    fix: (known) =>
      lines(
        'NCCL_DEBUG=INFO shows the interface that is used; name the right one in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME, and check MASTER_ADDR and the firewall',
        passNetwork(known),
      ),
  },
};
