import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet } from '../support/fleet.js';
import { tempFolder } from '../support/folders.js';
import { masterless } from '../support/masterless.js';

const PROGRAMS = ['shutdown', 'poweroff', 'halt', 'init'];

const CALLS = `
{% do salt['system.reboot']() %}
{% do salt['system.shutdown']() %}
{% do salt['system.poweroff']() %}
{% do salt['system.halt']() %}
{% do salt['system.init'](6) %}
{% do salt['system.init'](3) %}
{% do salt['system.reboot'](5) %}
{% do salt['system.shutdown']('23:30') %}
{{ salt['cmd.run']('sleep 3; cat $RAN', python_shell=True).splitlines() | json }}
`;

test('what takes the machine down at once waits until salt-call has exited', async () => {
  const standIns = tempFolder(
    Object.fromEntries(PROGRAMS.map((name) => [name, `#!/bin/sh\necho ${name} "$@" >>$RAN\n`])),
  );
  for (const name of PROGRAMS) chmodSync(join(standIns, name), 0o755);
  const env = { PATH: `${standIns}:${process.env.PATH}`, RAN: join(standIns, 'ran') };
  const node = Fleet.forTest({ states: { calls: CALLS } }).masterless('web1');
  const args = ['--out=json', 'slsutil.renderer', 'salt://calls', 'default_renderer=jinja|yaml'];
  const atOnce = ['init 3', 'shutdown -r 5', 'shutdown -h 23:30'];
  expect(JSON.parse((await node.launch('salt-call', args, { env }).done).stdout)).toEqual({ local: atOnce });
  await expect
    .poll(() => readFileSync(env.RAN, 'utf8').trim().split('\n').slice(atOnce.length).sort())
    .toEqual(['halt', 'init 6', 'poweroff', 'shutdown -h now', 'shutdown -r now']);
});

test.each([
  ['system.set_system_date', ['2031-02-30'], 'no such date'],
  ['system.set_system_date', ['tomorrow'], 'The date must be'],
  ['system.set_system_time', ['13:00 PM'], 'The time must be'],
  ['system.get_system_time', [500], 'must be an offset'],
  ['system.set_computer_name', ['--help'], 'must be a host name'],
])('%s refuses %j', async (fun, args, reason) => {
  const { call } = await masterless();
  await expect(call(fun, args)).rejects.toThrow(reason);
});
