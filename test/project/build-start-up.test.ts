import { buildSync } from 'esbuild';
import { expect, test } from 'vitest';
import { quickenStart } from '../../scripts/build-start-up.js';
import { tempFolder, writeTree } from '../support/folders.js';

test('a bundle runs as before, and sets up the exports of an imported module only once it is imported', async () => {
  const folder = tempFolder();
  writeTree(folder, {
    'main.js': `import * as both from './both.js';
      export default async () => {
        const [lazy, again] = [await import('./lazy.js'), await import('./lazy.js')];
        lazy.raise();
        return [lazy === again, lazy.count, both === (await import('./both.js')), Object.keys(both)];
      };`,
    'lazy.js': 'export let count = 1; export function raise() { count++; }',
    'both.js': 'export const name = [];',
  });
  const [bundle] = buildSync({
    absWorkingDir: folder,
    entryPoints: ['main.js'],
    bundle: true,
    format: 'cjs',
    minifyWhitespace: true,
    minifySyntax: true,
    write: false,
  }).outputFiles;
  const code = quickenStart(bundle?.text ?? '');
  expect(code.match(/(?<=function )\w+_exports_of/g)).toEqual(['lazy_exports_of']);
  expect(code).not.toContain('"lazy.js"');
  const module = { exports: { default: async () => [] } };
  new Function('module', code)(module);
  expect(await module.exports.default()).toEqual([true, 2, true, ['name']]);
});
