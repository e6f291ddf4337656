import { failure } from '../../base/finding.js';
import { printable } from '../../base/words.js';
import { MAIN, runsOf } from '../../launch/project.js';
import { Container } from '../../runtime/docker/container.js';
import type { Sink } from '../../runtime/docker/frames.js';
import { connectTo, findContainer, projectHere } from '../connection.js';
import type { Action, EngineOptions } from '../context.js';
import { countFlag } from '../flag-values.js';
import { table } from '../output/findings.js';
import { passThrough } from '../run/streams.js';

export const ps: Action<EngineOptions> = async (context, options) => {
  const { terminal } = context;
  const runs = await runsOf(await connectTo(context, options), projectHere(context, options));
  if (options.json) {
    terminal.json({
      runs: runs.map(({ run, name, id, image, status, summary }) => ({
        name: run,
        container: name,
        id,
        image,
        state: status,
        status: summary,
      })),
    });
  } else if (runs.length === 0) {
    terminal.remark('none', 'this project has no runs; trainrun up starts one');
  } else {
    const rows = runs.map(({ run, summary, name }) => [run, summary, name].map(printable));
    terminal.print(table([['Run', 'Status', 'Container'], ...rows]).join('\n'));
  }
  return 0;
};

export const logs: Action<EngineOptions & { follow?: boolean; tail?: string }> = async (context, options, [name]) => {
  const { terminal } = context;
  const tail = countFlag('--tail', options.tail, 0) ?? 'all';
  const { container, state } = await findContainer(context, options, name);
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  const asJson: Sink = (stream, data) =>
    void terminal.json({ stream, text: decoders[stream].decode(data, { stream: true }) }, { oneLine: true });
  await container.logs(
    { follow: options.follow ?? false, tail, tty: state.tty },
    options.json ? asJson : passThrough(terminal.out, terminal.err),
  );
  return 0;
};

export const down: Action<EngineOptions & { all?: boolean }> = async (context, options, [name]) => {
  const { terminal } = context;
  if (name && options.all) throw failure('usage', `--all and the name ${name} disagree`, 'give one of them');
  const engine = await connectTo(context, options);
  const all = await runsOf(engine, projectHere(context, options));
  const runs = all.filter((run) => options.all || [run.run, run.name].includes(name ?? MAIN));
  if (name && runs.length === 0)
    throw failure('no_container', `there is no run of this project called ${name}`, 'trainrun ps lists them');

  await Promise.all(
    runs.map(async ({ id, run, status }) => {
      const container = new Container(engine.client, id);
      if (status === 'running') terminal.remark('stopping', run);
      await container.stop();
      await container.discard();
      terminal.remark('removed', run);
    }),
  );
  if (runs.length === 0)
    terminal.remark(
      'none',
      all.length > 0 ? 'there is no main run; name another, or give --all' : 'this project has no runs',
    );
  if (options.json) terminal.json({ removed: runs.map(({ run }) => run) });
  return 0;
};
