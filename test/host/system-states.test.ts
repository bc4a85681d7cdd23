import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { strToU8, zipSync } from 'fflate';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const KEY = `AAAAC3NzaC1lZDI1NTE5AAAAI${'B'.repeat(43)}`;

beforeAll(() => installPackages('cron', 'git', 'locales', 'openssh-server', 'python3-venv', 'tzdata'));

describe('accounts', () => {
  test('a plain password is hashed once, and can be locked', async () => {
    const { converge } = await stateRunner();
    const user = { name: 'st-pw', password: 'hunter2', hash_password: true };
    expect(JSON.stringify(await converge('user.present', user))).not.toContain('hunter2');
    const hash = sh('getent shadow st-pw | cut -d: -f2');
    expect(sh(`perl -e 'print crypt("hunter2", $ARGV[0])' '${hash}'`)).toBe(hash);
    await converge('user.present', { ...user, password_lock: true });
    expect(sh('getent shadow st-pw | cut -d: -f2')).toBe(`!${hash}`);
    const { changes } = await converge('user.absent', { name: 'st-pw', purge: true });
    expect(changes).toEqual({ 'st-pw': 'removed', 'st-pw group': 'removed' });
  });

  test('a password cannot set that of another user', async () => {
    const { apply } = await stateRunner();
    const before = sh('cat /etc/shadow');
    expect((await apply('user.present', { name: 'st-two', password: 'x\nroot:y' })).result).toBe(false);
    expect(sh('cat /etc/shadow')).toBe(before);
  });

  test('what belongs to a user who does not exist yet can be planned, and not applied', async () => {
    const { apply } = await stateRunner();
    for (const [state, args] of Object.entries({
      'cron.present': { name: 'job' },
      'ssh_auth.present': { name: KEY },
      'ssh_known_hosts.present': { name: 'host', key: KEY, enc: 'ed25519' },
      'git.latest': { name: '/srv/st-none', target: '/srv/st-clone' },
      'pip.installed': { name: 'demo' },
    })) {
      expect((await apply(state, { ...args, user: 'st-later' }, true)).result).toBe(null);
      expect(await apply(state, { ...args, user: 'st-later' })).toMatchObject({
        result: false,
        comment: expect.stringContaining('st-later'),
      });
    }
  });
});

describe('ssh', () => {
  test("root follows no link in a user's home", async () => {
    const { apply, call } = await stateRunner();
    sh('useradd -m st-link; mkdir /srv/st-private; echo kept >/srv/st-private/authorized_keys');
    const dangling = 'mkdir .ssh; ln -s /srv/st-private/absent .ssh/authorized_keys';
    for (const plant of [
      'ln -s /srv/st-private .ssh',
      'mkdir .ssh; ln -s /srv/st-private/authorized_keys .ssh',
      dangling,
    ]) {
      sh(`su st-link -c 'cd; rm -rf .ssh; ${plant}'`);
      const { comment } = await apply('ssh_auth.present', { name: KEY, user: 'st-link' });
      expect(comment).toContain('symbolic link that another user controls');
      await expect(call('ssh.set_auth_key', ['st-link', KEY])).rejects.toThrow('another user controls');
    }
    expect(sh('cat /srv/st-private/*')).toBe('kept');
  });

  test("a host's key is fetched, checked and used by git", async () => {
    const { apply, converge, call } = await stateRunner();
    sh(`mkdir -p /run/sshd /srv/st-ssh; cd /srv/st-ssh; useradd -m -p '*' st-git; useradd -m st-client
      for key in host client; do ssh-keygen -q -t ed25519 -N '' -f $key; done; chown st-client client
      su st-git -c 'cd; git init -q repo; git -C repo -c user.name=a -c user.email=a@example commit -q --allow-empty -m one'`);
    const server = spawn('/usr/sbin/sshd', [
      '-D',
      '-f',
      '/dev/null',
      '-h',
      '/srv/st-ssh/host',
      '-oListenAddress=127.0.0.1:2222',
    ]);
    onTestFinished(() => void server.kill());
    const scan = () => call('ssh.recv_known_host_entries', ['127.0.0.1'], { port: 2222 });
    await expect.poll(scan, { timeout: 20_000 }).not.toBe(null);
    const [{ fingerprint }] = (await scan()) as [{ fingerprint: string }];
    const host = { name: '127.0.0.1', port: 2222, user: 'st-client' };
    expect((await apply('ssh_known_hosts.present', { ...host, fingerprint: '00:11' })).comment).toContain(
      'none of their fingerprints',
    );
    await converge('ssh_known_hosts.present', { ...host, fingerprint });
    expect(sh("ssh-keygen -F '[127.0.0.1]:2222' -f ~st-client/.ssh/known_hosts")).toContain('|1|');
    await converge('ssh_auth.present', { name: readFileSync('/srv/st-ssh/client.pub', 'utf8'), user: 'st-git' });
    const clone = { name: 'ssh://st-git@127.0.0.1:2222/~/repo', target: '/home/st-client/repo', user: 'st-client' };
    await converge('git.latest', { ...clone, identity: '/srv/st-ssh/client' });
    expect(sh('stat -c %U /home/st-client/repo/.git')).toBe('st-client');
  });
});

test('git empties no folder through a link that a user planted', async () => {
  const { apply } = await stateRunner();
  sh(`useradd -m st-force; mkdir -p /srv/st-victim/app; touch /srv/st-victim/app/kept
    su st-force -c 'cd; git init -q origin; ln -s /srv/st-victim/app app; ln -s /srv/st-victim apps'`);
  const clone = { name: '/home/st-force/origin', user: 'st-force', force_clone: true };
  for (const target of ['/home/st-force/app', '/home/st-force/apps/app']) {
    expect((await apply('git.latest', { ...clone, target })).comment).toContain('link that another user controls');
  }
  expect((await apply('git.present', { name: '/home/st-force/apps/app', force: true })).result).toBe(false);
  expect((await apply('git.present', { name: '/home/st-force/app', user: 'st-force', force: true })).result).toBe(true);
  expect(sh('ls /srv/st-victim/app; stat -c %F /home/st-force/app')).toBe('kept\ndirectory');
});

test('git gives a password to the server and stores it nowhere', async () => {
  const { converge } = await stateRunner();
  sh(`git init -q /srv/st-http; cd /srv/st-http
    git -c user.name=a -c user.email=a@example commit -q --allow-empty -m one; git update-server-info`);
  const server = createServer((request, response) => {
    if (request.headers.authorization !== `Basic ${btoa('ann:s3 cr$t')}`)
      return response.writeHead(401, { 'WWW-Authenticate': 'Basic' }).end();
    try {
      return response.end(readFileSync(`/srv/st-http/.git${request.url?.split('?')[0]}`));
    } catch {
      return response.writeHead(404).end();
    }
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close());
  const name = `http://ann:s3%20cr$t@127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const { comment, changes } = await converge('git.latest', { name, target: '/srv/st-http-clone' });
  expect(JSON.stringify([comment, changes]) + sh('cat /srv/st-http-clone/.git/config')).not.toContain('cr$t');
});

test('a mount follows its options, and a bind mount its source', async () => {
  const { converge } = await stateRunner();
  const scratch = { name: '/srv/st mnt', device: 'tmpfs', fstype: 'tmpfs', mkmnt: true, config: '/srv/st-fstab' };
  await converge('mount.mounted', { ...scratch, opts: 'size=1M,mode=0700,noexec,nofail' });
  await converge('mount.mounted', { ...scratch, opts: 'size=2m,mode=0700' });
  expect(sh('findmnt -no OPTIONS "/srv/st mnt"')).toMatch(/^rw,relatime,size=2048k,mode=700/);
  expect(sh('findmnt -no TARGET -F /srv/st-fstab')).toBe('/srv/st mnt');
  const bind = { name: '/srv/st-bind', fstype: 'none', opts: 'bind', mkmnt: true, persist: false };
  sh('mkdir /srv/st-from; touch /srv/st-from/file');
  await converge('mount.mounted', { ...bind, device: scratch.name });
  await converge('mount.mounted', { ...bind, device: '/srv/st-from' });
  expect(sh('ls /srv/st-bind')).toBe('file');
  await converge('mount.unmounted', { name: bind.name });
});

test('a value that the kernel refuses is not saved', async () => {
  const { apply } = await stateRunner();
  const { comment } = await apply('sysctl.present', {
    name: 'net.ipv4.ip_default_ttl',
    value: 'many',
    config: '/srv/st.conf',
  });
  expect(comment).toContain('The kernel did not take this value');
  expect(sh('ls /srv')).not.toContain('st.conf');
});

test('the time zone and the locale are set', async () => {
  const { converge } = await stateRunner();
  await converge('timezone.system', { name: 'Asia/Kolkata' });
  expect(sh('env -u TZ date +%z')).toBe('+0530');
  await converge('locale.present', { name: 'is_IS.ISO-8859-1' });
  await converge('locale.system', { name: 'is_IS.ISO-8859-1' });
  expect(sh('. /etc/default/locale; LC_ALL=$LANG date -d 2020-03-01 +%B')).toBe('mars');
});

test('pip installs, upgrades and removes a wheel in a virtualenv', { timeout: 240_000 }, async () => {
  const { call, converge } = await stateRunner({ states: { 'requirements.txt': 'st-demo==1.0\n' } });
  sh('mkdir /srv/st-wheels');
  for (const version of ['1.0', '1.10']) {
    const info = `st_demo-${version}.dist-info`;
    const files = {
      'st_demo.py': strToU8(`print('${version}')`),
      [`${info}/METADATA`]: strToU8(`Metadata-Version: 2.1\nName: St_Demo\nVersion: ${version}\n`),
      [`${info}/WHEEL`]: strToU8('Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n'),
      [`${info}/RECORD`]: strToU8(''),
    };
    writeFileSync(`/srv/st-wheels/st_demo-${version}-py3-none-any.whl`, zipSync(files));
  }
  const local = { find_links: '/srv/st-wheels', no_index: true };
  const venv = {
    name: '/srv/st-venv',
    venv_bin: 'venv',
    python: '/usr/bin/python3',
    requirements: 'salt://requirements.txt',
  };
  expect((await converge('virtualenv.managed', { ...venv, ...local })).changes.packages).toEqual({
    new: ['St_Demo==1.0'],
    old: '',
  });
  const { changes } = await converge('pip.installed', { name: 'st.demo >= 1.9, < 2', bin_env: venv.name, ...local });
  expect(changes).toEqual({ 'st-demo==1.10': 'Installed' });
  expect(sh('/srv/st-venv/bin/python -m st_demo')).toBe('1.10');
  const place = { bin_env: venv.name };
  vi.stubEnv('PIP_NO_INDEX', '1').stubEnv('PIP_FIND_LINKS', local.find_links);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await call('pip.list_all_versions', ['st-demo'], place)).toEqual(['1.0', '1.10']);
  await converge('pip.installed', { name: 'st-demo==1.0', ...place });
  expect(await call('pip.list_upgrades', [], place)).toEqual({ St_Demo: '1.10 [wheel]' });
  const upgraded = await converge('pip.uptodate', { name: 'all', ...place });
  expect(upgraded.changes.changes).toEqual({ 'st-demo': { old: '1.0', new: '1.10' } });
  await converge('pip.removed', { name: 'st_demo', bin_env: venv.name });
});

test('the execution functions change what they say', async () => {
  const { call } = await stateRunner();
  const steps: [string, unknown[], unknown][] = [
    ['group.add', ['st-fn', 4400], true],
    ['user.add', ['st-fun', 4401, 4400], true],
    ['user.rename', ['st-fun', 'st-fn'], true],
    ['user.chworkphone', ['st-fn', 5], true],
    ['user.chgroups', ['st-fn', 'adm,mail'], true],
    ['group.deluser', ['mail', 'st-fn'], true],
    ['user.info', ['st-fn'], expect.objectContaining({ uid: 4401, workphone: '5', groups: ['adm', 'st-fn'] })],
    ['shadow.set_expire', ['st-fn', '1970-02-01'], true],
    ['shadow.del_password', ['st-fn'], true],
    ['shadow.info', ['st-fn'], expect.objectContaining({ expire: 31, passwd: '' })],
    ['cron.set_job', ['st-fn', 1, 2, '*', '*', '*', 'job'], 'new'],
    ['cron.get_entry', ['st-fn', null, 'job'], expect.objectContaining({ minute: '1', hour: '2' })],
    ['cron.rm_job', ['st-fn', 'job', 9], 'absent'],
    ['cron.rm_job', ['st-fn', 'job', 1], 'removed'],
    ['ssh.set_auth_key', ['st-fn', KEY, 'ed25519'], 'new'],
    [
      'ssh.auth_keys',
      [],
      expect.objectContaining({ 'st-fn': { [KEY]: expect.objectContaining({ enc: 'ssh-ed25519' }) } }),
    ],
    ['ssh.rm_auth_key', ['st-fn', KEY], 'Key removed'],
    ['mount.mount', ['/srv/st-fn', 'none', true, 'tmpfs'], true],
    ['mount.active', [], expect.objectContaining({ '/srv/st-fn': expect.objectContaining({ fstype: 'tmpfs' }) })],
    ['mount.umount', ['/srv/st-fn'], true],
    ['sysctl.assign', ['net.ipv4.tcp_syn_retries', 3], { 'net.ipv4.tcp_syn_retries': '3' }],
    ['sysctl.get', ['net/ipv4/tcp_syn_retries'], '3'],
    ['user.delete', ['st-fn', true], true],
    ['user.info', ['st-fn'], {}],
  ];
  for (const [fun, args, expected] of steps) expect(await call(fun, args), fun).toEqual(expected);
});
