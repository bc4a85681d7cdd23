import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const SOURCE = fileURLToPath(new URL('../../src', import.meta.url));

/** The table in docs/architecture.md. A folder imports from its own row and the rows above. */
const ROWS = [
  ['core'],
  ['value'],
  ['languages'],
  ['config', 'store', 'plugin'],
  ['protocol', 'schedule'],
  ['tree'],
  ['system', 'client'],
  ['builtin'],
  ['migrate', 'runtime'],
  ['master', 'minion', 'api'],
  ['cli'],
];

const ANY_IMPORT = /(?:from |import\()'(\.[^']+)'/g;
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

/** For each folder, which of its folders import which. Its own files count as the folder `.`. */
function edgesByParent() {
  const parents = new Map<string, Map<string, Set<string>>>();
  for (const file of files) {
    for (const target of importsOf(file, ANY_IMPORT)) {
      const [from, to] = [file, target].map((path) => path.split('/').slice(0, -1));
      let depth = 0;
      while (depth < from.length && from[depth] === to[depth]) depth++;
      const [parent, a, b] = [from.slice(0, depth).join('/'), from[depth] ?? '.', to[depth] ?? '.'];
      if (a === b) continue;
      const edges = parents.get(parent) ?? new Map<string, Set<string>>();
      parents.set(parent, edges.set(a, (edges.get(a) ?? new Set<string>()).add(b)));
    }
  }
  return parents;
}

function reaches(edges: Map<string, Set<string>>, start: string) {
  const seen = new Set(edges.get(start));
  for (const folder of seen) for (const next of edges.get(folder) ?? []) seen.add(next);
  return seen;
}

test('every source file is in a folder of the layout', () => {
  expect(files.filter((file) => rowOf(file) === -1)).toEqual([]);
});

test('no folder imports from a row below it', () => {
  const upward = files.flatMap((file) =>
    importsOf(file, ANY_IMPORT)
      .filter((target) => rowOf(target) > rowOf(file))
      .map((target) => `${file} -> ${target}`),
  );
  expect(upward).toEqual([]);
});

test('no folders at any depth import each other in a circle', () => {
  const circles = [...edgesByParent()].flatMap(([parent, edges]) =>
    [...edges.keys()].filter((folder) => reaches(edges, folder).has(folder)).map((folder) => `${parent}/${folder}`),
  );
  expect(circles).toEqual([]);
});

test('every folder of tests mirrors one of the source, or holds a suite of its own', () => {
  const suites = /^(booted|cases|cluster|fixtures|host|interop|project|support)\//;
  const tests = readdirSync(join(SOURCE, '../test'), { recursive: true, encoding: 'utf8' });
  const mirrored = tests.filter((path) => path.endsWith('.ts') && !suites.test(path));
  const strays = mirrored.filter((path) => !existsSync(join(SOURCE, dirname(path))));
  expect(strays).toEqual([]);
});

test('the salt command starts without the daemons, the functions or the template engine', () => {
  const loaded = [...loadedAtStart('cli/salt/salt.main.ts')];
  expect(loaded).toContain('client/connect.ts');
  expect(
    loaded.filter((file) =>
      /^(languages\/jinja|tree|system|builtin|migrate|runtime|store|master|minion|api)\//.test(file),
    ),
  ).toEqual([]);
});

test("no file uses Node's plain realpathSync, which folds '..' before it follows a link", () => {
  expect(files.filter((file) => readFileSync(join(SOURCE, file), 'utf8').includes('realpathSync('))).toEqual([]);
});
