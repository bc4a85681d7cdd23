import { expect, test } from 'vitest';
import { parsePrivileges, parseScope, parseShownGrant } from '../../../src/builtin/mysql/grant-text.js';

test.each([
  ['GRANT BACKUP_ADMIN,ROLE_ADMIN ON *.* TO `a`@`%`', ['BACKUP_ADMIN', 'ROLE_ADMIN'], '*.*'],
  ['GRANT SELECT (`a ON b`, `C`) ON `d`.`t.``` TO `a`@`%`', ['SELECT (`a on b`)', 'SELECT (`c`)'], '`d`.`t.```'],
  ['GRANT EXECUTE ON FUNCTION `d`.`f` TO `a`@`%` WITH GRANT OPTION', ['EXECUTE', 'GRANT OPTION'], 'FUNCTION `d`.`f`'],
])('reads %s', (line, privileges, scope) => {
  expect(parseShownGrant(line)).toEqual({ privileges, scope });
});

test.each(['GRANT `role`@`%` TO `a`@`%`', 'GRANT PROXY ON ``@`%` TO `a`@`%`', 'GRANT SELECT ON `d`.* TO PUBLIC'])(
  'passes over %s',
  (line) => expect(parseShownGrant(line)).toBeUndefined(),
);

test.each(['', 'select; drop user a', 'all on *.* to b -- ', 'select (a'])('refuses the privileges %j', (text) => {
  expect(() => parsePrivileges(text)).toThrow('Invalid grant');
});

test('a scope is always quoted, and needs both of its parts', () => {
  expect(parseScope('a_b.c.*', true)).toBe('`a\\_b.c`.*');
  expect(parseScope('a_%.t TO b', false)).toBe('`a_%`.`t TO b`');
  expect(() => parseScope('shop', true)).toThrow('DATABASE.TABLE');
});
