import fc from 'fast-check';
import { CORE_SCHEMA, load, loadAll, mergeTag } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { check } from '../../src/check/check.js';
import { emit } from '../../src/index.js';
import { fixed, found, request } from '../support/check.js';
import { composeLayouts } from '../support/compose-layouts.js';
import { jobWith } from '../support/jobs.js';

const JOB = jobWith({ image: 'pytorch/pytorch', model_memory: '2g' }, { batch_size: 256, num_workers: 8 });

const NOFILE = '    ulimits: { nofile: 65536 }\n';
const compose = (lines, rest = NOFILE) => ({
  'compose.yaml': `services:\n  db:\n    image: postgres\n  app:\n    image: pytorch/pytorch\n${lines.replace(/^(?=.)/gm, '    ')}\n${rest}`,
});

describe('Compose', () => {
  test.each([
    ['', ['memlock:4']],
    ['memlock: 65536', ['memlock:7']],
    ['memlock: -1', []],
    ['memlock: "${LOCKED}"', ['unknown_value:7']],
  ])('with RDMA and %j', (limit, expected) => {
    const files = compose(`shm_size: 8g\nulimits: { nofile: 65536, ${limit} }`, '');
    const job = { ...JOB, rdma: true };
    expect([found(files, { job }), found(files, { job: JOB })]).toEqual([expected, []]);
    expect(found(fixed(files, { job }), { job })).toEqual(expected.filter((code) => code.startsWith('unknown')));
  });

  test.each([
    ['', ['shm:4']],
    ['shm_size: 8g', []],
    ['shm_size: 1g', ['shm:6']],
    ['shm_size: 4294967296', []],
    ['shm_size: 2048', ['bare_number:6']],
    ['shm_size: 8Gi', ['wrong_unit:6']],
    ['build:\n  shm_size: 8g', ['shm_under_build:7']],
    ['ipc: host', []],
    ['ipc: host\nshm_size: 8g', ['shm_ignored:7']],
    ['volumes: ["/dev/shm:/dev/shm"]', []],
    ['tmpfs: /dev/shm:size=1g', ['shm:6']],
    ['shm_size: 8g\ndeploy: { placement: {} }', ['shm_swarm:6']],
    ['shm_size: ${SHM:-1g}', ['shm:6']],
    ['shm_size: ${A:-${B:-8g}}', []],
    ['shm_size: ${SHM}', ['unknown_value:6']],
    ['shm_size: 8g\nmem_limit: 2g', ['memory:7']],
    ['shm_size: 8g\ndeploy: { resources: { limits: { memory: 2g } } }', ['memory:7']],
    ['shm_size: 8g\npids_limit: 10', ['pids:7']],
    ['shm_size: 8g\nsysctls: [vm.max_map_count=1]', ['sysctl_max_map_count:7']],
    ['shm_size: 8g\nsysctls:\n  net.core.somaxconn: 1\n  vm.max_map_count: 1', ['sysctl_max_map_count:9']],
  ])('%j', (lines, expected) => {
    expect(found(compose(lines), { job: JOB })).toEqual(expected);
    expect(found(fixed(compose(lines), { job: JOB }), { job: JOB })).toEqual(
      expected.filter((code) => /^(unknown|memory)/.test(code)),
    );
  });

  test.each([
    ['', 'nofile:4'],
    ['ulimits: { nofile: -1 }', 'nofile_unlimited:7'],
    ['ulimits: { nofile: 100 }', 'nofile:7'],
    ['ulimits: { nofile: "1024:2048" }', 'nofile_invalid:7'],
    ['ulimits: { nofile: { soft: 70000 } }', 'nofile_invalid:7'],
    ['ulimits: { nofile: 65536, stack: -1 }', 'stack_unlimited:7'],
  ])('%j', (lines, expected) => {
    const files = compose(`shm_size: 8g\n${lines}`, '');
    expect([found(files, { job: JOB }), found(fixed(files, { job: JOB }), { job: JOB })]).toEqual([[expected], []]);
  });

  test('without a config, only what is always wrong', () => {
    expect(['', 'shm_size: 64m', 'shm_size: 1g\nmem_limit: 1g'].map((lines) => found(compose(lines)))).toEqual([
      ['shm:4'],
      ['shm:6'],
      [],
    ]);
  });

  test('the service is found by image, name or GPUs, or chosen', () => {
    const names = (services, more) =>
      check(request({ 'compose.yaml': JSON.stringify({ services }) }, more)).checked.map(({ name }) => name);
    const others = {
      db: { image: 'postgres' },
      web: { image: 'acme/web' },
      board: { image: 'pytorch/pytorch', command: 'tensorboard --logdir x' },
    };
    expect(names({ ...others, a: { image: 'x', gpus: 'all' }, trainer: { build: '.' } })).toEqual(['a', 'trainer']);
    expect(
      names({ ...others, a: { image: 'mine' }, b: { image: 'x', gpus: 'all' } }, { job: jobWith({ image: 'mine' }) }),
    ).toEqual(['a', 'b']);
    expect([names(others, { service: 'db' }), names({ db: others.db })]).toEqual([['db'], []]);
  });

  test('.env and overrides are read, and the fix goes where the value wins', () => {
    const files = { ...compose('shm_size: ${SHM}'), '.env': 'SHM=8g' };
    expect(found(files, { job: JOB })).toEqual([]);
    const overridden = { ...files, 'compose.override.yaml': 'services:\n  app:\n    shm_size: "1g" # small\n' };
    expect(check({ ...request(overridden, { job: JOB }), files: ['compose.yaml'] }).findings).toMatchObject([
      { file: 'compose.override.yaml', line: 3 },
    ]);
    expect(fixed(overridden, { job: JOB })).toEqual({
      ...overridden,
      'compose.override.yaml': 'services:\n  app:\n    shm_size: "4g" # small\n',
    });
  });

  test('!reset and extends', () => {
    const reset = {
      ...compose('shm_size: 8g'),
      'compose.override.yaml': 'services:\n  app:\n    shm_size: !reset null\n',
    };
    expect([found(reset), found(fixed(reset, { job: JOB }))]).toEqual([['shm:4'], []]);
    const extending = {
      'compose.yaml': 'services:\n  train:\n    extends: { file: base.yaml, service: b }\n',
      'base.yaml': `services:\n  b:\n    shm_size: 1g\n${NOFILE}`,
    };
    expect(fixed(extending, { job: JOB })).toEqual({
      ...extending,
      'compose.yaml': `${extending['compose.yaml']}    shm_size: 4g\n`,
    });
  });

  test('a fix keeps a variable, a sufficient size and a higher hard limit', () => {
    const after = (lines, rest) => fixed(compose(lines, rest), { job: JOB })['compose.yaml'];
    expect(after('shm_size: ${SHM:-1g}')).toContain('shm_size: ${SHM:-4g}\n');
    expect(after('shm_size: 64Gi')).toContain('shm_size: 64g\n');
    expect(after('shm_size: 8g\nulimits: { nofile: { soft: 64, hard: 524288 } }', '')).toContain(
      '{ soft: 65536, hard: 524288 }',
    );
  });

  test('a service that others are made from is left for the user', () => {
    const files = { 'compose.yaml': 'services:\n  train: &base\n    image: x\n  web:\n    <<: *base\n' };
    const job = { ...JOB, name: 'train' };
    expect([fixed(files, { job }), found(files, { job })]).toEqual([files, ['shm:2', 'nofile:2']]);
  });

  test('over varied layouts, a fix is right, touches nothing else, and is made once', () => {
    const read = (text) => load(text, { schema: CORE_SCHEMA.withTags(mergeTag) }).services;
    fc.assert(
      fc.property(composeLayouts, ({ text, shm }) => {
        const after = fixed({ 'compose.yaml': text }, { job: JOB });
        const [{ train: _, ...others }, { train, ...othersAfter }] = [read(text), read(after['compose.yaml'])];
        expect([found(after, { job: JOB }), fixed(after, { job: JOB }), othersAfter]).toEqual([[], after, others]);
        expect(train.shm_size).toBe(shm);
        const untouched = (some) =>
          some
            .split(/(?<=\n)/)
            .filter((line) => !/shm_size|ulimits|nofile|soft|hard|memlock|train:/.test(line))
            .join('')
            .trimEnd();
        expect(untouched(after['compose.yaml'])).toBe(untouched(text));
        expect(after['compose.yaml'].match(/#.*/g)).toEqual(text.match(/#.*/g));
      }),
    );
  });
});

describe('Kubernetes', () => {
  const pod = (container = '', spec = '') => ({
    'job.yaml': `apiVersion: v1\nkind: Service\n---\napiVersion: batch/v1\nkind: Job\nspec:\n  template:\n    spec:\n      containers:\n      - name: proxy\n        image: nginx\n      - name: main\n        image: pytorch/pytorch # ours\n${container.replace(/^(?=.)/gm, '        ')}\n${spec.replace(/^(?=.)/gm, '      ')}\n`,
  });
  const MOUNT = 'volumeMounts: [{ name: s, mountPath: /dev/shm }]';
  const volume = (emptyDir) => `volumes:\n- name: s\n  emptyDir: ${emptyDir}`;
  const errors = (files, job = JOB) =>
    check(request(files, { job }))
      .findings.filter(({ severity }) => severity === 'error')
      .map(({ code }) => code);

  test.each([
    ['', '', ['shm']],
    ['', 'hostIPC: true', []],
    [MOUNT, volume('{}'), ['shm']],
    [MOUNT, volume('{ medium: Memory }'), []],
    [MOUNT, volume('{ medium: Memory, sizeLimit: 1Gi }'), ['shm']],
    [MOUNT, volume('{ medium: Memory, sizeLimit: 512m }'), ['wrong_unit']],
    [MOUNT, volume('{ medium: Memory, sizeLimit: 8g }'), ['wrong_unit']],
    [
      `${MOUNT}\nresources: { limits: { memory: 16Gi } }`,
      volume('{ medium: Memory, sizeLimit: 32Gi }'),
      ['shm_above_memory'],
    ],
    ['resources:\n  limits:\n    memory: 2Gi', '', ['shm', 'memory']],
    [
      '',
      'hostIPC: true\nsecurityContext:\n  sysctls:\n  - name: vm.max_map_count\n    value: "1"',
      ['sysctl_max_map_count'],
    ],
  ])('%j %j', (container, spec, expected) => {
    const after = fixed(pod(container, spec), { job: JOB });
    const left = expected.filter((code) => code.includes('memory'));
    expect([errors(pod(container, spec)), errors(after), fixed(after, { job: JOB })]).toEqual([expected, left, after]);
    expect(loadAll(after['job.yaml'])[1].spec.template.spec.containers[0]).toEqual({ name: 'proxy', image: 'nginx' });
  });

  test('a job that needs many files gets the wrapper', () => {
    const job = jobWith({ image: 'pytorch/pytorch' }, { collate: 'list', batch_size: 256 });
    const after = fixed(pod('command:\n  - python # why\n  - train.py', 'hostIPC: true'), { job });
    expect(errors(after, job)).toEqual([]);
    expect(after['job.yaml']).toContain('          - sh\n          - python # why\n');
  });
});

describe('scripts', () => {
  const SMALL = jobWith({ image: 'img' });
  const OK = '--shm-size 8g --ulimit nofile=65536';
  test.each([
    [`docker run ${OK} img`, []],
    ['docker run --rm -it img', ['shm:1', 'nofile:1']],
    [
      'sudo docker -H x container run \\\n  --ulimit nofile=-1 \\\r\n  --shm-size=512 img',
      ['bare_number:3', 'nofile_unlimited:2'],
    ],
    ['docker run --ulimit nofile=65536 img \\\n --shm-size 8g', ['flag_after_image:2', 'shm:1']],
    ['docker run --ulimit nofile=65536 -e --ipc=host img', ['flag_swallowed:1', 'shm:1']],
    [`docker run ${OK} img python train.py --gpus 2`, []],
    [
      `docker run ${OK} --ipc host --ulimit stack=-1 --sysctl vm.max_map_count=1 -m512 img`,
      ['shm_ignored:1', 'bare_number:1', 'stack_unlimited:1', 'sysctl_max_map_count:1'],
    ],
    ['S=32m\ndocker run --ulimit nofile=65536 --shm-size "$S" img', ['shm:2']],
    [`F="${OK}"\nid=$(docker run -d $F -v "$(pwd)":/w "$IMAGE" x)`, []],
    [`A=(\n --shm-size 8g # room\n)\nA+=(--ulimit nofile=65536)\ndocker run "\${A[@]}" img`, []],
    ['docker run --ulimit nofile=65536 --shm-size ${S:-64m} img', ['shm:1']],
    ['docker run --ulimit nofile=65536 --shm-size $1 img', ['unknown_value:1']],
    ['docker run $FLAGS img', ['unknown_value:1']],
    [`N="\${1:-}"\nM=\ndocker run --name $M ${OK} \${P:+-e P="$P"} -v a:/a img`, []],
    ['docker run --ulimit nofile=65536 "$CONT" python a.py', ['shm:1']],
    ['docker run $(trainrun emit flags) img', []],
    [
      `# docker run a\necho docker run b\ncat <<EOF\ndocker run c\nEOF\ndocker run -d postgres; docker run ${OK} img 2>&1 | tee log`,
      [],
    ],
  ])('%j', (script, expected) => expect(found({ 'run.sh': script }, { job: SMALL })).toEqual(expected));

  test('any text is read without a fault', () => {
    const piece = fc.constantFrom(
      'docker run ',
      '--shm-size',
      '-e',
      'A=',
      'A=(',
      '$A',
      '${A:-',
      '}',
      '$(',
      ')',
      '`',
      '"',
      "'",
      '\\',
      '\n',
      ' ',
      '<<X',
      '#',
      ';',
      '>',
      '&',
      '\r',
      '\v',
      '1g',
    );
    fc.assert(
      fc.property(fc.array(piece, { maxLength: 40, size: 'max' }), (pieces) =>
        check(request({ 'a.sh': pieces.join('') })).findings.every(({ line }) => line >= 1),
      ),
      { numRuns: 3000 },
    );
    expect(found({ 'a.sh': `# docker\nA=xx\n${'A=$A$A\n'.repeat(99)}${'$('.repeat(50_000)}` })).toEqual([
      'no_service:1',
    ]);
  });
});

test('devcontainer.json, by itself or through Compose', () => {
  expect(
    found({
      'devcontainer.json': '{\n// c\n"runArgs": [\n"--shm-size", "8Gi",\n"--ulimit=nofile=${localEnv:N:65536}",]}',
    }),
  ).toEqual(['wrong_unit:4']);
  const files = {
    '.devcontainer/devcontainer.json': '{ "dockerComposeFile": "../c.yaml", "service": "dev" }',
    'c.yaml': `services:\n  dev:\n    gpus: all\n    build: .\n${NOFILE}  x: { image: x, gpus: all }\n`,
  };
  expect(check({ ...request(files), files: ['.devcontainer/devcontainer.json'] }).findings).toMatchObject([
    { code: 'shm', file: 'c.yaml', line: 2 },
  ]);
});

test.each([
  ['compose', 'compose.yaml'],
  ['run', 'run.sh'],
  ['kubernetes', 'job.yaml'],
  ['devcontainer', 'devcontainer.json'],
  ['slurm', 'job.sbatch'],
])('what emit %s writes passes', (target, file) => {
  const job = jobWith(
    { command: 'python train.py', rdma: true, mounts: ['.:/w'] },
    { collate: 'list', batch_size: 256 },
  );
  const { checked, findings } = check(request({ [file]: emit(target, job, { toFile: true }).text }, { job }));
  expect([checked.length, findings]).toEqual([1, []]);
});
