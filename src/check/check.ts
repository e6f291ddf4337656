import { dirname } from 'node:path';
import type { Edit } from '../base/edits.js';
import { applyEdits } from '../base/edits.js';
import { error, type Finding, failure, TrainrunError, warning } from '../base/finding.js';
import { suggest } from '../base/words.js';
import type { Job } from '../config/job.js';
import type { Variables } from '../config/variables.js';
import { type Plan, plan } from '../sizing/plan.js';
import { Unfixable } from '../yaml/edit.js';
import { formatOf, withCompanions } from './discover.js';
import { composeSubject } from './formats/compose.js';
import { servicesOf } from './formats/compose-project.js';
import { readDevcontainer } from './formats/devcontainer.js';
import { kubernetesSubjects } from './formats/kubernetes.js';
import { scriptSubjects } from './formats/script.js';
import { type YamlFile, yamlFile } from './formats/yaml-file.js';
import { audit } from './rules.js';
import { trainingSubjects } from './select.js';
import type { Audit, ReadFile, Repair, Subject } from './subject.js';

export interface CheckOptions {
  files: string[];
  /** The user named the files, so one that says nothing of training is worth a word. */
  named: boolean;
  read: ReadFile;
  env: Variables;
  job?: Job | undefined;
  service?: string | undefined;
}

export interface Checked {
  subjects: Subject[];
  findings: Finding[];
}

export function check(options: CheckOptions): Checked {
  const { subjects, findings } = gather(options);
  const needs = options.job && plan(options.job);
  return {
    subjects,
    findings: [
      ...findings,
      ...subjects.flatMap((subject) => audit(subject, needs).map(({ repair: _, ...finding }) => finding)),
    ],
  };
}

/** One repair can uncover another, as a larger /dev/shm does a small memory limit. */
const MOST_ROUNDS = 4;

/** The repaired text of each file that changes, and what is still wrong afterwards. Nothing is written. */
export function repair(options: CheckOptions): Checked & { texts: Map<string, string> } {
  const texts = new Map<string, string>();
  const current = { ...options, read: (path: string) => texts.get(path) ?? options.read(path) };
  const needs = options.job && plan(options.job);
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const edits = new Map<string, Edit[]>();
    const owners = new Set<string>();
    for (const subject of gather(current).subjects) {
      // Two containers of a pod would both add its volumes, so the second waits for the next round.
      const owner = subject.owner && `${subject.file} ${subject.owner}`;
      const found = owner && owners.has(owner) ? [] : editsFor(subject, needs);
      if (owner && found.length > 0) owners.add(owner);
      for (const [file, more] of found) edits.set(file, (edits.get(file) ?? []).concat(more));
    }
    for (const [file, some] of edits) texts.set(file, applyEdits(current.read(file) ?? '', some));
    if (edits.size === 0) break;
  }
  const checked = check(current);
  return { ...checked, texts };
}

/** Repairs that would touch a shared anchor are left out, and the others still made. */
function editsFor(subject: Subject, needs: Plan | undefined): [string, Edit[]][] {
  const tryFix = (wanted: Repair): [string, Edit[]][] | undefined => {
    try {
      return subject.fixEdits?.(wanted);
    } catch (caught) {
      if (caught instanceof Unfixable) return undefined;
      throw caught;
    }
  };
  const repairs = audit(subject, needs).flatMap((found: Audit) =>
    found.repair && tryFix(found.repair) ? found.repair : [],
  );
  const largest = repairs.flatMap((one) => Object.entries(one)).sort(([, a], [, b]) => (a ?? 0) - (b ?? 0));
  return (repairs.length > 0 ? (tryFix(Object.fromEntries(largest)) ?? []) : []).filter(
    ([, edits]) => edits.length > 0,
  );
}

interface Group {
  file: string;
  subjects: Subject[];
  /** The service that the file itself points to. */
  chosen?: string;
}

function gather(options: CheckOptions): Checked {
  const { named, job, service } = options;
  const findings: Finding[] = [];
  const groups = groupsOf(options, findings);
  const all = groups.flatMap((group) => group.subjects);
  const isCalled = (name: string) => (subject: Subject) => subject.name === name || subject.owner === name;
  if (service && !all.some(isCalled(service))) {
    throw failure(
      'usage',
      `no service is called ${service}`,
      all.length > 0 ? suggest(service, [...new Set(all.map(({ name }) => name))]) : 'name a file that has one',
    );
  }
  const chosen = groups.flatMap(({ file, subjects, chosen: own }) => {
    const name = service ?? own;
    const found = name
      ? subjects.filter(isCalled(name))
      : trainingSubjects(subjects, job, named || subjects[0]?.format !== 'script');
    if (found.length === 0 && !service && (named || subjects[0]?.format === 'compose')) {
      findings.push({
        ...warning(
          'no_service',
          'nothing here looks like a training container',
          subjects.length > 0 ? 'choose one with --service' : '',
        ),
        file,
        line: 1,
      });
    }
    return found;
  });
  return {
    subjects: [
      ...new Map(chosen.map((subject) => [`${subject.file}:${subject.line}:${subject.name}`, subject])).values(),
    ],
    findings,
  };
}

function groupsOf({ files, named, read, env }: CheckOptions, findings: Finding[]): Group[] {
  const groups: Group[] = [];
  const projects: YamlFile[][] = [];
  const load = (file: string): YamlFile => yamlFile(file, read(file) ?? missing(file));
  const composeGroup = (sources: YamlFile[]): Group => ({
    file: sources[0]?.file ?? '',
    subjects: servicesOf(sources, read, env).map(composeSubject),
  });

  // Files with Compose's own names come first, so that the others can be overrides of them.
  const isDefault = (file: string): boolean => /(^|[/\\])(docker-)?compose\.ya?ml$/.test(file);
  for (const file of named ? files : files.toSorted((a, b) => Number(isDefault(b)) - Number(isDefault(a)))) {
    let format: ReturnType<typeof formatOf>;
    try {
      const text = read(file) ?? missing(file);
      format = formatOf(file, text);
      if (format === 'script') groups.push({ file, subjects: scriptSubjects(file, text) });
      if (format === 'kubernetes') groups.push({ file, subjects: kubernetesSubjects(refuseTemplate(file, text)) });
      if (format === 'devcontainer') {
        const found = readDevcontainer(file, text);
        groups.push(
          'subject' in found
            ? { file, subjects: [found.subject] }
            : { ...composeGroup(found.composeFiles.map(load)), chosen: found.service },
        );
      }
      if (format === 'compose' && !projects.flat().some((source) => source.file === file)) {
        const sources = withCompanions(file, read).map(load);
        const base = projects.findLast(([first]) => dirname(first?.file ?? '') === dirname(file));
        const isOverride =
          /override/.test(file) ||
          servicesOf(sources, read, env).some((one) => !one.find('image') && !one.find('build'));
        if (base && isOverride && sources.length === 1) base.push(...sources);
        else projects.push(sources);
      }
      if (!format && named) {
        yamlFile(file, /\.ya?ml$/.test(file) ? text : '');
        findings.push({
          ...warning(
            'unknown_format',
            'this is not a Compose file, a manifest, a devcontainer.json or a script that runs docker',
            '',
          ),
          file,
          line: 1,
        });
      }
    } catch (caught) {
      if (!(caught instanceof TrainrunError) || named) throw caught;
      if (format)
        findings.push(
          ...caught.findings.map((finding) =>
            format === 'compose' ? finding : { ...finding, severity: 'warning' as const },
          ),
        );
    }
  }
  return [...projects.map(composeGroup), ...groups];
}

function refuseTemplate(file: string, text: string): YamlFile {
  if (!/^\s*\{\{|:\s\{\{/m.test(text)) return yamlFile(file, text);
  throw new TrainrunError([
    {
      ...error(
        'template',
        'this is a template, so its values cannot be known',
        'render it first, as with helm template, and check the result',
      ),
      file,
      line: 1,
    },
  ]);
}

function missing(file: string): never {
  throw failure('file', `there is no file ${file}`, 'check the path');
}
