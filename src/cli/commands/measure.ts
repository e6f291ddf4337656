import { type Data, patched } from '../../base/data.js';
import { failure, hasErrors, info } from '../../base/finding.js';
import { WriteLog } from '../../base/state.js';
import { writeFiles } from '../../base/write-files.js';
import { draftData, provisionalJob } from '../../config/draft.js';
import { jobOf } from '../../config/parse.js';
import { configLines, configText, configWrite } from '../../config/write.js';
import { outgrown } from '../../measure/measurement.js';
import { measureJob } from '../../run/measure.js';
import type { RunEvent } from '../../run/session.js';
import { plan } from '../../sizing/plan.js';
import { secretNotes } from '../../targets/outputs.js';
import { requireImage } from '../../targets/target.js';
import type { Action, EngineOptions } from '../context.js';
import { countFlag, durationFlag } from '../flag-values.js';
import type { JobOptions } from '../job-flags.js';
import { loadDraft, loadJob, shown } from '../load-job.js';
import { formatDiff, unifiedDiff } from '../output/diff.js';
import { formatPlan } from '../output/plan-table.js';
import { openSession, runtimeChosen } from '../session.js';

interface Options extends JobOptions, EngineOptions {
  write?: boolean;
  batches?: string;
  timeout?: string;
  verbose?: boolean;
  check?: boolean;
  liveMounts?: boolean;
}

export const measure: Action<Options> = async (context, options) => {
  const { terminal, trailing } = context;
  const limits = {
    batches: countFlag('--batches', options.batches, 1),
    seconds: durationFlag('--timeout', options.timeout),
    liveMounts: options.liveMounts,
  };
  if (options.check && options.write)
    throw failure('usage', '--check writes nothing, and --write does', 'give one of them');
  const saved = loadDraft(context, options, { workspace: true, mayCreate: true });
  const savedJob = options.check ? loadJob(context, options).job : undefined;
  const command = { origin: 'the command', patch: { command: trailing?.length ? trailing : undefined } };
  const toRun = { ...saved, overrides: [...saved.overrides, command] };
  const before = provisionalJob(toRun);
  if (!before.build && runtimeChosen(options, before) !== 'slurm') requireImage(before);

  const session = await openSession(context, options, before);
  const emit = (event: RunEvent): void => {
    if (options.verbose && event.type === 'script_output') terminal.err.write(event.data.toString());
    else session.emit(options.verbose && event.type === 'script_failed' ? { ...event, tail: '' } : event);
  };
  const measured = await measureJob({ ...session, emit }, toRun, limits);
  // A command after -- is a trial. It is saved only where the config has none.
  const kept = draftData(saved).command === undefined ? toRun : saved;
  const draft = { ...kept, overrides: [...kept.overrides, { origin: 'the measurement', patch: measured.patch }] };
  const job = jobOf(draft.config, draft.overrides);
  const planned = plan(job);
  // The measurement shows how the ranks are started.
  const ofPlan = planned.findings.filter(({ code }) => code !== 'no_launcher');
  const findings = [...measured.findings, ...(savedJob ? outgrown(savedJob, job) : ofPlan)];
  const path = shown(context, draft.path);
  const text = configText(draft, measured.guessed);
  const diff = draft.config && draft.config.text !== text ? unifiedDiff(path, draft.config.text, text) : '';

  if (options.json) {
    terminal.json({
      config: draftData(draft),
      guessed: measured.guessed,
      limits: planned.limits,
      batches: planned.batches,
      findings,
      diff,
    });
  } else if (savedJob) {
    if (hasErrors(findings)) terminal.print(formatDiff(terminal.out, diff));
    terminal.report(findings);
    if (!hasErrors(findings)) terminal.remark('fresh', `${path} covers the script`);
  } else {
    const lines = configLines(patched({}, measured.patch) as Data, measured.guessed).join('\n');
    terminal.print(`${diff ? formatDiff(terminal.out, diff) : lines}\n`);
    terminal.print(formatPlan(terminal.out, job, { ...planned, findings }, { brief: true }));
  }
  if (options.write) {
    writeFiles([configWrite(draft, text)]);
    new WriteLog(context.env).remember(draft.path, text, 'measure');
    terminal.report(secretNotes(draft.secrets));
    terminal.remark(
      'wrote',
      `${path}${Object.keys(job.outputs).length > 0 ? '; trainrun emit refreshes its outputs' : ''}`,
    );
  } else if (!options.json && !savedJob) {
    terminal.report([info('not_written', `${path} was not changed`, 'add --write to save this')]);
  }
  return Number(hasErrors(findings));
};
