import { fstatSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, TrainrunError } from '../../base/finding.js';
import { needsSurvey } from '../../launch/preflight.js';
import { containerName, labelsFor, MAIN } from '../../launch/project.js';
import { staleCaps } from '../../launch/survey.js';
import { composeOnlyFindings, oneNodeFindings } from '../../targets/target.js';
import { isTerminal } from '../output/output.js';
import { attend, type Outcome } from './attend.js';
import { ensureImage, specToRun } from './image.js';
import { approve, launch } from './launch.js';
import { consentToReplace, type Previous } from './previous.js';
import { finish, type Request } from './request.js';
import { HeldSignals } from './signals.js';
import { verifyLaunch } from './verification.js';

/** Programs that wait for typing when they are given nothing to run. */
const REPL = /^(\S*\/)?((ba|z|da|a|k|fi)?sh|i?python[\d.]*)( (-[il]+|--login|--norc))*$/;

/** Starts the run, in place of a stopped one if there is one, and stays with it unless detached. */
export async function startAnew(request: Request, previous: Previous | undefined): Promise<number> {
  const { context, options, engine, project, job, run, command } = request;
  const { terminal } = context;
  const { detach = false, force = false, json = false } = options;
  const spec = specToRun(context, engine, project, job, request.secrets);
  if (previous) await consentToReplace(context, run, previous.state, force);
  terminal.report([...oneNodeFindings(job, 'up'), ...composeOnlyFindings(job, 'up')]);
  const site = { engine, templates: context.templates, image: spec.image };
  // What is known already may spare the user a long pull.
  if (!needsSurvey(job)) await approve(site, job, undefined, force);
  await ensureImage(context, engine, project, spec);

  const wantsTerminal = options.interactive || REPL.test(command?.join(' ') ?? '');
  const tty = !detach && !json && wantsTerminal && isTerminal(0) && terminal.out.isTerminal;
  const input = tty || (!detach && Boolean(command || options.interactive) && !fstatSync(0).isCharacterDevice());
  const name = containerName(project, job.name, run);
  const held = new HeldSignals();
  const launched = await launch((findings) => terminal.report(findings), {
    ...{ site, job, spec, name, force, held },
    create: { labels: labelsFor(project, run, name), tty, stdin: input, autoRemove: detach && Boolean(options.rm) },
    attach: !detach,
    // The old run goes only once the new one is known to be allowed.
    surveyFirst: needsSurvey(job) || previous !== undefined,
    beforeCreate: async () => previous?.container.remove(),
  }).finally(held.release);

  const { container, stream } = launched;
  const verifying = verifyLaunch(context, launched, force);
  // After the verification, so that the two do not compete while a short job ends.
  const caps = verifying
    .then(() => staleCaps(site, job))
    .then(
      (findings) => terminal.report(findings),
      () => {},
    );
  let outcome: Outcome | undefined;
  try {
    if (stream) {
      const look = (): typeof verifying => (tty ? caps.then(() => verifying) : verifying);
      outcome = await attend(context, {
        ...launched,
        stream,
        run,
        tty,
        input,
        json,
        owner: true,
        look,
        pending: held.pending,
      });
    } else {
      (await verifying)?.close();
    }
  } catch (caught) {
    if (options.rm && caught instanceof TrainrunError && caught.exitCode === EXIT.finding) await container.discard();
    throw caught;
  }
  await Promise.all([caps, options.rm && outcome?.ended && container.discard()]);

  const suffix = run === MAIN ? '' : ` ${run}`;
  if (!outcome)
    terminal.remark('started', `trainrun logs${suffix} --follow shows its output, and trainrun down${suffix} stops it`);
  else if (outcome.ended && !options.rm && run !== MAIN)
    terminal.remark('kept', `${run} stays until trainrun down${suffix}`);
  if (!outcome && !json) terminal.print(name);
  return finish(request, name, outcome, {
    verified: (await Promise.race([verifying, sleep(0)])) !== undefined,
    findings: launched.findings,
  });
}
