import { join, resolve } from 'node:path';
import { error, type Finding, failure, hasErrors, info } from '../../base/finding.js';
import { writeFiles } from '../../base/write-files.js';
import { findConfig, type LoadedJob } from '../../config/draft.js';
import type { Target } from '../../config/job.js';
import { plan } from '../../sizing/plan.js';
import { emitPlanned, parseTarget, TARGET_FORMATS } from '../../targets/emit.js';
import { GUARD_FILE, guardText } from '../../targets/guard.js';
import {
  guardOutput,
  type OutputFile,
  outputFile,
  outputsOf,
  secretNotes,
  withGuardFile,
} from '../../targets/outputs.js';
import type { Emitted } from '../../targets/target.js';
import type { Action, Context } from '../context.js';
import { isReadByFish } from '../fish.js';
import type { JobOptions } from '../job-flags.js';
import { loadJob, shown } from '../load-job.js';

interface Options extends JobOptions {
  output?: string;
  check?: boolean;
  force?: boolean;
  lines?: boolean;
}

export const emitCommand: Action<Options> = async (context, options, [name]) => {
  const target = name === undefined ? undefined : parseTarget(name);
  const prints = (options.output ?? '-') === '-' && !options.check;
  if (target === 'guard') {
    if (prints) return print(context, options, target, { text: guardText(), findings: [] });
    const path = resolve(context.cwd, options.output ?? GUARD_FILE);
    return refresh(context, options, [guardOutput(path, findConfig(context.cwd, options.file))], []);
  }

  const loaded = loadJob(context, options);
  const planned = plan(loaded.job);
  const general = [...planned.findings.filter(({ severity }) => severity !== 'info'), ...secretNotes(loaded.secrets)];
  if (!target || !prints) return refresh(context, options, filesFor(context, loaded, target, options.output), general);

  const { printsAbsolutePaths, mountsGuard } = TARGET_FORMATS[target];
  const isForAFile = mountsGuard && target !== 'run' && target !== 'flags';
  const { text, findings } = emitPlanned(target, loaded.job, planned, {
    base: printsAbsolutePaths ? loaded.folder.replaceAll('\\', '/') : '.',
    // What is printed to be run at once can use this installation's own copy.
    guardFile: isForAFile ? undefined : join(context.templates, GUARD_FILE).replaceAll('\\', '/'),
  });
  if (isForAFile && loaded.job.guard)
    findings.push(
      info('guard_file', `this mounts ${GUARD_FILE}`, `write it with trainrun emit guard -o ${GUARD_FILE}`),
    );
  return print(context, options, target, { text, findings: [...general, ...findings] });
};

async function print(context: Context, options: Options, target: Target, { text, findings }: Emitted): Promise<number> {
  const { terminal } = context;
  if (options.json) terminal.json({ target, text, findings });
  else {
    const asLines = target === 'flags' && (options.lines || (await isReadByFish(context.env)));
    terminal.out.write(asLines ? text.replaceAll(' ', '\n') : text);
    terminal.report(findings);
  }
  return Number(hasErrors(findings));
}

async function refresh(context: Context, options: Options, files: OutputFile[], general: Finding[]): Promise<number> {
  const { terminal } = context;
  const findings = [...general, ...files.flatMap((file) => file.findings)];
  const stale = files.filter((file) => !file.fresh);
  const diffs = options.check ? await diffsOf(context, stale, options, findings) : undefined;
  if (!options.check) findings.push(...(await write(context, files, options)));
  if (options.json) {
    const state = (file: OutputFile): string => (file.fresh ? 'fresh' : options.check ? 'stale' : 'written');
    terminal.json({
      files: files.map((file) => ({
        target: file.target,
        path: shown(context, file.path),
        state: state(file),
        diff: diffs?.get(file),
      })),
      findings,
    });
  } else {
    for (const file of files)
      if (file.fresh || !options.check) terminal.remark(file.fresh ? 'fresh' : 'wrote', shown(context, file.path));
    terminal.report(findings);
  }
  return Number(hasErrors(findings));
}

function filesFor(
  { cwd }: Context,
  { job, path, folder }: LoadedJob,
  target: Target | undefined,
  output: string | undefined,
): OutputFile[] {
  if (target) {
    const file = output
      ? resolve(cwd, output)
      : resolve(folder, job.outputs[target] ?? TARGET_FORMATS[target].usualFile);
    return withGuardFile(job, path, [outputFile(job, path, target, file)]);
  }
  if (output) throw failure('usage', '--output needs a target', `write trainrun emit compose -o ${output}`);
  const files = outputsOf(job, path);
  if (files.length === 0)
    throw failure(
      'usage',
      'the config has no outputs to refresh',
      'name a target, as in trainrun emit compose, or add outputs: { compose: compose.yaml }',
    );
  return files;
}

async function write(context: Context, files: OutputFile[], { force }: Options): Promise<Finding[]> {
  const stale = files.filter((file) => !file.fresh);
  const foreign = stale.find((file) => file.foreign);
  if (foreign && !force) {
    const fix = 'fix it in place with trainrun check --fix, choose another file, or replace it with --force';
    throw failure('not_generated', `trainrun did not write ${shown(context, foreign.path)}, so it was left alone`, fix);
  }
  const { rememberOutputs, withCopies } = await import('../write-outputs.js');
  const { writes, findings } = withCopies(context, stale);
  writeFiles(writes);
  rememberOutputs(context, files);
  return findings;
}

async function diffsOf(
  context: Context,
  stale: OutputFile[],
  { json }: Options,
  findings: Finding[],
): Promise<Map<OutputFile, string>> {
  const diffs = new Map<OutputFile, string>();
  for (const file of stale) {
    const { formatDiff, unifiedDiff } = await import('../output/diff.js');
    const path = shown(context, file.path);
    const diff = unifiedDiff(path, file.before?.replaceAll('\r\n', '\n') ?? '', file.text.replaceAll('\r\n', '\n'));
    diffs.set(file, diff);
    if (!json) context.terminal.print(formatDiff(context.terminal.out, diff));
    findings.push({
      ...error(
        'stale',
        file.before === undefined ? 'this file is missing' : 'this file is stale: it does not match the config',
        'run trainrun emit, and commit the result',
      ),
      file: path,
    });
  }
  return diffs;
}
