import { randomBytes } from 'node:crypto';
import { UNLIMITED } from '../../base/units.js';
import type { Grants } from '../../targets/spec.js';
import { EngineError } from './client.js';
import { Container, createContainer, type Listed, listContainers } from './container.js';
import { ulimitsOf } from './create-body.js';
import type { Engine } from './engine.js';
import { pump } from './frames.js';
import { RLIMIT_REFUSAL } from './refusals.js';

const LABEL = 'trainrun.probe';

export type Ulimits = Partial<Pick<Grants, 'nofile' | 'memlock'>>;

export interface ProbeRequest {
  image: string;
  script: string;
  ulimits?: Ulimits;
  hostIpc?: boolean;
}

/** `refused`: the engine cannot grant the ulimits. Otherwise the script's output, which is empty if the image has no shell. */
export type ProbeResult = 'refused' | { output: string };

/** Runs a script in a container that lives for a moment, with no network and no mounts, to learn about the engine's machine. */
export async function runProbe(
  engine: Engine,
  { image, script, ulimits = {}, hostIpc = false }: ProbeRequest,
): Promise<ProbeResult> {
  await removeStrays(engine);
  const { container } = await createContainer(engine.client, `trainrun-probe-${randomBytes(6).toString('hex')}`, {
    Image: image,
    Entrypoint: ['/bin/sh', '-c', script],
    Cmd: [],
    Labels: { [LABEL]: 'true' },
    // The engine removes it even if trainrun is killed.
    HostConfig: {
      AutoRemove: true,
      NetworkMode: 'none',
      CapDrop: ['ALL'],
      IpcMode: hostIpc ? 'host' : 'private',
      Ulimits: ulimitsOf(ulimits),
    },
  });
  try {
    return { output: await outputOf(container) };
  } catch (caught) {
    if (!(caught instanceof EngineError)) throw caught;
    if (RLIMIT_REFUSAL.test(caught.reason)) return 'refused';
    if (/\/bin\/sh/.test(caught.reason)) return { output: '' };
    throw caught;
  } finally {
    await container.discard({ force: true });
  }
}

/**
 * The highest value up to `wanted` that the engine grants. Its default hard limit is the usual answer;
 * where that is unknown or too low for the job, the range above it is searched.
 */
export async function highestGrant(
  accepts: (value: number) => Promise<boolean>,
  { wanted, need, usual }: { wanted: number; need: number; usual: number | undefined },
): Promise<number | undefined> {
  if (usual !== undefined && usual !== UNLIMITED && usual >= need && (wanted === UNLIMITED || usual < wanted))
    return usual;
  if (await accepts(wanted)) return undefined;
  const known = usual === undefined || usual === UNLIMITED ? 0 : usual;
  for (
    let value = wanted === UNLIMITED ? 2 ** Math.ceil(Math.log2(need || 1)) : Math.floor(wanted / 2);
    value > Math.max(known, need);
    value = Math.floor(value / 2)
  ) {
    if (await accepts(value)) return value;
  }
  return need > known && (await accepts(need)) ? need : known;
}

/** A trainrun that was killed between creating a probe and starting it leaves one that the engine never removes. */
async function removeStrays({ client }: Engine): Promise<void> {
  const isStray = ({ name, status, created }: Listed): boolean =>
    /^trainrun-probe-[\da-f]{12}$/.test(name) && status === 'created' && Date.now() - created > 60_000;
  for (const { id } of (await listContainers(client, LABEL)).filter(isStray)) await new Container(client, id).discard();
}

async function outputOf(container: Container): Promise<string> {
  const stream = await container.attach();
  const timer = setTimeout(
    () => stream.destroy(new EngineError('the probe did not end')),
    container.client.timeoutSeconds * 1000,
  );
  stream.on('error', () => {}); // The pump reports it.
  try {
    await container.start();
    let output = '';
    await pump(stream, false, (_, data) => {
      output += data.toString('latin1');
      return undefined;
    });
    return output;
  } finally {
    clearTimeout(timer);
    stream.destroy();
  }
}
