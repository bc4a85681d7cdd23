import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet, TRANSPORTS, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

function expectOneMessage({ status, stderr }: { status: number | null; stderr: string }, text: string) {
  expect(stderr).toContain(text);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(status).toBe(1);
}

test('-d returns once the master is up, a second is refused, and SIGTERM removes the pid file', async () => {
  const master = await Fleet.forTest().master();
  const pidFile = join(master.root, 'pid');
  expect((await master.run('salt-master', '-d')).status).toBe(0);
  expect(await master.json('salt-run', 'jobs.list_jobs')).toEqual({});
  expectOneMessage(await master.run('salt-master'), 'already running');
  process.kill(Number(readFileSync(pidFile, 'utf8')), 'SIGTERM');
  await expect.poll(() => existsSync(pidFile)).toBe(false);
  expectOneMessage(await master.run('salt', '*', 'test.ping'), 'master');
});

test.each(TRANSPORTS)('both daemons open no debugger on SIGUSR1, and exit 0 on SIGTERM (%s)', async (transport) => {
  const { master, minions } = await Fleet.forTest().running(['web1'], { transport });
  for (const node of [master, ...minions]) node.process.kill('SIGUSR1');
  await master.untilAnswering('web1');
  expect([await minions[0].kill('SIGTERM'), await master.kill('SIGTERM')]).toEqual([0, 0]);
  expect(master.logs() + minions[0].logs()).not.toMatch(/debugger|inspector/i);
});

test.each(TRANSPORTS)('a port in use is named, also through -d (%s)', async (transport) => {
  const master = await Fleet.forTest().master({ transport });
  const squatter = createServer().listen(Number(master.config.ret_port), '127.0.0.1');
  onTestFinished(() => void squatter.close());
  await once(squatter, 'listening');
  expectOneMessage(await master.run('salt-master', '-d'), String(master.config.ret_port));
});

test('bad config is named with its line', async () => {
  const master = await Fleet.forTest().master();
  writeTree(master.configDir, { 'master.d/site.conf': 'timeout: 5\nret_port: [oops\n' });
  expectOneMessage(await master.run('salt-master'), 'site.conf, line');
});

test('a daemon becomes the configured user if root started it, and otherwise says that it cannot', async () => {
  const asRoot = process.geteuid?.() === 0;
  const master = await Fleet.forTest().master({ user: asRoot ? 'nobody' : 'root' });
  if (!asRoot) return expectOneMessage(await master.run('salt-master'), 'only root can become another user');
  await master.start();
  await until(async () => (await master.run('salt-run', 'jobs.list_jobs')).status === 0);
  const uid = Number(/^Uid:\s+(\d+)/m.exec(readFileSync(`/proc/${master.process?.pid}/status`, 'utf8'))?.[1]);
  expect(uid).not.toBe(0);
  expect(statSync(join(master.root, 'pki/master.pem')).uid).toBe(uid);
});

test("salt-call --priv does not give the minion's key or cache to that user", async () => {
  const minion = Fleet.forTest().masterless('web1');
  writeTree(minion.root, { 'pki/minion.pem': 'private', 'cache/extmods/site.js': '', log: '' });
  await minion.run('salt-call', '--priv=nobody', 'test.ping');
  for (const path of ['pki', 'pki/minion.pem', 'cache/extmods', 'log']) {
    expect(statSync(join(minion.root, path)).uid).toBe(process.geteuid?.());
  }
});

test('salt-call searches every --file-root, and fails if its output cannot be written', async () => {
  const minion = Fleet.forTest().masterless('web1');
  writeTree(minion.root, { 'one/a.txt': '', 'two/b.txt': '' });
  const roots = ['one', 'two'].map((name) => `--file-root=${join(minion.root, name)}`);
  expect(await minion.json('salt-call', ...roots, 'cp.list_master')).toEqual({ local: ['a.txt', 'b.txt'] });
  const readOnly = openSync(join(minion.root, 'one/a.txt'), 'r');
  onTestFinished(() => closeSync(readOnly));
  const { done } = minion.launch('salt-call', ['test.ping'], { stdio: ['ignore', readOnly, 'pipe'] });
  expectOneMessage(await done, 'could not write its output');
});

test.runIf(process.geteuid?.() === 0)(
  "root's commands use only the rights of the master's user, and stay a sudo user's",
  async () => {
    const acl = { sudo_acl: true, publisher_acl: { ann: ['test.ping'] } };
    const master = await (await Fleet.forTest().master({ user: 'nobody', ...acl })).start();
    const uid = statSync(join(master.root, 'pki')).uid;
    expect(await master.json('salt-run', 'salt.cmd', 'cmd.run', 'id -u')).toBe(String(uid));
    const asAnn = master.launch('salt-run', ['manage.last_seen'], { env: { ...process.env, SUDO_USER: 'ann' } });
    expectOneMessage(await asAnn.done, 'Authorization error');

    writeTree(master.root, { 'roots-own/kept': '' });
    rmSync(join(master.root, 'pki/minions_rejected'), { recursive: true });
    symlinkSync(join(master.root, 'roots-own'), join(master.root, 'pki/minions_rejected'));
    expectOneMessage(await master.run('salt-key', '-y', '-d', 'kept'), 'permission denied');
  },
);

test.each(['master', 'minion'])('a %s key that cannot be read is named', async (role) => {
  const fleet = Fleet.forTest();
  const master = await fleet.master();
  const node = role === 'master' ? master : fleet.minion(master, 'web1');
  writeTree(node.root, { [`pki/${role}.pem/a-folder`]: '' });
  expectOneMessage(await node.run(`salt-${role}`), `${role}.pem`);
});

test.each(['salt', 'salt-call', 'salt-key', 'salt-master'])('%s lays out its help', async (command) => {
  const { status, stdout } = await (await Fleet.forTest().master()).run(command, '--help');
  expect(stdout).toMatch(/^ {2}-c, --config-dir +DIR\. The folder of config files/m);
  expect(stdout).not.toContain('--hard-crash');
  expect(status).toBe(0);
});

test("the daemons' JSON lines name the job and the minion", async () => {
  const fleet = Fleet.forTest({
    states: { 'note.sls': '{% do salt.log.warning("in a state run") %}' },
    pillar: { 'top.sls': "base: {'*': [note]}", 'note.sls': '{% do salt.log.warning("in a pillar") %}' },
  });
  const config = { log_format: 'json', log_level: 'quiet', log_level_logfile: 'info' };
  const { master, minions } = await fleet.running(['web1'], config, config);
  const entry = (node, text) => () =>
    readFileSync(join(node.root, 'log'), 'utf8')
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line))
      .find(({ msg }) => msg.includes(text));
  const start = async (...words) => /\d{20}/.exec((await master.run('salt', '--async', 'web1', ...words)).stdout)[0];
  const [inDaemon, inProcess] = [await start('log.warning', 'in the daemon'), await start('state.apply', 'note')];
  await expect.poll(entry(minions[0], 'in the daemon')).toMatchObject({ level: 'warn', jid: inDaemon });
  await expect.poll(entry(minions[0], 'in a state run')).toMatchObject({ jid: inProcess });
  await expect.poll(entry(master, 'in a pillar')).toMatchObject({ minion: 'web1' });
  await expect.poll(entry(master, 'accepted automatically')).toMatchObject({ minion: 'web1' });
  await expect.poll(entry(master, 'command state.apply')).toMatchObject({ jid: inProcess });
});
