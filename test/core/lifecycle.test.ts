import { expect, onTestFinished, test, vi } from 'vitest';
import { runTogether, untilAborted } from '../../src/core/lifecycle.js';

test('many services wait on one signal without a warning of a leak', async () => {
  const warn = vi.spyOn(process, 'emitWarning');
  onTestFinished(() => warn.mockRestore());
  const stopping = new AbortController();
  const stopped = runTogether(stopping.signal, Array(20).fill(untilAborted));
  stopping.abort();
  await stopped;
  expect(warn).not.toHaveBeenCalled();
});
