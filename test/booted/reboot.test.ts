import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Fleet } from '../support/fleet.js';

// The reboot ends the test runner too. The booted host then starts it again, and it finds what the first run saw here.
const SEEN = '/var/lib/booted-host/before-reboot.json';
const boot = () => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8');

const SLS = `
system.reboot:
  module.run: []
slow:
  cmd.run:
    - name: sleep 4; systemctl is-system-running
`;

async function rebootFromStateRun() {
  const { master } = await Fleet.forTest({ states: { 'reboot.sls': SLS } }).running(['web1']);
  const { web1 } = await master.json('salt', '--timeout=100', 'web1', 'state.apply', 'reboot');
  writeFileSync(SEEN, JSON.stringify({ boot: boot(), states: Object.values(web1) }));
  await new Promise(() => {});
}

test('a state run that calls system.reboot ends and gives its result, and then the machine reboots', async () => {
  if (!existsSync(SEEN)) await rebootFromStateRun();
  const seen = JSON.parse(readFileSync(SEEN, 'utf8'));
  expect(seen.boot).not.toBe(boot());
  expect(seen.states).toMatchObject([
    { result: true, changes: { ret: '' } },
    { result: true, changes: { stdout: 'running' } },
  ]);
});
