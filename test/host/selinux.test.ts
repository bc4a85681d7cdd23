import { readFileSync } from 'node:fs';
import { afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const CONFIG = '/etc/selinux/config';

beforeAll(() => installPackages('policycoreutils-python-utils'));
beforeEach(() => void sh('bash test/fixtures/selinux/install'));
afterEach(() => void sh(`rm -r ${CONFIG} /etc/selinux/small /var/lib/selinux/small`));

test('a dry run installs and removes no module, and a changed file is installed again', async () => {
  const files = { 'app.cil': '(type app_t)\n', 'new/app.cil': '(type other_t)\n', 'bad/app.cil': '(type' };
  const { apply, converge, work } = await stateRunner({ files });
  const from = (source: string) => ({ name: 'app', install: true, source: `${work}/${source}` });
  await converge('selinux.module', from('app.cil'));
  await converge('selinux.module', from('new/app.cil'));
  expect(await apply('selinux.module', from('bad/app.cil'))).toMatchObject({
    result: false,
    comment: expect.stringMatching(/^Failed to install module app: .*parenthes/is),
    changes: {},
  });
  await converge('selinux.module', { name: 'app', remove: true });
  expect(sh('semodule -l')).toBe('base');
});

test('where SELinux is not running, a mode is saved and the state fails, and a slip saves nothing', async () => {
  const { apply, call } = await stateRunner();
  const before = readFileSync(CONFIG, 'utf8');
  await expect(call('selinux.setenforce', ['deny'])).rejects.toThrow('Invalid mode deny');
  expect(readFileSync(CONFIG, 'utf8')).toBe(before);
  for (const _ of ['first', 'second'])
    expect(await apply('selinux.mode', { name: 'enforcing' })).toMatchObject({
      result: false,
      comment: expect.stringContaining('only at a boot'),
    });
  expect(readFileSync(CONFIG, 'utf8')).toBe(before.replace('permissive', 'enforcing'));
});
