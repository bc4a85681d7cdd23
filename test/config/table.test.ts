import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { referencePages, withOptionTables } from '../../scripts/docs/pages.js';
import { missingOptions, namesOf } from '../../src/config/check.js';
import { fromLiteral } from '../../src/config/options/option.js';
import { OPTIONS } from '../../src/config/table.js';

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

test('every option that is declared as implemented is read somewhere', () => {
  const source = readdirSync(new URL('../../src', import.meta.url), { recursive: true })
    .filter((path) => path.endsWith('.ts') && !path.startsWith('config/options/'))
    .map((path) => read(`src/${path}`))
    .join('\n');
  // A git remote reads each setting by its short name, and falls back on the option with its role's prefix.
  const isRead = (name) =>
    source.includes(`'${name}'`) ||
    (/^(gitfs|git_pillar)_/.test(name) &&
      new RegExp(`(settings|remote)\\.\\w+\\('${name.replace(/^(gitfs|git_pillar)_/, '')}'\\)`).test(source));
  expect([...OPTIONS.keys()].filter((name) => !isRead(name))).toEqual([]);
});

test('no option is both implemented and missing', () => {
  expect(
    missingOptions()
      .flatMap(namesOf)
      .filter((name) => OPTIONS.has(name)),
  ).toEqual([]);
});

test("every option of Salt's is known by name", () => {
  const known = new Set([...OPTIONS.keys(), ...missingOptions().flatMap(namesOf)]);
  const names = read('test/fixtures/data/salt-options.txt').trim().split(/\s+/);
  expect(names.filter((name) => !known.has(name))).toEqual([]);
});

test('every default is a value that its option accepts', () => {
  const refused = [...OPTIONS].filter(([, { type, defaults }]) =>
    Object.values(defaults).some((literal) => type.read(fromLiteral(literal)) === undefined),
  );
  expect(refused.map(([name]) => name)).toEqual([]);
});

test('the manual is generated from the declarations', async () => {
  const page = withOptionTables(read('docs/configuration.md'));
  expect(page).toContain('| `ret_port` | master | `4506` |');
  expect(withOptionTables(page)).toBe(page);
  const reference = await referencePages();
  expect(reference.get('functions')).toContain('### test.ping');
  expect(reference.get('states')).toContain('### cmd.run');
  expect(reference.get('runners')).toContain('### jobs.lookup_jid');
});
