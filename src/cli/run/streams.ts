import type { Duplex } from 'node:stream';
import type { Sink } from '../../runtime/docker/frames.js';
import { type Output, OutputClosed } from '../output/output.js';

/** Hands a container's output on byte for byte, no faster than its reader takes it. */
export function passThrough(stdout: Output, stderr: Output): Sink {
  for (const { stream } of [stdout, stderr]) stream.on('error', () => {}); // Each write hears of it.
  return (channel, data) =>
    new Promise((resolve, reject) => {
      (channel === 'stdout' ? stdout : stderr).stream.write(data, (cause) =>
        cause ? reject(new OutputClosed(cause)) : resolve(),
      );
    });
}

/** Sends our input to the container. With `resize`, its terminal stands in for ours. Returns the way back. */
export function linkInput(stream: Duplex, resize?: (columns: number, rows: number) => Promise<void>): () => void {
  const { stdin, stdout } = process;
  const onResize = (): void => void resize?.(stdout.columns, stdout.rows).catch(() => {});
  stream.on('error', () => {}); // Whoever reads it hears of it.
  stdin.on('error', () => {}); // A terminal that has gone also sends SIGHUP.
  if (resize) {
    stdin.setRawMode(true);
    stdout.on('resize', onResize);
    onResize();
  }
  stdin.pipe(stream, { end: !resize });
  return () => {
    stdin.unpipe(stream).pause();
    stdout.off('resize', onResize);
    if (resize) stdin.setRawMode(false);
  };
}
