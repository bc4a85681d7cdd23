import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Opts } from '../../../src/config/opts.js';
import { silentLogger } from '../../../src/core/logger.js';
import { RateLimit } from '../../../src/master/auth/rate-limit.js';
import { descriptorWarning } from '../../../src/master/descriptors.js';
import { poolLayout } from '../../../src/master/pools/layout.js';
import { Threads } from '../../../src/master/pools/threads.js';
import { tempFolder } from '../../support/folders.js';
import { toWire } from '../wire.js';

function layout(config) {
  return poolLayout(
    new Opts('master', toWire({ worker_threads: 5, worker_pools: {}, worker_pools_enabled: true, ...config })),
  );
}

describe('the layout', () => {
  test('gives sign-in, pillar and peers a pool each by default', () => {
    expect(layout({ worker_threads: 7 })).toEqual([
      { name: 'auth', workers: 2, commands: ['_auth'] },
      { name: 'pillar', workers: 7, commands: ['_pillar'] },
      { name: 'peer', workers: 7, commands: ['minion_runner', 'minion_publish'] },
      { name: 'default', workers: 7, commands: ['*'] },
    ]);
  });

  test('is one pool when pools are off', () => {
    const pools = layout({ worker_pools_enabled: false, worker_pools: { broken: 1 } });
    expect(pools).toEqual([{ name: 'default', workers: 5, commands: ['*'] }]);
  });

  test('reports all its faults together', () => {
    const worker_pools = {
      'a/b': { worker_count: 0, commands: ['_auth', 5] },
      '..': { worker_count: true, commands: [] },
      twice: { worker_count: 1, commands: ['_auth'] },
      bare: null,
    };
    expect(() => layout({ worker_pools, worker_threads: 'many' })).toThrowErrorMatchingInlineSnapshot(`
      [ConfigError: Worker pools configuration validation failed:
        - worker_threads must be an integer of at least 1, not 'many'.
        - Pool 'a/b': its name must be text that is not empty or '..', and holds no '/', '\\' or NUL.
        - Pool 'a/b': worker_count must be an integer of at least 1, not 0.
        - Pool 'a/b': the command 5 must be text.
        - Pool '..': its name must be text that is not empty or '..', and holds no '/', '\\' or NUL.
        - Pool '..': worker_count must be an integer of at least 1, not True.
        - Pool '..': commands must be a list that is not empty.
        - Pool 'bare': its settings must be a mapping with worker_count and commands.
        - Command '_auth' is listed twice: in pool 'a/b' and in pool 'twice'.
        - No catchall pool ('*') found: one pool must list '*' in its commands.]
    `);
  });

  test.each([
    [{ a: { worker_count: 1, commands: ['*'] }, b: { worker_count: 1, commands: ['*'] } }, "'*' is listed twice"],
    [['auth'], 'must be a mapping'],
  ])('refuses %j', (worker_pools, message) => {
    expect(() => layout({ worker_pools })).toThrow(message);
  });
});

describe('threads', () => {
  function threads(settings = {}) {
    const folder = tempFolder();
    const script = join(folder, 'worker.mjs');
    writeFileSync(
      script,
      `import { parentPort, threadId } from 'node:worker_threads';
      parentPort.on('message', (message) => {
        if (!message?.task) return;
        const { id, task } = message;
        if (task === 'throw') throw new Error('boom');
        if (task === 'exit') process.exit(3);
        while (task === 'spin');
        setTimeout(() => parentPort.postMessage({ id, result: threadId }), task === 'wait' ? 150 : 0);
      });`,
    );
    const defaults = { script, setup: () => null, most: 1, taskTimeoutMs: 60_000, idleMs: 60_000, log: silentLogger };
    const pool = new Threads<string, number>({ ...defaults, ...settings });
    onTestFinished(() => pool.close());
    return pool;
  }

  test('start on demand, are reused, and end when idle', async () => {
    const pool = threads({ idleMs: 50 });
    expect(pool.size).toBe(0);
    expect(new Set(await Promise.all([pool.run('work'), pool.run('work')])).size).toBe(1);
    await expect.poll(() => pool.size).toBe(0);
  });

  test.each([
    ['throw', 'its worker crashed: boom'],
    ['exit', 'its worker exited with status 3'],
  ])('one that fails (%s) is replaced, and its task and the next are answered', async (task, message) => {
    const pool = threads();
    const [failed, next] = [pool.run(task), pool.run('work')];
    await expect(failed).rejects.toThrow(message);
    expect(await next).toBeGreaterThan(0);
  });

  test('one that spins is stopped at the time limit', async () => {
    const pool = threads({ taskTimeoutMs: 300 });
    await expect(pool.run('spin')).rejects.toThrow('longer than 0.3 s');
    expect(pool.size).toBe(0);
  });

  test('another starts beside one that is stuck', async () => {
    const pool = threads({ most: 2 });
    pool.run('spin').catch(() => {});
    expect(await pool.run('work')).toBeGreaterThan(0);
    expect(pool.size).toBe(2);
  });

  test('more start than there are cores, for tasks that mostly wait', async () => {
    const pool = threads({ most: 2, cores: 1 });
    for (let n = 0; n < 200; n++) pool.run('wait').catch(() => {});
    await expect.poll(() => pool.size).toBe(2);
  });
});

test("the sign-in rate lets a second's worth through, and makes the next wait", async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const limit = new RateLimit(50);
  const order: number[] = [];
  const turns = Array.from({ length: 52 }, (_, n) => limit.wait().then(() => order.push(n)));
  await turns[49];
  expect(order).toHaveLength(50);
  await Promise.all(turns);
  expect(order.slice(50)).toEqual([50, 51]);
});

test('a descriptor limit that is too low for the fleet gets a warning that says how to raise it', () => {
  expect(descriptorWarning(1024, 100)).toBeUndefined();
  expect(descriptorWarning(1024, 600)).toMatch(/is 1024, and 600 accepted minions need about 1700.*LimitNOFILE/);
});
