import { expect, test } from 'vitest';
import { silentLogger } from '../../src/core/logger.js';
import { startProcess, WorkerLost } from '../../src/core/worker.js';

// Node throws for the first folder, as it does when memory is short, and fires an event for the second.
test.each([
  ['ENOTDIR', process.execPath],
  ['ENOENT', '/no/such/folder'],
])('a process that cannot be started (%s) fails its tasks, and not its owner', async (code, cwd) => {
  const worker = startProcess('plugin-process', { setup: {}, log: silentLogger, label: 'test', cwd });
  const error = await worker.ask({}).catch((reason) => reason);
  expect(error).toBeInstanceOf(WorkerLost);
  expect(error.message).toMatch(new RegExp(`could not be started .*${code}`));
  expect([worker.pid, worker.ended.aborted]).toEqual([undefined, true]);
});
