import { expect, onTestFinished, test } from 'vitest';
import { Worker } from '../../src/core/worker.js';
import { WorkerPool } from '../../src/core/worker-pool.js';

/** Each worker of this pool answers a task with its own number, once the task's promise resolves. */
function poolOf(settings) {
  let started = 0;
  const start = () =>
    new Worker((events) => {
      const number = ++started;
      const send = ({ id, task }) => Promise.resolve(task).then(() => events.reply({ id, result: number }));
      return { send, close: async () => {}, kill: () => {} };
    });
  const pool = new WorkerPool({ start, most: 2, whenFull: 'wait', idleMs: 60_000, ...settings });
  onTestFinished(() => pool.close(new Error('closed')));
  return { pool, run: (task?, signal?) => pool.use((worker) => worker.ask(task), signal) };
}

const forever = new Promise(() => {});

test('a full pool that shares gives each further task to its least busy worker', async () => {
  const { run } = poolOf({ whenFull: 'share' });
  expect(await Promise.all([run(), run(), run(), run()])).toEqual([1, 2, 1, 2]);
});

test('a wait can be given up, and closing fails both the tasks in progress and those that wait', async () => {
  const { pool, run } = poolOf({ most: 1 });
  const outcomes = Promise.allSettled([run(forever), run(null, AbortSignal.abort('given up')), run()]);
  await pool.close('closed');
  expect((await outcomes).map(({ reason }) => reason)).toEqual(['closed', 'given up', 'closed']);
});

test('a retired worker makes room at once, and is stopped when its user is done', async () => {
  const { pool, run } = poolOf({ most: 1 });
  const retired = await pool.use(async (worker) => {
    pool.retire(worker);
    expect([await run(), worker.ended.aborted]).toEqual([2, false]);
    return worker;
  });
  expect([retired.ended.aborted, pool.size]).toEqual([true, 1]);
});

test('no more than mostIdle workers stay', async () => {
  const { pool, run } = poolOf({ most: 4, mostIdle: 2 });
  expect([await Promise.all([run(), run(), run(), run()]), pool.size]).toEqual([[1, 2, 3, 4], 2]);
});
