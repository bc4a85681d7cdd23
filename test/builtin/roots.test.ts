import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Outcome } from '../../src/plugin/function.js';
import { masterless } from '../support/masterless.js';
import { toDict, toPlain } from '../support/values.js';

describe.each(['file_roots', 'pillar_roots'])('%s', (option) => {
  async function setUp() {
    const tree = { 'web/a.txt': 'inside' };
    const { ctx, fleet, work } = await masterless({ states: tree, pillar: tree, files: { secret: 'outside' } });
    const root = option === 'file_roots' ? fleet.states : fleet.pillar;
    const call = async (fun: string, kwargs: object) => {
      const result = await (await ctx.catalog.wheel.get(`${option}.${fun}`)).run(
        { args: [], kwargs: toDict(kwargs) },
        ctx,
      );
      return result instanceof Outcome ? { failed: result.retcode, why: result.value } : toPlain(result);
    };
    return { call, root, work };
  }

  test('no path leads out of the root', async () => {
    const { call, root, work } = await setUp();
    symlinkSync(work, join(root, 'folder'));
    symlinkSync(join(work, 'secret'), join(root, 'file'));
    const paths = [
      '../work/secret',
      'web/../../work/secret',
      'team/../web/a.txt',
      join(work, 'secret'),
      'folder/secret',
      'folder/new/x',
      'file',
    ];
    for (const path of [...paths, '', '.', 'a\0b']) {
      expect([await call('find', { path }), await call('read', { path })], path).toEqual([[], []]);
      expect(await call('write', { path, data: 'changed' }), path).toMatchObject({ failed: 1 });
    }
    expect(await call('list_env', {})).toEqual({ [root]: { file: 'f', folder: {}, web: { 'a.txt': 'f' } } });
    symlinkSync(join(work, 'absent'), join(root, 'dangling'));
    await call('write', { path: 'dangling', data: 'stays inside' });
    expect([readdirSync(work), readFileSync(join(work, 'secret'), 'utf8')]).toEqual([['secret'], 'outside']);
  });

  test("a write follows a link within the root, and keeps the file's mode", async () => {
    const { call, root } = await setUp();
    chmodSync(join(root, 'web/a.txt'), 0o600);
    symlinkSync('web/a.txt', join(root, 'link'));
    await call('write', { path: 'link', data: 'new' });
    expect(await call('read', { path: 'web/a.txt' })).toEqual([{ [join(root, 'web/a.txt')]: 'new' }]);
    expect(statSync(join(root, 'web/a.txt')).mode & 0o777).toBe(0o600);
    for (const place of [{ saltenv: '..' }, { index: 1 }])
      expect(await call('write', { path: 'a', data: '', ...place })).toEqual({
        failed: 1,
        why: expect.stringContaining('not present'),
      });
  });
});
