import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { diagnose } from '../../src/diagnose/diagnose.js';
import { signatureOf } from '../../src/diagnose/match.js';
import { LogScanner } from '../../src/diagnose/scanner.js';
import { SIGNATURES } from '../../src/diagnose/signatures/index.js';
import { ROOT } from '../support/cli.js';
import { GiB, jobWith, MiB, planWith } from '../support/jobs.js';

function hitsIn(log, chunk = 1 << 16) {
  const [scanner, bytes] = [new LogScanner(), Buffer.from(log)];
  for (let at = 0; at < bytes.length; at += chunk) scanner.write(bytes.subarray(at, at + chunk));
  return scanner.clues();
}
const causesOf = (log, exit) => diagnose(hitsIn(log), exit);
const nameOf = ({ cause, kind }) => (kind ? `${cause}/${kind}` : cause);
const fixture = (name) => readFileSync(`${ROOT}/test/fixtures/${name}`, 'utf8');

const LOGS = Object.entries({
  'maps-torch2.14': 'max_map_count',
  'nofile-keep-torch2.14': 'nofile',
  'nofile-many-tensors-torch2.14': 'nofile',
  'oom-torch2.14': 'oom',
  'pids-torch2.14': 'pids',
  'shm-torch1.13': 'shm',
  'shm-torch2.14': 'shm',
}).map(([name, cause]) => [name, cause, fixture(`logs/${name}.log`)]);

const LINES = fixture('error-lines.txt')
  .split('\n')
  .filter((row) => row && !row.startsWith('#'))
  .map((row) => {
    const [, cause, confidence, log] = /^(\S+) (\S+) +(.*)/.exec(row);
    return [cause, confidence, log.replaceAll(' ⏎ ', '\n')];
  });

test.each(LOGS)('%s is %s, and nothing else', (_, cause, log) =>
  expect(causesOf(log).map((one) => one.cause)).toEqual([cause]),
);

test.each(LINES)('%s (%s): %s', (cause, confidence, log) => {
  const [first] = causesOf(log);
  expect([first ? nameOf(first) : 'none', first?.confidence ?? '-']).toEqual([cause, confidence]);
  if (confidence === 'possible') expect(first.fix).toMatch(/^to settle it, run /);
});

test('every signature has a line that shows it', () => {
  const shown = new Set(
    LINES.flatMap(([, , log]) =>
      log.split('\n').map((line, at, all) => signatureOf(line, all.slice(0, at).join('\n'))),
    ),
  );
  expect(SIGNATURES.filter((signature) => !shown.has(signature)).map(({ line }) => line)).toEqual([]);
});

test('the troubleshooting page has every cause, under words that give it', () => {
  const page = readFileSync(`${ROOT}/docs/troubleshooting.md`, 'utf8');
  const sections = [...page.matchAll(/^## (.*`.*)\n\n<!-- (.*) -->/gm)].map(([, heading, names]) => ({
    phrases: heading.match(/(?<=`)[^`,][^`]*(?=`(,|$))/g),
    names: names.split(' '),
  }));
  expect(sections).toHaveLength(page.match(/^## `/gm).length);
  for (const { phrases, names } of sections)
    for (const phrase of phrases) expect(names, phrase).toContain(causesOf(phrase).map(nameOf)[0]);
  expect(new Set(sections.flatMap(({ names }) => names))).toEqual(new Set(SIGNATURES.map(nameOf)));
});

const eachLine = (change) => (log) => log.split('\n').map(change).join('\n');
test.each([
  ['time stamps', eachLine((line) => `2026-03-01T10:00:00.123456789Z ${line}`)],
  [
    'Compose, rank and Ray prefixes',
    eachLine((line) => `train-1  | \x1b[36m(RayTrainWorker pid=81)\x1b[0m [rank3]: ${line}`),
  ],
  ['colour', (log) => log.replace(/\d+|\w+Error/g, '\x1b[1;31m$&\x1b[0m')],
  ['progress bars', eachLine((line) => ` 10%|█   | 1/10\r 20%|██  | 2/10\r${line}`)],
  ['box borders', eachLine((line) => line.replace(/.{1,70}(\s|$)|.+/g, '│ $& │\n').trimEnd())],
  ['a narrow terminal', eachLine((line) => line.replace(/.{80}/g, '$&\n'))],
  ['curly quotes', (log) => log.replaceAll("'", '’').replaceAll('"', '”')],
  ['lost spaces', (log) => log.replaceAll(' ', '')],
  ['CRLF', (log) => log.replaceAll('\n', '\r\n')],
  ['UTF-16', (log) => Buffer.from(`\ufeff${log}`, 'utf16le')],
  ['UTF-16, big-endian and unmarked', (log) => Buffer.from(log, 'utf16le').swap16()],
  ['NUL bytes', (log) => '\0'.repeat(5000) + log.replaceAll('e ', 'e\0 ')],
  [
    "Docker's JSON lines",
    eachLine((line) => JSON.stringify({ log: `${line}\n`, stream: 'stderr' }).replaceAll('<', '\\u003c')),
  ],
  ['one huge line', (log) => 'loss 0.5 '.repeat(100_000) + log.replaceAll('\n', ' ') + ' step'.repeat(100_000)],
])('logs with %s give the same cause', (_, pasted) => {
  for (const [name, cause, log] of LOGS) expect(causesOf(pasted(log))[0]?.cause, name).toBe(cause);
});

test('evidence has its line, wherever the chunks break', () => {
  const log = `${'step 1\n'.repeat(37_449)}OSError: [Errno 24] Too many open files\n`;
  for (const chunk of [7, 4096, 1 << 20])
    expect(diagnose(hitsIn(log, chunk))[0].evidence).toEqual([
      { line: 37_450, text: 'OSError: [Errno 24] Too many open files' },
    ]);
});

test('a cause is still found after a storm of another line', () => {
  const log = `${'worker exited with code 0\n'.repeat(5000)}worker exited with code 137\n`;
  expect(causesOf(log)[0].cause).toBe('oom');
});

test('any bytes give clean evidence', () => {
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 300 }), fc.uint8Array({ maxLength: 300 }), (before, after) => {
      const [{ evidence }] = causesOf(
        Buffer.concat([
          Buffer.from('start of the log\n'.repeat(40)),
          before,
          Buffer.from('\n\x1b]0;x\x07\x9b Too many open files \x1b[2J'),
          after,
        ]),
      );
      expect(evidence[0].text).not.toMatch(/\p{Cc}/u);
    }),
  );
});

test('a config sizes the fix, as a flag and as an edit', () => {
  const loader = { batch_size: 256, num_workers: 8 };
  const [{ fix }] = causesOf(LOGS[6][2], { job: jobWith({}, loader), plan: planWith({}, loader) });
  expect(fix).toContain('use --shm-size=4g; in trainrun.yaml, limits: { shm: 4g }');
  expect(causesOf(LOGS[6][2], { plan: planWith(), limits: { shm: GiB } })[0].fix).toMatch(
    /--shm-size=2g[\s\S]*accounts for only 184 MiB/,
  );
});

const ECHO = 'RuntimeError: DataLoader worker (pid(s) 11) exited unexpectedly';
const OWN_ERROR = 'File "train.py", line 9, in <module>\nKeyError: 0';
const [FULL, UNUSED] = [62, 1].map((used) => ({
  limits: { shm: 64 * MiB, memory: GiB },
  peaks: { shm: used * MiB, memory: MiB },
  lastPeaks: { shm: used * MiB, memory: MiB },
}));

test.each([
  [ECHO, { oomKilled: true }, ['oom certain']],
  [ECHO, FULL, ['shm likely']],
  ["can't start new thread", { refusedForkSecondsAgo: 1 }, ['pids certain']],
  [OWN_ERROR, UNUSED, ['not_limits likely']],
  ['', UNUSED, ['not_limits possible']],
  ['', FULL, ['shm possible']],
  ['', {}, []],
  ['', { exitCode: 137 }, ['oom possible', 'not_limits possible']],
  ['', { exitCode: 137, ...UNUSED }, ['not_limits likely']],
  [OWN_ERROR, { oomKilled: true, oomKillSecondsAgo: 6, ...UNUSED }, ['not_limits likely', 'oom possible']],
])('the log %j with %j gives %j', (log, exit, expected) => {
  const causes = causesOf(log, { exitCode: 1, oomKilled: false, ...exit });
  expect(causes.slice(0, expected.length || 9).map(({ cause, confidence }) => `${cause} ${confidence}`)).toEqual(
    expected,
  );
  for (const { confidence, summary } of causes)
    if (confidence === 'possible') expect(summary).toMatch(/possibly|may |would be missed/);
});

test('an error that the script outlived gives way to the kill that ended it', () => {
  const log = (steps) => `CUDA out of memory. Tried to allocate 2 GiB\n${'step\n'.repeat(steps)}Killed\n`;
  expect([3, 300].map((steps) => nameOf(causesOf(log(steps))[0]))).toEqual(['not_limits/gpu_memory', 'oom']);
});
