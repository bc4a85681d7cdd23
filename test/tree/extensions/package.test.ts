import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { tempFolder } from '../../support/folders.js';

const root = fileURLToPath(new URL('../../..', import.meta.url));

/** A project of a tree's owner, with what the package ships as its dependency. */
function project(files = {}) {
  const folder = tempFolder({ 'package.json': '{"type": "module"}', ...files });
  for (const path of ['package.json', 'dist/types', 'dist/exports']) {
    cpSync(join(root, path), join(folder, 'node_modules/saltpan', path), { recursive: true });
  }
  mkdirSync(join(folder, 'node_modules/@types'));
  symlinkSync(join(root, 'node_modules/@types/node'), join(folder, 'node_modules/@types/node'));
  return folder;
}

test('the public names are exactly these', () => {
  const script = "import * as s from 'saltpan'; console.log([...Object.keys(s), ...Object.keys(s.p)].join(' '))";
  const printed = execFileSync(process.execPath, ['--input-type=module', '-e', script], { cwd: project() });
  expect(String(printed).trim()).toBe(
    'ArgumentError CommandError Dict Float Tuple defineFunction defineState failed impossible p pending plain settled ' +
      'succeeded any str int number bool dict list strings oneOf rest extra',
  );
});

test('the example type-checks against the shipped declarations, and mistakes do not', () => {
  const example = (path: string) => readFileSync(join(root, 'examples/custom', path), 'utf8');
  const compilerOptions = {
    strict: true,
    checkJs: true,
    noEmit: true,
    module: 'nodenext',
    lib: ['es2023'],
    types: ['node'],
  };
  const cwd = project({
    'tsconfig.json': JSON.stringify({ compilerOptions }),
    'site.js': example('_modules/site.js'),
    'banner.js': example('_states/banner.js'),
    'mistakes.ts': `
      import { defineFunction, p } from 'saltpan';
      // @ts-expect-error: an integer is not text
      defineFunction({ summary: '', params: { n: p.int('') }, run: ({ n }) => n.trim() });
      // @ts-expect-error: it may be null
      defineFunction({ summary: '', params: { s: p.str('').optional() }, run: ({ s }) => s.trim() });
      // @ts-expect-error: the internal context is not public
      defineFunction({ summary: '', params: {}, run: (_, ctx) => ctx.catalog });`,
  });
  const { stdout, status } = spawnSync(process.execPath, [join(root, 'node_modules/typescript/bin/tsc')], { cwd });
  expect([String(stdout), status]).toEqual(['', 0]);
});
