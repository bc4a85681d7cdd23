import { createHash, randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { pushFunctions } from '../../../src/builtin/cp/push.js';
import { silentLogger } from '../../../src/core/logger.js';
import { writeTree } from '../../support/folders.js';
import { fromWire, startMaster, type TestMaster, toWire, type WireMinion } from '../wire.js';

let master: TestMaster;
let minion: WireMinion;

beforeAll(async () => {
  master = await startMaster({ file_recv: true, file_recv_max_size: 4 }, { 'cache/minions/old/incoming/left': 'x' });
  minion = await master.signedIn('web1');
});
afterAll(() => master.close());

const stored = (name: string) => readFileSync(master.path('cache/minions/web1/files', name));
const has = (name: string) => existsSync(master.path('cache/minions/web1/files', name));
const partials = () => readdirSync(master.path('cache/minions/web1/incoming'));

function send(name: string, loc: number, data, size: number, more = {}) {
  return minion.request('_file_recv', { path: name.split('/'), loc, data, size, ...more });
}

describe('from a stock minion', () => {
  test('a file appears whole, whether its chunks are text or bytes, and repeats do no harm', async () => {
    const chunks = ['\ufeffab', Buffer.from([0xff, 0, 0xfe, 13, 10]), 'é'];
    for (const at of [0, 0, 1, 0, 1]) expect(await send('a/b/é x', at * 5, chunks[at], 12)).toBe(true);
    expect(has('a/b/é x')).toBe(false);
    for (const at of [2, 2, 1]) expect(await send('a/b/é x', at * 5, chunks[at], 12)).toBe(true);
    expect(stored('a/b/é x')).toEqual(Buffer.concat(chunks.map((chunk) => Buffer.from(chunk))));
    expect(partials()).toEqual([]);
  });

  test.each([
    ['empty', 0, ['']],
    ['shrinking', 100, ['aaaa', 'bb']],
    ['growing', 4, ['aaaa', 'bbbb', 'c']],
    ['from-proc', 0, ['aaaa', 'b']],
    ['from-sys', 4096, ['1500\n']],
  ])('the end of a file that is %s is found', async (name, size, chunks) => {
    for (const [at, chunk] of chunks.entries()) expect(await send(name, at * 4, chunk, size)).toBe(true);
    expect(String(stored(name))).toBe(chunks.join(''));
  });

  test("a Windows minion's path and line ends are kept, and a backslash is only a character", async () => {
    expect(await send('Program Files (x86)/Ünï/app.ini', 0, 'a\r\n\x1a', 4)).toBe(true);
    expect(String(stored('Program Files (x86)/Ünï/app.ini'))).toBe('a\r\n\x1a');
    expect(await send('C:\\..\\..\\x', 0, 'x', 1)).toBe(true);
    expect(has('C:\\..\\..\\x')).toBe(true);
  });

  test('a refused or broken upload leaves no partial file and keeps the earlier copy', async () => {
    await send('kept', 0, 'old', 3);
    expect(await send('kept', 0, 'new', 5 << 20)).toBe(false);
    for (const loc of [6, -1, 4 << 20]) {
      expect(await send('kept', 0, 'new', 9)).toBe(true);
      expect(await send('kept', loc, 'new', 9)).toBe(false);
      expect(await send('kept', 3, 'new', 9)).toBe(false);
    }
    expect([String(stored('kept')), partials()]).toEqual(['old', []]);
  });

  test("nothing lands outside the minion's folder", async () => {
    mkdirSync(master.path('outside'));
    await send('anchor', 0, '', 0);
    symlinkSync(master.path('outside'), master.path('cache/minions/web1/files/link'));
    const paths = [['..', 'x'], ['a/../../x'], [master.path('outside/x')], ['', 'x'], [], ['.'], 'x', [5], ['a\0b']];
    for (const path of [...paths, ['link', 'x'], ['link', 'deeper', 'x'], ['anchor', 'x']]) {
      expect(await minion.request('_file_recv', { path, loc: 0, data: 'x', size: 1 })).toBe(false);
    }
    expect(readdirSync(master.path('outside'))).toEqual([]);
    expect(readdirSync(master.path('cache/minions/web1')).sort()).toEqual(['files', 'incoming']);
    expect(partials()).toEqual([]);
  });

  test('what a crash left behind is removed', () => {
    expect(existsSync(master.path('cache/minions/old/incoming'))).toBe(false);
  });

  test('uploads in progress are bounded for each minion', async () => {
    const greedy = await master.signedIn('greedy');
    const begin = (n) => greedy.request('_file_recv', { path: [`f${n}`], loc: 0, data: 'x', size: 9 });
    const answers = await Promise.all(Array.from({ length: 70 }, (_, n) => begin(n)));
    expect(answers.filter(Boolean)).toHaveLength(64);
    expect(await send('other', 0, 'x', 1)).toBe(true);
  });
});

describe('from our minion', () => {
  const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');

  test('chunks come in any order, and only the right hash ends the file', async () => {
    for (const [loc, data] of [
      [2, 'cd'],
      [0, 'ab'],
      [0, 'ab'],
      [4, 'ef'],
    ])
      await send('ours', loc, data, 6, { upload: 'one' });
    expect(has('ours')).toBe(false);
    for (const _repeat of [1, 2])
      expect(await send('ours', 6, '', 6, { upload: 'one', sha256: sha256('abcdef') })).toBe(true);
    const holed = await send('ours', 4, 'EF', 6, { upload: 'two', sha256: sha256('ABCDEF') });
    expect(holed.error).toContain('did not arrive intact');
    expect([String(stored('ours')), partials()]).toEqual(['abcdef', []]);
  });

  async function call(fun: string, path: string, kwargs = {}, { extended = true, via = minion } = {}) {
    const request = async (command, fields) => toWire(await via.request(command, fromWire(fields)));
    const ctx = { master: { extended, request }, log: silentLogger, signal: new AbortController().signal };
    return pushFunctions[fun].run({ args: [path], kwargs: toWire(kwargs) }, ctx);
  }

  test.each([true, false])('cp.push is byte-exact (extended: %s)', async (extended) => {
    for (const content of [Buffer.alloc(0), randomBytes(2 << 20), Buffer.from('✓'.repeat(500_000))]) {
      writeTree(master.root, { source: content });
      const kwargs = { upload_path: '/copy', remove_source: true };
      expect(await call('push', master.path('source'), kwargs, { extended })).toBe(true);
      expect(stored('copy').equals(content)).toBe(true);
      expect(existsSync(master.path('source'))).toBe(false);
    }
  });

  test('a failed cp.push names the cause, and keeps the source', async () => {
    writeTree(master.root, { big: Buffer.alloc(5 << 20), small: 'x' });
    const off = await startMaster();
    onTestFinished(off.close);
    const via = await off.signedIn('web1');
    await expect(call('push', master.path('big'), { remove_source: true })).rejects.toThrow(
      "'file_recv_max_size' of 4 MiB",
    );
    await expect(call('push', master.path('small'), {}, { via })).rejects.toThrow("'file_recv' is not True");
    await expect(call('push', master.path('small'), {}, { via, extended: false })).rejects.toThrow("'file_recv'");
    await expect(call('push', master.path('absent'))).rejects.toThrow('does not exist');
    await expect(call('push', master.root)).rejects.toThrow('use cp.push_dir');
    await expect(call('push', 'relative')).rejects.toThrow('must be absolute');
    await expect(call('push', master.path('small'), { upload_path: '../x' })).rejects.toThrow("'upload_path'");
    expect([existsSync(master.path('big')), existsSync(off.path('cache/minions')), partials()]).toEqual([
      true,
      false,
      [],
    ]);
  });

  test('cp.push_dir keeps the tree and follows its glob', async () => {
    writeTree(master.root, { 'logs/a.log': '1', 'logs/old/b.log': '2', 'logs/a.pid': '3' });
    expect(await call('push_dir', master.path('logs'), { glob: '*.log', upload_path: '/saved' })).toBe(true);
    expect(['a.log', 'old/b.log', 'a.pid'].map((name) => has(`saved/${name}`))).toEqual([true, true, false]);
    await expect(call('push_dir', master.path('logs'), { glob: '*.txt' })).rejects.toThrow("matches '*.txt'");
  });
});
