import { expect, onTestFinished, test, vi } from 'vitest';
import { collectWhenIdle } from '../../src/core/idle-collection.js';

test('memory that has grown is collected once the process is idle', async () => {
  const [stop, held]: [AbortController, Buffer[]] = [new AbortController(), []];
  const collect = vi.fn(() => stop.abort());
  vi.stubGlobal('gc', collect);
  onTestFinished(() => void vi.unstubAllGlobals());
  const serving = collectWhenIdle(stop.signal);
  // Never written to, so it takes no real memory.
  held.push(Buffer.allocUnsafe(1024 * 1024 * 1024));
  await expect(serving).rejects.toThrow('aborted');
  expect([collect.mock.calls.length, held.length]).toEqual([1, 1]);
});
