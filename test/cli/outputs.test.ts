import { existsSync, lstatSync, readdirSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { config, Sandbox } from '../support/cli.js';

const INIT = 'init --yes --preset tokens --image example';

describe('what someone added to a generated file', () => {
  const SERVICE = '  tensorboard:\n    image: tensorflow/tensorflow\n';

  test.each([
    ['emit', {}],
    ['init --yes', {}],
    ['emit', { TRAINRUN_STATE_DIR: '../of-a-colleague' }],
  ])('is shown and kept by %s, with %j', async (line, env) => {
    const sandbox = new Sandbox();
    await sandbox.trainrun(INIT);
    const edited = sandbox.read('compose.yaml') + SERVICE;
    sandbox.write({ 'compose.yaml': edited });
    const { stderr } = await sandbox.trainrun(line, { env });
    expect([stderr, sandbox.read('compose.yaml.bak')]).toEqual([expect.stringMatching(/- +tensorboard:/), edited]);
  });

  test.each([{}, { TRAINRUN_STATE_DIR: '../of-a-colleague' }])('is not a changed config, with %j', async (env) => {
    const sandbox = new Sandbox();
    await sandbox.trainrun(INIT);
    expect((await sandbox.trainrun('init --yes --sample 90m --image other', { env })).code).toBe(0);
    expect(readdirSync(sandbox.folder)).toEqual(['compose.yaml', 'trainrun.yaml']);
  });

  test("includes a dev container's --ipc=host", async () => {
    const [path, text] = ['.devcontainer/devcontainer.json', '{ "image": "mine", "runArgs": ["--ipc=host"] }\n'];
    const sandbox = new Sandbox({ 'trainrun.yaml': config(), [path]: text });
    const { stderr } = await sandbox.trainrun(`emit devcontainer -o ${path}`);
    expect([stderr, sandbox.read(`${path}.bak`)]).toEqual([expect.stringContaining('--ipc=host'), text]);
  });
});

test('a secret given with --env reaches no file, and is named', async () => {
  const secrets = {
    PGPASSWORD: 'hunter2',
    TOKEN: 'hunter3',
    WANDB_KEY: 'hunter4',
    DB_PASS: 'hunter5',
    GITHUB_PAT: `ghp_hunter6${'x'.repeat(29)}`,
    CACHE: 'redis://:hunter7@h',
  };
  const sandbox = new Sandbox();
  const flags = Object.entries({ ...secrets, EPOCHS: '3' }).map((pair) => `--env ${pair.join('=')}`);
  const { stdout, stderr } = await sandbox.trainrun(`${INIT} ${flags.join(' ')} --output compose --output run`);
  const written = readdirSync(sandbox.folder).map((name) => sandbox.read(name));
  expect([stdout, stderr, ...written].join()).not.toContain('hunter');
  for (const name of Object.keys(secrets)) expect(stderr).toContain(name);
  expect(written).toEqual(Array(3).fill(expect.stringMatching(/EPOCHS\W+3/)));
});

test('a dangling link as an output stays a link', async () => {
  const sandbox = new Sandbox({ 'trainrun.yaml': config() });
  symlinkSync('real.yaml', sandbox.path('compose.yaml'));
  await sandbox.trainrun('emit compose -o compose.yaml');
  expect([lstatSync(sandbox.path('compose.yaml')).isSymbolicLink(), existsSync(sandbox.path('real.yaml'))]).toEqual([
    true,
    true,
  ]);
});

test.each([
  ['run -- python a.py', {}, /example python a.py\n/],
  [
    'run',
    { platform: 'linux/amd64', docker: { runtime: 'nvidia' } },
    /(?=.*--runtime[= ]nvidia).*--platform[= ]linux\/amd64/s,
  ],
  [
    'compose',
    { platform: 'linux/amd64', docker: { runtime: 'nvidia' } },
    /(?=.*runtime: nvidia).*platform: linux\/amd64/s,
  ],
  ['compose', { gpus: 1, gpu_vendor: 'amd' }, /^(?!.*nvidia).*amd/s],
  ['kubernetes', { gpus: 2, gpu_vendor: 'amd' }, /^(?!.*nvidia).*amd.com\/gpu: "?2/s],
  ['devcontainer', { mounts: ['~/data:/data'] }, /\$\{localEnv:HOME\}\$\{localEnv:USERPROFILE\}\/data/],
])('emit %s with %j', async (words, more, pattern) =>
  expect((await new Sandbox({ 'trainrun.yaml': config(more) }).trainrun(`emit ${words}`)).stdout).toMatch(pattern),
);
