import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { distributionGrains } from '../../../src/builtin/grains/core/distribution.js';
import { hardwareGrains } from '../../../src/builtin/grains/core/hardware.js';
import { loadGrains } from '../../../src/builtin/grains/core/load.js';
import { systemGrains } from '../../../src/builtin/grains/core/system.js';
import { silentLogger } from '../../../src/core/logger.js';
import { HostFiles } from '../../../src/system/host-files.js';
import { identifyHost, reverseNames } from '../../../src/system/host-names.js';
import { readInterfaces, readRoutes } from '../../../src/system/interfaces.js';
import { type Tree, tempFolder } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';
import { toPlain } from '../../support/values.js';

const machine = (files: Tree) => new HostFiles(tempFolder(files));

// What Salt 3008 derives from each distribution's release files.
const recorded: Record<string, { files: Tree; grains: object }> = JSON.parse(
  readFileSync(new URL('../../fixtures/modules/distributions.json', import.meta.url), 'utf8'),
);

describe('the distribution', () => {
  test.each(Object.entries(recorded))('%s', (_, { files, grains }) => {
    expect(toPlain(distributionGrains(machine(files)))).toMatchObject(grains);
  });

  test('an unknown derivative takes its family from ID_LIKE', () => {
    const host = machine({ 'etc/os-release': "NAME='Shop Linux'\r\nID=shop\r\nID_LIKE=ubuntu\r\nVERSION_ID=2\r\n" });
    expect(toPlain(distributionGrains(host))).toMatchObject({ os: 'Shop', os_family: 'Debian', osmajorrelease: 2 });
  });
});

test.each([
  ['physical', { 'sys/class/dmi/id/sys_vendor': 'Dell Inc.\n' }],
  ['kvm', { 'sys/class/dmi/id/sys_vendor': 'QEMU\n' }],
  ['VMware', { 'sys/class/dmi/id/sys_vendor': 'VMware, Inc.\n' }],
  ['container', { 'sys/class/dmi/id/sys_vendor': 'QEMU\n', 'proc/1/environ': 'A=1\0container=lxc\0' }],
])('virtual: %s', (virtual, files) => {
  expect(hardwareGrains(machine(files)).get('virtual')).toBe(virtual);
});

test.each([
  ['Google Compute Engine', 'gce', undefined],
  ['HVM domU', 'xen', 'Xen HVM DomU'],
  ['oVirt Node', 'kvm', 'ovirt'],
  ['RHEV Hypervisor', 'kvm', 'rhev'],
])('the product %s', (product, virtual, subtype) => {
  const grains = hardwareGrains(machine({ 'sys/class/dmi/id/product_name': `${product}\n` }));
  expect([grains.get('virtual'), grains.get('virtual_subtype')]).toEqual([virtual, subtype]);
});

test('processors, memory and the service manager come from files', () => {
  const host = machine({
    'proc/cpuinfo': 'processor\t: 0\nFeatures\t: fp asimd\n\nprocessor\t: 1\nFeatures\t: fp asimd\n',
    'proc/meminfo': 'MemTotal:        2097200 kB\nSwapTotal:             0 kB\n',
    'proc/cmdline': 'ro root=UUID=12 note="a b"\n',
    'run/systemd/system/x': '',
    'usr/lib64/systemd/libsystemd-shared-255.4-1.fc40.so': '',
  });
  expect(toPlain(hardwareGrains(host))).toMatchObject({ num_cpus: 2, cpu_flags: ['fp', 'asimd'], mem_total: 2048 });
  expect(toPlain(systemGrains(host))).toMatchObject({
    init: 'systemd',
    systemd: { version: '255' },
    kernelparams: [
      ['ro', null],
      ['root', 'UUID=12'],
      ['note', 'a b'],
    ],
  });
});

test('a bridge with no carrier keeps its addresses', () => {
  const host = machine({
    'proc/net/dev': 'Inter-| Receive\n face |bytes\n  idle0: 0 0\n',
    'proc/net/route': [
      'eth9 F 0 0001 0 0 0 0 0 0 0',
      'Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT',
      'wan9 00000000 016433C6 0003 0 0 0 00000000 0 0 0',
      'idle0 007100CB 00000000 0001 0 0 0 00FFFFFF 0 0 0',
    ].join('\n'),
    'proc/net/fib_trie': '|-- 203.0.113.0\n   /24 link UNICAST\n|-- 203.0.113.1\n   /32 host LOCAL\n',
    'proc/net/if_inet6': '20010db8000000000000000000000001 03 40 00 80    idle0\n',
  });
  expect(readInterfaces(host).find(({ name }) => name === 'idle0')?.addresses).toMatchObject([
    { address: '203.0.113.1', prefix: 24 },
    { address: '2001:db8::1', prefix: 64 },
  ]);
  expect(readRoutes(host, 4)[0]).toMatchObject({ prefix: 0, gateway: '198.51.100.1' });
});

test('names come from /etc/hosts, and a short name with no search domain stays short', async () => {
  const host = machine({ 'etc/hosts': '# 10.0.0.9 old.test web1\n10.0.0.1 web1.shop.test web1 # main\n' });
  expect(await identifyHost(host, silentLogger, 'WEB1')).toEqual({
    fqdn: 'web1.shop.test',
    ip4: ['10.0.0.1'],
    ip6: [],
  });
  expect((await identifyHost(host, silentLogger, 'db1')).fqdn).toBe('db1');
  const address = { family: 4, address: '10.0.0.1', prefix: 8, label: 'eth0' } as const;
  expect(await reverseNames(host, [address], silentLogger)).toEqual(['web1.shop.test']);
});

describe('static grains', () => {
  async function withGrainsFile(text: string, setup = {}) {
    const minion = await masterless(setup);
    const path = join(minion.node.configDir, 'grains');
    writeFileSync(path, text, { mode: 0o640 });
    return { ...minion, path, load: async () => toPlain(await loadGrains(minion.ctx.opts, silentLogger)) };
  }

  test('the config wins over the file, which wins over core grains', async () => {
    const { load } = await withGrainsFile('\ufeffos: Own\r\ntier: file\r\n', { grains: { tier: 'config' } });
    expect(await load()).toMatchObject({ id: 'web1', os: 'Own', tier: 'config', saltversioninfo: [3008, 4] });
  });

  test('grains_deep_merge and grains_blacklist', async () => {
    const config = { grains_deep_merge: true, grains_blacklist: ['cpu_*', 'ip.'] };
    const grains = await (await withGrainsFile('site: {dc: ams}', { grains: { site: { rack: 4 } }, config })).load();
    expect(grains.site).toEqual({ dc: 'ams', rack: 4 });
    expect(Object.keys(grains).filter((name) => /^cpu/.test(name))).toEqual(['cpuarch']);
  });

  test('a broken file is named, and is not overwritten', async () => {
    const { load, call, path } = await withGrainsFile('roles: [web\n');
    await expect(load()).rejects.toThrow(path);
    await expect(call('grains.setval', ['a', 1])).rejects.toThrow(path);
    expect(readFileSync(path, 'utf8')).toBe('roles: [web\n');
  });

  test("a write keeps the file's other grains and its mode", async () => {
    const { call, path } = await withGrainsFile('kept: 1.0\n');
    await call('grains.setval', ['owner', 'Zoë']);
    expect(readFileSync(path, 'utf8')).toBe('kept: 1.0\nowner: Zoë\n');
    expect(statSync(path).mode & 0o777).toBe(0o640);
    expect(await call('grains.get', ['owner'])).toBe('Zoë');
  });
});
