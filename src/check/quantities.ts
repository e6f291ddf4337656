import { readable } from '../base/finding.js';
import { dockerSize, kubernetesSize, parseSize } from '../base/units.js';
import type { Format } from './subject.js';

/** A size as the platform reads it, and as its writer meant it. */
export interface Quantity {
  /** undefined: the platform refuses it. */
  bytes: number | undefined;
  meant: number | undefined;
  /** It has no unit, and so means bytes. */
  bare: boolean;
}

const KUBERNETES_UNITS: Record<string, number> = {
  m: 1e-3,
  '': 1,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  P: 1e15,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
  Pi: 2 ** 50,
};

export function quantityOf(text: string, format: Format): Quantity {
  const meant = readable(() => parseSize(text));
  const bare = /^\d+$/.test(text);
  if (format !== 'kubernetes')
    return { bytes: /^\d+(\.\d+)? ?([kmgtp](i?b)?|b)?$/i.test(text) ? meant : undefined, meant, bare };
  const [, number, unit = ''] = /^(\d+(?:\.\d+)?(?:e\d{1,2})?)(m|k|[MGTP]i?|Ki)?$/.exec(text) ?? [];
  return { bytes: number === undefined ? undefined : Number(number) * (KUBERNETES_UNITS[unit] ?? 1), meant, bare };
}

export function spell(bytes: number, format: Format): string {
  return format === 'kubernetes' ? kubernetesSize(bytes) : dockerSize(bytes);
}
