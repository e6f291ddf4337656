import { randomBytes } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { config, Sandbox, until } from './cli.js';
import { given, images } from './given.js';

/** A sandbox on a real engine. The project's runs, and containers made through it, are removed afterwards. */
export class EngineSandbox extends Sandbox {
  constructor(files = {}, env = {}, engine = given.docker) {
    super(files, { DOCKER_HOST: engine, ...env });
    this.label = `trainrun.test=${randomBytes(6).toString('hex')}`;
    onTestFinished(async () => {
      const runs = (await this.json('ps')).runs ?? [];
      const own = (await this.docker('ps', '-aq', '--filter', `label=${this.label}`)).stdout
        .split('\n')
        .filter(Boolean);
      const ids = [...runs.map(({ id }) => id), ...own];
      if (ids.length > 0) await this.docker('rm', '-fv', ...ids);
      await this.json('ps'); // It removes their recorders.
    });
  }

  docker(...words) {
    return this.run(['docker', ...words]);
  }

  dockerRun(...words) {
    return this.docker('run', '--label', this.label, ...words);
  }

  /** The folder's train.py under plain docker run. A starved loader may hang, so it is given a deadline. */
  train(image, flags = [], words = [], seconds = 400) {
    const command = ['timeout', '-s', 'KILL', String(seconds), 'python', 'train.py', ...words];
    return this.dockerRun(
      '--init',
      '-e',
      'PYTHONUNBUFFERED=1',
      '-v',
      `${this.folder}:/workspace:ro`,
      '-w',
      '/workspace',
      ...flags,
      image,
      ...command,
    );
  }

  /** Runs Compose on the folder's file. Its containers are removed afterwards. */
  compose(...words) {
    const compose = (...more) => this.run([given.compose, '-p', this.label.split('=')[1], ...more]);
    if (words[0] === 'up') onTestFinished(() => compose('down', '-t', '0'));
    return compose(...words);
  }

  /** Starts `up`, and waits until the job is watched and has printed `words`. */
  async attached(line = 'up', words = 'ready', options = {}) {
    const up = this.start(line, options);
    onTestFinished(() => void up.child.kill('SIGKILL'));
    await until(() => /verified|attached/.test(up.stderr) && up.stdout.includes(words));
    return up;
  }

  /** Waits for the engine's word that a container has ended, which no trainrun hears. */
  ended(container) {
    return this.docker('wait', container);
  }

  async states() {
    return Object.fromEntries((await this.json('ps')).runs.map(({ name, state }) => [name, state]));
  }
}

/** A config that runs a shell script. Its nofile is one that any engine can grant. */
export function shellJob(script, more = {}) {
  return {
    'trainrun.yaml': config({ image: images.shell, command: ['sh', '-c', script], limits: { nofile: 4096 }, ...more }),
  };
}

/** Runs until the file /tmp/stop exists, and exits with 7. */
export const WAITS = 'echo ready; while [ ! -e /tmp/stop ]; do sleep 0.1; echo tick; done; exit 7';
