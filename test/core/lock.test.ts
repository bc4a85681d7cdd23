import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readdirSync, statSync, utimesSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { expect, onTestFinished, test, vi } from 'vitest';
import { isAlive, startOf } from '../../src/core/live-process.js';
import { Lock } from '../../src/core/lock.js';
import { tempFolder } from '../support/folders.js';

const never = new AbortController().signal;
const namesOf = (tickets) => tickets.map(({ holder }) => holder.name);

test('holders get the lock one at a time, in the order that they asked', async () => {
  const [folder, steps] = [tempFolder(), []];
  const work = (name) =>
    new Lock(folder).hold({ name }, never, async () => {
      steps.push(`${name} starts`);
      await new Promise(setImmediate);
      steps.push(`${name} ends`);
    });
  await Promise.all(['a', 'b', 'c'].map(work));
  expect(steps).toEqual(['a starts', 'a ends', 'b starts', 'b ends', 'c starts', 'c ends']);
  expect(readdirSync(folder)).toEqual([]);
});

test('a ticket keeps its place when it passes to a process, and is freed when that process is killed', async () => {
  const lock = new Lock(tempFolder());
  const child = spawn('sleep', ['60']);
  onTestFinished(() => void child.kill());
  const [first, second] = [lock.draw({ name: 'first' }), lock.draw({ name: 'second' })];
  lock.transfer(first, child.pid);
  lock.release(first);
  expect(lock.tickets(second)).toMatchObject([{ holder: { name: 'first', pid: child.pid } }]);
  child.kill('SIGKILL');
  await lock.wait(second, never);
  expect(namesOf(lock.tickets())).toEqual(['second']);
});

test('a thread that is ended frees its ticket, though its process lives', async () => {
  const source = `require('node:worker_threads').parentPort.postMessage(require('node:fs').readlinkSync('/proc/thread-self'));
    setInterval(() => {}, 1000)`;
  const thread = new Worker(source, { eval: true });
  const lock = new Lock(tempFolder());
  lock.transfer(lock.draw({ name: 'thread' }), Number(basename((await once(thread, 'message'))[0])));
  expect(namesOf(lock.tickets())).toEqual(['thread']);
  await thread.terminate();
  await expect.poll(() => lock.tickets()).toEqual([]);
});

test("a ticket of format 1 counts for its process, and not for a later one with the process's ID", () => {
  const [boot, ticks] = startOf(process.pid).split(' ');
  const ticket = (name, birth) => JSON.stringify({ version: 1, pid: process.pid, birth, name });
  const folder = tempFolder({
    1: ticket('earlier process', `${boot} ${ticks - 1}`),
    2: ticket('earlier boot', `another ${ticks}`),
    3: '',
    4: ticket('live', `${boot} ${ticks}`),
  });
  expect(namesOf(new Lock(folder).tickets())).toEqual(['live']);
});

test("another container's ticket counts while its file is being touched, which a holder keeps doing", async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  const folder = tempFolder({
    1: JSON.stringify({ version: 1, pid: 0, birth: '', namespace: 'other', name: 'other' }),
  });
  const lock = new Lock(folder);
  const held = lock.hold({ name: 'own' }, never, async () => namesOf(lock.tickets()));
  expect(namesOf(lock.tickets())).toEqual(['other', 'own']);
  utimesSync(join(folder, '2'), 0, 0);
  vi.runOnlyPendingTimers();
  await expect.poll(() => statSync(join(folder, '2')).mtimeMs).toBeGreaterThan(0);
  utimesSync(join(folder, '1'), 0, 0);
  expect(await held).toEqual(['own']);
});

test('a process that has exited is not alive, even before its parent collects it', async () => {
  const parent = spawn('sh', ['-c', 'sleep 0 & echo $!; exec sleep 60']);
  onTestFinished(() => void parent.kill());
  const pid = Number((await once(parent.stdout, 'data'))[0]);
  await expect.poll(() => isAlive(pid)).toBe(false);
  expect([isAlive(parent.pid), isAlive(0)]).toEqual([true, false]);
});

test('a claim fails on the ticket of a live process, but not on a copy of it, nor on an earlier one of its own', async () => {
  const [original, copy] = [tempFolder(), tempFolder()];
  const lock = new Lock(original);
  await lock.claim({}, never);
  lock.transfer(await lock.claim({}, never), process.ppid);
  expect(await lock.claim({}, never)).toMatchObject({ heldBy: { pid: process.ppid } });

  cpSync(original, copy, { recursive: true });
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const claim = new Lock(copy).claim({}, never);
  vi.advanceTimersByTime(60_000);
  expect(await claim).toMatchObject({ number: 3 });
});
