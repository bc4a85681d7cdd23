import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Memo } from '../../src/plugin/context.js';
import { RemoteFileClient } from '../../src/tree/fileserver/remote-client.js';
import { dict } from '../../src/value/value.js';
import { tempFolder } from '../support/folders.js';

const CHUNK = 4;

/** A client of a file server that answers from `served`, in the shapes that Salt's does. */
function clientOf(served: Record<string, string>, afterRequest = () => {}) {
  const [cachedir, asked] = [tempFolder(), []];
  const answer = (command, fields) => {
    const content = served[fields.get('path')];
    if (command === '_serve_file')
      return dict({ data: content?.slice(fields.get('loc'), fields.get('loc') + CHUNK) ?? '' });
    if (command !== '_file_hash_and_stat') return '';
    if (content === undefined) return ['', null];
    const hsum = createHash('sha256').update(content).digest('hex');
    return [dict({ hsum, hash_type: 'sha256' }), [0o100755, 0, 0, 0, 0, 0, content.length]];
  };
  const request = async (command, fields) => {
    asked.push(command);
    const reply = answer(command, fields);
    afterRequest();
    return reply;
  };
  const files = new RemoteFileClient({ master: { request }, cachedir, caches: new Memo() });
  const text = async (path) => (await files.read('base', path))?.toString();
  return { files, text, asked, cachedir };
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
