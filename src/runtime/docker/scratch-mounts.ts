import { randomBytes } from 'node:crypto';
import { posix } from 'node:path';
import type Docker from 'dockerode';
import { MiB } from '../../base/units.js';
import type { Mount } from '../../config/job.js';
import { sourceKind } from '../../config/mount.js';
import { ignoreRuntimeError } from '../errors.js';
import type { ScratchMount } from '../runtime.js';
import { Container, createContainer, listContainers } from './container.js';
import type { Engine } from './engine.js';

/**
 * A stand-in for a mount, which shows its files and keeps the writes. Its volumes belong to containers that never start,
 * so that removing those removes everything.
 */

const LABEL = 'trainrun.scratch';
const LARGEST_COPY = 256 * MiB;
const LIST_SECONDS = 20;

type MountSettings = Partial<Omit<Docker.MountSettings, 'VolumeOptions'>> & { VolumeOptions?: object };

/** An overlay where the engine can mount one, or else a copy. undefined where neither can be had. */
export async function scratchMount(
  engine: Engine,
  { owner, image, mount }: { owner: string; image: string; mount: Mount },
): Promise<ScratchMount | undefined> {
  const holders: Container[] = [];
  const hold = async (mounts: MountSettings[]): Promise<Container> => {
    const name = `${owner}-scratch-${randomBytes(4).toString('hex')}`;
    const body = {
      Image: image,
      Cmd: ['true'],
      Labels: { [LABEL]: owner },
      HostConfig: { NetworkMode: 'none', Mounts: mounts as Docker.MountSettings[] },
    };
    const { container } = await createContainer(engine.client, { name }, body);
    holders.unshift(container);
    return container;
  };
  const remove = async (): Promise<void> => {
    for (const holder of holders) await holder.remove();
  };

  let made: Omit<ScratchMount, 'remove'> | undefined;
  try {
    const type = sourceKind(mount.source) === 'volume' ? 'volume' : 'bind';
    const base = await hold([
      { Type: type, Source: mount.source, Target: '/.from/files', ReadOnly: true },
      { Type: 'volume', Target: '/.to/files' },
    ]);
    // Podman answers with an error for a single file.
    if ((await base.isFile('/.from/files').catch(ignoreRuntimeError)) !== false) return undefined;
    made =
      (await overlay(engine, base, hold).catch(ignoreRuntimeError)) ?? (await copy(base).catch(ignoreRuntimeError));
    return made && { ...made, remove };
  } finally {
    if (!made) await remove();
  }
}

async function overlay(
  { client, host }: Engine,
  base: Container,
  hold: (mounts: MountSettings[]) => Promise<Container>,
): Promise<Omit<ScratchMount, 'remove'> | undefined> {
  const optionsOf = async (volume: string): Promise<Record<string, string> | undefined> => {
    const path = `/volumes/${encodeURIComponent(volume)}`;
    const found = await client.json<{ Driver: string; Options?: Record<string, string> }>({ method: 'GET', path });
    return found.Driver === 'local' ? (found.Options ?? {}) : undefined;
  };
  const [from, to] = await Promise.all([mountAt(base, '/.from/files'), mountAt(base, '/.to/files')]);
  // In Desktop's VM a folder has another path; and a volume with a driver or options is empty until it is mounted.
  if (!from || !to || (!from.Name && host.platform?.startsWith('desktop'))) return undefined;
  if (from.Name && JSON.stringify(await optionsOf(from.Name)) !== '{}') return undefined;

  await base.addFiles(
    ['upper', 'work'].map((name) => ({ path: `/${name}`, mode: 0o777 })),
    '/.to/files',
  );
  const [lower, scratch] = [from, to].map(({ Source }) => Source.replace(/[\\:,]/g, '\\$&'));
  const o = `lowerdir=${lower},upperdir=${scratch}/upper,workdir=${scratch}/work`;
  const DriverConfig = { Name: 'local', Options: { type: 'overlay', device: 'overlay', o } };
  const view = await hold([{ Type: 'volume', Target: '/.view', VolumeOptions: { NoCopy: true, DriverConfig } }]);
  const volume = (await mountAt(view, '/.view'))?.Name;
  if (!volume || (await optionsOf(volume))?.o !== o) return undefined;
  await view.isFile('/.view'); // This mounts it, or fails.
  return { volume, written: () => filesIn(base, '/.to/files/upper', false) };
}

async function copy(base: Container): Promise<Omit<ScratchMount, 'remove'> | undefined> {
  const [archive, volume] = [
    await base.archiveOf('/.from/files/.', LARGEST_COPY),
    (await mountAt(base, '/.to/files'))?.Name,
  ];
  if (!archive || !volume) return undefined;
  await base.unpack(archive, '/.to/files');
  const before = new Set(await filesIn(base, '/.to/files', true));
  const written = async (): Promise<string[]> =>
    (await filesIn(base, '/.to/files', true))
      .filter((file) => !before.has(file))
      .map((file) => file.replace(/\0.*/, ''));
  return { volume, written };
}

async function mountAt(
  holder: Container,
  target: string,
): Promise<{ Name?: string | undefined; Source: string } | undefined> {
  return (await holder.inspect())?.Mounts.find(({ Destination }) => Destination === target);
}

/** Relative paths. With `stamped`, each is followed by a NUL, its size and its time. */
async function filesIn(holder: Container, folder: string, stamped: boolean): Promise<string[]> {
  const files: string[] = [];
  await holder
    .walk(`${folder}/.`, LIST_SECONDS, ({ name, type, size, mtime }) => {
      const path = posix.join('.', name);
      if (type !== 'directory') files.push(stamped ? `${path}\0${size} ${Number(mtime)}` : path);
      return true;
    })
    .catch(ignoreRuntimeError);
  return files;
}

/** What a trainrun that was killed left behind, once the container that used it has gone. */
export async function removeStrayScratch({ client }: Engine): Promise<void> {
  // Newest first, so that an overlay goes before the volume beneath it.
  for (const { id, name, labels, createdAt } of await listContainers(client, LABEL)) {
    const owner = labels[LABEL] ?? '';
    if (!name.startsWith(`${owner}-scratch-`) || Date.now() - createdAt < 600_000) continue;
    if (!(await new Container(client, owner).inspect())) await new Container(client, id).remove();
  }
}
