import { constants } from 'node:os';
import { EXIT, failure } from '../../base/finding.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
export type Signal = (typeof SIGNALS)[number];

/** Sends Ctrl-C, kill and a dropped terminal to a handler until the returned function is called. */
export function onSignals(handler: (signal: Signal) => void): () => void {
  for (const signal of SIGNALS) process.on(signal, handler);
  return () => {
    for (const signal of SIGNALS) process.off(signal, handler);
  };
}

export function exitCodeOf(signal: Signal): number {
  return 128 + constants.signals[signal];
}

/** Holds signals back while a step that must clean up after itself runs. A second one is obeyed at once. */
export class HeldSignals {
  private received: Signal | undefined;
  readonly release = onSignals((signal) => {
    if (this.received) process.exit(exitCodeOf(signal));
    this.received = signal;
  });

  get pending(): Signal | undefined {
    return this.received;
  }

  throwIfSignalled(): void {
    if (this.received)
      throw failure(
        'cancelled',
        'cancelled; nothing was started',
        '',
        this.received === 'SIGINT' ? EXIT.cancelled : exitCodeOf(this.received),
      );
  }
}
