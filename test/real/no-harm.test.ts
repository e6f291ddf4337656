import { cpSync, renameSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { BIN, codesOf, until } from '../support/cli.js';
import { EngineSandbox, shellJob, WAITS } from '../support/engine.js';
import { given, images, lacks } from '../support/given.js';
import { Screen } from '../support/terminal.js';

const MOUNTED = { mounts: ['.:/w'] };
const ENGINES = [
  ['Docker', 'docker'],
  ['Podman', 'podman'],
];

describe.each(ENGINES)('on %s', (_, kind) => {
  const it = test.skipIf(lacks(kind));
  const sandboxWith = (files) => new EngineSandbox(files, {}, given[kind]);

  it('a suspended `up` stalls neither the job nor `down`', async () => {
    const script = `echo ready; until [ -e /w/go ]; do sleep 0.1; done; yes $(seq 300) | head -c 20000000; echo yes >/w/done; ${WAITS}`;
    const sandbox = sandboxWith({ ...shellJob(script, MOUNTED), done: '' });
    const up = await sandbox.attached();
    up.child.kill('SIGSTOP');
    sandbox.write({ go: '' });
    await until(() => sandbox.read('done'));
    expect(await sandbox.json('down')).toMatchObject({ code: 0, removed: ['main'] });
    up.child.kill('SIGCONT');
    expect((await up.done).code).toBe(143);
  });

  it('output is exact, in any bytes and lines of any length', async () => {
    const script = `{ printf 'a\\377\\r\\n\\0'; head -c 70000 /dev/zero | tr '\\0' x; echo; head -c 40000 /dev/zero; echo; head -c 16384 /dev/zero; echo; head -c 300000 /dev/urandom; printf end; } | tee /w/sent`;
    const sandbox = sandboxWith(shellJob(script, MOUNTED));
    const compared = await sandbox.run(['sh', '-c', '"$@" up --rm >got; cmp sent got', 'sh', process.execPath, BIN]);
    expect(compared).toMatchObject({ code: 0, stdout: '' });
  });

  it('a checkpoint outside the mounts outlives the next `up` and `down`, and can be copied out', async () => {
    const script = 'mkdir -p /out /root/.cache; echo $RUN >/out/ckpt; echo x >/root/.cache/a; echo x >/tmp/a';
    const sandbox = sandboxWith(shellJob(script, { env: { RUN: null } }));
    await sandbox.trainrun('up', { env: { RUN: 'first' } });
    const { code, stderr } = await sandbox.trainrun('up', { env: { RUN: 'second' } });
    expect([code, stderr]).toEqual([0, expect.stringMatching(/outside its mounts: \/out\/ckpt\n/)]);
    await sandbox.run(['sh', '-c', /copy them out: (.*)/.exec(stderr)[1].replace(/^podman/, 'docker')]);
    expect(sandbox.read('ckpt')).toBe('first\n');

    expect(await sandbox.json('down')).toMatchObject({ code: 0, removed: [], kept: [expect.anything()] });
    await sandbox.trainrun('down --all');
    expect((await sandbox.json('ps')).runs.map(({ kept }) => kept)).toEqual([true, true]);
    await sandbox.trainrun('down --all --force');
    expect(await sandbox.states()).toEqual({});
  });

  it('a job that needs every one of its tasks runs, and is seen to', async () => {
    // With init and the shell, 40.
    const script = 'i=0; while [ $((i+=1)) -le 38 ]; do sleep 7 & done; wait; echo all';
    const sandbox = sandboxWith(shellJob(script, { limits: { nofile: 4096, pids: 40 } }));
    const { exit_code, peaks, findings } = await sandbox.json('up --rm --force');
    expect([exit_code, peaks.pids, codesOf({ findings })]).toEqual([0, 40, expect.not.arrayContaining(['unverified'])]);
  });
});

describe.skipIf(lacks('docker'))('stopping', () => {
  /** Saves a part each second, for longer than Docker's ten. */
  const SAVES = `trap 'for i in $(seq 13); do sleep 1; echo $i >/w/parts; done; exit 0' TERM; ${WAITS}`;

  test.skipIf(lacks('tmux'))('Ctrl-C waits for a slow checkpoint, and counts the time', async () => {
    const sandbox = new EngineSandbox(
      shellJob(SAVES.replace('echo tick', ':'), { ...MOUNTED, stop_grace_period: '1s' }),
    );
    const screen = new Screen(sandbox, ['up']);
    await screen.sees(/verified/);
    screen.press('C-c');
    expect([await screen.exitCode(), sandbox.read('parts')]).toEqual([130, '13\n']);
    expect(screen.text).toMatch(/as long as it takes[\s\S]*stopping for 10 seconds/);
  });

  test('down states its deadline, and waits', async () => {
    const sandbox = new EngineSandbox(shellJob(SAVES, MOUNTED));
    await sandbox.trainrun('up -d');
    const { stderr } = await sandbox.trainrun('down');
    expect([sandbox.read('parts'), stderr]).toEqual(['13\n', expect.stringMatching(/not ended in 2 minutes/)]);
  });

  test('a kill at the deadline is owned up to, there and later', async () => {
    const sandbox = new EngineSandbox(shellJob(SAVES, MOUNTED));
    await sandbox.trainrun('up -d');
    expect((await sandbox.trainrun('down --timeout 2s')).stderr).toMatch(/trainrun kills it[\s\S]*stop_grace_period/);
    expect((await sandbox.json('diagnose --container main')).causes).toMatchObject([
      { summary: expect.stringContaining('trainrun killed'), fix: expect.stringContaining('stop_grace_period') },
    ]);
  });
});

describe.skipIf(lacks('docker'))('files', () => {
  test("in an image's anonymous volume are results too", async () => {
    const sandbox = new EngineSandbox({
      Dockerfile: `FROM ${images.shell}\nVOLUME /results`,
      ...shellJob('echo 1 >/results/best', { image: 'trainrun-test/volume', build: { context: '.' } }),
    });
    await sandbox.trainrun('up');
    const { stderr } = await sandbox.trainrun('down');
    await sandbox.run(['sh', '-c', /copy them out: (.*)/.exec(stderr)[1]]);
    expect(sandbox.read('best')).toBe('1\n');
  });

  test('that are caches or temporary keep no container', async () => {
    const script =
      'mkdir -p /root/.cache/torch /app/__pycache__; touch /root/.cache/torch/a /app/__pycache__/a.pyc /tmp/a';
    const sandbox = new EngineSandbox(shellJob(script));
    await sandbox.trainrun('up');
    expect((await sandbox.json('down')).removed).toEqual(['main']);
  });
});

describe.skipIf(lacks('docker'))('there is never a second copy', () => {
  async function isRecognised(sandbox, options) {
    expect((await sandbox.trainrun('up -d', options)).stderr).toContain('already running');
    expect((await sandbox.json('ps', options)).runs).toMatchObject([{ name: 'main', state: 'running' }]);
    expect((await sandbox.trainrun('logs', options)).stdout).toMatch(/^ready/);
    expect((await sandbox.json('top --once', options)).limits.nofile.limit).toBe(4096);
  }

  test('after the folder has moved; and a copy of it is another project', async () => {
    const sandbox = new EngineSandbox(shellJob(WAITS));
    await sandbox.trainrun('up -d');
    cpSync(sandbox.folder, sandbox.path('../copy'), { recursive: true });
    renameSync(sandbox.folder, sandbox.path('../moved'));
    sandbox.folder = sandbox.path('../moved');
    expect((await sandbox.json('ps', { cwd: '../copy' })).runs).toEqual([]);
    await isRecognised(sandbox);
    expect((await sandbox.json('down')).removed).toEqual(['main']);
  });

  test.skipIf(lacks('compose'))('of what Compose started, which is recorded from when it was first seen', async () => {
    const sandbox = new EngineSandbox(shellJob(WAITS, { network: 'none', outputs: { compose: 'compose.yaml' } }));
    await sandbox.trainrun('emit');
    await sandbox.compose('up', '-d');
    await until(async () => (await sandbox.compose('logs')).stdout.split('tick').length > 60);
    await isRecognised(sandbox);
    expect((await sandbox.trainrun('report')).stdout).toMatch(/Compose started it.*\s+.*from/);
    expect((await sandbox.json('down')).removed).toEqual(['main']);
  });

  test("without a word of the engine's other jobs", async () => {
    const { stdout } = await new EngineSandbox().docker('info', '-f', '{{.MemTotal}}');
    const [one, two] = [0, 1].map(() => new EngineSandbox(shellJob(WAITS, { model_memory: Math.round(stdout * 0.6) })));
    await one.trainrun('up -d');
    expect((await two.trainrun('up -d')).stderr).toMatch(/warning .*other (trainrun )?(job|run)/);
  });
});
