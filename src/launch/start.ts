import type { Duplex } from 'node:stream';
import { EngineError } from '../runtime/docker/client.js';
import { type Container, createContainer } from '../runtime/docker/container.js';
import type { CreateBody } from '../runtime/docker/create-body.js';
import type { Engine } from '../runtime/docker/engine.js';
import { RLIMIT_REFUSAL } from '../runtime/docker/refusals.js';

export interface Started {
  container: Container;
  /** Attached since before the start. */
  stream: Duplex | undefined;
  warnings: string[];
}

export interface StartOptions {
  attach: boolean;
  /** Runs between create and start. If it throws, the container is removed. */
  beforeStart?: (container: Container) => Promise<void> | void;
}

/** Creates and starts a container. One that the engine refuses to start is removed again. */
export async function startContainer(
  { client }: Engine,
  name: string,
  body: CreateBody,
  { attach, beforeStart }: StartOptions,
): Promise<Started> {
  const { container, warnings } = await createContainer(client, name, body);
  let stream: Duplex | undefined;
  try {
    stream = attach ? await container.attach({ stdin: body.OpenStdin ?? false }) : undefined;
    stream?.on('error', () => {}); // Whoever reads it hears of it.
    await beforeStart?.(container);
    await container.start();
    return { container, stream, warnings };
  } catch (caught) {
    stream?.destroy();
    // Without force: if only the answer was lost and the job did start, it stays.
    await container.remove().catch(() => {});
    throw caught;
  }
}

export function isUlimitRefusal(caught: unknown): boolean {
  return caught instanceof EngineError && RLIMIT_REFUSAL.test(caught.reason);
}

/** Docker answers 409 and Podman 500. */
export function isNameTaken(caught: unknown): boolean {
  return caught instanceof EngineError && /already in use by|name .* is already in use/i.test(caught.reason);
}
