import { expect, test } from 'vitest';
import { ROOT } from '../support/cli.js';
import { EngineSandbox } from '../support/engine.js';
import { images, lacks } from '../support/given.js';

test.skipIf(lacks('docker')).each(['new', 'old'])("the guard's own tests pass on the %s PyTorch", async (version) => {
  const mounts = ['-v', `${ROOT}/templates:/guard:ro`, '-v', `${ROOT}/test/guard:/tests:ro`];
  const flags = ['--init', '--ulimit=nofile=1024:1024', '-e', 'PYTHONPATH=/guard:/tests'];
  const command = ['python', '-W', 'ignore', '-m', 'unittest', 'guard_test'];
  const { code, stderr } = await new EngineSandbox().dockerRun(...mounts, ...flags, images[version], ...command);
  expect(stderr).toMatch(/Ran [1-9]\d* tests[\s\S]*OK/);
  expect([code, stderr.includes('Exception ignored')]).toEqual([0, false]);
});
