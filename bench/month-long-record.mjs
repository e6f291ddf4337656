import { readFileSync } from 'node:fs';
import { ROOT } from './support.mjs';

const DAYS_30 = 30 * 86_400_000;
/** The most that a record keeps. */
const SAMPLES = 1150;

/** The text of a real record whose samples are replaced by those of a month, in which RAM climbs. */
export function monthLongRecord() {
  const lines = readFileSync(`${ROOT}/test/fixtures/record-version-1.jsonl`, 'utf8').trim().split('\n').map(JSON.parse);
  const [first] = lines;
  const from = first.header.startedAt;
  const samples = Array.from({ length: SAMPLES }, (_, index) => {
    const elapsed = Math.round(((index + 1) * DAYS_30) / SAMPLES);
    return [
      from + elapsed,
      2 ** 28 + (index % 7) * 2 ** 20,
      100,
      900,
      2 ** 30 + index * 2 ** 20,
      20,
      elapsed / 500,
      0,
      0,
      0,
      95,
      2 ** 34,
    ];
  });
  const all = [
    first,
    { exit: { time: from + DAYS_30, exitCode: 0 } },
    lines.find((line) => line.inForce),
    { watched: [{ from, to: from + DAYS_30 }] },
    ...samples,
  ];
  return `${[...all, { lines: all.length }].map((line) => JSON.stringify(line)).join('\n')}\n`;
}
