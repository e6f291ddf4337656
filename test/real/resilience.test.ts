import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { BIN, config, Sandbox, until } from '../support/cli.js';
import { EngineSandbox, shellJob, WAITS } from '../support/engine.js';
import { lacks } from '../support/given.js';
import { faultyProxy } from '../support/proxy.js';
import { Screen } from '../support/terminal.js';

const attached = (sandbox, options, line = 'up') => sandbox.attached(line, 'tick', options);
const finish = (sandbox) => sandbox.trainrun('exec -- touch /tmp/stop');

describe.skipIf(lacks('docker'))('the job outlives trainrun', () => {
  test.each([
    ['SIGTERM', 143],
    ['SIGHUP', 129],
    ['SIGKILL', null],
  ])('after %s, and `up` reattaches', async (signal, code) => {
    const sandbox = new EngineSandbox(shellJob(WAITS));
    const first = await attached(sandbox, {}, 'up --rm');
    first.child.kill(signal);
    expect([(await first.done).code, await sandbox.states()]).toEqual([code, { main: 'running' }]);
    const second = await attached(sandbox);
    await finish(sandbox);
    expect((await second.done).code).toBe(7);
  });

  test('a run that removes itself still gives its exit code', async () => {
    const sandbox = new EngineSandbox(shellJob(WAITS));
    await sandbox.trainrun('up -d --rm');
    const up = await attached(sandbox);
    await finish(sandbox);
    expect((await up.done).code).toBe(7);
    await expect.poll(() => sandbox.states(), { timeout: 60_000 }).toEqual({});
  });

  test('Ctrl-C after reattaching only detaches', async () => {
    const sandbox = new EngineSandbox(shellJob(WAITS));
    await sandbox.trainrun('up -d');
    const up = await attached(sandbox);
    up.child.kill('SIGINT');
    expect([await up.done, await sandbox.states()]).toMatchObject([
      { code: 130, stderr: expect.stringContaining('detached') },
      { main: 'running' },
    ]);
  });

  test('after its output pipe closes', async () => {
    const sandbox = new EngineSandbox(shellJob(WAITS));
    const result = await sandbox.run([
      'bash',
      '-c',
      'set -o pipefail; "$@" up | head -1',
      'bash',
      process.execPath,
      BIN,
    ]);
    expect([result, await sandbox.states()]).toMatchObject([
      { code: 141, stdout: 'ready\n', stderr: expect.stringContaining('did not stop the job') },
      { main: 'running' },
    ]);
  });

  test.skipIf(lacks('tmux'))('after its terminal goes', async () => {
    const sandbox = new EngineSandbox(shellJob(WAITS));
    const screen = new Screen(sandbox, ['up']);
    await screen.sees(/verified[\s\S]*tick/);
    screen.close();
    await until(() => !existsSync(`/proc/${screen.pid}`), 'trainrun ends');
    expect(await sandbox.states()).toEqual({ main: 'running' });
  });
});

describe.skipIf(lacks('docker'))('an engine that', () => {
  test.each([
    ['drops the stream', async (proxy) => proxy.drop()],
    [
      'goes away and comes back',
      async (proxy, up) => {
        proxy.stop();
        await until(() => up.stderr.includes('waiting for it'));
        await proxy.start();
      },
    ],
  ])('%s is followed to the end, with no line lost or repeated', async (_, fault) => {
    const sandbox = new EngineSandbox(shellJob(WAITS.replace('echo tick', 'echo tick $((n+=1))')));
    const proxy = await faultyProxy(sandbox);
    const up = await attached(sandbox, { env: proxy.env });
    await fault(proxy, up);
    const { length } = up.stdout;
    await until(() => up.stdout.length > length + 100);
    await finish(sandbox);
    expect(await up.done).toMatchObject({ code: 7, stdout: (await sandbox.trainrun('logs')).stdout });
  });

  test('restarts and takes the job with it is named', async () => {
    const sandbox = new EngineSandbox(shellJob(WAITS));
    const proxy = await faultyProxy(sandbox);
    const up = await attached(sandbox, { env: proxy.env });
    proxy.stop();
    await until(() => up.stderr.includes('waiting for it'));
    await sandbox.docker('kill', (await sandbox.json('ps')).runs[0].id);
    await proxy.start();
    expect(await up.done).toMatchObject({
      code: 137,
      stderr: expect.stringMatching(/its restart may be what ended the job/),
    });
  });

  test.each(['hang', 'stop'])('does not come back from a %s is given up, and the job is not', async (fault) => {
    const sandbox = new EngineSandbox(shellJob(WAITS));
    const proxy = await faultyProxy(sandbox);
    const up = await attached(sandbox, { env: { ...proxy.env, TRAINRUN_ENGINE_TIMEOUT: '5' } });
    proxy[fault]();
    expect([await up.done, await sandbox.states()]).toMatchObject([
      { code: 125, stderr: expect.stringContaining('may still be running') },
      { main: 'running' },
    ]);
  });
});

describe.skipIf(lacks('rig'))('writing', () => {
  /** Runs init in a 12 KiB file system of its own, which holds an old config. Prints what is there afterwards. */
  async function initAfter(trouble) {
    const sandbox = new Sandbox({ old: config() });
    const script = `mkdir d; mount -t tmpfs -o size=12k none d; cp old d/trainrun.yaml; cd d; ${trouble}; "$@" init --yes --workers 9 >/dev/null; echo $?; ls -A; cmp trainrun.yaml ../old`;
    return sandbox.run(['unshare', '--mount', 'sh', '-c', script, 'sh', process.execPath, BIN]);
  }

  test('to a disk with room for one file of two changes neither', async () => {
    expect(await initAfter('echo >filler')).toMatchObject({
      code: 0,
      stdout: '2\nfiller\ntrainrun.yaml\n',
      stderr: expect.stringContaining('the disk is full'),
    });
  });

  test('to a read-only folder changes nothing', async () => {
    expect(await initAfter('mount -o remount,ro "$PWD"')).toMatchObject({
      code: 0,
      stdout: '2\ntrainrun.yaml\n',
      stderr: expect.stringContaining('read-only'),
    });
  });
});
