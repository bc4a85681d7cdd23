import { readFileSync, writeFileSync } from 'node:fs';
import { afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const INTERFACES = '/etc/network/interfaces';
const FILES = '/etc/network /etc/default/networking /etc/hostname /etc/hosts /etc/resolv.conf /etc/init.d/networking';
const read = (path: string) => readFileSync(path, 'utf8');
const failure = (words: string) => ({ result: false, comment: expect.stringContaining(words) });

beforeAll(() => installPackages('ifupdown'));
beforeEach(() => {
  sh(`touch /etc/hostname; tar -cf /srv/network.tar ${FILES}; hostname >/srv/network.hostname
    mkdir -p /etc/sysconfig/network-scripts; ip link add net0 type veth peer name net1`);
});
afterEach(() => {
  sh(`ip link del net0; hostname -F /srv/network.hostname
    rm -rf /etc/network /etc/sysconfig/network* /run/network/ifstate*
    tar -xf /srv/network.tar -C /; rm /srv/network.*`);
});

test("an interface's stanza is replaced where it is, and every other line stays", async () => {
  const { apply, converge } = await stateRunner();
  const top = '# Written by hand\nsource /etc/network/interfaces.d/*\n\n';
  const bottom = '\n# The other one\niface net1 inet manual\n\tunknown-option \\\n\t\tiface net0\n';
  const stanza = 'iface net0 inet static\nnetmask 24\n  # ours\n  dns_search a b\n  address 192.0.2.2\n';
  writeFileSync(INTERFACES, `${top}auto lo net0\n${stanza}${bottom}`);
  const net0 = { name: 'net0', proto: 'static', ipaddr: '192.0.2.2', netmask: 24, search: ['a', 'b'] };
  expect((await converge('network.managed', net0)).changes).toEqual({ status: 'Interface net0 is up' });
  expect(read(INTERFACES)).toContain(stanza);

  await converge('network.managed', { ...net0, ipaddrs: ['192.0.2.3'] });
  expect(sh('ip -4 -br address show net0')).toContain('192.0.2.2/24 192.0.2.3/24');
  const stanzaFor = (address: string) => `iface net0 inet static\n    address ${address}\n    netmask 24\n`;
  const written = `${stanzaFor('192.0.2.2')}    dns-search a b\n${stanzaFor('192.0.2.3')}`;
  expect(read(INTERFACES)).toBe(`${top}auto lo\nauto net0\n${written}${bottom}`);

  const moved = await converge('network.managed', { ...net0, filename: 'net0', 'wpa-psk': 's3cret', noifupdown: true });
  expect(moved.changes.interface).toContain('+    wpa-psk <redacted>');
  expect(read(INTERFACES)).toBe(`${top}auto lo\n${bottom}`);
  expect(read(`${INTERFACES}.d/net0`)).toContain('wpa-psk s3cret');
  expect(await apply('network.managed', { ...net0, nm_controlled: false }, true)).toMatchObject({
    result: null,
    warnings: [expect.stringContaining("'nm_controlled' has no effect")],
  });
  const down = await converge('network.managed', { ...net0, enabled: false });
  expect(down.changes.status).toBe('Interface net0 down');
  expect(sh('ip -4 address show net0')).toBe('');
});

test('an interface moves only into a file that ifupdown reads, and other files are left alone', async () => {
  const { apply, converge } = await stateRunner();
  const stanza = 'iface net0 inet manual\n';
  const net0 = { name: 'net0', proto: 'dhcp', noifupdown: true };
  for (const [source, filename] of [
    ['', 'net0'],
    ['source interfaces.d/*.cfg\n', 'net0'],
    ['source-directory interfaces.d\n', 'net0.cfg'],
  ]) {
    writeFileSync(INTERFACES, source + stanza);
    for (const isDry of [true, false])
      expect(await apply('network.managed', { ...net0, filename }, isDry)).toMatchObject(failure("no 'source' line"));
    expect(read(INTERFACES)).toBe(source + stanza);
  }
  writeFileSync(`${INTERFACES}.d/net0.bak`, stanza);
  writeFileSync(`${INTERFACES}.d/more`, 'source *.cfg\n');
  await converge('network.managed', { ...net0, filename: 'net0.cfg' });
  expect(read(`${INTERFACES}.d/net0.bak`)).toBe(stanza);
  expect(sh('ifquery --list')).toBe('lo\nnet0');
});

test('a bad setting writes nothing, and an interface that does not come up fails its state', async () => {
  const { apply } = await stateRunner();
  const before = read(INTERFACES);
  const manual = { name: 'net0', proto: 'manual' };
  expect(await apply('network.managed', { ...manual, ipaddr: '192.0.2' })).toMatchObject(failure('Option: ipaddr'));
  expect(await apply('network.managed', { ...manual, dns: 'a\nup reboot' })).toMatchObject(failure('one line'));
  expect(await apply('network.managed', { ...manual, name: '../x' })).toMatchObject(failure('name of an interface'));
  expect(await apply('network.managed', { ...manual, type: 'pppoe' })).toMatchObject(failure('Option: type'));
  const routes = [{ ipaddr: '10.0.0.0/8; true' }];
  expect(await apply('network.routes', { name: 'net0', routes })).toMatchObject(failure('Option: ipaddr'));
  expect(read(INTERFACES)).toBe(before);
  expect(await apply('network.managed', { name: 'net9', proto: 'static', ipaddr: '192.0.2.9/24' })).toMatchObject({
    ...failure('Cannot find device "net9"'),
    changes: { interface: 'Added network interface.' },
  });
});

test("network.system sets the machine's name and its resolver, and restarts the network once", async () => {
  const { converge } = await stateRunner();
  // The real script would take loopback down.
  writeFileSync('/etc/init.d/networking', '#!/bin/sh\necho "$1" >>/srv/network.calls\n');
  sh('hostname old; echo "127.0.1.1  old older # old" >>/etc/hosts; echo "nameserver 127.0.0.1" >/etc/resolv.conf');
  const settings = { enabled: true, hostname: 'web.example.com', search: 'a.test b.test', apply_hostname: true };
  // The state takes on the name through network.mod_hostname.
  await converge('network.system', { name: 'system', ...settings });
  expect(sh('hostname; cat /etc/hostname; tail -1 /etc/hosts')).toBe(
    'web.example.com\nweb.example.com\n127.0.1.1  web.example.com older # old',
  );
  expect(read('/etc/resolv.conf')).toBe('domain example.com\nnameserver 127.0.0.1\nsearch a.test b.test\n');
  expect(sh('grep -c restart /srv/network.calls')).toBe('1');
});

test("a value in Red Hat's files stays text for the shell that reads them", async () => {
  const { converge } = await stateRunner({ config: { providers: { ip: 'rh_ip' } } });
  const nickname = '$HOME `id` "x" \\';
  await converge('network.managed', { name: 'net0', proto: 'dhcp', nickname, noifupdown: true });
  expect(sh('. /etc/sysconfig/network-scripts/ifcfg-net0; echo "$NAME"')).toBe(nickname);
});

test('an interface that failed to restart keeps failing until its config is in effect', async () => {
  const { apply, converge, work } = await stateRunner({ files: { broken: '' } });
  const net0 = { name: 'net0', proto: 'static', ipaddr: '192.0.2.2/24' };
  await converge('network.managed', net0);
  sh('ifdown net0; ip link set net0 up');
  const changed = { ...net0, ipaddr: '192.0.2.3/24', pre_up_cmds: [`test ! -e ${work}/broken`] };
  for (const _ of ['first', 'second'])
    expect(await apply('network.managed', changed)).toMatchObject(failure('failed to bring up'));
  sh(`rm ${work}/broken`);
  await converge('network.managed', changed);
  expect(sh('ip -4 -br address show net0')).toContain('192.0.2.3/24');

  sh('ip link set net0 down');
  expect(await apply('network.managed', changed)).toMatchObject(failure('already configured'));
  await converge('network.managed', changed);
  expect(sh('ip -br link show up')).toContain('net0');
});

test.each([
  ['network.routes', { name: 'net0', routes: [{ ipaddr: '198.51.100.0/24' }] }],
  ['network.system', { name: 'system', search: 'a.test' }],
])('%s keeps failing until the network has restarted, or the machine has booted', async (fun, args) => {
  const { apply, converge, ctx } = await stateRunner();
  const serviceExits = (status: number) => writeFileSync('/etc/init.d/networking', `#!/bin/sh\nexit ${status}\n`);
  serviceExits(1);
  for (const _ of ['first', 'second']) expect(await apply(fun, args)).toMatchObject(failure('not applied'));
  const notes = `${ctx.opts.get('cachedir')}/unapplied/v1/*`;
  sh(`sed -i 's/^boot /boot earlier/' ${notes}`);
  expect(await apply(fun, args)).toMatchObject({ result: true });
  sh(`sed -i 's/earlier//' ${notes}`);
  serviceExits(0);
  expect((await converge(fun, args)).changes).toEqual({ status: 'applied' });
});

test("a list is refused where Red Hat's files take one value", async () => {
  const { apply, call } = await stateRunner({ config: { providers: { ip: 'rh_ip' } } });
  const net0 = { name: 'net0', proto: 'none', noifupdown: true };
  for (const key of ['gateway', 'hostname', 'nisdomain'])
    expect(await apply('network.system', { name: 'system', [key]: ['a', 'b'] })).toMatchObject(failure('one value'));
  const two = ['2001:db8::1/64', '2001:db8::2/64'];
  expect(await apply('network.managed', { ...net0, ipaddr: two })).toMatchObject(failure('one value'));
  expect(sh('find /etc/sysconfig/network* -type f')).toBe('');
  expect(await call('ip.build_interface', ['net0', 'eth', true], { enable_ipv6: true, ipv6addrs: two })).toContain(
    `IPV6ADDR_SECONDARIES="${two.join(' ')}"`,
  );
});

test.each(['network.mod_hostname', 'system.set_computer_name'])('%s renames the machine in every file', async (fun) => {
  const { call } = await stateRunner();
  sh(`hostname running; echo saved >/etc/hostname; echo 'HOSTNAME="saved"' >/etc/sysconfig/network
    printf '127.0.0.1 localhost\\n127.0.1.1 saved\\n192.0.2.1 running\\n' >/etc/hosts`);
  expect(await call(fun, ['web'])).toBe(true);
  expect(sh('hostname; cat /etc/hostname /etc/sysconfig/network /etc/hosts')).toBe(
    'web\nweb\nHOSTNAME="web"\n127.0.0.1 localhost\n127.0.1.1 web\n192.0.2.1 web',
  );
});
