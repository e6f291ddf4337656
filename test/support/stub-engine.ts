import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export function frame(kind, content) {
  const [header, data] = [Buffer.alloc(8), Buffer.from(content)];
  header[0] = kind;
  header.writeUInt32BE(data.length, 4);
  return Buffer.concat([header, data]);
}

/** What templates/sample.sh prints on cgroup v2. */
export function v2Reading({ shm = 2 ** 30, nofile = 65536, memory = 'max', maps = 65530, gpus = 0 } = {}) {
  return [
    `/proc/1/limits:Max open files            ${nofile}                ${nofile}                files`,
    '/proc/1/limits:Max locked memory         8388608              8388608              bytes',
    `max_map_count ${maps}`,
    'MemTotal:       67108864 kB',
    ...Array.from({ length: gpus }, (_, index) => `gpu /dev/nvidia${index}`),
    '=usage',
    `shm 4096 ${shm / 4096} ${shm / 4096}`,
    '/sys/fs/cgroup/memory.current:1048576',
    `/sys/fs/cgroup/memory.max:${memory}`,
    '/sys/fs/cgroup/pids.current:3',
    '/sys/fs/cgroup/pids.max:max',
  ].join('\n');
}

/**
 * A stand-in for the engines that cannot run here: newer APIs, GPUs, and faults. Its one container prints "hello"
 * and exits once it has been looked into. `routes` maps "METHOD /path" to a handler that replaces the usual one.
 */
export async function stubEngine(
  sandbox,
  { version = {}, info = {}, reading = {}, routes = {}, socket = 'stub.sock' } = {},
) {
  const stub = { requests: [], state: undefined, url: `unix://${sandbox.home}/${socket}` };
  let output = null;
  const exit = (code) => {
    stub.state = { Status: 'exited', Running: false, ExitCode: code, OOMKilled: false };
    output?.end();
  };
  const usual = {
    'GET /version': () => ({ ApiVersion: '1.52', MinAPIVersion: '1.44', ...version }),
    'GET /info': () => ({ MemTotal: 2 ** 36, NCPU: 8, Name: 'stub', ...info }),
    'GET /containers/json': () => [],
    'GET /images/json': () => [],
    'GET /images/*': () => ({ Config: {} }),
    'POST /containers/create': ({ body }) => {
      [stub.created, stub.state] = [body, { Status: 'created', Running: false }];
      return { Id: 'c1', Warnings: [] };
    },
    'POST /containers/c1/start': () => {
      stub.state = { Status: 'running', Running: true };
      output?.write(frame(1, 'hello\n'));
    },
    'POST /containers/c1/exec': () => ({ Id: 'e1' }),
    'POST /containers/c1/wait': () => ({ StatusCode: 0 }),
    'POST /containers/c1/kill': () => exit(137),
    'GET /containers/c1/json': () => ({ Id: 'c1', Name: '/c1', State: stub.state, Config: {}, HostConfig: {} }),
    'DELETE /containers/c1': () => {},
  };
  const note = (request) => {
    const url = new URL(request.url, 'http://stub');
    const noted = {
      url: request.url,
      query: url.searchParams,
      headers: request.headers,
      route: `${request.method} ${url.pathname.replace(/^\/v[\d.]+/, '')}`,
    };
    stub.requests.push(noted);
    return noted;
  };

  const server = createServer(async (request, response) => {
    const noted = note(request);
    noted.body = JSON.parse((await text(request)) || '{}');
    const all = { ...usual, ...routes };
    const handler = all[noted.route] ?? all[noted.route.replace(/^(GET \/images\/).*/, '$1*')];
    const fail = (status, message) => void response.writeHead(status).end(JSON.stringify({ message }));
    const result = handler ? await handler({ ...noted, response, fail }) : fail(404, 'no such route');
    if (!response.headersSent) response.writeHead(result ? 200 : 204).end(JSON.stringify(result));
  });
  server.on('upgrade', (request, connection) => {
    connection.on('error', () => {}).write('HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n');
    sockets.push(connection);
    if (note(request).route.endsWith('attach')) output = connection;
    let questions = 0;
    const answer = () => {
      if (questions++ > 0) return exit(0);
      connection.write(frame(1, `${v2Reading(reading)}\ntrainrun-done\n`));
    };
    if (connection !== output) connection.on('data', (data) => data.includes('echo trainrun-done') && answer());
  });
  const sockets = [];
  await once(server.listen(`${sandbox.home}/${socket}`), 'listening');
  onTestFinished(() => {
    for (const connection of sockets) connection.destroy();
    server.close().closeAllConnections();
  });
  sandbox.env.DOCKER_HOST = stub.url;
  stub.asked = (route) => stub.requests.filter((request) => request.route === route);
  return stub;
}
