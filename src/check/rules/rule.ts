import { error, type Finding, info, type Severity, warning } from '../../base/finding.js';
import type { FindingCode } from '../../base/finding-codes.js';
import { formatCount, formatSize, MiB, UNLIMITED } from '../../base/units.js';
import { quoted } from '../../base/words.js';
import type { LimitName } from '../../config/job.js';
import { withoutSecrets } from '../../config/secrets.js';
import type { Plan } from '../../sizing/plan.js';
import { titleOf } from '../../sizing/resources.js';
import { adviceFor } from '../advice.js';
import { quantityOf } from '../quantities.js';
import { type Audit, at, type Place, type Repair, type Setting, type Subject } from '../subject.js';

/** The needs are undefined where no config describes the container. `fixed` holds the config's own limits. */
export type Rule = (
  subject: Subject,
  needs: Plan['limits'] | undefined,
  fixed: Partial<Record<LimitName, number | undefined>>,
) => (Audit | false | undefined)[];

export const DEFAULT_SHM = 64 * MiB;

/** A size must be spelt in the platform's units, and be enough. */
export function sized(
  subject: Subject,
  setting: Setting,
  key: 'shm' | 'memory' | 'request',
  need: number,
  wanted: number,
  needed: string,
): Audit | undefined {
  const title = { shm: titleOf('shm'), memory: 'the memory limit', request: 'the memory request' }[key];
  if (setting.text === undefined) return unknown(setting, title);
  const { bytes, meant = 0, bare } = quantityOf(setting.text, subject.format);
  if (key !== 'shm' && bytes === 0) return undefined; // No limit.
  if (bare && meant > 0 && meant < 4 * MiB) {
    const found = problem(
      subject,
      setting,
      'error',
      'bare_number',
      `${title} has no unit, so it is ${formatCount(meant)} bytes`,
      { [key]: wanted },
    );
    // The unit of a memory limit would be a guess.
    return key === 'shm' ? found : { ...found, fix: 'add its unit', repair: undefined };
  }
  if (bytes === undefined || bytes < meant / 1000) {
    const platform = subject.format === 'kubernetes' ? 'Kubernetes' : 'Docker';
    const reading =
      bytes === undefined
        ? `${platform} refuses ${quoted(setting.text)}`
        : `to Kubernetes, ${setting.text} is ${bytes} bytes, since m means a thousandth`;
    return problem(subject, setting, 'error', 'wrong_unit', `${title}: ${reading}`, {
      [key]: meant >= (key === 'shm' ? need : 1) ? meant : wanted,
    });
  }
  // Docker takes a size of 0 for its default.
  const real = bytes || DEFAULT_SHM;
  return real < need
    ? problem(
        subject,
        setting,
        'error',
        key === 'request' ? 'memory_request' : key,
        `${title} is ${formatSize(real)}, ${needed}`,
        { [key]: wanted },
      )
    : undefined;
}

export function problem(
  subject: Subject,
  place: Place,
  severity: Severity,
  code: FindingCode,
  message: string,
  repair: Repair,
): Audit {
  const make = { error, warning, info }[severity];
  return at(place, make(code, message, adviceFor(repair, subject)), repair);
}

export function hiddenIn(subject: Subject, what: string): Finding | undefined {
  return /trainrun\s+emit\s+flags/.test(subject.hidden ?? '')
    ? undefined
    : unknown(subject, what, `it may be set by ${withoutSecrets(subject.hidden ?? '')}`);
}

export function unknown(place: Place, what: string, why = 'it comes from a variable or a command'): Finding {
  return at(
    place,
    warning(
      'unknown_value',
      `cannot know ${what}: ${why}`,
      'give the variable a default, or check the running container with trainrun verify',
    ),
  );
}

export function bytesOf({ format }: Subject, setting: Setting | undefined): number | undefined {
  const bytes = setting?.text === undefined ? undefined : quantityOf(setting.text, format).bytes;
  return bytes !== undefined && bytes >= MiB ? bytes : undefined;
}

export function countOf({ text }: Setting): number | undefined {
  if (text === 'unlimited') return UNLIMITED;
  return text !== undefined && /^(-1|\d+)$/.test(text) ? Number(text) : undefined;
}
