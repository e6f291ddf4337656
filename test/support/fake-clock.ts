import { onTestFinished } from 'vitest';

/** Time that jumps to the next sleeper whenever nothing else is left to do, so that hours take no time. */
export class FakeClock {
  time = Date.UTC(2026, 0, 1);
  sleepers = new Set();

  constructor() {
    let turn = setImmediate(function advance(clock) {
      const next = [...clock.sleepers].sort((a, b) => a.at - b.at)[0];
      // A wait with no end in sight is for something else to end.
      if (next && next.at - clock.time < 1e9) {
        clock.time = Math.max(clock.time, next.at);
        next.wake();
      }
      turn = setImmediate(advance, clock);
    }, this);
    onTestFinished(() => clearImmediate(turn));
  }

  now = () => this.time;

  sleep = (seconds, signal) =>
    new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const wake = () => {
        this.sleepers.delete(sleeper);
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const sleeper = { at: this.time + seconds * 1000, wake };
      this.sleepers.add(sleeper);
      signal?.addEventListener('abort', wake);
    });
}
