import { afterAll, beforeAll, expect, test } from 'vitest';
import { serve } from '../support/http-servers.js';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const ADDRESS = '127.0.0.1:24482';

beforeAll(() => {
  installPackages('apache2');
  sh(`cp -a /etc/apache2 /etc/apache2.kept; echo 'ServerName tests.test' >/etc/apache2/ports.conf`);
});
afterAll(() => {
  sh(`apache2ctl -k stop
    timeout 60 sh -c 'while [ -e /run/apache2/apache2.pid ]; do sleep 0.1; done'
    rm -r /etc/apache2; mv /etc/apache2.kept /etc/apache2`);
});

test('a change that Apache refuses fails with its reason', async () => {
  const { apply } = await stateRunner();
  expect(await apply('apache_module.enabled', { name: 'mpm_prefork' })).toMatchObject({
    result: false,
    changes: {},
    comment: expect.stringContaining('Module mpm_event is enabled - cannot proceed due to conflicts'),
  });
  expect(await apply('apache_module.disabled', { name: 'autoindex' })).toMatchObject({
    result: false,
    comment: expect.stringContaining('essential'),
  });
});

test('apache.server_status reads the page of a site that the states set up, with a password', async () => {
  const profile = { url: `http://${ADDRESS}/status`, user: 'watcher', pass: 'sécret' };
  const silent = { url: `http://${await serve(() => {})}/`, timeout: 0.1 };
  const profiles = { default: profile, wrong: { ...profile, pass: 'other' }, silent };
  const { call, converge } = await stateRunner({ config: { 'apache.server-status': profiles } });
  sh('echo sécret | htpasswd -ic /etc/apache2/watchers watcher');
  const Location = {
    this: '/status',
    SetHandler: 'server-status',
    AuthType: 'Basic',
    AuthName: 'status',
    AuthUserFile: '/etc/apache2/watchers',
    Require: 'valid-user',
  };
  const config = [{ Listen: ADDRESS }, { Timeout: 30 }, { KeepAlive: false }, { Location }];
  await converge('apache.configfile', { name: '/etc/apache2/sites-available/status.conf', config });
  await converge('apache_site.enabled', { name: 'status' });
  await call('apache.signal', ['start']);
  await expect
    .poll(() => call('apache.server_status'))
    .toMatchObject({
      ServerMPM: 'event',
      BusyWorkers: expect.any(Number),
      Scoreboard: { W: expect.any(Number), G: 0 },
    });
  await expect(call('apache.server_status', ['wrong'])).rejects.toThrow('HTTP 401');
  await expect(call('apache.server_status', ['silent'])).rejects.toThrow('did not answer in 0.1 seconds');
});
