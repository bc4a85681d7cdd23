import { appendFileSync, truncateSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { unifiedDiff } from '../../../src/system/files/diff.js';
import { minion } from './support.js';

const numbered = (count: number, line: (n: number) => string) => Array.from({ length: count }, (_, n) => line(n));
const hosts = numbered(20_000, (n) => `0.0.0.0 ads${n}.example.com`);
const textOf = (lines: string[]) => `${lines.join('\n')}\n`;

test.each(['file.append', 'file.prepend'])('%s adds a long text once, whatever its spacing', async (fun) => {
  const { state, read, path } = await minion({ states: { list: textOf(hosts) } });
  writeFileSync(path('f'), 'old\n');
  await state(fun, 'f', { source: 'salt://list' });
  expect(read('f')).toBe(textOf(fun === 'file.append' ? ['old', ...hosts] : [...hosts, 'old']));
  writeFileSync(path('f'), read('f').replaceAll(' ', '\t '));
  expect(await state(fun, 'f', { source: 'salt://list' })).toMatchObject({
    result: true,
    comment: expect.stringContaining('correct state'),
  });
});

test.each([true, false])('file.append finds each of many pieces, with ignore_whitespace %s', async (loose) => {
  const { state, read, path } = await minion();
  writeFileSync(path('f'), textOf(hosts.slice(0, 15_000)));
  await state('file.append', 'f', { text: hosts.slice(10_000), ignore_whitespace: loose });
  expect(read('f')).toBe(textOf(hosts));
});

test('file.line takes more lines than a call has arguments, and replaces many matches', async () => {
  const { state, read, path } = await minion();
  writeFileSync(path('f'), 'old\n');
  await state('file.line', 'f', {
    mode: 'insert',
    location: 'end',
    content: 'a\nb\n'.repeat(70_000),
    show_changes: false,
  });
  await state('file.line', 'f', { mode: 'replace', match: '^a$', content: 'x\ny', show_changes: false });
  expect(read('f') === `old\n${'x\ny\nb\n'.repeat(70_000)}`).toBe(true);
});

test('file.keyvalue and ini.options_present set and prune thousands of keys', async () => {
  const { state, read, path } = await minion();
  const wanted = Object.fromEntries(numbered(10_000, (n) => `k${2 * n}_`).map((key) => [key, 'new']));
  const [before, after] = [
    textOf(numbered(20_000, (n) => `k${n}_=old`)),
    textOf(numbered(10_000, (n) => `k${2 * n}_=new`)),
  ];
  writeFileSync(path('f'), before);
  await state('file.keyvalue', 'f', { key_values: wanted, prune: true });
  expect(read('f')).toBe(after);
  writeFileSync(path('f'), `[s]\n${before}`);
  await state('ini.options_present', 'f', { sections: { s: wanted }, strict: true, no_spaces: true });
  expect(read('f')).toBe(`[s]\n${after}`);
});

test('searches find text that lies across the pieces in which a file is read', async () => {
  const { call, path } = await minion();
  writeFileSync(path('f'), `${'x\n'.repeat(32_766)}neéedle\r\nlast`);
  const asked = [
    ['contains', 'neéedle'],
    ['contains_regex', '^neéedle$'],
    ['contains_regex', '^last$'],
    ['contains', 'needle'],
    ['contains_regex', '^edle'],
  ];
  const answers = await Promise.all(asked.map(([fun, text]) => call(`file.${fun}`, [path('f'), text])));
  expect(answers).toEqual([true, true, true, false, false]);
});

test('a file longer than any string is searched, or refused with the limit', async () => {
  const { call, path } = await minion();
  writeFileSync(path('f'), '');
  truncateSync(path('f'), 600 * 2 ** 20);
  appendFileSync(path('f'), 'needle');
  expect(await call('file.contains', [path('f'), 'needle'])).toBe(true);
  await expect(call('file.read', [path('f')])).rejects.toThrow('the limit is 500 MiB');
  await expect(call('file.contains_glob', [path('f'), '*'])).rejects.toThrow('the limit is 500 MiB');
});

test.each([20_000, 520_000])('the diff of %i lines shows only those that changed', (count) => {
  const before = numbered(count, (n) => `${n}\n`);
  const after = before.map((line, n) => (n < 20_000 && n % 10 === 5 ? `new ${line}` : line));
  const changed = unifiedDiff(before, after).filter((line) => /^[-+]\w/.test(line));
  expect(changed).toEqual(numbered(2000, (n) => `${10 * n + 5}\n`).flatMap((line) => [`-${line}`, `+new ${line}`]));
});

test('a diff that is too long to send says so', () => {
  expect(unifiedDiff([], Array(40).fill('x'.repeat(2 ** 20)))).toEqual([
    'The diff is not shown, as it is over 32 MiB\n',
  ]);
});
