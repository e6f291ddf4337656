import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseEnvFile } from '../../src/config/env-file.js';
import { Sandbox } from '../support/cli.js';
import { given, lacks } from '../support/given.js';
import { refusalOf } from '../support/jobs.js';

const CALLER = { SET: 'set', EMPTY: '', ODD: 'a $b "c"' };
const read = (text) => parseEnvFile(text, '.env', CALLER);

test.each([
  ['A=abc#123', 'abc#123'],
  ['A=abc #123', 'abc'],
  ['A="a\\"b"', 'a"b'],
  ['A="a\\tb"', 'a\tb'],
  ["A='a\\tb $SET'", 'a\\tb $SET'],
  ['A=`id`', '`id`'],
  ['A=${SET:+y}${UNSET:+n}', 'y'],
  ['A=${UNSET:-${SET}}', 'set'],
  ['A=${EMPTY-d}|${EMPTY:-d}', '|d'],
  ['B=1\r\nexport A: $B$$', '1$'],
  ['A="two\nlines" # why', 'two\nlines'],
])('%j gives %j', (text, value) => expect(read(text).A).toBe(value));

test.each([
  ['A=1\nB=${UNSET:?say which}', /UNSET is required.*say which/],
  ['A=1\nB="hunter2', /never closed/],
  ['A=1\nB hunter2=1', /not NAME=value/],
  ['A=1\nB=${hunter2', /not followed by a name/],
])('%j is refused by its line, without its value', (text, words) => {
  const [finding] = refusalOf(() => read(text));
  expect([finding.line, finding.message.match(words) !== null, JSON.stringify(finding).includes('hunter2')]).toEqual([
    2,
    true,
    false,
  ]);
});

const name = fc.constantFrom('SET', 'EMPTY', 'UNSET', 'ODD', 'A', 'B');
const { text: valueText } = fc.letrec((tie) => ({
  text: fc.array(tie('piece'), { maxLength: 5 }).map((pieces) => pieces.join('')),
  piece: fc.oneof(
    { maxDepth: 2 },
    fc.constantFrom(
      'a',
      '1',
      ' ',
      '#',
      ' #',
      '=',
      ':',
      '`',
      'é',
      '$$',
      '$ ',
      '$1',
      '\\n',
      '\\t',
      '\\\\',
      '\\$',
      '\\"',
      "\\'",
      '\\x',
      '\\0101',
      '-',
    ),
    name.map((one) => `$${one}`),
    name.map((one) => `\${${one}}`),
    fc
      .tuple(name, fc.constantFrom(':-', '-', ':+', '+'), tie('text'))
      .map(([one, operator, word]) => `\${${one}${operator}${word}}`),
    fc
      .tuple(fc.constantFrom('SET', 'ODD'), fc.constantFrom(':?', '?'))
      .map(([one, operator]) => `\${${one}${operator}why}`),
  ),
}));
const line = fc.oneof(
  {
    weight: 8,
    arbitrary: fc
      .tuple(
        fc.constantFrom('', 'export ', '  '),
        fc.constantFrom('A', 'B', 'C', 'SET', 'a.b'),
        fc.constantFrom('=', ' = ', ': '),
        fc.constantFrom('', '"', "'"),
        valueText,
        fc.constantFrom('', ' # why', '  '),
      )
      .map(([start, key, sign, quote, value, end]) => `${start}${key}${sign}${quote}${value}${quote}${end}`),
  },
  fc.constantFrom('', '# why', 'SET', 'UNSET'),
);
const file = fc
  .tuple(fc.array(line, { maxLength: 6 }), fc.constantFrom('\n', '\r\n'))
  .map(([lines, ending]) => lines.join(ending) + ending);

test.skipIf(lacks('compose'))('any file means what it means to real Compose', async () => {
  const attempt = (text) => {
    try {
      return read(text);
    } catch {
      return undefined;
    }
  };
  async function byCompose(texts) {
    const services = texts.map((_, index) => [`s${index}`, { image: 'x', env_file: `${index}.env` }]);
    const files = Object.fromEntries(texts.map((text, index) => [`${index}.env`, text]));
    const sandbox = new Sandbox(
      { ...files, 'compose.yaml': JSON.stringify({ services: Object.fromEntries(services) }) },
      CALLER,
    );
    const { stdout, stderr } = await sandbox.run([given.compose, 'config', '--format', 'json']);
    if (!stdout) return stderr;
    // It prints a $ as $$, so that its output is a Compose file again.
    const resolved = JSON.parse(stdout.replaceAll('$$', '$')).services;
    return services.map(([service]) => resolved[service].environment ?? {});
  }

  const texts = fc.sample(file, 1500);
  const [accepted, refused] = [texts.filter(attempt), texts.filter((text) => !attempt(text))];
  const theirs = await byCompose(accepted);
  expect(theirs).toBeInstanceOf(Array);
  expect(
    accepted
      .flatMap((text, index) =>
        JSON.stringify(Object.entries(read(text)).sort()) === JSON.stringify(Object.entries(theirs[index]).sort())
          ? []
          : { text, ours: read(text), theirs: theirs[index] },
      )
      .slice(0, 3),
  ).toEqual([]);
  for (const text of refused.slice(0, 10)) expect(await byCompose([text]), text).toBeTypeOf('string');
});
