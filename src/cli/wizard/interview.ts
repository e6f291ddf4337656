import { EXIT, TrainrunError } from '../../base/finding.js';
import type { Measurement } from '../../measure/learn.js';
import { measureJob } from '../../run/measure.js';
import type { Session } from '../../run/session.js';
import type { Context } from '../context.js';
import { askOne } from '../prompts.js';
import type { Answers } from './answers.js';
import { askContainer, askIpc, askLoader, askOutputs } from './questions.js';

/** The wizard's questions, in order. Where an engine answers, measuring can stand in for those about the loader. */
export async function interview(
  context: Context,
  answers: Answers,
  loader: string,
  connecting: Promise<Session | undefined> | undefined,
): Promise<Measurement> {
  await askContainer(answers);
  const session = await connecting;
  const routes: [string, string][] = [
    ['ask', 'ask me: a few questions, with presets'],
    ['measure', 'measure: run my script briefly and watch its loaders'],
  ];
  const measures =
    session && (await askOne('How should trainrun learn about the DataLoader?', routes, 'ask')) === 'measure';
  const measured = measures ? await tryMeasuring(context, session, answers) : undefined;
  if (measured) answers.set(measured.patch);
  else await askLoader(answers, loader, context.templates);
  await askIpc(answers);
  await askOutputs(answers);
  return measured ?? { patch: {}, guessed: [], findings: [] };
}

/** A failure here must not cost the user the answers so far. */
async function tryMeasuring(context: Context, session: Session, answers: Answers): Promise<Measurement | undefined> {
  try {
    return await measureJob(session, answers.draft, {});
  } catch (caught) {
    if (!(caught instanceof TrainrunError) || caught.exitCode > EXIT.engine) throw caught;
    context.terminal.report(caught.findings);
    context.terminal.remark('note', 'measuring did not work, so here are the questions');
    return undefined;
  }
}
