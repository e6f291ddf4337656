import { execFileSync } from 'node:child_process';
import { expect, onTestFinished, test } from 'vitest';
import { BIN, config, Sandbox, until } from '../support/cli.js';
import { lacks } from '../support/given.js';

function withTrainrunOnPath() {
  const sandbox = new Sandbox({
    'trainrun.yaml': config(),
    'bin/trainrun': `#!/bin/sh\nexec ${process.execPath} ${BIN} "$@"`,
  });
  sandbox.env.PATH = `${sandbox.path('bin')}:${process.env.PATH}`;
  return sandbox;
}

test.for(['bash', 'zsh', 'fish'])(
  'in %s, $(trainrun emit flags) is one word for each flag',
  async (shell, { skip }) => {
    skip(shell !== 'bash' && lacks(shell));
    const { stdout } = await withTrainrunOnPath().run([shell, '-c', 'printf "[%s]" $(trainrun emit flags); true']);
    expect(stdout).toBe('[--shm-size=1g][--ulimit][nofile=65536:65536]');
  },
);

test('--lines does the same for any reader', async () =>
  expect((await withTrainrunOnPath().trainrun('emit flags --lines')).stdout).toBe(
    '--shm-size=1g\n--ulimit\nnofile=65536:65536\n',
  ));

test.for([
  ['zsh', 'zsh -f', 'eval "$(trainrun completion zsh)"'],
  ['fish', 'fish --no-config', 'trainrun completion fish | source'],
])('Tab completes commands, flags and values in %s', async ([name, shell, setUp], { skip }) => {
  skip(lacks(name, 'tmux'));
  const { home, env } = withTrainrunOnPath();
  const tmux = (...words) =>
    execFileSync('tmux', ['-f', '/dev/null', '-S', `${home}/tmux`, ...words], { env, encoding: 'utf8' });
  tmux('new-session', '-d', '-x', '200', '-c', home, shell);
  onTestFinished(() => void tmux('kill-server'));
  tmux('send-keys', `${setUp}; echo set''up`, 'Enter');
  await until(() => tmux('capture-pane', '-p').includes('setup'));
  tmux('send-keys', 'trainrun pla', 'Tab', '--pres', 'Tab', 'imagen', 'Tab', '--js', 'Tab');
  await expect
    .poll(() => tmux('capture-pane', '-p'), { timeout: 60_000 })
    .toContain('trainrun plan --preset imagenet --json');
});
