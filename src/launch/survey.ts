import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Finding, warning } from '../base/finding.js';
import { UNLIMITED } from '../base/units.js';
import type { Host, Job } from '../config/job.js';
import { EngineError } from '../runtime/docker/client.js';
import type { Container } from '../runtime/docker/container.js';
import type { Engine } from '../runtime/docker/engine.js';
import { highestGrant, type ProbeResult, runProbe, type Ulimits } from '../runtime/docker/host-check.js';
import { Shell } from '../runtime/docker/shell.js';
import { plan } from '../sizing/plan.js';
import { formatAmount } from '../sizing/resources.js';
import { parseReading, type Reading } from '../watch/reading.js';
import { type Sample, Sampler } from '../watch/sampler.js';

/** Learning what the engine does not say of itself, by looking from inside a container. */

export interface Site {
  engine: Engine;
  templates: string;
  image: string;
}

/** The engine's own map limit and free shm, and its hard limits where they are below the job's grants. */
export async function survey(site: Site, job: Job): Promise<Host> {
  const { nofile, memlock } = plan(job).limits;
  const probe = (ulimits: Ulimits): Promise<ProbeResult> => look(site, ulimits, job.ipc === 'host');
  const first = await probe({ nofile: nofile.grant, memlock: memlock.grant });
  const result = first === 'refused' ? await probe({}) : first;
  const reading = parseReading(result === 'refused' ? '' : result.output);
  const facts = factsIn(reading, job);
  if (first !== 'refused') return facts;

  const highest = (
    name: keyof Ulimits,
    wanted: number,
    need: number,
    usual: number | undefined,
  ): Promise<number | undefined> =>
    highestGrant(async (value) => (await probe({ [name]: value })) !== 'refused', { wanted, need, usual });
  return {
    ...facts,
    nofile_max: await highest('nofile', nofile.grant, nofile.need, reading.granted.nofileHard),
    memlock_max:
      memlock.grant === null
        ? undefined
        : await highest('memlock', memlock.grant, memlock.need, reading.granted.memlockHard),
  };
}

/** What a container's reading tells of its machine. */
function factsIn({ limits, used }: Reading, job: Job): Host {
  const free =
    job.ipc === 'host' && limits.shm !== undefined && limits.shm !== UNLIMITED
      ? limits.shm - (used.shm ?? 0)
      : undefined;
  return { max_map_count: limits.maps, shm_free: free };
}

/** Caps under `host` that hold a grant down, on an engine that would allow more. */
export async function staleCaps(site: Site, job: Job): Promise<Finding[]> {
  const { nofile, memlock } = plan({
    ...job,
    host: { ...job.host, nofile_max: undefined, memlock_max: undefined },
  }).limits;
  const findings: Finding[] = [];
  for (const [name, wanted, cap] of [
    ['nofile', nofile.grant, job.host.nofile_max],
    ['memlock', memlock.grant, job.host.memlock_max],
  ] as const) {
    const binds = cap !== undefined && cap !== UNLIMITED && wanted !== null && (wanted === UNLIMITED || wanted > cap);
    if (!binds || (await look(site, { [name]: cap + 1 }, false)) === 'refused') continue;
    const message = `host.${name}_max records a cap of ${formatAmount(name, cap)}, and this engine allows more`;
    findings.push(
      warning(
        'recorded_cap',
        message,
        'if the job no longer runs on the engine with that cap, remove the key and run trainrun emit',
      ),
    );
  }
  return findings;
}

export async function hasShell(site: Site): Promise<boolean> {
  const result = await look(site, {}, false);
  return result !== 'refused' && result.output !== '';
}

export interface Inside {
  sampler: Sampler;
  first: Sample;
  close(): void;
}

/** Opens a look into a running container, or says why it cannot. */
export async function lookInside(container: Container, templates: string): Promise<Inside | { why: string }> {
  let said = '';
  try {
    const shell = await Shell.open(container, sampleScript(templates));
    const sampler = new Sampler(
      (line) => shell.ask(line),
      () => performance.now() / 1000,
    );
    const first = await sampler.first();
    if (first) return { sampler, first, close: () => shell.close() };
    said = shell.leftover;
  } catch (caught) {
    if (!(caught instanceof EngineError)) throw caught;
    said = caught.reason;
  }
  if (/\/bin\/sh.*(no such file|not found)/is.test(said))
    return { why: 'the image has no shell to read the limits with' };
  // The runtime knows of an exit a moment before the engine does.
  await container.waitForExit(0.3).catch(() => {});
  const state = await container.state().catch(() => ({ running: true }));
  if (!state?.running) return { why: 'the job ended before its limits could be read' };
  return { why: `the container gave no answer${said.trim() && ` (${said.trim().slice(0, 200)})`}` };
}

function look({ engine, image, templates }: Site, ulimits: Ulimits, hostIpc: boolean): Promise<ProbeResult> {
  return runProbe(engine, {
    image,
    script: `exec 2>/dev/null\n${sampleScript(templates)}\nlimits; usage`,
    ulimits,
    hostIpc,
  });
}

function sampleScript(templates: string): string {
  return readFileSync(join(templates, 'sample.sh'), 'utf8').replaceAll('\r', '');
}
