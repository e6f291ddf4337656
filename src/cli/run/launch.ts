import { EXIT, type Finding, hasErrors, info, TrainrunError, warning } from '../../base/finding.js';
import type { Host, Job } from '../../config/job.js';
import { type Preflight, preflight } from '../../launch/preflight.js';
import type { ResolvedSpec } from '../../launch/resolve.js';
import { isUlimitRefusal, type Started, startContainer } from '../../launch/start.js';
import { type Site, staleCaps, survey } from '../../launch/survey.js';
import type { Container } from '../../runtime/docker/container.js';
import { type CreateOptions, createBody } from '../../runtime/docker/create-body.js';
import { containerSpec } from '../../targets/spec.js';
import type { HeldSignals } from './signals.js';

export interface Launch {
  site: Site;
  job: Job;
  spec: ResolvedSpec;
  name: string;
  create: Omit<CreateOptions, 'podman'>;
  attach: boolean;
  force: boolean;
  /** Look at the engine before the first try. Otherwise that waits for a refusal, which saves most jobs a container. */
  surveyFirst: boolean;
  held: HeldSignals;
  /** Runs once nothing stands in the job's way. */
  beforeCreate?: () => Promise<void>;
  beforeStart?: (container: Container) => Promise<void>;
}

export type Launched = Started & Preflight & { spec: ResolvedSpec };

export async function launch(report: (findings: Finding[]) => void, request: Launch): Promise<Launched> {
  const { site, job, name, held } = request;
  const said = new Set<string>();
  for (let facts = request.surveyFirst ? await survey(site, job) : undefined; ; facts = await survey(site, job)) {
    const checked = await approve(site, job, facts, request.force);
    report(checked.findings.filter(({ message }) => !said.has(message) && said.add(message)));
    const spec = { ...request.spec, limits: containerSpec(checked.job, checked.plan).limits };
    held.throwIfSignalled();
    await request.beforeCreate?.();
    try {
      const started = await startContainer(
        site.engine,
        name,
        createBody(spec, { ...request.create, podman: site.engine.host.podman ?? false }),
        {
          attach: request.attach,
          beforeStart: async (container) => {
            await request.beforeStart?.(container);
            held.throwIfSignalled();
          },
        },
      );
      report(started.warnings.map((text) => warning('engine', `the engine warns: ${text}`, '')));
      return { ...started, ...checked, spec };
    } catch (caught) {
      if (facts || !isUlimitRefusal(caught)) throw caught;
    }
  }
}

/** The plan on this engine. Refuses a job that is bound to fail, unless forced. */
export async function approve(site: Site, job: Job, facts: Host | undefined, force: boolean): Promise<Preflight> {
  const checked = preflight(job, { ...site.engine.host, ...facts });
  if (!hasErrors(checked.findings)) return checked;
  if (force) return { ...checked, findings: checked.findings.map(overruled) };
  const caps = checked.findings.some(({ code }) => code === 'nofile' || code === 'memlock')
    ? await staleCaps(site, job).catch(() => [])
    : [];
  throw new TrainrunError(
    [...checked.findings, ...caps, info('refused', 'the job was not started', 'to try it anyway, add --force')],
    EXIT.finding,
  );
}

export function overruled(finding: Finding): Finding {
  return finding.severity === 'error' ? { ...finding, severity: 'warning' } : finding;
}
