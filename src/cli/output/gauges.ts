import { formatDuration } from '../../base/units.js';
import { formatAmount, titleOf } from '../../sizing/resources.js';
import { WATCHED } from '../../watch/reading.js';
import type { Watcher } from '../../watch/watcher.js';
import { table } from './findings.js';
import type { Output } from './output.js';

const BAR = 12;
const SPARKS = '▁▂▃▄▅▆▇█';

/** A row for each limit, 80 columns wide at most. */
export function formatGauges({ colors }: Output, watcher: Watcher): string[] {
  const shares: number[] = [];
  const rows = WATCHED.map((name) => {
    const gauge = watcher.gauge(name);
    const share = gauge?.limit ? Math.min(1, gauge.used / gauge.limit) : 0;
    shares.push(share);
    if (!gauge) return [titleOf(name), 'unknown', '', '', '', '', ''];
    const filled = Math.round(share * BAR);
    return [
      titleOf(name),
      formatAmount(name, gauge.used),
      gauge.limit === null ? 'none' : formatAmount(name, gauge.limit),
      gauge.limit === null ? '' : '█'.repeat(filled) + '░'.repeat(BAR - filled),
      gauge.limit === null ? '' : `${Math.round(share * 100)}%`,
      sparkline(watcher.trends[name].recent(BAR)),
      gauge.seconds_left === null ? '' : formatDuration(gauge.seconds_left),
    ];
  });
  const [head = '', ...body] = table([['', 'Used', 'Limit', '', '', 'Lately', 'Runs out in'], ...rows], [1, 2, 4]);
  return [colors.bold(head), ...body.map((row, index) => ((shares[index] ?? 0) >= 0.9 ? colors.red(row) : row))];
}

export function formatPeaks(watcher: Watcher): string {
  const peaks = WATCHED.flatMap((name) => {
    const gauge = watcher.gauge(name);
    return gauge
      ? `${titleOf(name)} ${formatAmount(name, gauge.peak)}${gauge.limit === null ? '' : ` of ${formatAmount(name, gauge.limit)}`}`
      : [];
  });
  return peaks.join(', ');
}

function sparkline(values: number[]): string {
  const most = Math.max(1, ...values);
  return values.map((value) => SPARKS[Math.round((value / most) * (SPARKS.length - 1))]).join('');
}
