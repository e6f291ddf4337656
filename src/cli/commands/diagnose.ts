import { closeSync, openSync, readSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileFailure } from '../../base/files.js';
import { failure, TrainrunError, warning } from '../../base/finding.js';
import { KiB } from '../../base/units.js';
import type { Job } from '../../config/job.js';
import { diagnose, type ExitInfo } from '../../diagnose/diagnose.js';
import { LogScanner } from '../../diagnose/scanner.js';
import { onHost, plan } from '../../sizing/plan.js';
import type { Action, Context, EngineOptions } from '../context.js';
import { loadJobIfAny } from '../load-job.js';
import { formatCauses } from '../output/causes.js';
import { isTerminal } from '../output/output.js';

interface Options extends EngineOptions {
  container?: string;
}

export const diagnoseCommand: Action<Options> = async (context, options, [file]) => {
  const { terminal } = context;
  if (file && options.container) throw failure('usage', 'a file and --container both name a log', 'give one of them');
  if (!file && !options.container && isTerminal(0)) {
    throw failure('usage', 'diagnose needs a log', 'name a file, pipe one in, or give --container main');
  }
  let job = configuredJob(context, options);
  const scanner = new LogScanner();
  let death: ExitInfo = {};
  if (options.container) {
    const { findContainer } = await import('../connection.js');
    const { engine, container, state } = await findContainer(context, options, options.container, {
      anyContainer: true,
    });
    await container.logs({ tty: state.tty }, (_, data) => void scanner.write(data));
    job &&= onHost(job, { platform: engine.host.platform });
    death = { exitCode: state.running ? undefined : state.exitCode, oomKilled: state.oomKilled, limits: state.asked };
  } else if (file && file !== '-') {
    scanFile(resolve(context.cwd, file), scanner);
  } else {
    for await (const chunk of process.stdin) scanner.write(chunk);
  }

  const causes = diagnose(scanner.hits(), { ...death, job, plan: job && plan(job) });
  if (options.json) terminal.json({ causes });
  else if (causes.length > 0) terminal.print(formatCauses(terminal.out, causes));
  else
    terminal.print(
      'Nothing in this log is a failure that trainrun knows.\nIf the job died without a word, trainrun diagnose --container NAME asks the engine.',
    );
  return 0;
};

/** A broken config must not stand between a user and the cause of a crash. */
function configuredJob(context: Context, options: Options): Job | undefined {
  try {
    const job = loadJobIfAny(context, options)?.job;
    if (job) plan(job);
    return job;
  } catch (caught) {
    if (!(caught instanceof TrainrunError) || options.file) throw caught;
    context.terminal.report([
      warning(
        'config',
        'the config has problems, so the figures below are not sized for your job',
        'trainrun plan lists them',
      ),
    ]);
    return undefined;
  }
}

function scanFile(path: string, scanner: LogScanner): void {
  const chunk = Buffer.allocUnsafe(256 * KiB);
  try {
    const fd = openSync(path, 'r');
    for (let length = readSync(fd, chunk); length > 0; length = readSync(fd, chunk))
      scanner.write(chunk.subarray(0, length));
    closeSync(fd);
  } catch (caught) {
    throw fileFailure('read', path, caught);
  }
}
