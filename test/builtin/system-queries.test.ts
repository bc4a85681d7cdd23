import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { compareDebianVersions, compareRpmVersions } from '../../src/system/packages/versions.js';
import { tempFolder } from '../support/folders.js';
import { masterless } from '../support/masterless.js';

/** Puts a program on the PATH that prints `output`. Gives a count of its runs. */
function standIn(program: string, output: string) {
  const folder = tempFolder({
    output,
    runs: '',
    [program]: '#!/bin/sh\ncd "$(dirname "$0")"; echo >> runs; cat output\n',
  });
  chmodSync(join(folder, program), 0o755);
  vi.stubEnv('PATH', `${folder}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  return () => readFileSync(join(folder, 'runs')).length;
}

test.each([
  [
    'dpkg',
    compareDebianVersions,
    '1.0~~ 1.0~rc1 1.0 1.0-1 1.0-1ubuntu1 1.0-1+b1 1.0-2 1.0-10 1.0a 1.0+dfsg 1.0.1 1.10 99999999999999999998 99999999999999999999 1:0.1',
  ],
  ['rpm', compareRpmVersions, '1.0~rc1-1 1.0-1.el8 1.0-1.el10 1.0-2 1.0^git1-1 1.0a-1 1.0.1-1 1.10-1 1:0.1-1'],
])('%s versions sort from oldest to newest', (_, compare, text) => {
  const versions = text.split(' ');
  for (const [i, a] of versions.entries()) {
    for (const [j, b] of versions.entries()) expect(Math.sign(compare(a, b)), `${a} ${b}`).toBe(Math.sign(i - j));
  }
});

test("dpkg's database is read once in a job", async () => {
  const rows = [
    'libc6\t2.36-9\tamd64\thold ok installed',
    'libc6\t2.36-8\ti386\tinstall ok installed',
    'old\t1\tall\tdeinstall ok config-files',
    'half\t1\tall\tinstall ok half-installed',
  ];
  const runs = standIn('dpkg-query', rows.join('\n'));
  const { call } = await masterless({ grains: { os_family: 'Debian', osarch: 'amd64' } });
  expect(await call('pkg.version', ['libc6'])).toBe('2.36-9');
  expect(await call('pkg.version', ['libc*', 'half'])).toEqual({ libc6: '2.36-9', 'libc6:i386': '2.36-8', half: '' });
  expect(await call('pkg.list_pkgs', [], { removed: true })).toEqual({ old: '1' });
  expect(await call('pkg.version_cmp', ['2:1.0', '1.00'], { ignore_epoch: true })).toBe(0);
  expect(runs()).toBe(1);
});

test('rpm lists epochs, foreign architectures and several versions', async () => {
  const rows = [
    'kernel\t(none)\t5.14-10\tx86_64',
    'kernel\t(none)\t5.14-9\tx86_64',
    'zlib\t2\t1.2-1\ti686',
    'gpg-pubkey\t(none)\ta-b\t(none)',
  ];
  standIn('rpm', rows.join('\n'));
  const { call } = await masterless({ grains: { os_family: 'RedHat', osarch: 'x86_64' } });
  expect(await call('pkg.list_pkgs')).toEqual({ kernel: '5.14-9,5.14-10', 'zlib.i686': '2:1.2-1' });
});

test('an account that is not in /etc is found through getent', async () => {
  standIn('getent', 'ann.remote:*:70001:70001:Ann Lee,4,,,a,b:/home/ann:/bin/sh\n');
  const { call } = await masterless();
  expect(await call('user.info', ['ann.remote'])).toMatchObject({ uid: 70001, fullname: 'Ann Lee', other: 'a,b' });
  expect(await call('user.info', ['70001'])).toEqual({});
});

test('disk.usage reads names with spaces', async () => {
  const { call } = await masterless();
  standIn('df', 'Filesystem\n//nas/my share 100 40 60 40% /mnt/my 2 share\n');
  expect(await call('disk.usage')).toEqual({
    '/mnt/my 2 share': {
      filesystem: '//nas/my share',
      '1K-blocks': '100',
      used: '40',
      available: '60',
      capacity: '40%',
    },
  });
});

test('this machine is described', async () => {
  const { call } = await masterless();
  const me = userInfo();
  expect(await call('user.info', [me.username])).toMatchObject({ uid: me.uid, gid: me.gid });
  expect((await call('group.info', [await call('user.primary_group', [me.username])])).gid).toBe(me.gid);
  expect((await call('status.meminfo')).MemTotal.unit).toBe('kB');
  expect((await call('status.diskusage', ['/']))['/'].total).toBeGreaterThan(0);
  expect((await call('status.netdev')).lo).toMatchObject({ iface: 'lo', rx_errs: 0 });
  expect((await call('network.interfaces')).lo.inet[0]).toMatchObject({ address: '127.0.0.1', netmask: '255.0.0.0' });
});

test('sys.doc is made from the declaration', async () => {
  const { call } = await masterless();
  const docs = await call('sys.doc', ['cmd.run', 'key']);
  expect(Object.keys(docs)).toEqual(['cmd.run', 'key.finger', 'key.finger_master', 'key.rotate']);
  expect(docs['cmd.run']).toMatch(/rstrip=True\n[\s\S]*Not supported[\s\S]*salt '\*' cmd\.run/);
});

test("disk.blkid reads each device's tags", async () => {
  const { call } = await masterless();
  standIn('blkid', '/dev/sda1: LABEL="my \\"old\\" disk" UUID="1-2" TYPE="ext4"\n/dev/sda2: TYPE="swap"\n');
  expect(await call('disk.blkid')).toEqual({
    '/dev/sda1': { LABEL: 'my "old" disk', UUID: '1-2', TYPE: 'ext4' },
    '/dev/sda2': { TYPE: 'swap' },
  });
  await expect(call('disk.blkid', ['--garbage-collect'])).rejects.toThrow("does not start with '-'");
});

test('disk.fstype and network.ping give what their programs print, and take no options as names', async () => {
  const { call } = await masterless();
  standIn('lsblk', 'ext4\n');
  standIn('ping', '4 received\n');
  expect(await call('disk.fstype', ['/dev/sda1'])).toBe('ext4');
  expect(await call('network.ping', ['127.0.0.1'])).toBe('4 received');
  expect(await call('network.ping', ['127.0.0.1'], { return_boolean: true })).toBe(true);
  for (const fun of ['disk.fstype', 'network.ping']) await expect(call(fun, ['-f'])).rejects.toThrow("start with '-'");
});

test('network.get_route and ip_neighs6 read what ip prints', async () => {
  const { call } = await masterless();
  standIn('ip', '192.0.2.9 via 10.0.0.1 dev eth0 src 10.0.0.5 uid 0\n    cache\n');
  const route = { destination: '192.0.2.9', gateway: '10.0.0.1', interface: 'eth0', source: '10.0.0.5' };
  expect(await call('network.get_route', ['192.0.2.9'])).toEqual(route);
  standIn('ip', 'fe80::1 dev eth0 lladdr 02:00:00:00:00:01 router STALE\nfe80::2 dev eth0 FAILED\n');
  expect(await call('network.ip_neighs6')).toEqual({ '02:00:00:00:00:01': 'fe80::1' });
});

test('status.w lists who is logged in', async () => {
  const { call } = await masterless();
  standIn('w', 'ann      pts/0     09:12    3.00s  0.10s  0.02s vi a b\n');
  expect(await call('status.w')).toEqual([
    { user: 'ann', tty: 'pts/0', login: '09:12', idle: '3.00s', jcpu: '0.10s', pcpu: '0.02s', what: 'vi a b' },
  ]);
});

test('git.current_branch', async () => {
  const { call, work } = await masterless();
  await expect(call('git.current_branch', [work])).rejects.toThrow('not a git repository');
  const commit = 'git init -q -b release && git -c user.name=t -c user.email=t@test commit -q --allow-empty -m first';
  execFileSync('sh', ['-c', commit], { cwd: work });
  expect(await call('git.current_branch', [work])).toBe('release');
});
