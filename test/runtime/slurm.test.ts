import { describe, expect, test } from 'vitest';
import { RunFolder } from '../../src/runtime/slurm/run-folder.js';
import { stateOf } from '../../src/runtime/slurm/state.js';
import { Sandbox } from '../support/cli.js';

/** What one node cannot show: several nodes, preemption, a node that fails. */
function stateWith(files, entry, nodes = 1) {
  const note = { id: 'a', name: 'a', jobId: '7', nodes, privateEnv: [], createdAt: 0 };
  return stateOf(new RunFolder(new Sandbox({ started: 'n1', ...files }).folder), note, entry, {});
}

describe("a batch job's state", () => {
  test('names the node that failed first, and takes its exit code', () =>
    expect(stateWith({ exits: '0 2 n3\n3 1 n2\n143 0 n1\n', ended: '143' }, undefined, 3)).toMatchObject({
      exitCode: 3,
      ending: { failedNode: 'node 1 (n2)' },
    }));

  test.each([
    [
      { 'slurm.log': 'slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***' },
      undefined,
      'taken',
    ],
    [{}, { state: 'NODE_FAIL' }, 'taken'],
    [{}, { state: 'TIMEOUT' }, 'time_limit'],
    [{ stderr: 'slurmstepd: error: *** JOB 77 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***' }, undefined, undefined],
  ])('with %j and %j was stopped for %s', (files, entry, reason) =>
    expect(stateWith(files, entry).ending.stoppedFor).toBe(reason),
  );

  test('is pending until its container has started', () => {
    expect(stateWith({}, { state: 'RUNNING' })).toMatchObject({ status: 'pending', startedAt: undefined });
    expect(stateWith({ 'home/record/started': '' }, { state: 'RUNNING' }).status).toBe('running');
  });
});
