import { applyEdits, type Edit } from '../base/edits.js';
import { Unfixable } from '../yaml/edit.js';
import { audit, type Chosen } from './audit.js';
import { type CheckOptions, choose } from './check.js';
import { isIgnored } from './ignore-comments.js';
import { type Source, sourcesOf } from './sources.js';
import { type FileEdits, type Repair, type Subject, unlessUnreadable } from './subject.js';

/** One repair can uncover another, and two in one place are made in turn. */
const MOST_ROUNDS = 16;

/** The repaired text of each file that changes. Nothing is written. */
export function repair(options: CheckOptions): Map<string, string> {
  const texts = new Map<string, string>();
  const current = afterRepair(options, texts);
  for (const source of sourcesOf(current)) {
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const edits = editsOfRound(source, current);
      if (edits.size === 0) break;
      for (const [file, some] of edits) texts.set(file, applyEdits(current.read(file) ?? '', some));
    }
  }
  return texts;
}

export function afterRepair(options: CheckOptions, texts: Map<string, string>): CheckOptions {
  return { ...options, read: (path) => texts.get(path) ?? options.read(path) };
}

function editsOfRound(source: Source, options: CheckOptions): Map<string, Edit[]> {
  const taken = new Map<string, Edit[]>();
  const reading = unlessUnreadable(source.read);
  if (!reading) return taken;
  const { chosen, alike } = choose(source, reading, options);
  const others = alike.map(({ subject }) => subject);
  for (const one of chosen) {
    const found = editsFor(one, others, options);
    // Two containers would both add to their pod's volumes, or to their base. The second may have no need to afterwards.
    const collides = found.some(([file, edits]) =>
      edits.some((edit) => taken.get(file)?.some(({ start, end }) => edit.start <= end && start <= edit.end)),
    );
    if (!collides) for (const [file, edits] of found) taken.set(file, [...(taken.get(file) ?? []), ...edits]);
  }
  return taken;
}

/** Repairs that cannot be made safely are left out, and the others still made. */
function editsFor(chosen: Chosen, alike: Subject[], { read, isExcluded }: CheckOptions): FileEdits {
  const { subject } = chosen;
  const tryFix = (wanted: Repair): FileEdits | undefined => {
    try {
      const edits = subject.fixEdits?.(wanted, alike);
      return edits?.some(([file]) => isExcluded?.(file)) ? undefined : edits;
    } catch (caught) {
      if (caught instanceof Unfixable) return undefined;
      throw caught;
    }
  };
  const repairs = audit(chosen).flatMap((found) =>
    found.repair && !isIgnored(found, read, subject) && tryFix(found.repair) ? found.repair : [],
  );
  const largest = repairs.flatMap((one) => Object.entries(one)).sort(([, a], [, b]) => (a ?? 0) - (b ?? 0));
  return (repairs.length > 0 ? (tryFix(Object.fromEntries(largest)) ?? []) : []).filter(
    ([, edits]) => edits.length > 0,
  );
}
