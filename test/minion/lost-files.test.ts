import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { callThroughMaster } from '../../src/minion/caller.js';
import { HeldResults } from '../../src/minion/jobs/held-results.js';
import { Journal } from '../../src/minion/jobs/journal.js';
import { ResultFiles } from '../../src/minion/jobs/result-files.js';
import { testKeys } from '../protocol/keys.js';
import { until } from '../support/fleet.js';
import { removeInUse, writeTree } from '../support/folders.js';
import { ScriptedMaster } from './scripted-master.js';

const BEGINNING = { master: 'salt:4506', fun: 'test.ping' };
const folderOf = (master) => join(master.node.root, 'cache/saltpan-jobs');
const removeCache = (master) => removeInUse(join(master.node.root, 'cache'));
const refuseReturns = (load) => (load.get('cmd') === '_return' ? 'try later' : undefined);
const asideIn = (folder) =>
  readdirSync(folder).flatMap((name) => (name.includes('.aside-') ? readFileSync(join(folder, name), 'utf8') : []));

async function started() {
  const master = await ScriptedMaster.start();
  return Object.assign(master, { minion: await master.joined() });
}

describe('the journal', () => {
  async function setUp() {
    const master = await ScriptedMaster.start();
    const { opts, log } = await master.host();
    return { master, path: join(folderOf(master), 'journal'), open: () => Journal.open(opts, log) };
  }

  test.each([
    ['removed', (master) => removeCache(master), []],
    ['emptied', (_, path) => truncateSync(path), []],
    [
      'replaced',
      (_, path) => {
        rmSync(path);
        writeFileSync(path, 'a backup');
      },
      ['a backup'],
    ],
  ])('after it is %s, no job begins until all are on disk again', async (_, lose, aside) => {
    const { master, path, open } = await setUp();
    const journal = await open();
    await journal.begin('1', BEGINNING);
    await journal.finish('1');
    lose(master, path);
    await journal.begin('2', BEGINNING);
    const next = await open();
    expect([next.has('1'), [...next.unfinished.keys()]]).toEqual([true, ['2']]);
    expect(master.log).toEqual([expect.stringContaining('is written again from memory')]);
    expect(asideIn(folderOf(master))).toEqual(aside);
    await Promise.all([next.close(), journal.close()]);
  });

  test.each([
    ['it is empty', '', false],
    ['1 of its 1 lines cannot be read', '\0'.repeat(100), false],
    [
      '2 of its 3 lines cannot be read',
      '{"end":"1"}\n{"begin":"2","master":"m","fun":{}}\n{"version":1,"end":7}\n',
      true,
    ],
    ['3 of its 5 lines cannot be read', '{"version":1}\n{}\nnull\n{"end":"1"}\n{"begin":"2","ma', true],
  ])('when %s, the minion says so, keeps the file and uses the rest', async (fault, text, remembers) => {
    const { master, path, open } = await setUp();
    writeTree(folderOf(master), { journal: text });
    await (await open()).close();
    const journal = await open();
    expect(journal.has('1')).toBe(remembers);
    expect(master.log).toEqual([expect.stringMatching(new RegExp(`${path} is damaged.*: ${fault}\\.`))]);
    expect(asideIn(folderOf(master))).toEqual([text]);
    await journal.close();
  });

  test('a folder in its place is named', async () => {
    const { path, open } = await setUp();
    mkdirSync(path, { recursive: true });
    await expect(open()).rejects.toThrow(`Cannot read the journal ${path}: it is a folder.`);
  });
});

describe('with its cachedir removed', () => {
  test.each(['at once', 'later'])('a minion that stops %s still owes its results, and repeats no job', async (when) => {
    const master = await started();
    const done = await master.run('test.ping');
    master.onRequest = refuseReturns;
    const jids = [(await master.run('test.echo', ['one'])).jid, (await master.run('cmd.run', ['echo two'])).jid];
    const files = ['journal', ...jids.map((jid) => `outbox/${jid}`)].map((name) => join(folderOf(master), name));
    await until(() => files.every(existsSync) && master.sent('_return').length > 5);
    removeCache(master);
    if (when === 'later') await until(() => files.every(existsSync));
    await master.minion.stop();
    master.onRequest = () => undefined;
    master.requests.length = 0;
    await master.joined();
    master.publish('test.ping', [], { jid: done.jid });
    await master.run('test.echo', ['last']);
    await expect
      .poll(() => new Set(master.sent('_return').map((load) => load.return)))
      .toEqual(new Set(['one', 'two', 'last']));
  });

  test('a flood of results takes few descriptors, and small and large ones are still held', async () => {
    const master = await ScriptedMaster.start();
    const { opts, log } = await master.host();
    const files = new ResultFiles(opts);
    const held = new HeldResults(files, log);
    const bytesOf = (jid: number) => Buffer.alloc(jid < 600 ? 5000 : 100, String(jid));
    const before = readdirSync('/proc/self/fd').length;
    mkdirSync(join(folderOf(master), 'outbox'), { recursive: true });
    for (let jid = 0; jid < 1200; jid++) {
      writeFileSync(files.pathOf(String(jid)), bytesOf(jid));
      held.hold(String(jid), bytesOf(jid));
    }
    expect(readdirSync('/proc/self/fd').length - before).toBeLessThan(120);
    for (const jid of ['0', '1199']) rmSync(files.pathOf(jid));
    await held.close();
    expect([await files.read('0'), await files.read('1199')]).toEqual([bytesOf(0), bytesOf(1199)]);
  });

  test('a command is followed across restarts, and is not reported as interrupted', async () => {
    const master = await started();
    const [began, go] = [join(master.fleet.dir, 'began'), join(master.fleet.dir, 'go')];
    const jid = master.publish('cmd.run', [
      `touch ${began}; while [ -e ${began} -a ! -e ${go} ]; do sleep 0.05; done; echo done`,
    ]);
    await until(() => existsSync(began));
    removeCache(master);
    await master.minion.stop();
    await master.joined();
    removeCache(master);
    await until(() => existsSync(join(folderOf(master), 'running', jid)));
    writeFileSync(go, '');
    expect(await master.returnOf(jid)).toMatchObject({ return: 'done' });
  });
});

test("a job's damaged record is named and kept", async () => {
  const master = await ScriptedMaster.start();
  writeTree(folderOf(master), { 'running/7': 'damaged' });
  await (await master.joined()).stop();
  await master.joined();
  expect(master.log).toEqual([expect.stringContaining('The record of job 7 cannot be read')]);
  expect(readFileSync(join(folderOf(master), 'running/.unreadable-7'), 'utf8')).toBe('damaged');
});

test('a result that is damaged while it waits is kept, and the master is told', async () => {
  const master = await started();
  master.onRequest = refuseReturns;
  const { jid } = await master.run('test.ping');
  const path = join(folderOf(master), 'outbox', jid);
  await until(() => existsSync(path));
  writeFileSync(path, 'damaged');
  await expect
    .poll(() => master.sent('_return').at(-1))
    .toMatchObject({ jid, retcode: 1, return: expect.stringContaining('was damaged') });
  expect(readFileSync(join(folderOf(master), `outbox/.unreadable-${jid}`), 'utf8')).toBe('damaged');
});

test("a damaged copy of the master's key is not taken for an impostor, and either remedy works", async () => {
  const master = await ScriptedMaster.start();
  const ping = async () => callThroughMaster(await master.host(), { jid: '1', fun: 'test.ping', arg: [] });
  const path = join(master.node.root, 'pki/minion_master.pub');
  master.writePki({ 'minion_master.pub': '' });
  await expect(ping()).rejects.toThrow(`The master's key in ${path} is unusable: it is empty. Copy`);
  expect(readFileSync(path, 'utf8')).toBe('');
  writeFileSync(path, `\ufeff${testKeys('master').publicPem.replaceAll('\n', '\r\n')}\r\n`);
  expect((await ping()).value).toBe(true);
  rmSync(path);
  expect((await ping()).value).toBe(true);
});
