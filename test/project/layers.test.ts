import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const SOURCE = fileURLToPath(new URL('../../src', import.meta.url));

/** The table in docs/architecture.md. A folder imports from its own row and the rows above. */
const ROWS = [
  ['core'],
  ['value'],
  ['yaml', 'jinja', 'target'],
  ['config', 'store', 'plugin'],
  ['protocol', 'events', 'render', 'fileserver', 'custom'],
  ['state', 'pillar', 'schedule', 'client'],
  ['builtin'],
  ['runtime'],
  ['master', 'minion', 'api'],
  ['cli'],
];

const files = readdirSync(SOURCE, { recursive: true, encoding: 'utf8' }).filter((path) => path.endsWith('.ts'));
const rowOf = (path: string) => ROWS.findIndex((row) => row.includes(path.split('/')[0]));

function importsOf(file: string, pattern: RegExp) {
  const found = readFileSync(join(SOURCE, file), 'utf8').matchAll(pattern);
  return Array.from(found, ([, target]) => normalize(join(dirname(file), target.replace(/\.js$/, '.ts'))));
}

function loadedAtStart(file: string, seen = new Set<string>()) {
  if (seen.has(file)) return seen;
  seen.add(file);
  for (const next of importsOf(file, /^import (?!type )[^;]*? from '(\.[^']+)';/gm)) loadedAtStart(next, seen);
  return seen;
}

test('every source file is in a folder of the layout', () => {
  expect(files.filter((file) => rowOf(file) === -1)).toEqual([]);
});

test('no folder imports from a row below it', () => {
  const upward = files.flatMap((file) =>
    importsOf(file, /(?:from |import\()'(\.[^']+)'/g)
      .filter((target) => rowOf(target) > rowOf(file))
      .map((target) => `${file} -> ${target}`),
  );
  expect(upward).toEqual([]);
});

test('the salt command starts without the daemons, the functions or the template engine', () => {
  const loaded = [...loadedAtStart('cli/salt.main.ts')];
  expect(loaded).toContain('client/connect.ts');
  expect(
    loaded.filter((file) => /^(jinja|render|state|pillar|builtin|runtime|store|master|minion|api)\//.test(file)),
  ).toEqual([]);
});
