import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { runProgram } from '../../src/core/process.js';

async function sh(script: string, options = {}) {
  const { retcode, stdout, stderr } = await runProgram(['sh', '-c', script], options);
  return [retcode, stdout.toString(), stderr.toString()];
}

test('a program can open each of its streams again by name', async () => {
  const script = 'echo one; cat </dev/stdin >/dev/stdout; echo two >&2; echo three >/dev/stderr';
  expect(await sh(script, { stdin: 'given\n' })).toEqual([0, 'one\ngiven\n', 'two\nthree\n']);
  expect(await sh(script, { stdin: '', mergeStderr: true })).toEqual([0, 'one\ntwo\nthree\n', '']);
});

test('programs that run at once each get pipes of their own', async () => {
  const numbers = Array.from({ length: 60 }, (_, at) => at);
  const results = await Promise.all(numbers.map((at) => sh(`echo ${at} >/dev/stdout; readlink /proc/self/fd/2 >&2`)));
  expect(results.map(([, stdout]) => stdout)).toEqual(numbers.map((at) => `${at}\n`));
  expect(new Set(results.map(([, , stderr]) => /^pipe:.*/.exec(`${stderr}`)?.[0])).size).toBe(60);
});

test('input larger than a pipe arrives whole, and may be left unread', async () => {
  const stdin = 'x'.repeat(3_000_000);
  expect(await sh('wc -c', { stdin })).toEqual([0, '3000000\n', '']);
  expect(await sh('exit 3', { stdin })).toEqual([3, '', '']);
});

test('no descriptor is left open by programs that end or cannot start', async () => {
  const before = readdirSync('/proc/self/fd').length;
  for (let round = 0; round < 60; round++) {
    await sh('cat', { stdin: 'a' });
    await expect(runProgram(['/no/such/program'], { stdin: 'a' })).rejects.toThrow('it is not installed');
  }
  // Up to 32 pipes are kept ready.
  expect(readdirSync('/proc/self/fd').length - before).toBeLessThan(40);
});

test('an abort while the program is starting ends it', async () => {
  const control = new AbortController();
  const running = sh('sleep 60', { signal: control.signal });
  control.abort(new Error('stopped'));
  await expect(running).rejects.toThrow('stopped');
});
