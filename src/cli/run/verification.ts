import { EXIT, hasErrors, info, TrainrunError, warning } from '../../base/finding.js';
import { preflight } from '../../launch/preflight.js';
import { type Inside, lookInside } from '../../launch/survey.js';
import { againstGrants, summaryOf } from '../../watch/verify.js';
import type { Context } from '../context.js';
import { type Launched, overruled } from './launch.js';

/** Reads the limits inside a job that has just started. One whose limits fail is stopped. */
export async function verifyLaunch(
  { terminal, templates }: Context,
  launched: Launched,
  force: boolean,
): Promise<Inside | undefined> {
  const { container, job, spec } = launched;
  const inside = await lookInside(container, templates);
  if ('why' in inside) {
    terminal.report([warning('unverified', `the limits are unverified: ${inside.why}`, '')]);
    return undefined;
  }
  const { reading } = inside.first;
  // Only now is the machine's map limit known, if no probe was sent.
  const isNews =
    reading.limits.maps !== job.host.max_map_count && !launched.findings.some(({ code }) => code === 'max_map_count');
  const maps = isNews
    ? preflight(job, { max_map_count: reading.limits.maps }).findings.filter(({ code }) => code === 'max_map_count')
    : [];
  const findings = [...againstGrants(reading, spec), ...(force ? maps.map(overruled) : maps)];
  if (hasErrors(findings)) {
    inside.close();
    await container.kill();
    throw new TrainrunError(
      [...findings, info('stopped', 'verification failed, so the job was stopped', '')],
      EXIT.finding,
    );
  }
  if (!findings.some(({ code }) => code === 'unverified')) terminal.remark('verified', summaryOf(reading));
  terminal.report(findings);
  return inside;
}
