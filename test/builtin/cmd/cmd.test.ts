import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { silentLogger } from '../../../src/core/logger.js';
import { splitWords } from '../../../src/core/shell-words.js';
import { masterless } from '../../support/masterless.js';
import { toDict } from '../../support/values.js';

function isRunning(pid: number | string) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

const textOf = (path: string) => (existsSync(path) ? readFileSync(path, 'utf8').trim() : '');

test('a timeout ends everything that the command started', async () => {
  const { ctx, work } = await masterless();
  const outcome = await ctx.invoke('cmd.shell', ['sleep 300 & echo $! > pid; wait'], toDict({ cwd: work, timeout: 1 }));
  expect(outcome).toMatchObject({ retcode: 1, value: expect.stringMatching(/Timed out after 1 seconds$/) });
  await expect.poll(() => isRunning(Number(readFileSync(join(work, 'pid'), 'utf8')))).toBe(false);
});

test('killing the job ends the command', async () => {
  const { ctx, work } = await masterless();
  const job = new AbortController();
  const done = ctx
    .derive({ signal: job.signal })
    .call('cmd.shell', ['echo $$ > pid; sleep 300'], toDict({ cwd: work }));
  await expect.poll(() => textOf(join(work, 'pid'))).not.toBe('');
  job.abort(new Error('killed'));
  await expect(done).rejects.toThrow('killed');
  expect(isRunning(textOf(join(work, 'pid')))).toBe(false);
});

test('a daemon that keeps the output open does not hold the job', async () => {
  const { call } = await masterless();
  const pid = Number(await call('cmd.shell', ['sleep 300 & echo $!']));
  expect(isRunning(pid)).toBe(true);
  process.kill(pid);
});

test('a background command has a session of its own, and still obeys its timeout', async () => {
  const { call } = await masterless();
  const { pid } = await call('cmd.run_bg', ['sleep 300'], { timeout: 2 });
  expect(Number(readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ')[5])).toBe(pid);
  await expect.poll(() => isRunning(pid)).toBe(false);
});

test('a background script is removed once it has run', async () => {
  const { call, work } = await masterless({ states: { 's.sh': 'echo "$1" > done\n' } });
  await call('cmd.script', ['salt://s.sh', "'a; b'"], { cwd: work, bg: true });
  await expect.poll(() => [readdirSync(work), textOf(join(work, 'done'))]).toEqual([['done'], 'a; b']);
});

test('a script saved with CRLF gets a message that says so', async () => {
  const { call } = await masterless({ states: { 's.sh': '#!/bin/sh\r\necho hi\r\n' } });
  await expect(call('cmd.script', ['salt://s.sh'])).rejects.toThrow('Windows line endings');
});

test('large input and output pass whole', async () => {
  const { call } = await masterless();
  const text = 'é'.repeat(1_000_000);
  expect((await call('cmd.run', ['cat'], { stdin: text })) === text).toBe(true);
});

test('output is reported live unless it is hidden', async () => {
  const { ctx } = await masterless();
  const seen: unknown[] = [];
  const live = ctx.derive({ job: { ...ctx.job, progress: (progress) => void seen.push(progress) } });
  await live.call('cmd.run', ['echo secret'], toDict({ hide_output: true }));
  await live.call('cmd.run', ['echo shown']);
  expect(seen).toEqual([{ kind: 'output', text: 'shown\n' }]);
});

test('arguments, environment, input and output stay out of the log and of errors', async () => {
  const { ctx } = await masterless();
  const lines: string[] = [];
  const note = (line: string) => void lines.push(line);
  const logged = ctx.derive({ log: { ...silentLogger, debug: note, info: note, warn: note, error: note } });
  const secrets = toDict({ env: { TOKEN: 'hunter2' }, stdin: 'hunter2' });
  await logged.call('cmd.shell', ['PASSWORD=hunter2 cat; echo hunter2; false'], secrets);
  for (const line of ['no-such-program hunter2', 'PASSWORD=hunter2 env', 'echo hunter2\0']) {
    await Promise.resolve(logged.call('cmd.run', [line], secrets)).catch((error) => note(error.message));
  }
  expect(lines.filter((line) => line.startsWith('Unable to run'))).toHaveLength(3);
  expect(lines.join('\n')).not.toContain('hunter2');
});

test.each([
  ['cp1252', '\\200', '€'],
  ['latin_1', '\\200', '\x80'],
  ['shift_jis', '\\223\\372\\223', '日\ufffd'],
  ['utf-16', '\\376\\377\\000a', 'a'],
])('output in %s is decoded as Salt decodes it', async (output_encoding, octal, text) => {
  const { call } = await masterless();
  expect(await call('cmd.run', [['printf', octal]], { output_encoding })).toBe(text);
});

test.each([
  [{ umask: 99 }, 'octal'],
  [{ shell: '/no/shell' }, 'The shell /no/shell is not available'],
  [{ group: 'no-such-group' }, "Group 'no-such-group' is not available"],
  [{ output_encoding: 'klingon' }, "'klingon' is not known"],
  [{ success_retcodes: 'a' }, 'list of integers'],
  [{ template: 'mako' }, "'mako' is not available"],
])('%j is refused before anything runs', async (kwargs, message) => {
  const { call, work } = await masterless();
  await expect(call('cmd.run', ['touch ran'], { cwd: work, ...kwargs })).rejects.toThrow(message);
  expect(readdirSync(work)).toEqual([]);
});

test('an unclosed quotation is an error, however long the line', () => {
  expect(() => splitWords(`echo "${'a\\ '.repeat(50_000)}`)).toThrow('No closing quotation');
});

describe.runIf(process.getuid?.() === 0)('as root', () => {
  test("runas takes on the user's identity and environment", async () => {
    const { call } = await masterless();
    const line = 'echo $(id -un) $USER $A $(id -G | grep -cw 0)';
    expect(await call('cmd.shell', [line], { runas: 'nobody', env: { A: 'x' }, cwd: '/' })).toBe('nobody nobody x 0');
  });

  test("with another group, the user's own groups are kept", async () => {
    const { call } = await masterless();
    const { gid } = await call('user.info', ['nobody']);
    const settings = { runas: 'nobody', group: 'daemon', python_shell: true, cwd: '/' };
    const result = await call('cmd.run_all', ['id -gn; id -G | cut -d" " -f2; exit 3'], settings);
    expect(result).toMatchObject({ retcode: 3, stdout: `daemon\n${gid}` });
  });
});
