import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { loadConfig } from '../../../src/config/load.js';
import { FileQuestions } from '../../../src/master/routes/file-questions.js';
import { type FileQuestion, STAT } from '../../../src/protocol/file-questions.js';
import { Roots } from '../../../src/tree/fileserver/backends/roots.js';
import { tempFolder, writeTree } from '../../support/folders.js';
import { toPlain } from '../../support/values.js';

test('batches that arrive together share their answers, and one that arrives while they are answered does not', async () => {
  const root = tempFolder();
  writeTree(root, { master: JSON.stringify({ file_roots: { base: [join(root, 'tree')] } }), 'tree/motd': 'old' });
  const server = new Roots((await loadConfig('master', root)).opts, 'file_roots');
  const find = vi.fn(({ saltenv, path }: FileQuestion) => server.find(saltenv, path));
  const questions = new FileQuestions();
  let release = () => {};
  const listed = new Promise<null>((resolve) => {
    release = () => resolve(null);
  });
  const hashFor = async (route: () => Promise<null>) => {
    const batch = [
      [STAT, 'base', 'motd'],
      ['_file_list', 'base', ''],
    ];
    return toPlain(await questions.answer(batch, { server, find, route })).answers[0][0];
  };
  const route = vi.fn(() => listed);
  const together = [hashFor(route), hashFor(route)];
  await expect.poll(() => route).toHaveBeenCalled();
  writeTree(root, { 'tree/motd': 'new' });
  const later = await hashFor(async () => null);
  release();
  const [first, second] = await Promise.all(together);
  expect(second).toBe(first);
  expect(later).not.toBe(first);
  expect([find.mock.calls.length, route.mock.calls.length]).toEqual([2, 1]);
});
