import { createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { credentialsFor } from '../../../src/runtime/docker/credentials.js';
import { config, Sandbox } from '../../support/cli.js';
import { EngineSandbox, shellJob } from '../../support/engine.js';
import { images, lacks } from '../../support/given.js';
import { forwardToEngine } from '../../support/proxy.js';
import { stubEngine } from '../../support/stub-engine.js';

test.skipIf(lacks('docker'))('the job gets the proxies that docker run gives, and its own env wins', async () => {
  const proxies = { default: { httpProxy: 'http://proxy.test:3128', noProxy: 'a,b' } };
  const script = 'env | grep -i _proxy | sort';
  const sandbox = new EngineSandbox({
    ...shellJob(script, { env: { NO_PROXY: 'mine' } }),
    '../.docker/config.json': JSON.stringify({ proxies }),
  });
  const { stdout } = await sandbox.dockerRun('-e', 'NO_PROXY=mine', images.shell, 'sh', '-c', script);
  expect([(await sandbox.trainrun('up --rm')).stdout, stdout]).toEqual([stdout, expect.stringContaining('proxy.test')]);
});

test.each([
  [{}, 'linux/arm64'],
  [{ platform: 'linux/amd64' }, 'linux/amd64'],
])('with DOCKER_DEFAULT_PLATFORM and %j, the job and its recorder are of %s', async (more, platform) => {
  const sandbox = new Sandbox({ 'trainrun.yaml': config({ ...more, docker: { runtime: 'nvidia' } }) });
  const stub = await stubEngine(sandbox);
  await sandbox.trainrun('up', { env: { DOCKER_DEFAULT_PLATFORM: 'linux/arm64' } });
  const [{ query }] = stub.asked('POST /containers/create');
  expect([query.get('platform'), stub.created.HostConfig.Runtime]).toEqual([platform, 'nvidia']);
});

describe('on Windows', () => {
  test("a credential helper is run by the system's shell, which alone can run a .cmd file", () => {
    const sandbox = new Sandbox({
      'config.json': '{ "credsStore": "gcloud" }',
      cmd: `#!/bin/sh\necho '{ "Username": "'"$*"'", "Secret": "s" }'`,
    });
    const env = { DOCKER_CONFIG: sandbox.folder, ComSpec: sandbox.path('cmd') };
    expect(credentialsFor('gcr.io', { env, home: sandbox.home, platform: 'win32' }, () => {})).toMatchObject({
      username: '/d /c docker-credential-gcloud get',
    });
  });

  test.skipIf(lacks('docker'))('piped input does not cut the output short', async () => {
    const sandbox = new EngineSandbox(shellJob('sleep 999'));
    const socket = sandbox.env.DOCKER_HOST;
    // As on a named pipe, the end of the input closes both directions.
    const pipe = createServer((client) => forwardToEngine(client)).listen(sandbox.path('pipe'));
    onTestFinished(() => void pipe.close());
    sandbox.write({
      'bin/docker': `#!/bin/sh\nDOCKER_HOST=${socket} PATH=${process.env.PATH} exec docker "$@"`,
    });
    await sandbox.trainrun('up -d');
    const env = { DOCKER_HOST: `npipe://${sandbox.path('pipe')}`, PATH: `${sandbox.path('bin')}:${process.env.PATH}` };
    const outputs = [];
    for (const command of ['up --rm', 'exec'])
      outputs.push(
        await sandbox.trainrun([...command.split(' '), '--', 'sh', '-c', 'cat; sleep 1; echo late'], {
          env,
          input: 'in ',
        }),
      );
    expect(outputs).toMatchObject(Array(2).fill({ code: 0, stdout: 'in late\n' }));
  });
});
