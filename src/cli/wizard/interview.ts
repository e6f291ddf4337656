import { EXIT, type Finding, TrainrunError } from '../../base/finding.js';
import type { Measurement } from '../../measure/learn.js';
import type { Engine } from '../../runtime/docker/engine.js';
import type { Context } from '../context.js';
import { askOne } from '../prompts.js';
import type { Answers } from './answers.js';
import { askContainer, askIpc, askLoader, askOutputs } from './questions.js';

/** The wizard's questions, in order. Where an engine answers, measuring can stand in for those about the loader. */
export async function interview(
  context: Context,
  answers: Answers,
  loader: string,
  connecting: Promise<Engine | undefined> | undefined,
): Promise<{ guessed: string[]; findings: Finding[] }> {
  await askContainer(answers);
  const engine = await connecting;
  const routes: [string, string][] = [
    ['ask', 'ask me: a few questions, with presets'],
    ['measure', 'measure: run my script briefly and watch its loaders'],
  ];
  const measures =
    engine && (await askOne('How should trainrun learn about the DataLoader?', routes, 'ask')) === 'measure';
  const measured = measures ? await tryMeasuring(context, engine, answers) : undefined;
  if (measured) answers.set(measured.patch);
  else await askLoader(answers, loader, context.templates);
  await askIpc(answers);
  await askOutputs(answers);
  return measured ?? { guessed: [], findings: [] };
}

/** A failure here must not cost the user the answers so far. */
async function tryMeasuring(context: Context, engine: Engine, answers: Answers): Promise<Measurement | undefined> {
  try {
    return await (await import('../run/measuring.js')).measureJob(context, engine, answers.draft, {});
  } catch (caught) {
    if (!(caught instanceof TrainrunError) || caught.exitCode > EXIT.engine) throw caught;
    context.terminal.report(caught.findings);
    context.terminal.remark('note', 'measuring did not work, so here are the questions');
    return undefined;
  }
}
