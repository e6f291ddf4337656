import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { load, loadAll } from 'js-yaml';
import { parse } from 'jsonc-parser';
import { describe, expect, test } from 'vitest';
import { emit, parseJob } from '../../src/index.js';
import { codesOf, ROOT, Sandbox } from '../support/cli.js';
import { jobWith, refusalOf } from '../support/jobs.js';

const FULL = parseJob(readFileSync(`${ROOT}/test/fixtures/version-1.yaml`, 'utf8'));
const service = (more, options) => Object.values(load(emit('compose', jobWith(more), options).text).services)[0];

/** The arguments that a real shell would give docker. */
function argumentsOf(line, env = {}) {
  return execFileSync('sh', ['-c', `docker() { printf '%s\\0' "$@"; }; ${line}`], { env, encoding: 'utf8' })
    .split('\0')
    .slice(0, -1);
}

test.each([
  ['run', 'run.sh'],
  ['compose', 'compose.yaml'],
  ['kubernetes', 'job.yaml'],
  ['devcontainer', 'devcontainer.json'],
])('%s of a job with every key', async (target, file) => {
  await expect(emit(target, FULL, { toFile: true }).text).toMatchFileSnapshot(`../fixtures/emitted/${file}`);
});

test('flags pass through $(...) as the words that docker needs', () => {
  const { text } = emit(
    'flags',
    jobWith({ gpus: [1, 3], rdma: true, limits: { memory: '8g', pids: 500 }, mounts: ['.:/w'] }),
  );
  expect(argumentsOf('docker $(printf %s "$F")', { F: text })).toEqual([
    '--shm-size=1g',
    '--ulimit',
    'nofile=65536:65536',
    '--ulimit',
    'memlock=-1:-1',
    '--memory=8g',
    '--memory-swap=8g',
    '--pids-limit=500',
    '--gpus',
    '"device=1,3"',
  ]);
});

test('host IPC never comes with a size', () => {
  const job = jobWith({ ipc: 'host', limits: { shm: '8g' } });
  for (const target of ['flags', 'run', 'compose', 'devcontainer']) {
    expect(emit(target, job).text).toMatch(/ipc(=|: )host/);
    expect(emit(target, job).text).not.toMatch(/shm[-_]size/);
  }
});

const anyText = fc.string({
  unit: fc.oneof(fc.constantFrom(...'$\'"\\`#!*;&{}() \n\t~é日'), fc.constantFrom('${A}', '$(id)', '$$', 'no', '007')),
});

test('any argument and value arrives unchanged through a shell and through Compose', () => {
  fc.assert(
    fc.property(anyText, anyText, (word, value) => {
      const more = { command: ['echo', word], env: { V: value } };
      expect(argumentsOf(emit('run', jobWith(more)).text).slice(-5)).toEqual([
        '-e',
        `V=${value}`,
        'example',
        'echo',
        word,
      ]);
      const { command, environment } = service(more);
      expect([command[1], environment.V]).toEqual([word, value].map((text) => text.split('$').join('$$')));
    }),
    { numRuns: 80 },
  );
});

test('variables stay variables, and relative defaults move with the file', () => {
  const more = { image: 'a:${TAG:-1}', user: '${UID}', mounts: ["${DATA:-./it's here}:/data", '~/x y:/h', './a$b:/a'] };
  const line = emit('run', jobWith(more), { base: "/o'k dir" }).text;
  expect(argumentsOf(line, { UID: '7', HOME: '/home/me' })).toEqual(
    expect.arrayContaining(["/o'k dir/it's here:/data", '/home/me/x y:/h', "/o'k dir/a$b:/a", '7', 'a:1']),
  );
  expect(argumentsOf(line, { UID: '7', DATA: '/my data', TAG: '2' })).toEqual(
    expect.arrayContaining(['/my data:/data', 'a:2']),
  );
  expect(service(more, { base: '..' })).toMatchObject({
    image: 'a:${TAG:-1}',
    user: '${UID}',
    volumes: ["${DATA:-../it's here}:/data", '~/x y:/h', '../a$$b:/a'],
  });
});

test('the run script finds its mounts from any folder', async () => {
  const script = emit('run', jobWith({ mounts: ['./data:/data'] }), { base: '..', toFile: true }).text;
  const sandbox = new Sandbox({ 'a b/run.sh': script, 'bin/docker': '#!/bin/sh\nprintf "%s\\n" "$@"' });
  const { stdout } = await sandbox.run(['a b/run.sh'], { env: { PATH: `${sandbox.path('bin')}:${process.env.PATH}` } });
  expect(stdout).toContain(`\n${sandbox.folder}/a b/../data:/data\n`);
});

test("Compose extras join trainrun's keys, in one style of limit", () => {
  const compose = { volumes: ['./x:/x'], deploy: { resources: { limits: { cpus: '2' } } } };
  const emitted = service({ compose, mounts: ['.:/w'], limits: { memory: '8g' } });
  expect(emitted).toMatchObject({
    volumes: ['.:/w', './x:/x'],
    deploy: { resources: { limits: { memory: '8g', cpus: '2' } } },
  });
  expect(emitted.mem_limit).toBeUndefined();
});

test('only flags needs no image', () => {
  const job = jobWith({ image: undefined });
  expect(emit('flags', job).text).toContain('--shm-size');
  for (const target of ['run', 'compose', 'kubernetes', 'devcontainer'])
    expect(refusalOf(() => emit(target, job))[0].message).toBe('the job has no image');
});

describe('kubernetes', () => {
  test.each([
    ['k8s_mount', { mounts: ['./data:/data'] }],
    ['k8s_secret', { env: { KEY: null } }],
    ['k8s_gpus', { gpus: 'all', ranks: 2 }],
    ['k8s_variable', { image: 'a:${TAG}' }],
    ['k8s_shm', { limits: { shm: '32g', memory: '8g' } }],
    ['k8s_user', { user: 'me' }],
    ['k8s_pids', { limits: { pids: 999 } }],
    ['k8s_launcher', { nodes: 2, command: 'torchrun --standalone train.py' }],
    ['k8s_sysctl', { loaders: { a: { batch_size: 1, num_workers: 1, sample: 'int64', keep: 99_999 } } }],
    ['compose_only', { compose: { restart: 'always' } }],
    ['model_memory', {}],
  ])('says %s', (code, more) => expect(codesOf(emit('kubernetes', jobWith(more)))).toContain(code));

  test('the wrapper lifts the soft limit as far as it can, and passes the words on', () => {
    const { command, args } = loadAll(
      emit('kubernetes', jobWith({ command: ['sh', '-c', 'ulimit -Sn; echo "$0"', 'a b'] })).text,
    )[0].spec.template.spec.containers[0];
    expect(
      execFileSync('sh', ['-c', 'ulimit -Sn 64; ulimit -Hn 200; exec "$@"', 'sh', ...command, ...args], {
        encoding: 'utf8',
      }),
    ).toBe('200\na b\n');
  });

  test('the memory limit includes a fixed /dev/shm', () => {
    expect(emit('kubernetes', jobWith({ limits: { shm: '32g' } })).text).toMatch(/memory: 44Gi[\s\S]*sizeLimit: 32Gi/);
  });

  test('what Kubernetes would expand is escaped', () => {
    const { args } = loadAll(emit('kubernetes', jobWith({ command: ['$(A)', '$$', '$B'] })).text)[0].spec.template.spec
      .containers[0];
    expect(args).toEqual(['$$(A)', '$$$$', '$B']);
  });

  test('Compose and docker run say that they run one node', () => {
    for (const target of ['compose', 'run']) expect(codesOf(emit(target, jobWith({ nodes: 2 })))).toEqual(['one_node']);
  });
});

describe('an existing devcontainer.json', () => {
  const merged = (existing) => emit('devcontainer', jobWith(), { existing }).text;
  const LIMITS = ['--shm-size=1g', '--ulimit', 'nofile=65536:65536'];

  test('keeps its comments and other arguments', () => {
    const before =
      '// mine\n{\n\t"runArgs": [\n\t\t"--shm-size", "64m",\n\t\t"--network=host", // for the proxy\n\t\t"--ulimit=stack=1"\n\t],\n\t"x": [1,2], /* end */\n}\n';
    expect(merged(before)).toBe(
      before.replace('"--shm-size", "64m",', '"--shm-size=1g", "--ulimit", "nofile=65536:65536",'),
    );
  });

  test.each([
    '{}',
    '{ "name": "a" }',
    '{\r\n  // c\r\n  "runArgs": []\r\n}',
    '{ "runArgs": ["--ipc", "host"] }',
    '{ "runArgs": ["--ulimit", "nofile=1", "--ipc=host",] }',
  ])('%j gets the limits, once', (before) => {
    const problems = [];
    expect(parse(merged(before), problems, { allowTrailingComma: true }).runArgs).toEqual(LIMITS);
    expect([problems, merged(merged(before))]).toEqual([[], merged(before)]);
  });

  test('is refused if it is broken or uses Compose', () => {
    expect(refusalOf(() => merged('{\n"a" 1}'))[0].line).toBe(2);
    expect(refusalOf(() => merged('{ "dockerComposeFile": "c.yaml" }'))[0].fix).toContain('check --fix');
  });
});
