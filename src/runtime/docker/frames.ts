import type { Readable } from 'node:stream';
import { EngineError } from './client.js';

export type Channel = 'stdout' | 'stderr';

/** Takes a piece of output. Reading waits for a returned promise, so a slow reader costs no memory. */
export type Sink = (channel: Channel, data: Buffer) => Promise<void> | undefined;

const HEADER = 8;
const ENGINE_FAULT = 3;

/** Passes a container's output to the sink until it ends. Without a terminal it comes in frames, each behind a header. */
export async function pump(stream: Readable, tty: boolean, sink: Sink): Promise<void> {
  let header = Buffer.alloc(0);
  let [kind, remaining] = [1, 0];
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    if (tty) {
      await sink('stdout', chunk);
      continue;
    }
    // Frames are often one line each, so neighbours of a kind are moved together and handed on as one.
    let [at, start, end] = [0, 0, 0];
    const flush = async (): Promise<void> => {
      const data = chunk.subarray(start, end);
      start = end;
      if (data.length > 0 && kind === ENGINE_FAULT) throw new EngineError(data.toString().trim(), 500);
      if (data.length > 0) await sink(kind === 2 ? 'stderr' : 'stdout', data);
    };
    while (at < chunk.length) {
      if (remaining > 0) {
        const length = Math.min(remaining, chunk.length - at);
        chunk.copyWithin(end, at, at + length);
        [end, at, remaining] = [end + length, at + length, remaining - length];
        continue;
      }
      const missing = HEADER - header.length;
      const whole = header.length === 0 && at + HEADER <= chunk.length;
      if (!whole) header = Buffer.concat([header, chunk.subarray(at, at + missing)]);
      const [source, offset] = whole ? [chunk, at] : [header, 0];
      at += missing;
      if (!whole && header.length < HEADER) break;
      const next = source.readUInt8(offset);
      remaining = source.readUInt32BE(offset + 4);
      if (!whole) header = Buffer.alloc(0);
      if (next !== kind) await flush();
      kind = next;
    }
    await flush();
  }
  if (remaining > 0 || header.length > 0) throw new EngineError('the output broke off', undefined, 'ECONNRESET');
}
