import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SaltError } from '../../src/core/errors.js';
import { openLog } from '../../src/core/log.js';
import { loggerTo, writeEntry } from '../../src/core/logger.js';
import { tempFolder } from '../support/folders.js';

async function logFile(level, json = false) {
  const path = join(tempFolder(), 'deep/log');
  const log = await openLog({ consoleLevel: 'quiet', file: { path, level }, json });
  const text = () => readFileSync(path, 'utf8');
  return {
    log,
    text,
    entries: () =>
      text()
        .trimEnd()
        .split('\n')
        .map((line) => JSON.parse(line)),
  };
}

test('text from a peer cannot forge a log entry or drive a terminal', async () => {
  const { log, text } = await logFile('warning');
  log.info('below the level');
  log.child({ minion: 'web1' }).warn('id\n[ERROR   ] forged \u001b[2J');
  expect(text()).toMatch(/^\S+Z \[\d+\] \[WARNING \] id\n {4}\[ERROR {3}\] forged \\x1b\[2J\n$/);
});

test('the critical level lets only critical entries through', async () => {
  const { log, text } = await logFile('critical');
  log.error('below the level');
  log.child({ jid: '1' }).critical('last words');
  expect(text()).toMatch(/^\S+Z \[\d+\] \[CRITICAL\] last words\n$/);
});

test('a JSON line has the level, time, process, host and message', async () => {
  const { log, entries } = await logFile('info', true);
  log.info('100%s up');
  log.error('It failed.', new SaltError('no room'));
  const common = { time: expect.stringMatching(/^\d{4}-.*Z$/), pid: process.pid, hostname: hostname() };
  expect(entries()).toEqual([
    { ...common, level: 'info', msg: '100%s up' },
    { ...common, level: 'error', msg: 'It failed: no room' },
  ]);
});

test("a child adds its fields to its parent's, each once, and escapes them", async () => {
  const { log, text, entries } = await logFile('debug', true);
  const minion = 'a"\n\u001b\u009b';
  log.child({ jid: '1' }).child({ minion }).child({ jid: '2' }).debug(minion);
  log.warn('plain');
  expect(entries()[0]).toMatchObject({ jid: '2', minion, msg: minion });
  expect(text().match(/"jid"/g)).toHaveLength(1);
  expect(text()).not.toMatch(/[^\P{Cc}\n]/u);
});

test('an entry from a worker keeps its fields', async () => {
  const { log, entries } = await logFile('info', true);
  const inWorker = loggerTo((entry) => writeEntry(log.child({ jid: '1' }), structuredClone(entry)));
  inWorker.child({ minion: 'web1' }).warn('slow');
  expect(entries()).toMatchObject([{ level: 'warn', jid: '1', minion: 'web1', msg: 'slow' }]);
});

test.each([
  ['info', ['INFO']],
  ['profile', ['PROFILE', 'INFO']],
  ['debug', ['DEBUG', 'PROFILE', 'INFO']],
  ['garbage', ['TRACE', 'DEBUG', 'PROFILE', 'INFO']],
])('at the level %s, only the messages that are written are built', async (threshold, labels) => {
  const { log, text } = await logFile(threshold);
  let built = 0;
  for (const level of ['trace', 'debug', 'profile', 'info']) log.child({ jid: '1' }).at(level)?.(`${++built}`);
  expect(text().match(/(?<=\[)[A-Z]+/g)).toEqual(labels);
  expect(built).toBe(labels.length);
});
