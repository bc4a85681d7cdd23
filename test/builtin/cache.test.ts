import { readdirSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { runFunction } from '../../src/runtime/run-function.js';
import { tempFolder } from '../support/folders.js';
import { masterless } from '../support/masterless.js';
import { toPlain } from '../support/values.js';

test('no bank, key or cachedir leads the cache runner out of its banks', async () => {
  const { ctx } = await masterless();
  const run = async (fun: string, ...args: string[]) =>
    toPlain((await runFunction(ctx, `cache.${fun}`, args, ctx.catalog.runners)).value);
  const outside = tempFolder({ 'kept.p': 'x' });
  const upward = relative(join(ctx.opts.get('cachedir'), 'banks/v1'), outside);
  for (const [bank, key] of [
    [upward, 'kept'],
    ['shop', `../${upward}/kept`],
    ['shop', `${outside}/kept`],
    ['tokens', 'a'],
  ]) {
    expect([await run('list', bank), await run('fetch', bank, key), await run('flush', bank)]).toEqual([[], {}, false]);
    await run('store', bank, `${key}-new`, 'data');
    expect([await run('fetch', bank, `${key}-new`), readdirSync(outside)]).toEqual(['data', ['kept.p']]);
    await run('flush', bank);
  }
  expect(await run('list', outside)).toContain('is empty or too long');
  for (const args of [
    ['list', 'shop'],
    ['fetch', 'shop', 'a'],
    ['flush', 'shop'],
    ['store', 'shop', 'a', 'b'],
  ]) {
    expect(await run(args[0], ...args.slice(1), `cachedir=${outside}`)).toContain("'cachedir' is not supported");
  }
  expect(readdirSync(outside)).toEqual(['kept.p']);
});
