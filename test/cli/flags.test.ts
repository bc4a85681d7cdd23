import { expect, test } from 'vitest';
import { COMMON_FLAGS } from '../../src/cli/command/command.js';
import { parseCommandLine } from '../../src/cli/flags/parse.js';
import { SALT_FLAGS } from '../../src/cli/salt/flags.js';
import { jobRequest } from '../../src/cli/salt/request.js';
import { loadConfig } from '../../src/config/load.js';
import { repr } from '../../src/value/repr.js';
import { tempFolder } from '../support/folders.js';

const parse = (...argv: string[]) => parseCommandLine({ ...COMMON_FLAGS, ...SALT_FLAGS }, argv);

async function request(...argv: string[]) {
  return jobRequest(parse(...argv), (await loadConfig('master', tempFolder({ master: 'id: hub' }))).opts);
}

test('flags stand anywhere, may be bundled or abbreviated, and end at --', () => {
  const line = parse('-vt30', '*', '--no-colou', 'test.arg', '--output', 'json', '--out-indent', '-1', '--', '-x');
  expect([
    line.has('verbose'),
    line.number('timeout'),
    line.has('no-color'),
    line.text('out'),
    line.number('out-indent'),
  ]).toEqual([true, 30, true, 'json', -1]);
  expect(line.words).toEqual(['*', 'test.arg', '-x']);
});

test('words and values keep their exact text', () => {
  const words = ['007', '1e3', '0x10', 'false', 'help', '', '-', '"a"', '__proto__'];
  const line = parse(
    '--async',
    'true',
    '-vc',
    '--sum',
    '--out="1.0"',
    '-l=x',
    '--return',
    '--',
    '--log-file=',
    ...words,
  );
  expect(line.words).toEqual(['true', ...words]);
  expect(['config-dir', 'out', 'log-level', 'return', 'log-file'].map((name) => line.text(name))).toEqual([
    '--sum',
    '"1.0"',
    '=x',
    '--',
    '',
  ]);
  expect(parse('-cb', '--config-dir', '1e3', '--config-di=a').all('config-dir')).toEqual(['b', '1e3', 'a']);
});

test.each([
  '--no-async',
  '--outIndent=1',
  '--out.x=1',
  '--__proto__',
  '--constructor',
  '--_',
  '--get-yargs-completions',
  '-1',
  '-v5',
  '---',
])('%s is no flag', (word) => expect(() => parse(word)).toThrow('No such option'));

test.each([
  [['--sumary'], "No such option: --sumary. Did you mean '--summary'?"],
  [['--s'], '--s could mean'],
  [['-Z'], 'No such option: -Z'],
  [['-t'], '-t needs a value'],
  [['--async=yes'], '--async takes no value'],
  [['-t', 'soon', '*', 'test.ping'], "--timeout takes a number, not 'soon'"],
  [['-G', '-L', '*', 'test.ping'], '--list and --grain cannot be used together'],
  [['--deliver-within=2 weeks', '*', 'test.ping'], '--deliver-within takes a duration'],
  [['*'], 'Give a target and a function'],
])('%j is explained', async (argv, message) => {
  await expect(request(...argv)).rejects.toThrow(message);
});

test('a command line becomes a job', async () => {
  const job = await request(
    '-L',
    'a, b',
    '--deliver-within=1h30m',
    '--no-parse=v',
    'f.g',
    '1',
    'v=1.10',
    'w=1.10',
    '20260101010203000004',
  );
  expect(job).toMatchObject({ target: { type: 'list', expression: ['a', 'b'] }, deliverWithin: 5400, timeout: 5 });
  expect(repr([...job.arg])).toBe("[1, '20260101010203000004', {'__kwarg__': True, 'v': '1.10', 'w': 1.1}]");
});

test('several functions each get their own arguments', async () => {
  expect(await request('*', 'test.echo,test.ping,test.arg', 'a', ',', ',b', 'c')).toMatchObject({
    fun: ['test.echo', 'test.ping', 'test.arg'],
    arg: [['a'], [], ['b', 'c']],
  });
});
