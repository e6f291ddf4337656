import { SingleBar } from 'cli-progress';
import type { Terminal } from './terminal.js';

export interface Progress {
  update(done: number, total: number, text: string): void;
  stop(): void;
}

/** A bar on a terminal; elsewhere a line at each quarter. */
export function progress(terminal: Terminal, label: string): Progress {
  const format = `${label.padStart(8)}  {bar} {percentage}%  {text}`;
  const bar = terminal.err.supportsAnsi
    ? new SingleBar({ format, stream: terminal.err.stream, barsize: 24, clearOnComplete: true, linewrap: true })
    : undefined;
  let quarter = 0;
  return {
    update(done, total, text) {
      if (bar && !bar.isActive) bar.start(total, done, { text });
      bar?.setTotal(total);
      bar?.update(Math.min(done, total), { text });
      const reached = Math.min(4, Math.floor((4 * done) / total));
      if (!bar && reached > quarter) terminal.remark(label, text);
      quarter = Math.max(quarter, reached);
    },
    stop: () => bar?.stop(),
  };
}
