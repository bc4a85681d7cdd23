import { expect, test } from 'vitest';
import { Fleet } from '../../support/fleet.js';

async function policiesWith(last: string) {
  const pillar = { 'top.sls': "base: {'*': [usual, last]}", 'usual.sls': 'role: admin', 'last.sls': last };
  const vault = {
    server: { url: 'http://127.0.0.1:1' },
    auth: { token: 'unused' },
    policies: { assign: ['role_{pillar[role]}'] },
  };
  const master = await (await Fleet.forTest({ pillar }).master({ vault })).start();
  return master.run('salt-run', 'vault.show_policies', 'web1', '--out=json');
}

test('no policies are chosen from a pillar that failed', async () => {
  const { status, stdout, stderr } = await policiesWith('role: guest\nbroken: {{ nothing }}');
  expect(status).not.toBe(0);
  expect(stdout + stderr).toContain('The pillar that chooses the Vault policies of web1 failed');
  expect(stdout).not.toContain('role_admin');
});

test('a file that reads Vault is left out of the pillar that chooses the policies', async () => {
  const { stdout } = await policiesWith("key: {{ salt['vault.read_secret']('secret/a', 'key') }}");
  expect(JSON.parse(stdout)).toEqual(['role_admin']);
});
