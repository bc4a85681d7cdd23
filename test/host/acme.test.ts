import { expect, test } from 'vitest';
import { stateRunner } from '../support/state-runner.js';
import { installPackages } from '../support/throwaway-host.js';

test.each([
  [{ owner: 'no-such-user' }, 'no-such-user'],
  [{ test_cert: true }, 'Use either server or test_cert'],
  [{ tls_sni_01_port: 443 }, 'TLS-SNI'],
  [{ renew: 'soon' }, 'must be a number of days'],
  [{ dns_plugin: 'missing' }, 'renewal failed with:'],
])('%j fails with its cause', async (given, reason) => {
  installPackages('certbot');
  const { apply } = await stateRunner();
  const args = { name: 'refused.test', server: 'https://127.0.0.1:24488/dir', ...given };
  expect(await apply('acme.cert', args)).toMatchObject({
    result: false,
    changes: {},
    comment: expect.stringContaining(reason),
  });
});
