import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, type Finding, failure, warning } from '../../base/finding.js';
import { EngineError } from './client.js';
import type { Container, ContainerState } from './container.js';
import { pump, type Sink } from './frames.js';

export interface Following {
  container: Container;
  /** Attached before the container started, so that no output is missed. */
  stream: Readable;
  tty: boolean;
  sink: Sink;
  report: (finding: Finding) => void;
  /** Its last state, for a container that the engine removes as it ends. */
  lastState?: Promise<ContainerState | undefined> | undefined;
}

export interface Ending {
  state: ContainerState;
  /** The engine was away at some point, which may be what ended the job. */
  engineWasAway: boolean;
}

/** Passes output on until the container stops, through dropped streams and an engine that restarts or hangs. */
export async function follow({ container, stream: first, tty, sink, report, lastState }: Following): Promise<Ending> {
  const { timeoutSeconds } = container.client;
  let engineWasAway = false;

  async function patientState(): Promise<ContainerState> {
    const giveUp = Date.now() + 2 * timeoutSeconds * 1000;
    for (let tries = 0; ; tries++) {
      try {
        const state = (await container.state()) ?? (await lastState);
        if (state) return state;
        throw failure(
          'removed',
          "something else removed the job's container",
          'run trainrun up to start it again',
          EXIT.engine,
        );
      } catch (caught) {
        if (!(caught instanceof EngineError)) throw caught;
        if (tries === 0)
          report(warning('engine_away', `the engine does not answer (${caught.reason}); waiting for it`, ''));
        engineWasAway = true;
        if (Date.now() > giveUp) throw lost(caught.reason);
        await sleep(250);
      }
    }
  }

  let stream: Readable | undefined = first;
  for (let drops = 0; ; drops++) {
    const ended = stream ? await drain(stream, tty, sink, patientState, timeoutSeconds / 6) : 'dropped';
    // The stream can close a moment before the engine records the exit.
    if (ended === 'closed') await container.waitForExit(0.3).catch(ignoreEngineError);
    const state = await patientState();
    if (drops === 0 && (state.running || ended === 'dropped')) {
      report(
        warning(
          'stream_dropped',
          'the connection to the job dropped, so some output may be missing here',
          'trainrun logs has all of it',
        ),
      );
    }
    if (!state.running) return { state, engineWasAway };
    await sleep(Math.min(drops, 10) * 100);
    stream = await container.attach().catch(ignoreEngineError);
  }
}

/** Reads until the stream ends, or until it has been silent for a whole beat after the container stopped. */
async function drain(
  stream: Readable,
  tty: boolean,
  sink: Sink,
  stateNow: () => Promise<ContainerState>,
  beatSeconds: number,
): Promise<'closed' | 'dropped'> {
  let [heard, blocked] = [false, false];
  const reading = pump(stream, tty, async (channel, data) => {
    [heard, blocked] = [true, true];
    await sink(channel, data);
    [heard, blocked] = [true, false];
  }).then(
    () => 'closed' as const,
    () => 'dropped' as const,
  );
  // Racing one long-lived promise on every beat would hold on to every beat.
  let ended: 'closed' | 'dropped' | undefined;
  const wake = new AbortController();
  void reading.then((how) => {
    ended = how;
    wake.abort();
  });
  try {
    for (let stopped = false; ; stopped = !(await stateNow()).running) {
      heard = false;
      await sleep(beatSeconds * 1000, undefined, { signal: wake.signal }).catch(() => {});
      if (ended) return ended;
      if (stopped && !heard && !blocked) return 'dropped';
    }
  } finally {
    stream.destroy();
  }
}

function ignoreEngineError(caught: unknown): undefined {
  if (caught instanceof EngineError) return undefined;
  throw caught;
}

function lost(reason: string): Error {
  const fix = 'when the engine is back, trainrun ps shows the job, and trainrun up reattaches if it still runs';
  return failure(
    'engine_lost',
    `lost the engine (${reason}). trainrun did not stop the job, which may still be running`,
    fix,
    EXIT.engine,
  );
}
