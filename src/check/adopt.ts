import { dirname, isAbsolute, join, relative, sep } from 'node:path';
import { type Data, isData, unlessEmpty } from '../base/data.js';
import { readable } from '../base/finding.js';
import { parseMount } from '../config/mount.js';
import { splitAssignment } from '../config/schema.js';
import { looksSecret } from '../config/secrets.js';
import { COMPOSE_FILES } from '../targets/compose.js';
import { isGenerated } from '../targets/target.js';
import { dataOf, entriesOf, itemsOf, nodeAt, textOf, type YamlNode } from '../yaml/tree.js';
import { composeSubject } from './formats/compose.js';
import { servicesIn, withCompanions } from './formats/compose-files.js';
import type { Layer, Service } from './formats/compose-project.js';
import { assess, likeliest } from './select.js';
import { COMMANDS } from './signs.js';
import { type ReadFile, unlessUnreadable } from './subject.js';

export interface OwnCompose {
  file: string;
  /** The training service, if there is one. */
  service?: Adopted;
}

export interface Adopted {
  name: string;
  /** Its settings, for trainrun.yaml. */
  patch: Data;
  /** What has no place there. */
  left: string[];
  /** Variables whose values look secret, and so are only named. */
  secrets: string[];
}

/** Keys that mean the same in both files, by the config's name for them. */
const SAME = {
  image: 'image',
  platform: 'platform',
  user: 'user',
  stop_grace_period: 'stop_grace_period',
  working_dir: 'workdir',
  network_mode: 'network',
  cpus: 'cpus',
};
const LISTS = ['devices', 'cap_add', 'group_add'];
/** These are taken in their own way, or the plan sets them, or they say nothing of the job. */
const HANDLED =
  /^(build|entrypoint|command|volumes|environment|env_file|ports|gpus|runtime|ipc|deploy|mem_limit|memswap_limit|pids_limit|shm_size|ulimits|extends|container_name|init|tty|stdin_open|profiles|x-.*)$/;

/** The Compose file that the user already has in a folder, if trainrun did not write it. */
export function ownCompose(folder: string, read: ReadFile): OwnCompose | undefined {
  const file = COMPOSE_FILES.map((name) => join(folder, name)).find((path) => read(path) !== undefined);
  if (!file || isGenerated(read(file) ?? '')) return undefined;
  // A file that cannot be read has nothing to offer, and is still the user's.
  const services = unlessUnreadable(() => servicesIn(withCompanions(file, read), read, {})) ?? [];
  const subjects = services.map(composeSubject);
  const best = likeliest(assess({ subjects }, { read, named: true, config: undefined, service: undefined }));
  const service = best && services[subjects.indexOf(best.subject)];
  return service ? { file, service: adopt(service, folder) } : { file };
}

function adopt(service: Service, folder: string): Adopted {
  const keys = new Set(service.layers.flatMap(({ entry }) => [...entriesOf(entry.value).keys()]));
  const left = [...keys].filter((key) => !(key in SAME || LISTS.includes(key) || HANDLED.test(key)));
  const value = (...path: string[]): unknown => dataOf(service.find(...path)?.entry.value, 'text') ?? undefined;
  const listed = (
    key: string,
    read: (node: YamlNode, layer: Layer) => string | undefined = textOf,
  ): string[] | undefined => {
    const all = service
      .findAll(key)
      .flatMap(({ entry, layer }) =>
        (textOf(entry.value) ? [entry.value] : itemsOf(entry.value)).map((node) => read(node, layer)),
      );
    if (all.includes(undefined)) left.push(`some of ${key}`);
    return unlessEmpty([...new Set(all.filter((item) => item !== undefined))]);
  };
  const fromFolder = (path: string): string =>
    isAbsolute(path)
      ? path
      : relative(folder, path)
          .replaceAll(sep, '/')
          .replace(/^(?!\.\.?(\/|$))(?=.)/, './') || '.';
  const rebased = (path: string, { source }: Layer): string =>
    path.startsWith('.') && dirname(source.file) !== join(folder) ? fromFolder(join(dirname(source.file), path)) : path;

  const { build } = service;
  const mounts = listed('volumes', (node, layer) => shortMount(node, (source) => rebased(source, layer)));
  const [env, args] = [variablesOf(service, ['environment']), variablesOf(service, ['build', 'args'])];
  const [ipc, runtime] = [value('ipc'), value('runtime')];
  const gpus = gpusOf(service) ?? (runtime === 'nvidia' ? 'all' : undefined);
  if (ipc !== undefined && !/^(host|private|shareable)$/.test(String(ipc))) left.push('ipc');
  const patch = {
    ...Object.fromEntries(Object.entries(SAME).map(([key, name]) => [name, value(key)])),
    ...Object.fromEntries(LISTS.map((key) => [key, listed(key)])),
    build: build && {
      context: fromFolder(build.context),
      dockerfile: build.dockerfile,
      target: value('build', 'target'),
      args: args.values,
    },
    entrypoint: unescaped(value('entrypoint')),
    command: unescaped(value('command')),
    // Of two mounts on one path, the later wins.
    mounts:
      mounts &&
      unlessEmpty([...new Map(mounts.filter(Boolean).map((mount) => [parseMount(mount).target, mount])).values()]),
    env: env.values,
    env_file: listed('env_file', (node, layer) => {
      const path = textOf(nodeAt(node, 'path') ?? node);
      return path && textOf(nodeAt(node, 'required')) !== 'false' ? rebased(path, layer) : undefined;
    }),
    ports: listed('ports', (node) => service.text(node) ?? longPort(node)),
    ranks: gpus && ranksOf(composeSubject(service).command, gpus),
    gpus,
    docker: runtime === undefined ? undefined : { runtime },
    ipc: ipc === 'host' ? ipc : undefined,
    limits: unlessEmpty(
      Object.fromEntries(
        Object.entries({
          memory: value('mem_limit') ?? value('deploy', 'resources', 'limits', 'memory'),
          pids: value('pids_limit') ?? value('deploy', 'resources', 'limits', 'pids'),
        }).filter(([, limit]) => limit !== undefined),
      ),
    ),
    cpus: value('cpus') ?? value('deploy', 'resources', 'limits', 'cpus'),
  };
  return {
    name: service.name,
    patch,
    left: [...left, ...env.left, ...args.left],
    secrets: [...env.secrets, ...args.secrets],
  };
}

/** A command with no launcher is one process, however many GPUs it has. undefined: one for each. */
function ranksOf(command: string, gpus: unknown): string | undefined {
  const stated = /--(?:nproc[-_]per[-_]node|num_processes|num_gpus)[= ](\d+)/.exec(command)?.[1];
  return stated ?? (gpus === 'all' || !COMMANDS.launcher.test(command) ? '1' : undefined);
}

/** As the config writes them: all, a count, or ids. */
function gpusOf(service: Service): unknown {
  const found = (service.find('gpus') ?? service.find('deploy', 'resources', 'reservations', 'devices'))?.entry.value;
  const request = itemsOf(found).find(
    (item) => service.find('gpus') || /gpu|nvidia/.test(JSON.stringify(dataOf(item, 'text'))),
  );
  if (!request) return textOf(found);
  const filled = (node: YamlNode | undefined): string | undefined => service.text(node) ?? textOf(node);
  const count = filled(nodeAt(request, 'count'));
  return (
    unlessEmpty(itemsOf(nodeAt(request, 'device_ids')).map(filled)) ??
    (count === undefined || count === '-1' ? 'all' : count)
  );
}

/** The config fills in no variable inside a value, so one that is made from others is left. */
function variablesOf(
  service: Service,
  path: string[],
): { values: Data | undefined; left: string[]; secrets: string[] } {
  const written = service.findAll(...path).flatMap(({ entry }) => {
    const data = dataOf(entry.value, 'text');
    return isData(data)
      ? Object.entries(data)
      : itemsOf(entry.value).map((item) => splitAssignment(textOf(item) ?? ''));
  });
  const [values, left, secrets]: [Data, string[], string[]] = [{}, [], []];
  for (const [name, value] of new Map(written)) {
    const text = typeof value === 'string' ? value : `$${name}`;
    if ([`$${name}`, `\${${name}}`, `\${${name}:-}`].includes(text)) values[name] = null;
    else if (text.replaceAll('$$', '').includes('$')) left.push(`the variable ${name}`);
    else values[name] = looksSecret(name, text) ? null : unescaped(text);
    if (values[name] === null && !text.startsWith('$')) secrets.push(name);
  }
  return { values: unlessEmpty(values), left, secrets };
}

/** Empty for the mount on /dev/shm, which the plan replaces. */
function shortMount(node: YamlNode, rebased: (source: string) => string): string | undefined {
  const [source, target, readOnly] = ['source', 'target', 'read_only'].map((key) => textOf(nodeAt(node, key)));
  const short = (textOf(node) ?? `${source ?? ''}:${target}${readOnly === 'true' ? ':ro' : ''}`)
    .replace(/^[^:]*/, rebased)
    .replace(/(?<!\$)\$([A-Za-z_]\w*)/g, (_, name) => `\${${name}}`)
    .replaceAll('$$', '$');
  return /:\/dev\/shm\/?(:|$)/.test(short) ? '' : readable(() => parseMount(short)) && short;
}

function longPort(node: YamlNode): string | undefined {
  const [ip, published, target, protocol] = ['host_ip', 'published', 'target', 'protocol'].map((key) =>
    textOf(nodeAt(node, key)),
  );
  return target && [ip, published, target].filter(Boolean).join(':') + (protocol ? `/${protocol}` : '');
}

/** Compose's $$ is a plain $ in trainrun.yaml. */
function unescaped(value: unknown): unknown {
  return Array.isArray(value) ? value.map(unescaped) : typeof value === 'string' ? value.replaceAll('$$', '$') : value;
}
