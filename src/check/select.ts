import { dirname, join } from 'node:path';
import type { Chosen, Config } from './audit.js';
import { evidenceOn, isOneLiner } from './evidence.js';
import type { Purpose, ReadFile, Reading, Subject } from './subject.js';

export interface Selection {
  read: ReadFile;
  /** The user named the file, and so has an interest in what it holds. */
  named: boolean;
  config: Config | undefined;
  /** The user's own choice of container. */
  service: string | undefined;
}

const BY_STRENGTH: Purpose[] = ['job', 'trains', 'ml', 'serves', 'unknown', 'other'];

/** Each container of a file with its purpose, and with the config if that describes it. */
export function assess({ subjects, service: own }: Reading, { read, named, config, service }: Selection): Chosen[] {
  const all = subjects.map((subject): Chosen => ({ subject, ...evidenceOn(subject, read) }));
  if (service) {
    const why = '--service names it';
    return all.map((one) => (isCalled(one.subject, service) ? { ...one, purpose: 'job', why, config } : one));
  }
  const candidates = all.filter(({ subject }) => own === undefined || subject.name === own);
  const described = config ? describedBy(config, candidates, named) : [];
  return candidates.map((one) => described.find(({ subject }) => subject === one.subject) ?? one);
}

export function isCalled({ name, owner }: Subject, wanted: string): boolean {
  return name === wanted || owner === wanted;
}

export function mayTrain({ purpose }: Chosen): boolean {
  return BY_STRENGTH.indexOf(purpose) <= BY_STRENGTH.indexOf('ml');
}

/** The one most likely to train. A container that nothing speaks for counts only where there is no other. */
export function likeliest(all: Chosen[]): Chosen | undefined {
  const candidates = all.filter(({ purpose }) => purpose !== 'other');
  const best = candidates.toSorted((a, b) => BY_STRENGTH.indexOf(a.purpose) - BY_STRENGTH.indexOf(b.purpose))[0];
  return best && (mayTrain(best) || candidates.length === 1) ? best : undefined;
}

function describedBy(config: Config, containers: Chosen[], named: boolean): Chosen[] {
  const { job, file } = config;
  const asJob = (one: Chosen, why = one.why): Chosen => ({ ...one, purpose: 'job', why, config });
  const sameName = containers.filter(({ subject }) => job.name !== undefined && isCalled(subject, job.name));
  if (sameName.length > 0) return sameName.map((one) => asJob(one, `it has the name in ${file}`));
  const all = containers.filter(({ subject }) => !isOneLiner(subject));
  // The job's image also runs its TensorBoard, its server and its smoke test.
  const sameImage = all.filter(
    ({ subject, purpose }) => subject.image === job.image && purpose !== 'other' && purpose !== 'serves',
  );
  if (sameImage.length > 0) return sameImage.map((one) => asJob(one, `it has the image in ${file}`));
  const training = all.filter(({ purpose }) => purpose === 'trains');
  if (training.length > 0) return training.map((one) => asJob(one));

  // Further from the config, a GPU or a lone container is too little to go by.
  const best = likeliest(all);
  const beside = [dirname(file), join(dirname(file), '.devcontainer')];
  if (!best || !(named || beside.includes(dirname(best.subject.file)))) return [];
  if (mayTrain(best)) return all.filter(mayTrain).map((one) => asJob(one));
  const isOwnImage = named || best.subject.build || best.subject.image.includes('$');
  return best.purpose === 'unknown' && isOwnImage ? [asJob(best, `it is the only candidate for ${file}`)] : [];
}
