import { KiB, UNLIMITED } from '../base/units.js';

export const WATCHED = ['shm', 'nofile', 'maps', 'memory', 'pids'] as const;
export type WatchedResource = (typeof WATCHED)[number];
export type Amounts = Partial<Record<WatchedResource, number | undefined>>;

/** What the kernel shows inside a container. Whatever could not be read is undefined; no limit is UNLIMITED. */
export interface Reading {
  used: Amounts;
  limits: Amounts & { memlock?: number | undefined };
  /** The limits that the engine gave to process 1. */
  granted: Partial<Record<'nofile' | 'nofileHard' | 'memlockHard', number | undefined>>;
  /** The machine's RAM. */
  ram: number | undefined;
  gpus: string[];
  cpuSeconds: number | undefined;
  oomKills: number | undefined;
  refusedForks: number | undefined;
}

/** Reads the output of templates/sample.sh, from cgroup v1 or v2. It comes from the container, so anything may be in it. */
export function parseReading(text: string): Reading {
  const find = (pattern: string): (number | undefined)[] =>
    new RegExp(pattern, 'm').exec(text)?.slice(1).map(amountOf) ?? [];
  const value = (file: string, key = ''): number | undefined => find(`/(?:${file}):${key && `(?:${key}) `}(\\w+)$`)[0];
  const rlimit = (owner: string, name: string): (number | undefined)[] => find(`^${owner}:Max ${name} +(\\w+) +(\\w+)`);

  const [blockSize, blocks, free] = find('^shm (\\d+) (\\d+) (\\d+)$');
  const hasShm =
    blockSize !== undefined &&
    blocks !== undefined &&
    free !== undefined &&
    blockSize > 0 &&
    blocks >= free &&
    free >= 0;
  const [nofile, nofileHard] = rlimit('/proc/1/limits', 'open files');
  const [memlock, memlockHard] = rlimit('/proc/1/limits', 'locked memory');
  const charged = value('memory.current|memory.usage_in_bytes');
  const stat = (key: string): number => value('memory.stat', `total_${key}`) ?? value('memory.stat', key) ?? 0;
  const maps = Array.from(text.matchAll(/^ {0,20}(\d{1,10}) \/proc\/\d+\/maps$/gm), (match) => Number(match[1]));
  const [ram] = find('^MemTotal: +(\\d+) kB');
  const [microseconds, nanoseconds] = [value('cpu.stat', 'usage_usec'), value('cpuacct.usage')];
  return {
    used: {
      shm: hasShm ? (blocks - free) * blockSize : undefined,
      nofile: find('^descriptors (\\d+)$')[0],
      maps: maps.length > 0 ? maps.reduce((a, b) => Math.max(a, b)) : undefined,
      // File cache can be dropped. Pages in /dev/shm cannot, and the kernel does not list them with the files.
      memory: charged === undefined ? undefined : Math.max(0, charged - stat('active_file') - stat('inactive_file')),
      pids: value('pids.current'),
    },
    limits: {
      shm: hasShm ? blocks * blockSize || UNLIMITED : undefined,
      nofile: rlimit('fullest', 'open files')[0] ?? nofile,
      maps: find('^max_map_count (\\d+)$')[0],
      memory: value('memory.max|memory.limit_in_bytes'),
      pids: value('pids.max'),
      memlock,
    },
    granted: { nofile, nofileHard, memlockHard },
    ram: ram === undefined || ram < 0 ? undefined : ram * KiB,
    gpus: Array.from(text.matchAll(/^gpu (\/dev\/\w+)$/gm), (match) => match[1] ?? ''),
    cpuSeconds: microseconds === undefined ? nanoseconds && nanoseconds / 1e9 : microseconds / 1e6,
    oomKills: value('memory.events|memory.oom_control', 'oom_kill'),
    refusedForks: value('pids.events', 'max'),
  };
}

/** What a resource would run into: its limit, or for memory the machine's RAM if that is less. */
export function ceilingIn({ limits, ram }: Reading, name: WatchedResource): number | undefined {
  const limit = limits[name] === UNLIMITED ? undefined : limits[name];
  return name === 'memory' && ram !== undefined ? Math.min(ram, limit ?? ram) : limit;
}

function amountOf(word: string): number | undefined {
  if (word === 'max' || word === 'unlimited') return UNLIMITED;
  if (!/^\d+$/.test(word)) return undefined;
  // cgroup v1 spells "no limit" as a number near 2^63.
  return Number(word) >= 2 ** 62 ? UNLIMITED : Number(word);
}
