import fc from 'fast-check';
import { load, YAML11_SCHEMA } from 'js-yaml';
import { expect, test } from 'vitest';
import { Append, patched, REMOVE, Replace } from '../../src/base/data.js';
import { applyEdits } from '../../src/base/edits.js';
import { patchEdits, Unfixable } from '../../src/yaml/edit.js';
import { parseYaml } from '../../src/yaml/tree.js';
import { blockLines, inlineYaml } from '../../src/yaml/write.js';

const edited = (text, patch) => applyEdits(text, patchEdits(text, parseYaml(text, 'f')[0], patch));

test.each([
  ['a value, keeping its comment', 'a: 1 # one\nb: 2\n', { a: 3 }, 'a: 3 # one\nb: 2\n'],
  ['a value, keeping its quotes', "a: '1g'\n", { a: '4g' }, "a: '4g'\n"],
  ['a new key, with CRLF', 'a:\r\n    b: 1\r\nc: 2\r\n', { a: { d: 1 } }, 'a:\r\n    b: 1\r\n    d: 1\r\nc: 2\r\n'],
  ['a file with no last line end', 'a: 1', { b: 2 }, 'a: 1\nb: 2'],
  ['a flow mapping', 'a: { b: 1 }\n', { a: { c: 2 } }, 'a: { b: 1, c: 2 }\n'],
  ['an empty value', 'a: # later\nb: 1\n', { a: { c: 2 } }, 'a: # later\n  c: 2\nb: 1\n'],
  ['after a block scalar', 'a: |\n  text\n\n# end\n', { b: 1 }, 'a: |\n  text\nb: 1\n\n# end\n'],
  ["a list at its key's depth", 'a:\n- x\nb: 1\n', { a: new Append(['y z']) }, 'a:\n- x\n- y z\nb: 1\n'],
  ['a removal', 'a: 1\nb:\n  c: 1\nd: 2\n', { b: REMOVE }, 'a: 1\nd: 2\n'],
  [
    'an inherited mapping, by a copy',
    'x: &x { u: { n: 1 } }\ns:\n  <<: *x\n',
    { s: { u: { m: 2 } } },
    'x: &x { u: { n: 1 } }\ns:\n  <<: *x\n  u:\n    "n": 1\n    m: 2\n',
  ],
  ['a reset value', 'a: !reset null\n', { a: '4g' }, 'a: 4g\n'],
])('edits %s', (_, text, patch, expected) => expect(edited(text, patch)).toBe(expected));

test('an anchor that is used elsewhere is not edited', () => {
  expect(() => edited('a: &a { b: 1 }\nc: *a\n', { a: { b: 2 } })).toThrow(Unfixable);
});

const key = fc.constantFrom('a', 'b', 'c', 'd');
const scalar = fc.oneof(fc.nat(99), fc.boolean(), fc.string(), fc.constantFrom('no', '007', '1:20', '#x', 'a: b', '~'));
const { tree } = fc.letrec((tie) => ({
  tree: fc.dictionary(key, fc.oneof({ maxDepth: 3 }, scalar, fc.array(scalar, { maxLength: 2 }), tie('tree')), {
    noNullPrototype: true,
  }),
}));
const { patch } = fc.letrec((tie) => ({
  patch: fc.dictionary(
    key,
    fc.oneof(
      { maxDepth: 3 },
      scalar,
      fc.constant(REMOVE),
      fc.constant(new Append([1])),
      tree.map((value) => new Replace(value)),
      tie('patch'),
    ),
    { noNullPrototype: true },
  ),
}));

test('editing the text and patching the data agree', () => {
  fc.assert(
    fc.property(
      tree,
      patch,
      fc.nat(3),
      fc.constantFrom('\n', '\r\n', ' # note\n'),
      (data, change, flowFrom, ending) => {
        const text = blockLines({ ...data, z: 0 }, { inline: (path) => path.length > flowFrom }).join(ending) + ending;
        expect(load(edited(text, change))).toEqual(patched({ ...data, z: 0 }, change));
      },
    ),
    { numRuns: 500 },
  );
});

test('any string is written so that YAML 1.1 and 1.2 read it back', () => {
  fc.assert(
    fc.property(fc.oneof(scalar, fc.string({ unit: 'binary' })), (value) => {
      const text = `a: ${inlineYaml(value)}\nb: ${inlineYaml([value])}`;
      for (const options of [{}, { schema: YAML11_SCHEMA }])
        expect(load(text, options)).toEqual({ a: value, b: [value] });
    }),
  );
});
