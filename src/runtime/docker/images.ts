import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { EXIT, errorCode, type Finding, failure, messageOf, type TrainrunError } from '../../base/finding.js';
import type { FindingCode } from '../../base/finding-codes.js';
import { sum } from '../../base/units.js';
import type { Build } from '../../config/job.js';
import { buildArguments } from '../../targets/run.js';
import { EngineError, hasStatus } from './client.js';
import { credentialsFor, registryOf } from './credentials.js';
import type { Engine } from './engine.js';

export interface Image {
  env: string[];
}

export interface PullEvents {
  progress(done: number, total: number): void;
  report(finding: Finding): void;
}

interface PullLine {
  id?: string;
  status?: string;
  progressDetail?: { current?: number; total?: number };
  errorDetail?: { message?: string };
  error?: string;
}

export async function inspectImage({ client }: Engine, name: string): Promise<Image | undefined> {
  try {
    const { Config } = await client.call((docker) => docker.getImage(name).inspect());
    return { env: Config?.Env ?? [] };
  } catch (caught) {
    if (hasStatus(caught, 404)) return undefined;
    throw caught;
  }
}

/** The engine's images, smallest first. */
export async function listImages({ client }: Engine): Promise<string[]> {
  const images = await client.call((docker, options) => docker.listImages(options));
  return images.toSorted((a, b) => a.Size - b.Size).map(({ Id }) => Id);
}

/** A failure can come as a line of a stream that began well, or as its early end, so the image is looked for afterwards. */
export async function pullImage(engine: Engine, name: string, { progress, report }: PullEvents): Promise<Image> {
  // With no tag, the engine would pull every tag.
  const [, fromImage = name, tag = 'latest'] =
    /^(.*?)(?::[\w.-]+)?@(.*)$/.exec(name) ?? /^(.*):([\w.-]+)$/.exec(name) ?? [];
  const login = credentialsFor(registryOf(name), engine.settings, report);
  const encoded = Buffer.from(JSON.stringify(login ?? {}))
    .toString('base64')
    .replaceAll('+', '-')
    .replaceAll('/', '_');
  const layers = new Map<string, { done: number; total: number }>();
  try {
    const request = { path: '/images/create', query: { fromImage, tag }, headers: { 'X-Registry-Auth': encoded } };
    const input = await engine.client.stream(request, engine.client.timeoutSeconds * 10);
    for await (const text of createInterface({ input })) {
      const { id = '', status, progressDetail, errorDetail, error } = lineOf(text);
      if (errorDetail || error) throw new Error(errorDetail?.message ?? error);
      const total = layers.get(id)?.total ?? progressDetail?.total;
      if (!total) continue;
      layers.set(id, { total, done: status === 'Downloading' ? (progressDetail?.current ?? 0) : total });
      const all = [...layers.values()];
      progress(
        sum(all, (layer) => layer.done),
        sum(all, (layer) => layer.total),
      );
    }
  } catch (caught) {
    throw pullFailure(name, caught instanceof EngineError ? caught.reason : messageOf(caught));
  }
  const image = await inspectImage(engine, name);
  if (image) return image;
  throw pullFailure(name, 'the download ended before the image was whole');
}

/** Builds with the user's own docker, so that BuildKit, its cache and .dockerignore work as they are used to. */
export async function buildImage(
  { endpoint, settings, host }: Engine,
  build: Build,
  tag: string,
  folder: string,
): Promise<void> {
  const same = (text: string): string => text;
  const words = buildArguments(build, tag, same, (path) =>
    path.replace(/^~(?=\/|$)/, settings.home).replace(/^-/, './-'),
  );
  const { DOCKER_HOST: _host, DOCKER_CONTEXT: _context, ...rest } = settings.env;
  const env = { ...rest, ...(endpoint.context ? { DOCKER_CONTEXT: endpoint.context } : { DOCKER_HOST: endpoint.url }) };
  try {
    const [code] = await once(spawn('docker', words, { cwd: folder, env, stdio: ['ignore', 2, 2] }), 'exit');
    if (code !== 0) throw failure('build', 'docker build failed', 'its output above says why', EXIT.engine);
  } catch (caught) {
    if (errorCode(caught) !== 'ENOENT') throw caught;
    const fix = `install ${host.podman ? 'podman-docker' : 'the docker CLI'}, or build the image yourself and name it as image`;
    throw failure('build', 'build needs the docker command, which is not on PATH', fix, EXIT.engine);
  }
}

function lineOf(text: string): PullLine {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {}; // A proxy's noise. The image is checked at the end either way.
  }
}

function pullFailure(name: string, reason: string): TrainrunError {
  const registry = registryOf(name).startsWith('https:') ? '' : ` ${registryOf(name)}`;
  const [code, what, fix]: [FindingCode, string, string] =
    /manifest unknown|not found|does not exist|name unknown/i.test(reason)
      ? [
          'no_image',
          `there is no image ${name}`,
          `check its name and tag; if it is private, run docker login${registry}`,
        ]
      : /unauthorized|denied|auth/i.test(reason)
        ? ['pull_denied', `the registry refused to give ${name}`, `run docker login${registry}`]
        : [
            'pull',
            `the engine has no image ${name}, and could not pull it`,
            "check its name, and the engine's network and disk; then try again",
          ];
  return failure(code, `${what}\nthe engine said: ${reason}`, fix, EXIT.engine);
}
