import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

test('the config can stand for --local and --retcode-passthrough, whatever it asks of the daemon', async () => {
  const fleet = Fleet.forTest();
  writeTree(fleet.states, { 's.sls': 'a: test.fail_without_changes' });
  const config = { file_client: 'remote', local: true, retcode_passthrough: true, engines: ['a'], pub_ret: false };
  const { status, stdout } = await fleet.masterless('web1', config).run('salt-call', 'state.apply', 's');
  expect([status, stdout]).toEqual([2, expect.stringContaining('Failure!')]);
});

test('each -m adds its folders', async () => {
  const fleet = Fleet.forTest();
  const names = ['one', 'two', 'three'];
  const source = `import { defineFunction } from 'saltpan';
    export const ask = defineFunction({ summary: 'Answer.', params: {}, run: () => 1 });`;
  for (const name of names) writeTree(fleet.dir, { [`${name}/${name}.js`]: source });
  const [one, two, three] = names.map((name) => join(fleet.dir, name));
  const flags = ['-m', `${one},${two}`, '-m', three];
  const { local } = await fleet.masterless('web1').json('salt-call', ...flags, 'sys.list_modules');
  expect(local).toEqual(expect.arrayContaining(names));
});
