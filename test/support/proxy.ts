import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { given } from './given.js';

export function forwardToEngine(client, sockets = new Set()) {
  const engine = connect({ path: given.docker.replace('unix://', ''), allowHalfOpen: true });
  for (const [from, to] of [
    [client, engine],
    [engine, client],
  ]) {
    sockets.add(from);
    from.on('error', () => to.destroy()).pipe(to);
  }
}

/** A socket in front of the real engine, through which it can be made to drop its streams, go away or hang. */
export async function faultyProxy(sandbox) {
  const path = `${sandbox.home}/proxy.sock`;
  const sockets = new Set();
  let hung = false;
  const server = createServer({ allowHalfOpen: true }, (client) =>
    hung ? sockets.add(client.on('error', () => {})) : forwardToEngine(client, sockets),
  );
  const proxy = {
    env: { DOCKER_HOST: `unix://${path}` },
    drop() {
      for (const socket of sockets) socket.destroy();
    },
    stop() {
      server.close();
      proxy.drop();
      rmSync(path, { force: true });
    },
    start: () => once(server.listen(path), 'listening'),
    hang() {
      hung = true;
      for (const socket of sockets) socket.unpipe().pause();
    },
  };
  await proxy.start();
  onTestFinished(proxy.stop);
  return proxy;
}
