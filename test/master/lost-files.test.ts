import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Fleet, type Node, until } from '../support/fleet.js';
import { removeInUse, writeTree } from '../support/folders.js';

const fleet = new Fleet();
let master: Node;
let minion: Node;
const remove = (node: Node, name: string) => removeInUse(join(node.root, name));
const jidIn = ({ stdout }: { stdout: string }) => /\d{20}/.exec(stdout)?.[0] ?? '';

beforeAll(async () => {
  const repository = join(fleet.dir, 'repository');
  writeTree(repository, { motd: 'from git', issue: 'also from git' });
  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
  for (const command of ['init -qb master', 'add .', 'commit -qm first']) {
    execFileSync('git', [...identity, ...command.split(' ')], { cwd: repository });
  }
  const git = { fileserver_backend: ['gitfs'], gitfs_remotes: [`file://${repository}`], gitfs_update_interval: 3600 };
  master = await fleet.master({ ...git, file_recv: true, log_file: join(fleet.dir, 'master/logs/master') });
  minion = await fleet.minion(await master.start(), 'web1').start();
  await master.untilAnswering('web1');
});
afterAll(() => fleet.close());

test('with its cachedir removed, the master serves git, takes pushed files, and keeps its jobs', async () => {
  const pushed = join(fleet.dir, 'pushed');
  writeFileSync(pushed, 'content');
  expect(await master.json('salt', 'web1', 'cp.get_file_str', 'salt://motd')).toEqual({ web1: 'from git' });
  expect(await master.json('salt', 'web1', 'cp.push', pushed)).toEqual({ web1: true });
  const before = jidIn(await master.run('salt', '--show-jid', 'web1', 'test.echo', 'before'));
  for (const node of [master, minion]) remove(node, 'cache');
  const after = jidIn(await master.run('salt', '--show-jid', 'web1', 'cp.get_file_str', 'salt://issue'));
  expect(await master.json('salt', 'web1', 'cp.push', pushed)).toEqual({ web1: true });
  expect(readFileSync(join(master.root, 'cache/minions/web1/files', pushed), 'utf8')).toBe('content');
  expect(master.logs()).toContain('saltpan.db was removed or replaced while the master ran');
  await master.kill();
  await master.start();
  expect(await master.json('salt-run', 'jobs.lookup_jid', before)).toEqual({ web1: 'before' });
  expect(await master.json('salt-run', 'jobs.lookup_jid', after)).toEqual({ web1: 'also from git' });
});

test('removed sockets and logs are made again, and a command that was connected goes on', async () => {
  await master.untilAnswering('web1');
  const events = master.launch('salt-run', ['state.event', 'salt/job/*/ret/*']);
  await until(async () => (await master.run('salt', 'web1', 'test.ping')) && events.seen.stdout);
  const listing = () => [master, minion].map(({ root }) => readdirSync(join(root, 'sock'), { recursive: true }).sort());
  const before = listing();
  remove(master, 'logs');
  for (const node of [master, minion]) remove(node, 'sock');
  await expect.poll(listing).toEqual(before);
  const jid = jidIn(await master.run('salt', '--show-jid', 'web1', 'test.ping'));
  await expect.poll(() => events.seen.stdout).toContain(`salt/job/${jid}/ret/web1`);
  events.child.kill();
  expect(await minion.json('salt-call', 'event.fire', '{}', 'tag')).toEqual({ local: true });
  expect(readFileSync(join(master.root, 'logs/master'), 'utf8')).toContain('master.sock was removed while in use');
});

test('a damaged bank names its file, and the remedy works', async () => {
  await master.run('salt-run', 'cache.store', 'bank', 'key', 'data');
  const path = join(master.root, 'cache/banks/v1/bank/key.p');
  writeFileSync(path, '');
  const { stdout, stderr } = await master.run('salt-run', 'cache.fetch', 'bank', 'key');
  expect(stdout + stderr).toContain(`${path} is damaged. Set the key again with cache.store`);
  await master.run('salt-run', 'cache.store', 'bank', 'key', 'again');
  expect(await master.json('salt-run', 'cache.fetch', 'bank', 'key')).toBe('again');
});

test.each([
  ['state_requests.p', ['state.check_request'], 'state.clear_request'],
  ['mine.p', ['mine.get', '*', 'test.ping'], 'mine.flush'],
])('a damaged %s names its remedy, which works', async (name, reading, remedy) => {
  const local = fleet.masterless(name);
  writeTree(local.root, { [`cache/${name}`]: 'garbage' });
  const { stdout, stderr } = await local.run('salt-call', ...reading);
  expect(stdout + stderr).toMatch(new RegExp(`${name} is .*${remedy}`));
  await local.run('salt-call', remedy);
  expect(await local.json('salt-call', ...reading)).toEqual({ local: {} });
});

test("a minion whose accepted key is damaged waits, and the master's remedy lets it in", async () => {
  const path = join(master.root, 'pki/minions/web1');
  await minion.kill();
  const cut = readFileSync(path, 'utf8').slice(0, 200);
  writeFileSync(path, cut);
  await minion.start();
  await expect.poll(() => master.logs()).toContain('its accepted key on this master is unusable: it is cut short.');
  expect(readFileSync(path, 'utf8')).toBe(cut);
  expect(existsSync(join(master.root, 'pki/minions_denied/web1'))).toBe(false);
  await master.run('salt-key', '-y', '-d', 'web1');
  await master.untilAnswering('web1');
});
