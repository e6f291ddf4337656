import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BadValue, readable } from '../../src/base/finding.js';
import { dockerSize, formatSize, kubernetesSize, parseCount, parseDuration, parseSize } from '../../src/base/units.js';
import { printable } from '../../src/base/words.js';

test.each(['2g', '2G', '2 GB', '2GiB', '2Gi', '2048m', '2,048 MiB', '2.0g', '2147483648', '2\u00a0GB'])(
  '%s is 2 GiB',
  (text) => {
    expect(parseSize(text)).toBe(2 ** 31);
  },
);

test.each([
  ['1,281,167', 1281167],
  ['1_281_167', 1281167],
  ['1 281 167', 1281167],
  ['12,81,167', 1281167],
  ['1.2M', 1.2e6],
  ['50k', 5e4],
  ['1e6', 1e6],
  ['8.0', 8],
  ['1.1 billion', 1.1e9],
])('%s counts %d', (text, count) => expect(parseCount(text)).toBe(count));

test.each(['1,5', '1.281', '1.281.167', '2.5', '-1', '', 'NaN', '1e99', '0x10'])('the count %j is refused', (text) => {
  expect(() => parseCount(text)).toThrow(BadValue);
});

test.each(['1,5g', 'g', '8 gigs', '-2g', '99999999p'])('the size %j is refused', (text) => {
  expect(() => parseSize(text)).toThrow(BadValue);
});

test('durations', () => {
  expect(['90', '90s', '1m30s', '2h'].map(parseDuration)).toEqual([90, 90, 90, 7200]);
  expect(() => parseDuration('soon')).toThrow(BadValue);
});

test('sizes for people', () => {
  expect([0, 1023, 154140672, 2.6 * 2 ** 30, -1].map(formatSize)).toEqual([
    '0 B',
    '1023 B',
    '147 MiB',
    '2.6 GiB',
    'unlimited',
  ]);
});

test('a written size reads back the same', () => {
  fc.assert(
    fc.property(fc.nat(2 ** 20), fc.nat(30), (factor, power) => {
      const bytes = factor * 2 ** power;
      expect([parseSize(dockerSize(bytes)), parseSize(kubernetesSize(bytes))]).toEqual([bytes, bytes]);
    }),
  );
});

test('any text gives a whole number or a refusal', () => {
  const text = fc.string({ unit: fc.constantFrom(...'0123456789.,_ e+-kmgibKMGB') });
  fc.assert(
    fc.property(text, (given) => {
      for (const parse of [parseSize, parseCount])
        expect(Number.isSafeInteger(readable(() => parse(given)) ?? 0)).toBe(true);
    }),
    { numRuns: 3000 },
  );
});

test('printable takes out whatever a terminal would obey', () => {
  expect(printable('a\x1b[31mb\x1b]0;title\x07c\x9b\x08\r\u202ed\te')).toBe('abcd e');
});
