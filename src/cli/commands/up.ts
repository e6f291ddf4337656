import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { failure } from '../../base/finding.js';
import { MAIN, projectOf } from '../../launch/project.js';
import { isNameTaken } from '../../launch/start.js';
import { hasStatus } from '../../runtime/docker/client.js';
import { requireImage } from '../../targets/target.js';
import { connectTo } from '../connection.js';
import type { Action } from '../context.js';
import { loadJob } from '../load-job.js';
import { dryRun } from '../run/dry-run.js';
import { previousRun } from '../run/previous.js';
import { reattach } from '../run/reattach.js';
import type { UpOptions } from '../run/request.js';
import { startAnew } from '../run/start-anew.js';

export const up: Action<UpOptions> = async (context, options) => {
  const loaded = loadJob(context, options, { workspace: true });
  if (!loaded.job.build) requireImage(loaded.job);
  if (options.name !== undefined && !/^[A-Za-z0-9][\w.-]{0,62}$/.test(options.name)) {
    throw failure('usage', 'a run is named with letters, digits, _, . and -', 'write one such as --name lr3');
  }
  const command = context.trailing?.length ? context.trailing : undefined;
  const run = options.name ?? (command ? `run-${randomBytes(3).toString('hex')}` : MAIN);
  const job = { ...loaded.job, command: command ?? loaded.job.command };
  const request = {
    ...loaded,
    job,
    context,
    options,
    command,
    run,
    project: projectOf(loaded.path),
    engine: await connectTo(context, options),
  };
  if (options.dryRun) return dryRun(request);

  for (let tries = 1; ; tries++) {
    const previous = await previousRun(request.engine, request.project, run);
    if (previous?.state.running) return reattach(request, previous);
    try {
      return await startAnew(request, previous);
    } catch (caught) {
      // Another `up` got there first.
      if (tries === 10 || !(isNameTaken(caught) || (previous && hasStatus(caught, 409)))) throw caught;
      await sleep(200);
    }
  }
};
