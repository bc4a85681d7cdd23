import { appendFileSync, existsSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { SALTPAN_VERSION } from '../../src/core/version.js';
import { writeTree } from '../support/folders.js';
import { pathWithoutNode, testDeb } from '../support/packages.js';
import { sh } from '../support/throwaway-host.js';

const NAMES = ['saltpan', 'saltpan-master', 'saltpan-minion'] as const;
const path = pathWithoutNode();
const run = (script: string) => sh(script, ['env', `PATH=${path}`]);
const json = (command: string) => JSON.parse(run(`${command} --out=json`));
const show = (unit: string, property: string) => run(`systemctl show --value --property=${property} ${unit}`);
const patiently = { timeout: 300_000, interval: 1000 };

// The tests follow one installation, in order.
beforeAll(() => {
  sh(`mv /usr/sbin/policy-rc.d /usr/sbin/policy-rc.d.off; systemctl set-environment PATH=${path}`);
  writeTree('/etc/salt', {
    'master.d/test.conf': 'auto_accept: true\ntimeout: 60\nrest_cherrypy: {port: 8000, disable_ssl: true}\n',
    'minion.d/test.conf': 'id: web1\nmaster: 127.0.0.1\nacceptance_wait_time: 1\n',
  });
});
afterAll(() => {
  sh(`dpkg --purge ${NAMES.join(' ')}; rm -rf /etc/salt /var/cache/salt /var/log/salt /run/salt
    mv /usr/sbin/policy-rc.d.off /usr/sbin/policy-rc.d; systemctl unset-environment PATH; systemctl reset-failed`);
});

test('installing starts the minion, though its master is down, and then the master', async () => {
  const printed = run(
    `dpkg -i ${(['saltpan', 'saltpan-minion', 'saltpan-master'] as const).map((name) => testDeb(name, 1)).join(' ')} 2>&1`,
  );
  expect(printed).toMatch(/Setting up saltpan-minion.*Setting up saltpan-master/s);
  expect(show('salt-minion salt-master salt-api', 'ActiveState')).toBe('active\n\nactive\n\ninactive');
  expect(run('systemctl is-enabled salt-minion salt-master')).toBe('enabled\nenabled');
  expect(run('journalctl --identifier salt-minion')).toContain('Cannot join the master');
  await expect.poll(() => json('salt web1 environ.items').web1.PATH, patiently).toBe(path);
});

test('a minion upgrades itself, and its result arrives', async () => {
  const [first, second] = [1, 2].map((build) => `${SALTPAN_VERSION}-${build}`);
  const sources = JSON.stringify(NAMES.map((name) => ({ [name]: testDeb(name, 2) })));
  // The upgrade restarts the master too, which would end a command that waited.
  const jid = run(`salt --async web1 pkg.install refresh=False sources='${sources}'`).match(/\d{20}/)?.[0];
  // Until the minion's restart, which comes last, asking the master would only slow the upgrade.
  const program = () => readlinkSync(`/proc/${show('salt-minion', 'MainPID')}/exe`);
  await expect.poll(program, patiently).toContain(second);
  await expect
    .poll(() => json(`salt-run jobs.lookup_jid ${jid}`), patiently)
    .toEqual({ web1: Object.fromEntries(NAMES.map((name) => [name, { old: first, new: second }])) });
  expect(json('salt-run manage.versions')).toMatchObject({
    'Running Saltpan': { web1: second },
    "Master's Saltpan": second,
  });
});

test('salt-api listens as soon as its start has returned', async () => {
  run('systemctl start salt-api');
  expect((await fetch('http://127.0.0.1:8000/jobs')).status).toBe(401);
});

test('bad config fails a reload, keeps an upgrade from restarting, and fails a start, which is not tried again', () => {
  const good = readFileSync('/etc/salt/minion');
  const pid = show('salt-minion', 'MainPID');
  run('systemctl reload salt-minion');
  appendFileSync('/etc/salt/minion', 'master: [oops\n');
  expect(() => run('systemctl reload salt-minion')).toThrow('Job for salt-minion.service failed');
  expect(run('/var/lib/dpkg/info/saltpan.postinst configure 2>&1')).toContain('salt-minion goes on with the old');
  expect(show('salt-minion', 'MainPID')).toBe(pid);
  expect(existsSync(readlinkSync(`/proc/${pid}/exe`))).toBe(true);
  expect(() => run('systemctl restart salt-minion')).toThrow('Job for salt-minion.service failed');
  // A unit that is to be started again is `activating`.
  expect([show('salt-minion', 'ActiveState'), show('salt-minion', 'ExecMainStatus')]).toEqual(['failed', '78']);
  writeFileSync('/etc/salt/minion', good);
});

test('removing stops the daemons, and leaves only the config and the keys', () => {
  run(`dpkg --remove ${NAMES.join(' ')}`);
  expect(show('salt-master salt-api', 'ActiveState')).toBe('inactive\n\ninactive');
  expect(
    run('find /etc/systemd /lib/systemd/system /usr/bin /opt -maxdepth 3 -name "salt*" -not -name saltstack'),
  ).toBe('');
  expect(existsSync('/etc/salt/master')).toBe(true);
  expect(readdirSync('/etc/salt/pki/minion')).toContain('minion.pem');
});
