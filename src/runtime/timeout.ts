import type { Variables } from '../config/variables.js';

/** How long a runtime may take to answer. */
export function timeoutSecondsIn(env: Variables, usual: number): number {
  return Number(env.TRAINRUN_ENGINE_TIMEOUT) > 0 ? Number(env.TRAINRUN_ENGINE_TIMEOUT) : usual;
}
