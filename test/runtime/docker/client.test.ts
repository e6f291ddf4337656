import debug from 'debug';
import { expect, test } from 'vitest';
import { Client } from '../../../src/runtime/docker/client.js';
import { agentFor } from '../../../src/runtime/docker/transport.js';
import { Sandbox } from '../../support/cli.js';
import { stubEngine } from '../../support/stub-engine.js';

test('dockerode, as it is published, logs no request under DEBUG=*', async () => {
  const stub = await stubEngine(new Sandbox());
  const logged = [];
  debug.log = (...parts) => logged.push(parts);
  debug.enable('*');
  const client = new Client(agentFor({ url: stub.url, origin: 'the test' }, {}), '1.44', 30);
  await client.json({ path: '/containers/create', body: { Env: ['KEY=hunter2'] } });
  expect([stub.created.Env, logged]).toEqual([['KEY=hunter2'], []]);
});
