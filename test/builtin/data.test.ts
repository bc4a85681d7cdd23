import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { masterless } from '../support/masterless.js';

test('jobs that change the store at once lose nothing, and only one wins a swap', async () => {
  const { call } = await masterless();
  await call('data.dump', ['{"owner": null}']);
  const names = ['a', 'b', 'c', 'd'];
  await Promise.all(names.map((name) => call('data.update', [name, 1])));
  expect((await call('data.keys')).sort()).toEqual([...names, 'owner']);
  const swaps = await Promise.all(names.map((name) => call('data.cas', ['owner', name, null])));
  expect(names.filter((_, at) => swaps[at])).toEqual([await call('data.get', ['owner'])]);
});

test('the store is private, and a damaged one is named and kept', async () => {
  const { call, ctx } = await masterless();
  const path = join(ctx.opts.get('cachedir'), 'datastore');
  await call('data.update', ['a', 1]);
  expect(statSync(path).mode & 0o777).toBe(0o600);
  await expect(call('data.dump', [[1]])).rejects.toThrow('must be a mapping');
  writeFileSync(path, 'junk');
  await expect(call('data.update', ['a', 2])).rejects.toThrow(`${path} is damaged`);
  expect(readFileSync(path, 'utf8')).toBe('junk');
});

test('data.dump reads a mapping as Python prints it', async () => {
  const { call } = await masterless();
  await call('data.dump', [String.raw`{'a': None, 'b': [True, 'None', 'it\'s "so"\n'], "c'": 1}`]);
  expect(await call('data.items')).toEqual({ a: null, b: [true, 'None', 'it\'s "so"\n'], "c'": 1 });
});
