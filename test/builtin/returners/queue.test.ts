import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ReturnerQueue, type Write } from '../../../src/builtin/returners/queue.js';
import { OutageError } from '../../../src/core/errors.js';
import { silentLogger } from '../../../src/core/logger.js';
import { dict } from '../../../src/value/value.js';

function queueWithLog() {
  const logged: string[] = [];
  const log = { ...silentLogger, error: (text: string) => void logged.push(text) };
  return { queue: new ReturnerQueue('x', log), logged };
}

test('entries go in batches and in order, and one that is refused takes no other with it', async () => {
  const { queue, logged } = queueWithLog();
  const batches: unknown[][] = [];
  const write: Write = async (items) => {
    const numbers = items.map((item) => item.get('n'));
    if (numbers.includes(4)) throw new Error('not 4');
    batches.push(numbers);
  };
  for (const n of [1, 2]) queue.add(dict({ n }), write);
  await expect.poll(() => batches).toEqual([[1, 2]]);
  for (const n of [3, 4, 5]) queue.add(dict({ n }), write);
  await queue.close();
  expect([batches, logged]).toEqual([[[1, 2], [3], [5]], ["The returner 'x' failed: not 4"]]);
});

test('entries that fail alike are logged once, and counted when a write succeeds or the daemon stops', async () => {
  const { queue, logged } = queueWithLog();
  for (const works of [false, false, false, true, false, false])
    queue.add(dict(), async () => (works ? undefined : Promise.reject(new Error('no database'))));
  await queue.close();
  expect(logged).toEqual([
    "The returner 'x' failed: no database",
    "The returner 'x' works again, and missed 3 entries.",
    "The returner 'x' failed: no database",
    "The returner 'x' did not get 2 entries before the daemon stopped.",
  ]);
});

test('a full queue drops what comes next, and says how much', async () => {
  const { queue, logged } = queueWithLog();
  let written = 0;
  const write: Write = async (items) => {
    written += items.length;
  };
  const large = dict({ text: 'x'.repeat(20 * 1024 * 1024) });
  for (let n = 0; n < 5; n++) queue.add(large, write);
  await expect
    .poll(() => logged)
    .toEqual([expect.stringContaining('64 MiB behind'), "The returner 'x' has caught up, and missed 2 entries."]);
  expect(written).toBe(3);
});

test('a write that hangs is reported, and no other starts beside it', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const { queue, logged } = queueWithLog();
  const ends: (() => void)[] = [];
  for (const n of [1, 2]) queue.add(dict({ n }), () => new Promise((resolve) => ends.push(resolve)));
  await expect.poll(() => ends).toHaveLength(1);
  await vi.advanceTimersByTimeAsync(90_000);
  expect([ends.length, logged]).toEqual([1, ["The returner 'x' failed: it took over 30 seconds"]]);
  ends[0]();
  await expect.poll(() => ends).toHaveLength(2);
});

test('an entry whose write is cut off by a slow outage is tried again, and one that ends late is not', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const { queue } = queueWithLog();
  const tries: unknown[][] = [];
  const write: Write = async (items, signal) => {
    tries.push(items.map((item) => item.get('n')));
    if (tries.length <= 2) await once(signal, 'abort');
    if (tries.length === 1) throw new OutageError('the connection was closed');
  };
  for (const n of [1, 2]) queue.add(dict({ n }), write);
  for (const count of [1, 2]) {
    await expect.poll(() => tries).toHaveLength(count);
    await vi.advanceTimersByTimeAsync(30_000);
  }
  queue.add(dict({ n: 3 }), write);
  await expect.poll(() => tries).toEqual([[1, 2], [1, 2], [3]]);
});

test('a stop does not wait for a write that hangs, and says what was left', async () => {
  const { queue, logged } = queueWithLog();
  queue.add(dict(), () => new Promise(() => {}));
  await queue.close();
  expect(logged).toEqual(["The returner 'x' did not get 1 entries before the daemon stopped."]);
});
