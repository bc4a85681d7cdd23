import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Crontab } from '../../src/builtin/cron/crontab.js';
import { activeSwaps } from '../../src/builtin/mount/active.js';
import { Fstab } from '../../src/builtin/mount/fstab.js';
import { isMet, parseRequirement } from '../../src/builtin/pip/requirement.js';
import { HostFiles } from '../../src/system/host-files.js';
import { allGroups, findGroup, parseRows } from '../../src/system/passwd.js';
import { which } from '../../src/system/which.js';
import { stateRunner } from '../support/state-runner.js';
import { toPlain } from '../support/values.js';

const KEY = `AAAAC3NzaC1lZDI1NTE5AAAAI${'B'.repeat(43)}`;

/** A minion with one file in its work folder, which is also its hosts file. */
async function withFile(text: string) {
  const runner = await stateRunner({ files: { file: text } });
  const path = join(runner.work, 'file');
  runner.ctx.pillar.set('hosts.file', path);
  return { ...runner, path, read: () => readFileSync(path, 'utf8') };
}

describe('lines that are not managed stay as they are', () => {
  test('in an INI file saved on Windows', async () => {
    const { converge, path, read } = await withFile('\ufeff; größe\r\n[a]\r\nx=1\r\next=p\r\next=q\r\n\r\n\r\n[b]\r\n');
    await converge('ini.options_present', { name: path, sections: { a: { x: 1, y: 'ü' } } });
    expect(read()).toBe('\ufeff; größe\r\n[a]\r\nx=1\r\next=p\r\next=q\r\ny = ü\r\n\r\n\r\n[b]\r\n');
  });

  test('in authorized keys', async () => {
    const { converge, path, read } = await withFile(`# mine\n\nnot a key\n#ssh-ed25519 ${KEY}`);
    const line = `command="ssh-add a,b \\"c\\"",no-pty ssh-ed25519 ${KEY} two words`;
    await converge('ssh_auth.present', { name: line, user: userInfo().username, config: path });
    expect(read()).toBe(`# mine\n\nnot a key\n#ssh-ed25519 ${KEY}\n${line}\n`);
    await converge('ssh_auth.manage', { name: 'none', ssh_keys: [], user: userInfo().username, config: path });
    expect(read()).toBe(`# mine\n\nnot a key\n#ssh-ed25519 ${KEY}\n`);
  });

  test('in authorized keys, when what must be absent is no key', async () => {
    const { apply, path } = await withFile('OLD_KEY\n');
    const { comment } = await apply('ssh_auth.absent', { name: 'OLD_KEY', user: userInfo().username, config: path });
    expect(comment).toBe('Key not present');
  });

  test('in authorized keys, when the file of keys to remove is gone', async () => {
    const { apply, path } = await withFile('');
    const args = { name: 'old', source: 'salt://gone.pub', user: userInfo().username, config: path };
    const warnings = [expect.stringContaining('No key was removed. Source file salt://gone.pub not found')];
    expect(await apply('ssh_auth.absent', args)).toMatchObject({ result: true, warnings });
    expect((await apply('ssh_auth.present', args, true)).result).toBe(false);
  });

  test('in known hosts', async () => {
    const { converge, path, read } = await withFile(`@revoked a ssh-ed25519 ${KEY}\na,b ssh-ed25519 ${KEY} note\n`);
    await converge('ssh_known_hosts.absent', { name: 'a', config: path });
    expect(read()).toBe(`@revoked a ssh-ed25519 ${KEY}\nb ssh-ed25519 ${KEY} note\n`);
  });

  test.each([
    ['a,\u00a0b', `\u00a0b ssh-ed25519 ${KEY}\n`],
    ['a,', ''],
    ['\ufeffa', ''],
  ])('in a known_hosts line for %j', async (hosts, left) => {
    const { converge, path, read } = await withFile(`${hosts} ssh-ed25519 ${KEY}\n`);
    await converge('ssh_known_hosts.absent', { name: 'a', config: path });
    expect(read()).toBe(left);
  });

  test('in an INI file, where an indented line follows an option that was commented out', async () => {
    const { call, path, read } = await withFile('[a]\n#k = old\n  bare\n');
    await call('ini.set_option', [path, { a: { k: 'new' } }]);
    expect(read()).toBe('[a]\nk = new\n\n  bare\n');
  });

  test('in a hosts file', async () => {
    const { call, read } = await withFile('::1   six  # v6\n\n10.0.0.1 a\n10.0.0.1 b');
    await call('hosts.add_host', ['10.0.0.1', 'c']);
    expect(read()).toBe('::1   six  # v6\n\n10.0.0.1\t\ta c\n10.0.0.1 b\n');
  });

  test.each([
    ['mount.rm_fstab', '/a /b xfs', (path) => [['/b'], { config: path }]],
    ['ini.remove_option', 'a = 1', (path) => [[path, null, 'a']]],
    ['hosts.rm_host', '10.0.0.1 b', () => [['10.0.0.1', 'b']]],
    ['ssh.rm_auth_key', `ssh-ed25519 ${KEY}`, (path) => [[userInfo().username, KEY], { config: path }]],
  ])('with their mixed line endings, after %s', async (fun, line, args) => {
    const { call, path, read } = await withFile(`# one\r\n${line}\r\n# two\n# three\r\r\n`);
    await call(fun, ...args(path));
    expect(read()).toBe('# one\r\n# two\n# three\r\r\n');
  });

  test("in a crontab, on both sides of Salt's marker", () => {
    const text =
      '* * * * * own\n# Lines below here are managed by Salt, do not edit\nA = b c d e f g\n# SALT_CRON_IDENTIFIER:x\n7\t1 * * *  a  b\n# end\n';
    const table = new Crontab(text);
    const job = {
      schedule: ['0:30', 'random', '*', '*', '*'],
      cmd: 'a  b',
      identifier: 'x',
      comment: null,
      commented: false,
    };
    expect([table.setJob(job), table.removeJob('own', null, () => true), table.text]).toEqual([
      'present',
      'absent',
      text,
    ]);
    expect(table.setJob({ ...job, schedule: ['@daily'] })).toBe('updated');
    expect(table.jobs.map(({ schedule }) => schedule)).toEqual([['@daily']]);
  });
});

test('a field of the fstab that is no whole number counts as 0', async () => {
  const { path } = await withFile('/a /b xfs ro 1.5 1e999\n');
  expect(new Fstab(path).entries).toMatchObject([{ dump: 0, pass_num: 0 }]);
});

test('a line without a valid uid and gid is no account, and above all not one in group 0', () => {
  const text = 'a:x:1::::\nb:x:2:x:::\nc:x:4294967296:1:::\nd:x:4:4:::\n';
  expect(parseRows('passwd', text).map(([name]) => name)).toEqual(['d']);
  expect(parseRows('group', text).map(([name]) => name)).toEqual(['a', 'b', 'd']);
});

test('each group is found by its name and its ID, and not by a part of its line', async () => {
  const groups = await allGroups();
  for (const { name, gid } of groups) {
    expect(await findGroup(name)).toEqual(groups.find((group) => group.name === name));
    expect(await findGroup(gid)).toEqual(groups.find((group) => group.gid === gid));
  }
  expect([(await findGroup(0))?.name, await findGroup('oot')]).toEqual(['root', undefined]);
});

test('a known host is reported by name, though it is stored as a hash', async () => {
  const { converge, path, read } = await withFile('');
  const { changes } = await converge('ssh_known_hosts.present', {
    name: 'db',
    key: KEY,
    enc: 'ed25519',
    port: 2222,
    config: path,
  });
  expect(changes).toEqual({ old: null, new: [{ hostname: 'db', enc: 'ssh-ed25519', key: KEY, port: 2222 }] });
  expect(read()).toMatch(/^\|1\|/);
});

test.skipIf(which('crontab'))('without crontab, only a dry run takes a job to be absent', async () => {
  const { apply } = await withFile('');
  expect((await apply('cron.absent', { name: 'job' }, true)).result).toBe(true);
  expect(await apply('cron.absent', { name: 'job' })).toMatchObject({
    result: false,
    comment: "Command 'crontab' cannot be found",
  });
});

test('text can become neither a second line nor an option', async () => {
  const { apply, path, read } = await withFile('');
  const user = userInfo().username;
  // These are dry runs, so that a fault here could not change the machine.
  for (const [state, args] of [
    ['user.present', { name: '--root=/x' }],
    ['user.present', { name: 'a', fullname: 'A\nroot::0:0::/:/bin/sh' }],
    ['group.present', { name: 'a', members: ['-M'] }],
    ['cron.present', { name: 'a\n* * * * * b' }],
    ['cron.present', { name: 'a', minute: '* * * * * b' }],
    ['cron.env_present', { name: 'A', value: 'a\n* * * * * b' }],
    ['ssh_auth.present', { name: KEY, user, config: path, comment: `a\nssh-rsa ${KEY}` }],
    ['ssh_auth.present', { name: `${KEY} a\nssh-rsa ${KEY}`, user, config: path }],
    ['ssh_known_hosts.present', { name: '-f/etc/passwd', config: path }],
    ['host.present', { name: 'a\n10.0.0.9 b', ip: '10.0.0.1' }],
    ['host.present', { name: 'a', ip: 'nowhere' }],
    ['alias.present', { name: 'a', target: 'b\nroot: c' }],
    ['sysctl.present', { name: 'net/../../../etc/passwd', value: 1, config: path }],
    ['mount.mounted', { name: '/a', device: '--all', fstype: 'tmpfs', config: path }],
    ['timezone.system', { name: '../../../etc/shadow' }],
    ['locale.system', { name: 'C"; reboot; "' }],
    ['ini.options_present', { name: path, sections: { a: { b: 'c\n[d]' } } }],
    ['ini.options_present', { name: path, sections: { a: { b: 'c\nd = e' } } }],
    ['git.latest', { name: '--upload-pack=false', target: path }],
    ['pip.installed', { name: '--index-url=x' }],
  ] as const) {
    expect((await apply(state, args, true)).result, `${state} ${JSON.stringify(args)}`).toBe(false);
  }
  expect(read()).toBe('');
});

test('git.detached moves between a tag, a commit and a branch, and the functions change a repository', async () => {
  const { apply, call, converge, work } = await withFile('');
  const [origin, target] = [join(work, 'origin'), join(work, 'clone')];
  const as = { git_opts: '-c user.name=a -c user.email=a@example' };
  const commit = async (text: string) => {
    writeFileSync(join(origin, 'a b'), text);
    await call('git.add', [origin, 'a b']);
    await call('git.commit', [origin, text], as);
    return call('git.revision', [origin]);
  };
  await call('git.init', [origin], { opts: '-b main' });
  const first = await commit('one');
  await call('git.tag', [origin, '2024'], { message: 'annotated', ...as });
  const second = await commit('two');
  const moveTo = async (rev: unknown) => (await converge('git.detached', { name: origin, target, rev })).changes;
  expect(await moveTo(2024)).toEqual({ HEAD: { old: null, new: first } });
  expect(await moveTo(String(second).slice(0, 12))).toEqual({ HEAD: { old: first, new: second } });
  const third = await commit('three');
  expect(await moveTo('main')).toEqual({ HEAD: { old: second, new: third } });
  expect((await apply('git.detached', { name: origin, target, rev: 'main' }, true)).result).toBe(true);
  const likeACommit = String(third).slice(0, 1);
  await call('git.branch', [origin, likeACommit]);
  await call('git.fetch', [target]);
  await call('git.checkout', [origin, likeACommit]);
  const fourth = await commit('four');
  expect(await moveTo(likeACommit)).toEqual({ HEAD: { old: third, new: fourth } });

  writeFileSync(join(target, 'a b'), 'mine');
  writeFileSync(join(target, 'new'), '');
  expect(await call('git.status', [target])).toEqual({ modified: ['a b'], untracked: ['new'] });
  const refused = await apply('git.detached', { name: origin, target, rev: first });
  expect([refused.result, readFileSync(join(target, 'a b'), 'utf8')]).toEqual([false, 'mine']);
  expect((await apply('git.detached', { name: origin, target, rev: 'v9' })).comment).toBe(
    "Revision 'v9' does not exist",
  );
  const unreachable = { name: join(work, 'none'), target: work, rev: 'main', force_clone: true };
  expect((await apply('git.detached', unreachable)).comment).toContain('Failed to check remote refs');

  expect(await call('git.diff', [target], { paths: 'a b' })).toContain('+mine');
  await call('git.stash', [target], as);
  await call('git.rm', [target, 'a b']);
  expect(await call('git.status', [target])).toEqual({ deleted: ['a b'], untracked: ['new'] });
  await call('git.commit', [target, 'gone'], as);
  await call('git.push', [target, 'origin', 'HEAD:refs/heads/gone']);
  await call('git.merge', [origin, 'gone']);
  expect(await call('git.revision', [origin])).toBe(await call('git.revision', [target]));
  expect(await call('git.remote_get', [target])).toEqual({ fetch: origin, push: origin });
});

test('git.latest follows a branch in a shallow clone, a mirror and a rewritten history', async () => {
  const { apply, converge, work } = await withFile('');
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=a', '-c', 'user.email=a@example', ...args], {
      cwd: work,
      encoding: 'utf8',
    }).trim();
  git('init', '-q', '-b', 'main');
  git('commit', '--allow-empty', '-m', 'one');
  const shallow = { name: `file://${work}`, target: join(work, 'shallow'), rev: 'main', depth: 1 };
  const mirror = { name: work, target: join(work, 'mirror'), mirror: true };
  for (const message of ['two', 'three']) {
    git('commit', '--allow-empty', '-m', message);
    for (const args of [shallow, mirror]) await converge('git.latest', args);
  }
  git('commit', '--allow-empty', '--amend', '-m', 'rewritten');
  expect((await apply('git.latest', shallow)).comment).toContain("Set 'force_fetch' to True");
  await converge('git.latest', { ...shallow, force_fetch: true, force_reset: true });
  expect(git('-C', 'shallow', 'log', '--format=%s')).toBe('rewritten\ntwo');
});

test('swap areas are read from the layout that proc(5) documents, and planned', async () => {
  const swaps = 'Filename\tType\tSize\tUsed\tPriority\n/swap\\040file  file\t1024\t0\t-2\n';
  const { apply, work } = await stateRunner({ files: { 'proc/swaps': swaps } });
  expect(toPlain(activeSwaps(new HostFiles(work)).get('/swap file') ?? null)).toEqual({
    type: 'file',
    size: '1024',
    used: '0',
    priority: '-2',
  });
  const name = join(work, 'swap');
  expect((await apply('mount.swap', { name, config: join(work, 'fstab') }, true)).comment).toBe(
    `Swap ${name} is set to be activated`,
  );
});

test.each([
  ['A_b[x] >= 1.9, < 2', true],
  ['a.b~=1.0', true],
  ['a-b==1.1', false],
  ['/wheels/a_b-1.10-py3-none-any.whl', true],
  ['git+https://example.com/x#egg=a-b', true],
  ['a-b; python_version < "3"', false],
])('a-b 1.10 is known to meet %s: %s', (text, expected) => {
  expect(isMet(parseRequirement(text), new Map([['a-b', '1.10']]))).toBe(expected);
});
