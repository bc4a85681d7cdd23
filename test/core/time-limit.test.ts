import { Script } from 'node:vm';
import { expect, onTestFinished, test, vi } from 'vitest';
import { TimeLimit } from '../../src/core/time-limit.js';
import { compileRegex } from '../../src/value/regex.js';

function spin() {
  for (;;);
}

test('repeatable work that is kept off the processor gets more time', () => {
  // Other threads of the test process must not count.
  const usage = vi.spyOn(process, 'cpuUsage').mockReturnValue({ user: 0, system: 0 });
  onTestFinished(() => usage.mockRestore());
  let outcome: string | undefined;
  new TimeLimit(10, 'too long').runRepeatable(() => {
    outcome = Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
  });
  expect(outcome).toBe('timed-out');
});

test('repeatable work that keeps the processor busy is stopped', () => {
  expect(() => new TimeLimit(20, 'too long').runRepeatable(spin)).toThrow('too long');
  expect(TimeLimit.isInForce).toBe(false);
});

test("patterns under a limit, as a target's are on the master, start no timer of their own", () => {
  const timers = vi.spyOn(Script.prototype, 'runInContext');
  onTestFinished(() => timers.mockRestore());
  const regex = compileRegex('(\\w+\\.)+com');
  new TimeLimit(60_000, 'too long').run(() => {
    for (const id of ['web1.example.com', 'web2.example.com']) expect(regex.match(id)?.text).toBe(id);
  });
  expect(timers).toHaveBeenCalledTimes(1);
  const stalls = () => void compileRegex('(a+)+$').match(`${'a'.repeat(60)}!`);
  expect(() => new TimeLimit(20, 'too long').run(stalls)).toThrow('too long');
});

test('work past a time limit goes on for as long as it advances', () => {
  let periods = 0;
  const endless = () => {
    while (periods < 3);
  };
  new TimeLimit(5, 'stalled').runRepeatable(endless, () => ++periods > 0);
  expect(periods).toBeGreaterThanOrEqual(3);
  periods = 0;
  expect(() => new TimeLimit(5, 'stalled').runRepeatable(endless, () => ++periods < 2)).toThrow('stalled');
});
