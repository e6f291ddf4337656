import type { Finding } from '../base/finding.js';
import { error } from '../base/finding.js';
import { formatDuration } from '../base/units.js';
import type { Reports } from './report.js';
/** Why a script gave no batch. */
export function nothingSeen(
  { sawPython, sawTorch, processes }: Reports,
  { running, exitCode }: { running: boolean; exitCode: number },
  seconds: number,
): Finding {
  if (!sawPython) {
    const fix =
      'check the command and the image. python -I, -E and -S, or a script that resets PYTHONPATH, keep the probe out';
    return error(
      'no_python',
      `no Python started with the probe${running ? '' : ` (the command ended with exit code ${exitCode})`}`,
      fix,
    );
  }
  if (running) {
    const stage = processes.length > 0 ? 'a DataLoader was built, but no batch came' : 'no DataLoader was built';
    return error('timeout', `${stage} in ${formatDuration(seconds)}`, 'allow longer with --timeout');
  }
  if (exitCode !== 0)
    return error(
      'crashed',
      `the script failed with exit code ${exitCode} before its first batch`,
      'fix what its output shows, and measure again',
    );
  const what =
    processes.length > 0
      ? 'never took a batch from its DataLoader'
      : sawTorch
        ? 'built no DataLoader'
        : 'never imported PyTorch, so it has no DataLoader';
  return error(
    'no_loader',
    `the script ${what}`,
    'measure the command that trains, or describe the job with trainrun init',
  );
}
