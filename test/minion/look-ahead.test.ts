import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { LookAhead } from '../../src/tree/fileserver/look-ahead.js';
import { Fleet } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

test('expected files are asked about in batches, and an answer is used once', async () => {
  const files = Array.from({ length: 200 }, (_, n) => ({ saltenv: 'base', path: `f${n}` }));
  const batches: number[] = [];
  const ahead = new LookAhead(async (asked) => {
    batches.push(asked.length);
    return asked.map(({ path }) => path);
  });
  ahead.expect(files);
  for (const file of files) expect(await ahead.take(file)).toBe(file.path);
  expect(batches.length).toBeLessThan(10);
  expect([await ahead.take(files[0]), await ahead.take({ saltenv: 'dev', path: 'f1' })]).toEqual([
    undefined,
    undefined,
  ]);
});

test("a run that changes the master's own tree sees the change in its later states", async () => {
  const fleet = Fleet.forTest();
  const copy = (name: string) => `${fleet.dir}/${name}: {file.managed: [source: 'salt://${name}']}`;
  const site = [
    copy('a'),
    `${fleet.states}/b: {file.managed: [contents: by a file state]}`,
    copy('b'),
    `echo by a command > ${fleet.states}/c: cmd.run`,
    copy('c'),
  ];
  const old = { a: 'old\n', b: 'old\n', c: 'old\n' };
  writeTree(fleet.dir, old);
  writeTree(fleet.states, { ...old, 'site.sls': site.join('\n') });
  const { master } = await fleet.running(['web1']);
  expect((await master.run('salt', 'web1', 'state.apply', 'site')).status).toBe(0);
  expect(['b', 'c'].map((name) => readFileSync(join(fleet.dir, name), 'utf8'))).toEqual([
    'by a file state\n',
    'by a command\n',
  ]);
});
