import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, error, failure, info } from '../../base/finding.js';
import { formatDuration } from '../../base/units.js';
import type { Variables } from '../../config/variables.js';
import { wordsOf } from '../../targets/nodes.js';
import { RuntimeError } from '../errors.js';
import type {
  Image,
  ImageProgress,
  InstanceState,
  InstanceSummary,
  Labels,
  ResolvedSpec,
  Sidecar,
  StartRequest,
  WrittenFiles,
} from '../runtime.js';
import { timeoutSecondsIn } from '../timeout.js';

/** What a cluster's runtime has in common with another's: it has no images of its own, and no machine to look at beforehand. */
export abstract class ClusterRuntime {
  readonly remote = false;
  readonly timeoutSeconds: number;
  readonly missingGpuFix = "ask the cluster's administrator why the node shows no GPU";

  constructor(env: Variables) {
    this.timeoutSeconds = timeoutSecondsIn(env, 60);
  }

  async findImage(): Promise<Image | undefined> {
    return undefined;
  }

  async listImages(): Promise<[]> {
    return [];
  }

  async prepareImage({ build, image }: ResolvedSpec, _folder: string, progress: ImageProgress): Promise<Image> {
    if (build && image)
      progress.report(info('build', `a cluster builds nothing: it runs ${image} as it was last pushed`, ''));
    return { env: {} };
  }

  async checkHost(): Promise<string> {
    return '';
  }

  async listSidecars(): Promise<Sidecar[]> {
    return [];
  }
}

/** Its files end with it or outlive it, so none is ever set aside. */
export abstract class ClusterInstance {
  abstract state(): Promise<InstanceState | undefined>;

  async waitForExit(seconds: number): Promise<void> {
    const end = Date.now() + seconds * 1000;
    for (let pause = 200; (await this.state())?.running && Date.now() < end; pause = Math.min(pause * 1.3, 10_000))
      await sleep(Math.min(pause, end - Date.now()));
  }

  async resize(): Promise<void> {}

  async writtenFiles(): Promise<WrittenFiles> {
    return { paths: [], complete: true };
  }

  copyCommand(): string {
    return '';
  }

  async wasStopped(): Promise<boolean> {
    return false;
  }

  rename(): Promise<void> {
    throw refusal("a cluster's job cannot be renamed", 'remove it with trainrun down');
  }

  startSidecar(): Promise<Sidecar> {
    throw refusal('trainrun did not start it with a recorder', 'trainrun top still shows its use');
  }
}

export function newId(): string {
  return randomBytes(12).toString('hex');
}

export function refusal(reason: string, fix: string): RuntimeError {
  return new RuntimeError('refused', reason, error('engine', reason, fix));
}

export function conflict(name: string): RuntimeError {
  return new RuntimeError('conflict', `${name} exists`, error('name_taken', `${name} exists already`, 'try again'));
}

/** A shell must start the job, so the image's own command cannot be used. */
export function requireCommand({ spec, input }: StartRequest): string[] {
  if (input === 'terminal' || input === 'interactive')
    throw failure(
      'usage',
      "a cluster's job cannot have this terminal",
      'start it with trainrun up -d --name dev -- sleep infinity, then use trainrun exec dev -- bash',
    );
  if (wordsOf(spec).length === 0)
    throw failure('config', 'on a cluster the job needs a command', 'add command to the config', EXIT.usage);
  return wordsOf(spec);
}

/** Shell commands that start the recorder in the background once the job has written its process id to `pidFile`. */
export function recorderCommands(
  { recorder }: StartRequest,
  home: string,
  pidFile: string,
  patienceSeconds: number,
): string {
  const wait = `waited=0; until [ -s ${pidFile} ] || [ $((waited += 1)) -gt ${patienceSeconds * 10} ]; do sleep 0.1; done`;
  const words = `"$job" 1 ${home}/record ${recorder.hangSeconds} ${recorder.graceSeconds}`;
  return `${wait}; read -r job <${pidFile} || exit 0; : >${home}/record/started; [ -d "/proc/$job" ] && exec sh ${home}/recorder.sh ${words} &`;
}

/** The values that are known here of the variables that were passed through, so that they can be hidden. */
export function knownValues(names: string[], env: Variables): Record<string, string> {
  return Object.fromEntries(names.flatMap((name) => (env[name] ? [[name, env[name]]] : [])));
}

export function summaryOf(state: InstanceState, labels: Labels): InstanceSummary {
  const { id, name, image, status, waiting, running, exitCode, startedAt = Date.now(), command } = state;
  const up = `Up ${formatDuration((Date.now() - startedAt) / 1000)}`;
  const summary = waiting ? `Waiting: ${waiting.why}` : running ? up : `Exited (${exitCode})`;
  return { id, name, image, status, summary, command: command.join(' '), labels };
}
