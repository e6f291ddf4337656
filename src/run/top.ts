import type { Finding } from '../base/finding.js';
import { EXIT, failure } from '../base/finding.js';
import type { RunRecord } from '../record/record.js';
import { watcherOf } from '../record/samples.js';
import { ignoreRuntimeError } from '../runtime/errors.js';
import { Watcher } from '../watch/watcher.js';
import { lineSink, recorderScript, whyNotSeen } from './recorder.js';
import type { Located } from './runs.js';
import type { Session } from './session.js';
/**
 * Shows a running container's use after each sample, until it ends or `show` answers false.
 * The peaks and trends of one of the project's runs go on from its record.
 */
export async function watchLive(
  session: Session,
  { instance, state }: Located,
  record: RunRecord | undefined,
  intervalSeconds: number,
  show: (watcher: Watcher, findings: Finding[]) => boolean,
): Promise<'ended' | 'enough'> {
  const watcher = record ? watcherOf(record) : new Watcher();
  const enough = new AbortController();
  let seen = false;
  const sink = lineSink(Math.max(session.clock.now(), (watcher.last?.time ?? 0) + 1), (line) => {
    if (line.type === 'limits') watcher.inForce = line.inForce;
    if (line.type !== 'sample' || enough.signal.aborted) return;
    seen = true;
    if (!show(watcher, watcher.add(line.sample))) enough.abort();
  });
  const failed = await instance.observe(recorderScript(session.templates, intervalSeconds), sink, enough.signal).then(
    () => undefined,
    (caught: unknown) => caught,
  );
  if (enough.signal.aborted) return 'enough';
  if (!seen)
    throw failure(
      'unverified',
      `cannot look into ${state.name}: ${await whyNotSeen(instance, failed)}`,
      '',
      EXIT.finding,
    );
  if (failed !== undefined) ignoreRuntimeError(failed);
  await instance.waitForExit(1);
  if (!(await instance.state())?.running) return 'ended';
  throw failure(
    'engine_lost',
    `lost sight of ${state.name}, which is still running`,
    'run trainrun top again',
    EXIT.engine,
  );
}
