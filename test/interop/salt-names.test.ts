import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pythonExports } from '../../src/migrate/python.js';
import { SALT_SERIES, saltTools } from '../support/fleet.js';

const FOLDERS = { functions: 'modules', states: 'states', runners: 'runners' };

/** Salt's loader would leave out every module that does not suit this machine, so the files are read instead. */
function namesIn(kind: string) {
  const modules = new Map<string, Set<string>>();
  for (const series of SALT_SERIES) {
    const lib = join(saltTools(series), '../lib');
    const folder = join(lib, readdirSync(lib)[0], 'site-packages/salt', kind);
    for (const file of readdirSync(folder).filter((name) => /^[a-z]\w*\.py$/.test(name))) {
      const source = readFileSync(join(folder, file), 'utf8');
      const virtual = /^__virtualname__ = "(\w+)"/m.exec(source)?.[1];
      const returned = /^def __virtual__\b(?:.*\n(?= |\n))*? +return "(\w+)"/m.exec(source)?.[1];
      const aliases = /^__virtual_aliases__ = (.*)/m.exec(source)?.[1].match(/\w+/g) ?? [];
      const imported = Array.from(
        source.matchAll(/^ *from salt\.(?:modules|states)\.\w+ import (\([^)]*|.*)/gm),
        ([, names]) => names.replace(/#.*/g, '').match(/\b[a-z]\w*/g) ?? [],
      );
      const members = [
        ...(pythonExports(source.replace(/^ +def |globals\(\)|import \*/gm, '#')).members ?? []),
        ...imported.flat(),
      ];
      for (const name of [virtual ?? returned ?? file.slice(0, -3), ...aliases]) {
        modules.set(
          name,
          new Set([...(modules.get(name) ?? []), ...members.filter((one) => /^(?!log$|as$)[a-z]/.test(one))]),
        );
      }
    }
  }
  return Object.fromEntries(Array.from(modules, ([name, members]) => [name, [...members].sort().join(' ')]).sort());
}

test("migrate.check's list of Salt's names is that of the three releases", async () => {
  const names = Object.fromEntries(Object.entries(FOLDERS).map(([kind, folder]) => [kind, namesIn(folder)]));
  expect(names.states.file.split(' ')).toContain('managed');
  await expect(`${JSON.stringify(names, null, 2)}\n`).toMatchFileSnapshot(
    '../../src/tree/extensions/salt/salt-names.json',
  );
});
