import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Memo } from '../../src/plugin/context.js';
import { RemoteFileClient } from '../../src/tree/fileserver/remote-client.js';
import { dict } from '../../src/value/value.js';
import { tempFolder } from '../support/folders.js';

const CHUNK = 4;

/** A client of a file server that answers from `served`, in the shapes that Salt's does. */
function clientOf(served: Record<string, string>, afterRequest = () => {}, extended = false) {
  const [cachedir, asked] = [tempFolder(), []];
  const answer = (command, fields) => {
    const content = served[fields.get('path')];
    if (command === '_serve_file')
      return dict({ data: content?.slice(fields.get('loc'), fields.get('loc') + CHUNK) ?? '' });
    if (command === '_saltpan_file_stats') return [];
    if (command !== '_file_hash_and_stat') return '';
    if (content === undefined) return ['', null];
    const hsum = createHash('sha256').update(content).digest('hex');
    return [dict({ hsum, hash_type: 'sha256' }), [0o100755, 0, 0, 0, 0, 0, content.length]];
  };
  const inFlight = { now: 0, most: 0 };
  const request = async (command, fields) => {
    asked.push(command);
    const reply = answer(command, fields);
    afterRequest();
    inFlight.most = Math.max(inFlight.most, ++inFlight.now);
    await setImmediate();
    inFlight.now--;
    return reply;
  };
  const files = new RemoteFileClient({ master: { request, extended }, cachedir, caches: new Memo() });
  const text = async (path) => (await files.read('base', path))?.toString();
  return { files, text, asked, cachedir, inFlight };
}

test('an unchanged file costs one round trip, and a change on either side is never missed', async () => {
  const served = { 'web/app.conf': 'port=8080', empty: '' };
  const { files, text, asked, cachedir } = clientOf(served);
  const copy = await files.cache('base', 'web/app.conf');
  expect(copy).toBe(join(cachedir, 'files/base/web/app.conf'));
  asked.length = 0;
  expect([await text('web/app.conf'), asked]).toEqual(['port=8080', ['_file_hash_and_stat']]);
  served['web/app.conf'] = 'port=9090';
  expect(await text('web/app.conf')).toBe('port=9090');
  writeFileSync(copy, 'port=0000');
  expect(await text('web/app.conf')).toBe('port=9090');
  delete served['web/app.conf'];
  expect([await text('web/app.conf'), await text('empty')]).toEqual([undefined, '']);
  expect(await files.stat('base', 'empty')).toMatchObject({ mode: 0o755, hashType: 'sha256' });
});

test('a file that changes during its download is fetched again, never mixed', async () => {
  const served = { file: 'aaaaaaaa' };
  const changes = ['aaaaaaaa', 'bbbbbbbb'];
  const { text } = clientOf(served, () => {
    served.file = changes.shift() ?? served.file;
  });
  expect(await text('file')).toBe('bbbbbbbb');
});

test('a file that never settles is an error, and leaves the earlier copy', async () => {
  const served = { file: 'good' };
  let changing = false;
  const { files, cachedir } = clientOf(served, () => {
    if (changing) served.file = `x${served.file}`;
  });
  const copy = await files.cache('base', 'file');
  [changing, served.file] = [true, 'bad'];
  await expect(files.cache('base', 'file')).rejects.toThrow('keeps changing');
  expect([readFileSync(copy, 'utf8'), readdirSync(join(cachedir, 'files/base'))]).toEqual(['good', ['file']]);
});

test('a path may turn from a file into a folder and back', async () => {
  const { text } = clientOf({ app: 'file', 'app/conf/init.sls': 'inside' });
  expect([await text('app'), await text('app/conf/init.sls'), await text('app')]).toEqual(['file', 'inside', 'file']);
});

test('neither a path nor an environment leads out of the cache', async () => {
  const { files, cachedir } = clientOf({ '../../escape': 'x', '/escape': 'x', file: 'x' });
  for (const path of ['../../escape', '/escape']) expect(await files.cache('base', path)).toBeUndefined();
  for (const saltenv of ['..', '../..'])
    expect(await files.cache(saltenv, 'file')).toContain(join(cachedir, 'files/%'));
});

test("a master's failure is not taken for an empty tree", async () => {
  await expect(clientOf({}).files.files('base')).rejects.toThrow("See the master's log");
});

test.each([
  ["Salt's", false],
  ["an earlier release's", true],
])('%s master gets many requests at a time', async (_, extended) => {
  const served = Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`f${n}`, `${n}`.repeat(n % 4)]));
  const { files, text, asked, inFlight } = clientOf(served, () => {}, extended);
  await files.lookAhead.during(async () => {
    files.lookAhead.expect(Object.keys(served).map((path) => ({ saltenv: 'base', path })));
    for (const [path, content] of Object.entries(served)) expect(await text(path)).toBe(content);
  });
  expect(inFlight.most).toBe(32);
  expect(asked.filter((command) => command === '_saltpan_file_stats')).toHaveLength(Number(extended));
});

test("a large file's chunks are asked for several at a time, and none twice", async () => {
  const served = { large: Array.from({ length: 101 }, (_, n) => n).join() };
  const { text, asked, inFlight } = clientOf(served);
  expect(await text('large')).toBe(served.large);
  expect(asked).toHaveLength(1 + Math.ceil(served.large.length / CHUNK));
  // How many of the eight are unanswered at once depends on how quickly the disk takes the others.
  expect([5, 6, 7, 8]).toContain(inFlight.most);
});
