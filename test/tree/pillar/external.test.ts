import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Tree, tempFolder } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';
import { toPlain } from '../../support/values.js';

async function pillarOf(source: (folder: string) => object, files: Tree, links = {}, config = {}) {
  const folder = tempFolder(files);
  for (const [name, target] of Object.entries<string>(links)) symlinkSync(target, join(folder, name));
  return toPlain((await masterless({ config: { ext_pillar: [source(folder)], ...config } })).ctx.pillar);
}

const stack = (folder: string) => ({ stack: `${folder}/s/stack.cfg` });
const fileTree =
  (more = {}) =>
  (root_dir: string) => ({ file_tree: { root_dir, ...more } });
const GOOD = { 's/stack.cfg': 'a.yml\nb.yml', 's/a.yml': 'a: 1', 'hosts/web1/a': '1' };

test.each([
  ['a missing config', (folder) => ({ stack: `${folder}/absent.cfg` }), {}, /ENOENT.*absent\.cfg/],
  ['bad YAML', stack, { 's/b.yml': '\n{{ "b: [" }}' }, /Invalid YAML.*b\.yml, line 2/s],
  ['a template that fails', stack, { 's/b.yml': '{{ no.such }}' }, /'no' is undefined.*b\.yml, line 1/s],
  ['a list', stack, { 's/b.yml': '- b' }, /b\.yml does not render to a mapping/],
  ['a strategy', stack, { 's/b.yml': '__: merge' }, /b\.yml: Unknown strategy 'merge'/],
  ['a file outside', stack, { 's/stack.cfg': 'a.yml\n../hosts/web1/a' }, /outside its folder/],
  ['a selector', () => ({ stack: { 'grain:os': {} } }), {}, /'grain:os' must start with/],
  ['a missing root', (folder) => fileTree()(`${folder}/absent`), {}, /no folder .*absent/],
  ['a relative root', () => fileTree()('files'), {}, /no pillarenv/],
  ['a misspelt setting', fileTree({ keep_newlines: true }), {}, /Did you mean 'keep_newline'/],
  ['a file that fails', fileTree({ template: true }), { 'hosts/web1/b': '#!jinja\n{{ no }}' }, /web1\/b, line 2/],
])('%s fails the pillar, and the source adds nothing', async (_, source, files, reason) => {
  expect(await pillarOf(source, { ...GOOD, ...files })).toEqual({ _errors: [expect.stringMatching(reason)] });
});

test.each([
  ['absent', /ENOENT.*web1\/link/],
  ['.', /link to a folder that holds it/],
])('a link to %s fails file_tree', async (target, reason) => {
  const pillar = await pillarOf(fileTree({ follow_dir_links: true }), GOOD, { 'hosts/web1/link': target });
  expect(pillar).toEqual({ _errors: [expect.stringMatching(reason)] });
});

test('a node group that makes no sense fails the pillar', async () => {
  const pillar = await pillarOf(() => ({ nodegroups: null }), {}, {}, { nodegroups: { all: '*', odd: 'N@absent' } });
  expect(pillar).toEqual({ _errors: [expect.stringContaining('absent')] });
});

test('file_tree finds a relative root in the pillar environment, and keeps bytes that are not text', async () => {
  const files = { 'files/hosts/web1/key': Buffer.from([0xff, 0x0a]) };
  const config = { pillarenv: 'base', ext_pillar: [{ file_tree: { root_dir: 'files', keep_newline: true } }] };
  expect((await masterless({ pillar: files, config })).ctx.pillar.get('key')).toEqual(Buffer.from([0xff, 0x0a]));
});
