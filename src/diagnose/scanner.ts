import { sniffEncoding } from '../base/encoding.js';
import { KiB } from '../base/units.js';
import type { Evidence } from './cause.js';
import { Cues, LETTERS, SIX_LETTERS, slotOf } from './cues.js';
import { cleanLine, signatureOf } from './match.js';
import { SIGNATURES, type Signature } from './signatures.js';

export interface Hit {
  signature: Signature;
  evidence: Evidence[];
}

/** How much of a long line is looked at on each side of a cue, and how much of the lines before. */
const REACH = 700;
const CONTEXT = 3 * KiB;
const KEPT = 2 * REACH + CONTEXT;
const WINDOW = 256 * KiB;
const MOST_EVIDENCE = 3;
/** A line that keeps coming is matched this many times, and after that only now and then. */
const REPEATS = 256;
const NOW_AND_THEN = 4096;
const LF = 10;
const CR = 13;
const NINE = 57;

/** Reads a log of any length, with lines of any length, in a fixed amount of memory. */
export class LogScanner {
  private readonly cues = new Cues(SIGNATURES.flatMap((signature) => signature.cues.split('|')));
  private readonly found = new Map<Signature, Evidence[]>();
  private readonly repeats = new Uint32Array(2 ** 16);
  private readonly window = Buffer.allocUnsafe(WINDOW);
  private filled = 0;
  private line = 1;
  /** The last twelve letters. */
  private letters = { earlier: 0, last: 0 };
  /** Where the present line's first cue ended, or -1. */
  private cueAt = -1;
  private lastCueAt = -1;
  private utf16: { decode(chunk: Buffer, options: { stream: true }): string } | null | undefined;

  write(chunk: Buffer): void {
    if (this.utf16 === undefined && chunk.length > 0) {
      const encoding = sniffEncoding(chunk);
      this.utf16 = encoding === 'utf-8' ? null : new TextDecoder(encoding);
    }
    const bytes = this.utf16 ? Buffer.from(this.utf16.decode(chunk, { stream: true })) : chunk;
    for (let offset = 0; offset < bytes.length; ) {
      if (this.filled === WINDOW) this.slide();
      const copied = bytes.copy(this.window, this.filled, offset);
      this.scan(this.filled, this.filled + copied);
      this.filled += copied;
      offset += copied;
    }
  }

  /** What has been recognised so far, an unfinished last line included. */
  hits(): Hit[] {
    if (this.cueAt >= 0) this.examine(this.cueAt, this.filled, this.line);
    return [...this.found].map(([signature, evidence]) => ({ signature, evidence }));
  }

  private slide(): void {
    this.window.copyWithin(0, WINDOW - KEPT);
    if (this.cueAt >= 0) this.cueAt -= WINDOW - KEPT;
    this.lastCueAt = Math.max(-1, this.lastCueAt - (WINDOW - KEPT));
    this.filled = KEPT;
  }

  private scan(from: number, to: number): void {
    const { window, cues } = this;
    const { slots } = cues;
    let { earlier, last } = this.letters;
    let { line, cueAt, lastCueAt } = this;
    for (let at = from; at < to; at++) {
      const byte = window[at] as number;
      const letter = LETTERS[byte] as number;
      if (letter !== 0) {
        earlier = ((earlier << 5) | (last >>> 25)) & SIX_LETTERS;
        last = ((last << 5) | letter) & SIX_LETTERS;
        if (slots[slotOf(last)] === 1 && (cueAt < 0 || at - cueAt > REACH / 2) && cues.endsIn(earlier, last)) {
          lastCueAt = at;
          if (cueAt < 0) cueAt = at;
        }
      }
      if (cueAt >= 0 && (byte === LF || byte === CR || at - cueAt >= REACH)) {
        this.examine(cueAt, at, line);
        // A cue near the end of what was looked at needs its own view of what follows.
        cueAt = byte === LF || byte === CR || at - lastCueAt > REACH / 2 ? -1 : lastCueAt;
      }
      if (byte === LF) line++;
    }
    this.letters = { earlier, last };
    [this.line, this.cueAt, this.lastCueAt] = [line, cueAt, lastCueAt];
  }

  private examine(cueAt: number, end: number, line: number): void {
    const { window } = this;
    let start = end;
    let hash = 0;
    // Time stamps and process ids differ between repeats, and an error's number comes at the end.
    for (const least = Math.max(0, cueAt - REACH); start > least; start--) {
      const byte = window[start - 1] as number;
      if (byte === LF || byte === CR) break;
      if (byte > NINE || end - start < 6) hash = ((hash << 5) - hash + byte) | 0;
    }
    const slot = hash & 0xffff;
    const seen = (this.repeats[slot] ?? 0) + 1;
    this.repeats[slot] = seen;
    if (seen > REPEATS && seen % NOW_AND_THEN !== 0) return;

    const raw = window.toString('utf8', start, end);
    const signature = signatureOf(raw, window.toString('utf8', Math.max(0, start - CONTEXT), start));
    const evidence = signature && (this.found.get(signature) ?? []);
    if (!signature || !evidence) return;
    const text =
      end - start > 600 && cueAt - start > 300
        ? `...${cleanLine(window.toString('utf8', cueAt - 200, end))}`
        : cleanLine(raw);
    const known = evidence.findIndex((earlier) => earlier.line === line || earlier.text === text);
    if (known < 0 && evidence.length < MOST_EVIDENCE)
      evidence.push({ line, text: text.length > 600 ? `${text.slice(0, 597)}...` : text });
    this.found.set(signature, evidence);
  }
}
