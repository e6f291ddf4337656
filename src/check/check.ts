import { type Finding, failure, info, TrainrunError, warning } from '../base/finding.js';
import { plural, suggest } from '../base/words.js';
import { audit, type Chosen, type Config } from './audit.js';
import { isIgnored } from './ignore-comments.js';
import { assess, isCalled, mayTrain } from './select.js';
import { ANY_TRAINING } from './signs.js';
import { type Inputs, type Source, sourcesOf } from './sources.js';
import { type Audit, type Evidence, type Place, type Reading, unlessUnreadable } from './subject.js';

export interface CheckOptions extends Inputs {
  isExcluded?(file: string): boolean;
  /** The config that a file is compared with. */
  configOf(file: string): Config | undefined;
  service?: string | undefined;
}

/** `why` says why its container was chosen. */
export type CheckFinding = Finding & { why?: string };

export interface Checked {
  findings: CheckFinding[];
  /** The containers that may train. */
  checked: (Place & Evidence & { name: string; config: string | undefined })[];
  skipped: { file: string; reason: string }[];
  /** Files in which a container was found. */
  files: number;
  /** Findings that a comment turned off. */
  ignored: number;
}

export function check(options: CheckOptions): Checked {
  const result: Checked = { findings: [], checked: [], skipped: [], files: 0, ignored: 0 };
  const [seen, names] = [new Set<string>(), new Set<string>()];
  // Several projects can reach one file, and several services one line.
  const isNew = (...key: unknown[]): boolean => seen.size < seen.add(key.join('\n')).size;
  const report = (finding: CheckFinding, container?: Place): void => {
    if (options.isExcluded?.(finding.file ?? '') || !isNew(finding.file, finding.line, finding.message)) return;
    if (isIgnored(finding, options.read, container)) result.ignored++;
    else result.findings.push(finding);
  };
  for (const source of sourcesOf(options)) {
    const { reading, notes, skipped } = open(source, options);
    for (const note of notes) report(note);
    if (skipped) result.skipped.push({ file: source.files[0], reason: skipped });
    if (!reading) continue;
    if (reading.subjects.length > 0) result.files += source.files.length;
    for (const { name, owner = name } of options.service ? reading.subjects : []) names.add(name).add(owner);
    const { chosen } = choose(source, reading, options);
    for (const { subject, purpose, why, config } of chosen.filter(mayTrain)) {
      const { file, line, name } = subject;
      if (isNew(file, line, name) && !options.isExcluded?.(file))
        result.checked.push({ file, line, name, purpose, why, config: config?.file });
    }
    const audits = chosen.flatMap((one) => audit(one).map(({ repair: _, ...finding }) => ({ finding, ...one })));
    for (const { finding, why, subject } of audits) report({ ...finding, why }, subject);
    if (
      !chosen.some(mayTrain) &&
      audits.length === 0 &&
      !skipped &&
      !options.service &&
      source.files.some(options.isNamed)
    ) {
      const fix = reading.subjects.length > 0 ? 'if one does, choose it with --service' : '';
      report({ ...info('no_service', 'no container here looks as if it trains', fix), file: source.files[0], line: 1 });
    }
  }
  if (options.service && !names.has(options.service)) {
    const fix = names.size > 0 ? suggest(options.service, [...names].slice(0, 40)) : 'name a file that has one';
    throw failure('usage', `no service is called ${options.service}`, fix);
  }
  return { ...result, findings: withOneNofile(result.findings) };
}

/** The containers of a source to audit, and all that may train. */
export function choose(source: Source, reading: Reading, options: CheckOptions): { chosen: Chosen[]; alike: Chosen[] } {
  const { read, service } = options;
  const named = source.files.some(options.isNamed);
  // A project can include files that are nearer to another config.
  const byConfig = new Map<Config | undefined, Reading['subjects']>();
  for (const subject of reading.subjects) {
    const config = options.configOf(subject.file);
    byConfig
      .set(config, byConfig.get(config) ?? [])
      .get(config)
      ?.push(subject);
  }
  const all = [...byConfig].flatMap(([config, subjects]) =>
    assess({ ...reading, subjects }, { read, named, config, service }),
  );
  const isChosen = ({ subject, purpose }: Chosen): boolean =>
    service ? isCalled(subject, service) : purpose !== 'other' && (named || purpose !== 'unknown');
  return { chosen: all.filter(isChosen), alike: all.filter(mayTrain) };
}

interface Opened {
  reading?: Reading | undefined;
  notes: Audit[];
  /** Why some or all of it was not judged. */
  skipped?: string | undefined;
}

/** What cannot be judged is always listed. It is a finding only where it was named, or may hide a training job. */
function open(source: Source, { isNamed, read }: CheckOptions): Opened {
  const [file] = source.files;
  const named = source.files.some(isNamed);
  const matters = (): boolean => named || ANY_TRAINING.test(unlessUnreadable(() => read(file)) ?? '');
  try {
    const reading = source.read();
    if (!reading && !named) return { notes: [] };
    if (!reading) {
      const message = 'this is no Compose file, manifest, dev container, workflow or script that starts a container';
      return { notes: [{ ...warning('unknown_format', message, ''), file, line: 1 }], skipped: 'an unknown format' };
    }
    const unread = reading.unread ?? [];
    const notes = (unread.length > 0 && matters() ? unread : []).map(({ kind, ...place }) => ({
      ...warning(
        'unknown_kind',
        `a ${kind} is not read, so its containers were not checked`,
        'check the pods that it makes: kubectl get pod NAME -o yaml | trainrun check -',
      ),
      ...place,
    }));
    const kinds = [...new Set(unread.map(({ kind }) => kind))].join(', ');
    return { reading, notes, skipped: kinds ? `${kinds} is not read` : undefined };
  } catch (caught) {
    if (!(caught instanceof TrainrunError)) throw caught;
    const [first] = caught.findings;
    const severity = named && first?.code !== 'template' ? 'error' : 'warning';
    return {
      notes: matters() ? caught.findings.map((finding) => ({ file, ...finding, severity })) : [],
      skipped: first?.code === 'template' ? 'a template' : first?.message,
    };
  }
}

/** Few set nofile, and most get away with it, so one mention stands for all. */
function withOneNofile(findings: CheckFinding[]): CheckFinding[] {
  const isMention = ({ code, severity }: Finding): boolean => code === 'nofile' && severity !== 'error';
  const [first, ...others] = findings.filter(isMention);
  if (!first || others.length === 0) return findings;
  const message = `${first.message}. The same goes for ${plural(others.length, 'more container')}`;
  return findings.flatMap((one) => (one === first ? { ...one, message } : isMention(one) ? [] : one));
}
