import { expect, test } from 'vitest';
import { OUTPUTTERS } from '../../src/cli/output/outputters.js';
import { Style } from '../../src/cli/output/style.js';
import { loadConfig } from '../../src/config/load.js';
import { tempFolder } from '../support/folders.js';
import { toDict, toValue } from '../support/values.js';

async function draw(format: string, data: unknown, config = {}, style = new Style(false)) {
  const { opts } = await loadConfig('master', tempFolder(), toDict({ id: 'hub', ...config }));
  return OUTPUTTERS.get(format)?.(toValue(data), { opts, style, failed: false });
}

const state = (order: number, fields: object) => ({
  result: true,
  comment: 'ok',
  changes: {},
  __run_num__: order,
  ...fields,
});

test.each([...OUTPUTTERS.keys()])('text from a minion cannot drive the terminal through %s', async (format) => {
  const hostile = 'a\u001b]0;title\u0007\u009b2J\b\rb';
  const run = {
    [`x_|-${hostile}_|-${hostile}!_|-y`]: state(0, {
      comment: hostile,
      warnings: [hostile],
      changes: { [hostile]: hostile },
      start_time: hostile,
    }),
  };
  for (const state_output of ['full', 'terse']) {
    for (const result of [run, hostile, [hostile]])
      expect(await draw(format, { [hostile]: result }, { state_output })).not.toMatch(/[^\P{Cc}\n]/u);
  }
});

test('strip_colors: False lets colours through, and nothing else', async () => {
  expect(await draw('nested', '\u001b[31mred\u001b[2J', {}, new Style(false, true))).toBe('\u001b[31mred\\x1b[2J');
});

test.each([
  ['mixed', ['failed']],
  ['changes', ['changed', 'failed']],
  ['terse', []],
])('state_output: %s chooses which states are shown in full', async (state_output, full) => {
  const run = {
    'a_|-clean_|-n_|-b': state(0, {}),
    'a_|-changed_|-n_|-b': state(1, { changes: { k: 1 } }),
    'a_|-failed_|-n_|-b': state(2, { result: false }),
  };
  expect((await draw('highstate', { web1: run }, { state_output }))?.match(/(?<= ID: )\w+/g) ?? []).toEqual(full);
});

test('a run that did not compile shows its errors', async () => {
  expect(await draw('highstate', { web1: ['first', 'second'] })).toBe(
    'web1:\n    Data failed to compile:\n----------\n    first\n----------\n    second',
  );
});

test('a table leaves nothing out: wrapped text, missing keys, and results that are no list', async () => {
  const data = { db1: 'No such function', web1: [{ id: 1, note: 'one two three' }, { note: 'a\u0007' }] };
  expect((await draw('table', data, { 'out.table.width': 8, 'out.table.separate_rows': false }))?.split('\n')).toEqual([
    'db1:',
    '----------',
    '    No such function',
    'web1:',
    '----------',
    '    | Id |   Note  |',
    '    ----------------',
    '    | 1  | one two |',
    '    |    |  three  |',
    '    |    |  a\\x07  |',
  ]);
});
