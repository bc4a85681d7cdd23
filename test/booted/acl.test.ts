import { expect, test } from 'vitest';
import { tempFolder } from '../support/folders.js';
import { singleStates } from '../support/single-state.js';
import { sh } from '../support/throwaway-host.js';

test('a list is checked in every file below a folder, whatever its name, and a number names an account', async () => {
  const { state } = await singleStates();
  const folder = tempFolder({ 'a "b"\\\nc': 'text' });
  const apply = () =>
    state('acl.list_present', folder, { acl_type: 'user', acl_names: [1, 'bin'], perms: 'rX', recurse: true });
  expect((await apply()).comment).toBe('Applied new permissions for 1, bin');
  expect((await apply()).changes).toEqual({});
  sh(`setfacl -x u:bin ${folder}/*`);
  expect((await apply()).comment).toBe("Updated permissions for ['1', 'bin']");
  expect(sh(`getfacl -c ${folder}/*`)).toContain('user:bin:r--');
});

test('a name cannot bring a second entry, and an unknown one fails with the reason', async () => {
  const { state } = await singleStates();
  const apply = (acl_name: string) => state('acl.present', tempFolder(), { acl_type: 'user', acl_name, perms: 'r' });
  expect((await apply('bin:r,other:')).comment).toContain("must have no ':'");
  expect(await apply('nobody-here')).toMatchObject({ result: false, comment: expect.stringContaining('setfacl') });
});
