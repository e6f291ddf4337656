import type { CauseName, Confidence } from './cause.js';

/**
 * One kind of log line. For each line the first signature that fits wins, so narrow ones come first.
 *
 * Patterns are written in lower case with spaces, and matched with all spaces and quotes taken out of both sides.
 */
export interface Signature {
  /** Phrases, parted by |, one of which is in every such line. Only letters count, and each needs six. */
  cues: string;
  line: string;
  /** Must be in the line, or in the few before it. */
  after?: string;
  cause: CauseName;
  confidence: Confidence;
  /** The other cause that these words can have. */
  or?: CauseName | undefined;
  /**
   * An echo follows many causes and gives way to any of them. A notice is no failure by itself. An exception is
   * the script's own, and shows that the job outlived what came before it.
   */
  role?: 'echo' | 'notice' | 'exception' | undefined;
  /** These replace the cause's usual words. */
  summary?: string | undefined;
  fix?: string | undefined;
}

const NO_SPACE = '(no space left|errno 28(?!\\d)|\\(28\\))';
const NO_MEMORY = '(cannot allocate memory|errno 12(?!\\d)|\\(12\\))';
const AGAIN = '(resource temporarily unavailable|errno 11(?!\\d)|eagain)';
const NEW_THREAD =
  '(pthread_?create|thread creation|(create|start|spawn) (a )?(new )?(os )?thread|thread:|threadpoolbuild|clone3)';
const THREAD_CUES = 'pthread|thread creation|new thread|os thread|spawn thread|create thread|threadpoolbuild';
/** Pasted into Markdown, a name in angle brackets vanishes and leaves only what followed it. */
const SHARED_FILE = '(<?filename not specified|<?/?torch_\\d|</torch_|/dev/shm/|:|at /|to the right size)';
const GPU_OOM = '(cuda|hip) (runtime )?error.{0,20} out of memory|cudaerrormemoryallocation';

export const SIGNATURES: Signature[] = [
  // The engine refused, or the setting never reached it.
  {
    cues: 'rlimit',
    line: 'setting rlimit.{0,60}type 8|setrlimit.{0,20}rlimit_memlock',
    cause: 'config',
    confidence: 'certain',
    summary: 'the engine cannot grant that much locked memory (memlock)',
    fix: "drop --ulimit memlock, which only RDMA needs; or raise the engine's own LimitMEMLOCK",
  },
  {
    cues: 'rlimit',
    line: 'setting rlimit.{0,60}type 7|setrlimit.{0,20}rlimit_nofile',
    cause: 'config',
    confidence: 'certain',
    summary: 'the engine cannot grant that many open files (nofile)',
    fix: "lower --ulimit nofile to the engine's hard limit, and never ask for -1; trainrun init records that limit as host.nofile_max",
  },
  {
    cues: 'rlimit',
    line: 'error setting rlimit',
    cause: 'config',
    confidence: 'likely',
    summary: 'the engine cannot grant a ulimit',
    fix: "lower the --ulimit to the engine's hard limit",
  },
  {
    cues: 'shmsize',
    line: 'cannot set shm_?size',
    cause: 'config',
    confidence: 'certain',
    summary: 'Podman refuses a shm size together with shared IPC',
    fix: 'keep one of --shm-size and --ipc=host',
  },
  {
    cues: 'max map count',
    line: 'vm.max_map_count.{0,30}(not (allowed|whitelisted|valid)|not in a separate kernel namespace)|forbidden sysctl.{0,5}vm.max_map',
    cause: 'config',
    confidence: 'certain',
    summary: 'vm.max_map_count belongs to the host, and no container can set it',
    fix: 'drop the --sysctl, and run sudo sysctl -w vm.max_map_count=1048576 on the host',
  },
  {
    cues: 'emptydir',
    line: 'usage of emptydir volume .{0,40}(shm|shared|mem).{0,40}exceeds',
    cause: 'config',
    confidence: 'certain',
    summary: "the pod was evicted for passing its /dev/shm volume's sizeLimit",
    fix: 'raise sizeLimit and the memory limit; trainrun check --fix sizes both',
  },
  {
    cues: 'emptydir',
    line: 'usage of emptydir volume .{0,80}exceeds',
    cause: 'config',
    confidence: 'likely',
    summary: "the pod was evicted for passing a volume's sizeLimit",
    fix: 'raise sizeLimit',
  },
  {
    cues: 'shmsize|ipc host|ulimit',
    line: '(unrecognized arguments|no such option|unknown option|exec):.{0,60}--(shm-size|ipc|ulimit)',
    cause: 'config',
    confidence: 'certain',
    summary: "a Docker flag came after the image's name, so the program got it",
    fix: "move it before the image's name",
  },
  {
    cues: 'shmsize',
    line: 'invalid (argument|size|suffix).{0,40}shm[-_]size|shm[-_]size.{0,40}invalid (size|suffix)',
    cause: 'config',
    confidence: 'certain',
    summary: 'Docker does not know that unit',
    fix: 'write the size as 8g, not 8Gi',
  },
  {
    cues: 'device driver',
    line: 'could not select device driver',
    cause: 'config',
    confidence: 'certain',
    summary: 'the engine has no GPU runtime',
    fix: 'install the NVIDIA Container Toolkit and restart the engine',
  },
  {
    cues: 'memory limit',
    line: 'minimum memory limit allowed',
    cause: 'config',
    confidence: 'certain',
    summary: 'the memory limit has no unit, so it means bytes',
    fix: 'write it as --memory=8g',
  },

  // Words that look like a limit and are not.
  {
    cues: 'shared memory|shared data|hardware limit',
    line: 'out of resources?:? shared memory|out of resource.{0,80}hardware limit|too much shared (data|memory)|shared memory.{0,40}(hardware limit|per block)|dynamic shared memory',
    cause: 'not_limits',
    confidence: 'certain',
    summary: "this shared memory is a GPU kernel's on-chip memory, not /dev/shm",
    fix: 'use smaller blocks or fewer stages in the kernel',
  },
  {
    cues: 'paging file|winerror|shared file mapping',
    line: 'paging file is too small|winerror 1455|open shared file mapping',
    cause: 'not_limits',
    confidence: 'certain',
    summary: "Windows' page file ran out",
    fix: 'enlarge the page file, or use fewer workers',
  },
  {
    cues: 'too many fds',
    line: 'too many fds',
    cause: 'not_limits',
    confidence: 'certain',
    summary: 'forkserver passes at most 251 descriptors to a new process, whatever the ulimit',
    fix: "stack the dataset's tensors into one, or use fork or the file_system strategy",
  },
  {
    cues: 'inotify',
    line: 'inotify.{0,60}(limit reached|too many open files|no space)',
    cause: 'not_limits',
    confidence: 'certain',
    summary: "the host's inotify limit was reached",
    fix: 'raise fs.inotify.max_user_watches and max_user_instances on the host',
  },
  {
    cues: 'broadcast block',
    line: 'no available shared memory broadcast block',
    cause: 'not_limits',
    confidence: 'possible',
    role: 'echo',
    summary: 'a vLLM process is slow or stuck; its shared memory is not full',
    fix: 'look at what the other processes printed first',
  },
  {
    cues: 'memory object|memory file',
    line: '(unable to open|could not unlink the) shared memory (object|file).{0,140}(no such file|file exists|\\((2|17)\\))',
    cause: 'not_limits',
    confidence: 'likely',
    summary: 'a shared file was removed while it was still wanted: a clean-up race, not a limit',
    fix: "use the file_descriptor sharing strategy; under Slurm or ssh, check that logind's RemoveIPC is off",
  },
  {
    cues: 'memory object',
    line: 'unable to open shared memory object.{0,140}(permission denied|read-only|\\((13|30)\\))',
    cause: 'config',
    confidence: 'likely',
    summary: '/dev/shm cannot be written',
    fix: 'give the container a /dev/shm of its own, with --shm-size and no mount over it',
  },

  // Descriptors.
  {
    cues: 'open files',
    line: 'too many open files in system',
    cause: 'nofile',
    confidence: 'likely',
    summary: 'the whole machine ran out of open files',
    fix: 'raise fs.file-max on the host, and .clone() any tensors that the loop keeps',
  },
  {
    cues: 'open files|ancdata|oserror|emfile|memory object',
    line: 'too many open files|received \\d+ items of ancdata|errno 24\\]|emfile:|shared memory.{0,140}\\(24\\)',
    cause: 'nofile',
    confidence: 'certain',
  },
  { cues: 'many references', line: 'too many references', cause: 'nofile', confidence: 'likely' },

  // NCCL's part of /dev/shm.
  {
    cues: 'dev shm|fallocate|no space left',
    line: `failed to extend /dev/shm/nccl|nccl.{0,120}(shm|fallocate|shared memory).{0,120}${NO_SPACE}`,
    cause: 'nccl_shm',
    confidence: 'certain',
  },
  {
    cues: 'memory segment|fallocate',
    line: 'error while creating shared memory segment|nccl warn.{0,30}fallocate',
    cause: 'nccl_shm',
    confidence: 'likely',
  },
  {
    cues: 'memory segment',
    line: 'error while attaching to shared memory segment',
    cause: 'nccl_shm',
    confidence: 'possible',
  },

  // Mappings. The size and the file tell the map limit from a lack of memory.
  { cues: 'to mmap', line: 'you tried to mmap 0 gb', cause: 'shm', confidence: 'likely' },
  { cues: 'to mmap', line: 'you tried to mmap \\d+ gb', cause: 'oom', confidence: 'possible', or: 'shm' },
  {
    cues: 'to mmap|allocate memory',
    line: `unable to mmap \\d{1,7} bytes from file ${SHARED_FILE}.{0,80}${NO_MEMORY}`,
    cause: 'max_map_count',
    confidence: 'certain',
  },
  {
    cues: 'to mmap|allocate memory',
    line: `unable to mmap \\d{8,9} bytes from file ${SHARED_FILE}.{0,80}${NO_MEMORY}`,
    cause: 'max_map_count',
    confidence: 'likely',
  },
  {
    cues: 'to mmap|allocate memory',
    line: `unable to mmap \\d+ bytes from file ${SHARED_FILE}.{0,80}${NO_MEMORY}`,
    cause: 'oom',
    confidence: 'possible',
    or: 'max_map_count',
  },
  {
    cues: 'to mmap|allocate memory',
    line: `unable to mmap \\d{9,} bytes from file.{0,300}${NO_MEMORY}`,
    cause: 'not_limits',
    confidence: 'likely',
    summary: 'a file is too large for the kernel to map: not the limit on maps, and not /dev/shm',
    fix: 'add RAM or swap, lift any ulimit -v, or load the file in shards',
  },
  {
    cues: 'to mmap|allocate memory',
    line: `unable to mmap \\d+ bytes from file.{0,300}${NO_MEMORY}`,
    cause: 'max_map_count',
    confidence: 'possible',
    or: 'oom',
  },
  {
    cues: 'max map count',
    line: 'max_map_count.{0,30}(too low|exceeded|reached)|(exceed|increas|reach).{0,40}max_map_count',
    cause: 'max_map_count',
    confidence: 'likely',
    role: 'notice',
  },

  // /dev/shm.
  {
    cues: 'shared memory',
    line: `unable to allocate shared memory.{0,120}${NO_MEMORY}`,
    cause: 'oom',
    confidence: 'likely',
  },
  { cues: 'shared memory', line: 'unable to allocate shared memory', cause: 'shm', confidence: 'certain' },
  { cues: 'write to file', line: `unable to write to file ${SHARED_FILE}`, cause: 'shm', confidence: 'certain' },
  { cues: 'resize file', line: `unable to resize file ${SHARED_FILE}`, cause: 'shm', confidence: 'likely' },
  {
    cues: 'no space left|oserror',
    line: `(</torch_|/torch_\\d|/dev/shm|/psm_|shm_open|sem_open|shared memory).{0,140}${NO_SPACE}|${NO_SPACE}.{0,40}(/dev/shm|/psm_|/torch_\\d|/mp-)`,
    cause: 'shm',
    confidence: 'certain',
  },
  {
    cues: 'no space left|oserror',
    line: NO_SPACE,
    after: 'semlock|shared_memory.py|shm_open|_share_(fd|filename)|_new_shared',
    cause: 'shm',
    confidence: 'certain',
  },
  {
    cues: 'dev shm',
    line: 'object store is using .{1,60} instead of /dev/shm',
    cause: 'shm',
    confidence: 'certain',
    role: 'notice',
    summary: "/dev/shm is too small for Ray's object store",
    fix: "use the --shm-size that Ray's message names (limits.shm in trainrun.yaml)",
  },
  {
    cues: 'dev shm',
    line: '(exceeds|not enough|insufficient|too small|no space).{0,60}/dev/shm|/dev/shm.{0,60}(is (too small|full)|not (have )?enough|insufficient)',
    cause: 'shm',
    confidence: 'likely',
  },
  {
    cues: 'bus error|shared memory',
    line: 'unexpected bus error|killed by signal: bus error|out of shared memory|insufficient shared memory|failed to increase the shared memory pool',
    cause: 'shm',
    confidence: 'likely',
  },
  {
    cues: 'sigbus|bus error|exit code|exited with',
    line: 'sigbus|bus error|(exit code|exited with( code)?):? (-7|135)(?!\\d)',
    cause: 'shm',
    confidence: 'possible',
  },
  { cues: 'open shm', line: 'cant open shm', cause: 'shm', confidence: 'possible' },
  {
    cues: 'memory object',
    line: 'unable to open shared memory object',
    cause: 'nofile',
    confidence: 'possible',
    or: 'shm',
    role: 'echo',
  },

  // Threads: a limit answers EAGAIN, and an old seccomp profile EPERM.
  {
    cues: `${THREAD_CUES}|not permitted`,
    line: `${NEW_THREAD}.{0,80}(operation not permitted|eperm)|pthread_create\\(\\) is 1(?!\\d)|spawn new thread: res = 1(?!\\d)`,
    cause: 'seccomp',
    confidence: 'certain',
  },
  {
    cues: 'mempolicy|not permitted',
    line: '(mempolicy|mbind).{0,30}operation not permitted',
    cause: 'seccomp',
    confidence: 'likely',
    role: 'notice',
    summary: "Docker's seccomp profile blocks NUMA calls",
    fix: 'add --cap-add SYS_NICE (cap_add: [SYS_NICE])',
  },
  { cues: 'pids controller', line: 'fork rejected by pids controller', cause: 'pids', confidence: 'certain' },
  {
    cues: `${THREAD_CUES}|temporarily`,
    line: `(${NEW_THREAD}|fork).{0,80}${AGAIN}|pthread_create\\(\\) is 11|spawn new thread: res = 11|new os thread.{0,40}errno=11`,
    cause: 'pids',
    confidence: 'likely',
  },
  {
    cues: 'temporarily|blockingioerror',
    line: AGAIN,
    after: 'os.fork|fork_exec|std::system_error|omp: (system )?error|pthread',
    cause: 'pids',
    confidence: 'likely',
  },
  {
    cues: 'resources for omp|cant fork|cannot fork',
    line: 'unable to allocate necessary resources for omp thread|:can(no)?t fork',
    cause: 'pids',
    confidence: 'likely',
  },
  {
    cues: 'new thread',
    line: 'cant (start|create) new thread at interpreter shutdown',
    cause: 'not_limits',
    confidence: 'possible',
    role: 'echo',
    summary: 'a thread was started while Python was ending',
    fix: 'look at what ended it',
  },
  {
    cues: 'new thread',
    line: 'cant start new thread',
    after: 'multiprocessing/|dataloader',
    cause: 'pids',
    confidence: 'likely',
  },
  {
    cues: THREAD_CUES,
    line: 'cant start new thread|pthread_create.{0,10} failed|thread creation failed',
    cause: 'pids',
    confidence: 'possible',
    or: 'seccomp',
  },

  {
    cues: 'not permitted',
    line: 'what\\(\\): operation not permitted',
    after: 'std::system_error',
    cause: 'seccomp',
    confidence: 'likely',
  },

  // Locked memory.
  {
    cues: 'ibv reg|ibv create|register memory',
    line: `(ibv_(reg_(dmabuf_)?mr|create_(qp|cq|srq))|register memory).{0,120}${NO_MEMORY}`,
    cause: 'memlock',
    confidence: 'certain',
  },
  {
    cues: 'ibv reg|ibv create',
    line: 'ibv_(reg_(dmabuf_)?mr|create_(qp|cq|srq)).{0,100}(bad address|invalid argument|not supported)',
    cause: 'memlock',
    confidence: 'possible',
  },
  {
    cues: 'ibv reg|ibv create|register memory|register mr|allocate mr|to mlock|locked memory',
    line: 'ibv_(reg_(dmabuf_)?mr|create_(qp|cq|srq)).{0,100}fail|(failed|unable) to (register memory|mlock)|couldnt (register|allocate) mr|trying to allocate some locked memory',
    cause: 'memlock',
    confidence: 'likely',
  },
  {
    cues: 'memlock|locked memory',
    line: 'rlimit_memlock is \\d|(increas|rais|set).{0,20}(rlimit_memlock|max locked memory)|memlock limits?.{0,20}too low',
    cause: 'memlock',
    confidence: 'likely',
    role: 'notice',
  },

  // Pinned memory is host RAM, though CUDA reports it.
  {
    cues: 'host alloc|host register|malloc host|pinned',
    line: '(cuda|hip|cumem)(hostalloc|hostregister|mallochost).{0,100}(fail|out of memory|error)|(failed|unable) to allocate.{0,30} pinned',
    cause: 'pinned',
    confidence: 'likely',
  },
  {
    cues: 'out of memory|memory allocation',
    line: GPU_OOM,
    after: 'pin_?memory(\\(|.py|thread)|cachinghostallocator|thccachinghost',
    cause: 'pinned',
    confidence: 'likely',
  },
  {
    cues: 'out of memory|alloc failed|exhausted|cache blocks',
    line: '(cuda|hip|mps backend|xpu) out of memory|no available memory for the cache blocks|torch.(cuda.)?outofmemoryerror|(cublas|cudnn)_status_alloc_failed|resource_?exhausted.{0,40}(oom|out of memory)',
    cause: 'not_limits',
    confidence: 'certain',
    summary: "the GPU's own memory ran out, which no container limit affects",
    fix: 'use a smaller batch with gradient accumulation, mixed precision, or activation checkpointing',
  },
  {
    cues: 'out of memory|memory allocation',
    line: `${GPU_OOM}|cuda failure.{0,10}out of memory|cuda_error_out_of_memory`,
    cause: 'not_limits',
    confidence: 'possible',
    or: 'pinned',
    summary: "the GPU's own memory ran out",
    fix: 'check nvidia-smi for other users of the GPU, and use a smaller batch',
  },

  // RAM.
  {
    cues: 'oomkill|out of memory|memory limit|on memory|resource memory|oom reaper',
    line: 'out of memory: kill|memory cgroup out of memory|(invoked|by( the)?) oom-?killer|oom-kill:|oom[-_]kill events?|oom_?killed(?![:=]?(false|0|\\}))|oom_reaper|exceeded (job|step) memory limit|exceeded memory limit|task \\d+: out of memory|out_of_memory|node running low on memory|low on resource: memory',
    cause: 'oom',
    confidence: 'certain',
  },
  {
    cues: 'killed|memory pressure|out of memory',
    line: 'killed by signal: killed|killed due to memory pressure|ray.{0,20}outofmemoryerror',
    cause: 'oom',
    confidence: 'likely',
  },
  {
    cues: 'cpuallocator|memoryerror|bad alloc|to allocate|enough memory',
    line: 'defaultcpuallocator|posix_memalign.{0,60}12 vs 0|(?<!of|cuda)memoryerror(:|$)|std::bad_alloc|unable to allocate [\\d.]+ [kmgt]ib for an array|not enough memory: you tried',
    cause: 'oom',
    confidence: 'likely',
  },
  {
    cues: 'allocate memory|oserror',
    line: NO_MEMORY,
    after: 'os.fork|fork_exec|:fork:',
    cause: 'oom',
    confidence: 'likely',
  },
  {
    cues: 'allocate memory|oserror',
    line: NO_MEMORY,
    after: 'mmap|mprotect',
    cause: 'max_map_count',
    confidence: 'possible',
    or: 'oom',
  },
  {
    cues: 'allocate memory',
    line: 'cannot allocate memory(?!instatictls)',
    cause: 'oom',
    confidence: 'possible',
    or: 'max_map_count',
    role: 'echo',
  },

  // Failures that have nothing to do with limits.
  {
    cues: 'no space left|disk quota|oserror|streamwriter|disk space',
    line: 'no space left|errno (28|122)\\]|disk quota exceeded|pytorchstreamwriter failed writing|not enough (free )?disk space',
    cause: 'not_limits',
    confidence: 'likely',
    summary: 'a disk is full, not /dev/shm',
    fix: 'find it with df -h and df -i; free it, or mount a larger one for caches, checkpoints and /tmp',
  },
  {
    cues: 'segmentation|sigsegv|exit code|exited with|floating point|illegal',
    line: 'segmentation fault|sigsegv|signal: (floating point|illegal)|illegal memory access|(exit code|exited with( code)?):? (-11|139)(?!\\d)',
    cause: 'not_limits',
    confidence: 'likely',
    summary: 'native code crashed',
    fix: 'run with PYTHONFAULTHANDLER=1 and num_workers=0 to see where',
  },
  {
    cues: 'pickle|pickling|local object',
    line: '(cant|cannot) pickle|picklingerror|cant get local object',
    cause: 'not_limits',
    confidence: 'certain',
    summary: 'something cannot be pickled',
    fix: 'define it at the top level of a module, and open files inside the worker',
  },
  {
    cues: 'forked subprocess|bootstrapping',
    line: 'cannot re-initialize cuda in forked|finished its bootstrapping',
    cause: 'not_limits',
    confidence: 'certain',
    summary: 'the script starts its workers in a way that cannot work',
    fix: "keep CUDA out of workers, and guard the script with if __name__ == '__main__'",
  },
  {
    cues: 'dataloader worker',
    line: 'caught (?!runtimeerror|oserror|memoryerror|blockingio)[\\w.]+ in dataloader worker',
    cause: 'not_limits',
    confidence: 'likely',
    summary: "the script's own code raised an exception in a worker",
    fix: 'read the Original Traceback that follows',
  },
  {
    cues: 'dataloader worker',
    line: 'caught \\w+ in dataloader worker',
    cause: 'not_limits',
    confidence: 'possible',
    role: 'echo',
    summary: 'an exception was raised in a worker, and no limit is named in it',
    fix: 'read the Original Traceback that follows',
  },

  {
    cues: 'to mmap',
    line: 'unable to mmap.{0,300}(no such device|invalid argument)',
    cause: 'not_limits',
    confidence: 'likely',
    summary: "the file's file system cannot map it",
    fix: 'copy the file to a local disk',
  },

  // Echoes: something died, and the log does not say why.
  {
    cues: 'sigkill|killed|exit code|exited|zero code|exit status|return code',
    line: 'sigkill(?!_handler)|(^|[|\\]:\\d]|\\dz)killed($|python|torchrun|accelerate|deepspeed|cuda_|\\./|\\$)|(exit code|exited with( code)?|zero code|exit status|return code|exited \\()[:=]? (-9|137)(?!\\d)',
    cause: 'oom',
    confidence: 'possible',
    role: 'echo',
  },
  {
    cues: 'signal aborted',
    line: 'killed by signal: aborted',
    cause: 'not_limits',
    confidence: 'possible',
    role: 'echo',
    summary: 'native code in a worker gave up',
    fix: 'read what it printed before this',
  },
  {
    cues: 'temporarily',
    line: 'runtimeerror: resource temporarily unavailable$',
    cause: 'pids',
    confidence: 'possible',
    role: 'echo',
  },
  {
    cues: 'write to file',
    line: 'runtimeerror: unable to write to file$',
    cause: 'shm',
    confidence: 'possible',
    role: 'echo',
  },
  { cues: 'abruptly', line: 'abruptly died|terminated abruptly', cause: 'oom', confidence: 'possible', role: 'echo' },
  {
    cues: 'memory thread',
    line: 'caught \\w+ in pin memory thread',
    cause: 'pinned',
    confidence: 'possible',
    role: 'echo',
  },
  {
    cues: 'memory thread',
    line: 'pin memory thread exited unexpectedly',
    cause: 'nofile',
    confidence: 'possible',
    or: 'shm',
    role: 'echo',
  },
  {
    cues: 'unexpectedly',
    line: 'dataloader worker.{0,120}exited unexpectedly',
    cause: 'oom',
    confidence: 'possible',
    or: 'shm',
    role: 'echo',
  },
  {
    cues: 'system error',
    line: 'ncclsystemerror|nccl.{0,100}unhandled system error',
    cause: 'nccl_shm',
    confidence: 'possible',
    role: 'echo',
  },

  {
    cues: 'keyerror|valueerror|typeerror|indexerror|attributeerror|nameerror|assertionerror|divisionerror|importerror|modulenotfound|syntaxerror|implementederror|localerror',
    line: '(key|value|type|index|attribute|name|assertion|zerodivision|import|modulenotfound|syntax|notimplemented|unboundlocal)error(:|$)',
    after: 'file.{1,300},line\\d',
    cause: 'not_limits',
    confidence: 'likely',
    role: 'exception',
  },
];
