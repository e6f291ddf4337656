import { EXIT, failure } from '../../base/finding.js';
import { exec } from '../../runtime/docker/exec.js';
import { pump, type Sink } from '../../runtime/docker/frames.js';
import { findContainer } from '../connection.js';
import type { Action, EngineOptions } from '../context.js';
import { isTerminal } from '../output/output.js';
import { linkInput, passThrough } from '../run/streams.js';

export const execCommand: Action<EngineOptions> = async (context, options, [name]) => {
  const { terminal, trailing: command = [] } = context;
  if (command.length === 0)
    throw failure('usage', 'exec needs a command after --', `write trainrun exec${name ? ` ${name}` : ''} -- bash`);
  const { container } = await findContainer(context, options, name, { running: true });
  const tty = !options.json && isTerminal(0) && terminal.out.isTerminal;
  const running = await exec(container, command, { tty });

  const kept = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  const keep: Sink = (channel, data) => void kept[channel].push(Buffer.from(data));
  const unlink = linkInput(running.stream, tty ? running.resize : undefined);
  try {
    await pump(running.stream, tty, options.json ? keep : passThrough(terminal.out, terminal.err));
  } finally {
    unlink();
  }
  const code = await running.exitCode();
  if (code === undefined)
    throw failure(
      'engine_lost',
      'the connection dropped while the command ran',
      'it may still be running in the container',
      EXIT.engine,
    );
  if (options.json)
    terminal.json({
      exit_code: code,
      stdout: Buffer.concat(kept.stdout).toString(),
      stderr: Buffer.concat(kept.stderr).toString(),
    });
  return code;
};
