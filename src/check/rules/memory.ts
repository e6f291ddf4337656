import { error } from '../../base/finding.js';
import { formatSize } from '../../base/units.js';
import { recommendedLimit } from '../../sizing/recommend.js';
import { type Audit, at } from '../subject.js';
import { bytesOf, type Rule, sized } from './rule.js';

export const memory: Rule = (subject, needs, fixed) => {
  const need = needs?.memory.need ?? 0;
  const guess = needs?.memory.terms.some((term) => term.assumed && term.kind === 'model')
    ? ' (with model_memory guessed)'
    : '';
  const wanted = recommendedLimit('memory', needs?.memory ?? { need });
  const needed = `and the job needs ${formatSize(need)}${guess}`;
  const withinLimit = Math.min(wanted, Math.max(need, bytesOf(subject, subject.memory) ?? wanted));
  // With no need to compare it with, a figure that cannot be known is no news.
  const [limit, request] = [subject.memory, subject.request].map((one) => (needs || one?.text ? one : undefined));
  // More memory costs money, or a place in the queue, so only the config's own limit is written.
  const unlessAsked = (found: Audit | undefined): Audit | undefined =>
    found?.code.startsWith('memory') && wanted !== fixed.memory ? { ...found, repair: undefined } : found;
  const lowRequest = unlessAsked(request && sized(subject, request, 'request', need, withinLimit, needed));
  return [
    unlessAsked(limit && sized(subject, limit, 'memory', need, wanted, needed)),
    // A low request does not stop the job: it lets the scheduler put it where it cannot grow.
    lowRequest?.code === 'memory_request' ? { ...lowRequest, severity: 'warning' } : lowRequest,
  ];
};

export const swap: Rule = (subject) => {
  const [both, limit] = [bytesOf(subject, subject.swap), bytesOf(subject, subject.memory)];
  if (!subject.swap || both === undefined || limit === undefined || both >= limit) return [];
  const message = `memory and swap together are limited to ${formatSize(both)}, and memory alone to ${formatSize(limit)}: the container is refused`;
  return [
    at(subject.swap, error('swap_below_memory', message, 'give the sum of both, or the memory limit for no swap')),
  ];
};
