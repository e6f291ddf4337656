import { isUtf8 } from 'node:buffer';

const PIECE = 16_384;
const NEWLINE = 0x0a;

/**
 * Docker logs a long line in pieces of 16 KiB, and the `local` driver of 20.10 drops the newline from the last one.
 * This puts it back, for one channel. That piece looks like the end of an output with no final newline, so where it is
 * not text, the newline waits for the next piece to prove it.
 */
export class LostNewlines {
  private inLongLine = false;
  private owed = false;

  /** Repairs the piece from `start` to `end` in place, using the two bytes before it. Returns its new start. */
  restore(frame: Buffer, start: number, end: number): number {
    let first = start;
    if (this.owed) frame[--first] = NEWLINE;
    const isOpen = end === start || frame[end - 1] !== NEWLINE;
    const lost = this.inLongLine && isOpen && end - start < PIECE;
    this.inLongLine = isOpen && end - start >= PIECE;
    this.owed = lost && !isText(frame.subarray(start, end));
    if (!lost || this.owed) return first;
    frame.copyWithin(first - 1, first, end);
    frame[end - 1] = NEWLINE;
    return first - 1;
  }
}

/** Its first bytes may be the rest of a character. */
function isText(piece: Buffer): boolean {
  const first = piece.findIndex((byte) => (byte & 0xc0) !== 0x80);
  return !piece.includes(0) && (first < 0 || isUtf8(piece.subarray(first)));
}
