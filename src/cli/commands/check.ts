import { resolve } from 'node:path';
import { type Finding, hasErrors, warning } from '../../base/finding.js';
import { plural } from '../../base/words.js';
import { writeFiles } from '../../base/write-files.js';
import { type Checked, check, repair } from '../../check/check.js';
import { discover } from '../../check/discover.js';
import type { Action, CommonOptions } from '../context.js';
import { Disk } from '../disk.js';
import { loadJobIfAny, shown } from '../load-job.js';
import { formatDiff } from '../output/diff.js';

interface Options extends CommonOptions {
  fix?: boolean;
  service?: string;
}

export const checkCommand: Action<Options> = (context, options, operands) => {
  const { terminal } = context;
  const loaded = loadJobIfAny(context, options);
  const named = operands.length > 0;
  const folders = [...new Set([context.cwd, loaded?.folder ?? context.cwd])];
  const paths = named ? operands.map((file) => resolve(context.cwd, file)) : folders.flatMap(discover);
  const files = [...new Set(paths)].filter((path) => path !== loaded?.path).map((path) => shown(context, path));
  const disk = new Disk(context);
  const request = { files, named, read: disk.read, env: context.env, job: loaded?.job, service: options.service };

  const result = options.fix ? repair(request) : { ...check(request), texts: new Map<string, string>() };
  const changes = disk.changes(result.texts);
  writeFiles(changes);
  const findings = [
    ...result.findings.map((finding) => (options.fix ? leftByFix(finding, result) : finding)),
    ...nothingChecked(result, named),
  ];

  if (options.json) {
    terminal.json({ findings, fixed: options.fix ? changes.map(({ file, diff }) => ({ file, diff })) : undefined });
  } else {
    for (const { diff } of changes) terminal.print(formatDiff(terminal.out, diff));
    terminal.report(findings, terminal.out);
    for (const { file } of changes) terminal.remark('fixed', file);
    const basis = loaded
      ? 'against the plan'
      : 'for what is always wrong; with a trainrun.yaml, sizes are checked too, and --fix need not guess them';
    if (result.subjects.length > 0)
      terminal.remark('checked', `${plural(result.subjects.length, 'training container')} ${basis}`);
  }
  return Number(hasErrors(findings));
};

function leftByFix(finding: Finding, { subjects }: Checked): Finding {
  if (finding.severity !== 'error') return finding;
  const byHand = subjects.some(({ file, fixEdits }) => file === finding.file && !fixEdits);
  return {
    ...finding,
    fix: `${finding.fix}\n(by hand: --fix does not edit ${byHand ? 'this kind of file' : 'a shared anchor or a variable, or guess'})`,
  };
}

function nothingChecked({ subjects, findings }: Checked, named: boolean): Finding[] {
  if (subjects.length > 0 || findings.length > 0 || named) return [];
  return [
    warning(
      'nothing_checked',
      'no Compose file, manifest, dev container or script here has a training container',
      'name the files, or choose a service with --service',
    ),
  ];
}
