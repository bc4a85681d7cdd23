import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Fleet, type Node, until } from '../support/fleet.js';
import { startMasters } from './masters.js';
import { query, usePostgres } from './postgres.js';

const server = usePostgres();
const fleet = new Fleet({
  states: {
    'react.sls': "note:\n  local.test.echo:\n    - tgt: web2\n    - arg: ['reacted']",
    'rotated.sls': 'note: {runner.test.raw_arg: []}',
    'count.sls': 'note:\n  runner.test.arg:\n    - new: {{ data.new | json }}',
  },
  pillar: { 'top.sls': "base: {'*': [seen]}", 'seen.sls': 'name: {{ grains.id }}\nopts: {{ opts | string | json }}' },
});
let [first, second, web1, web2]: Node[] = [];
let store_url = '';

const jobsOf = (fun: string) => query(store_url, `SELECT jid FROM saltpan.jobs WHERE fun = '${fun}' ORDER BY jid`);

beforeAll(async () => {
  store_url = await server.database();
  [first, second] = await startMasters(fleet, 2, {
    store_url,
    auto_accept: false,
    gather_job_timeout: 3,
    sharedsecret: 'open sesame',
    external_auth: { sharedsecret: { ann: ['test.ping'] } },
    presence_events: true,
    reactor: [
      { 'shop/built': ['salt://react.sls'] },
      { 'salt/presence/change': ['salt://count.sls'] },
      { key: ['salt://rotated.sls'] },
    ],
    schedule: {
      tick: { function: 'test.get_opts', hours: 1000 },
      boot: { function: 'jobs.active', cron: '0 0 29 2 *', run_on_start: true },
    },
  });
  web1 = await fleet.minion(first, 'web1', { mine_functions: { 'test.echo': ['mined'] } }).start();
  web2 = await fleet.minion(second, 'web2', { grains: { role: 'shop' } }).start();
});
afterAll(() => fleet.close());

test('keys that wait at one master are accepted at the other, by salt-key or the wheel', async () => {
  await expect.poll(() => first.json('salt-key', '-l', 'pre')).toEqual({ minions_pre: ['web1', 'web2'] });
  expect((await second.run('salt-key', '-y', '-a', 'web1')).status).toBe(0);
  expect(await first.json('salt-run', 'salt.cmd', 'saltutil.wheel', 'key.accept', 'web2')).toMatchObject({
    return: { minions: ['web2'] },
  });
  await first.untilAnswering('web1', 'web2');
  expect(existsSync(join(first.root, 'pki/minions/web1'))).toBe(false);
});

test('grains, pillar, the mine and presence are shared', async () => {
  expect(await first.json('salt', '-C', 'G@role:shop and I@name:web2', 'test.ping')).toEqual({ web2: true });
  await expect
    .poll(() => first.json('salt', 'web2', 'mine.get', '*', 'test.echo'))
    .toEqual({ web2: { web1: 'mined' } });
  for (const master of [first, second])
    expect(await master.json('salt-run', 'manage.present')).toEqual(['web1', 'web2']);
});

test('a token from one master works at the other', async () => {
  const env = { ...process.env, HOME: fleet.dir };
  const login = ['-a', 'sharedsecret', '--username=ann', '--password=open sesame', '-T'];
  expect((await first.launch('salt', [...login, 'web2', 'test.ping'], { env }).done).status).toBe(0);
  const again = await second.launch('salt', ['-a', 'sharedsecret', 'web1', 'test.ping'], { env }).done;
  expect(again).toMatchObject({ status: 0, stdout: expect.stringContaining('True') });
});

test('a job of any size, its probes and its live output cross between masters', async () => {
  const text = 'é'.repeat(50_000);
  expect(await first.json('salt', 'web2', 'test.echo', text)).toEqual({ web2: text });
  const go = join(fleet.dir, 'go');
  const command = `echo ear''ly; until [ -e ${go} ]; do sleep 0.1; done; sleep 4`;
  const live = first.launch('salt', ['--live', '-t', '0.5', 'web2', 'cmd.run', command]);
  await expect.poll(() => live.seen.stdout + live.seen.stderr).toContain('early');
  writeFileSync(go, '');
  expect((await live.done).status).toBe(0);
});

test('a reaction, a scheduled job and a change of presence each fire once', async () => {
  const before = (await jobsOf('test.echo')).length;
  for (const minion of [web1, web2]) await minion.run('salt-call', 'event.send', 'shop/built');
  await expect.poll(() => jobsOf('test.echo')).toHaveLength(before + 2);
  // By the end of this both masters have long dealt with the events.
  await second.untilAnswering('web1', 'web2');
  expect(await jobsOf('test.echo')).toHaveLength(before + 2);
  expect(await jobsOf('runner.test.get_opts')).toHaveLength(1);
  expect(await jobsOf('runner.jobs.active')).toHaveLength(1);
  const lasting = "SELECT FROM saltpan.claims WHERE key LIKE 'schedule/%' AND expires > now() + interval '1000 hours'";
  expect(await query(store_url, lasting)).toHaveLength(1);
  const changes = await first.json('salt-run', 'jobs.list_jobs', 'search_function=runner.test.arg');
  expect(JSON.stringify(changes).match(/web\d/g)?.sort()).toEqual(['web1', 'web2']);
});

test("the URL's password is in no template, result, log or message", async () => {
  const wrong = await fleet.master({ store_url: 'postgresql://salt:12/w0rd@127.0.0.1/salt' }, { name: 'wrong' });
  const shown = await Promise.all([
    first.run('salt', 'web1', 'pillar.items'),
    first.run('salt-run', 'test.get_opts'),
    first.run('salt', '--config-dump'),
    wrong.run('salt-master'),
  ]);
  const texts = shown.map(({ stdout, stderr }) => stdout + stderr);
  expect(texts.map((text) => /pki_dir|percent-encoded/.test(text))).toEqual([true, true, true, true]);
  writeFileSync(join(wrong.configDir, 'master'), `store_url: "${store_url}\n`);
  const { stderr } = await wrong.run('salt-master');
  expect(stderr).toContain('store_url: "postgresql://***');
  expect(texts.join() + stderr + first.logs()).not.toContain('w0rd');
});

test('a master with another key pair is refused', async () => {
  const stranger = await fleet.master({ store_url }, { name: 'stranger' });
  const { status, stderr } = await stranger.run('salt-master');
  expect([status, stderr]).toEqual([1, expect.stringContaining('belongs to masters with another key pair')]);
});

test("another master's minion that leaves is reported, and gets its waiting jobs at either", async () => {
  await web2.kill('SIGTERM');
  const absent = await first.run('salt', 'web2', 'test.ping');
  expect(absent.stdout).toMatch(/\[Not connected\]\s+.*last seen/i);
  const file = join(fleet.dir, 'order');
  for (const [index, master] of [second, first].entries()) {
    await master.run('salt', '--async', '--deliver-within=1h', 'web2', 'cmd.run', `echo ${index} >> ${file}`);
  }
  web2.configure({ master: first.config.interface });
  await web2.start();
  await expect.poll(() => existsSync(file) && readFileSync(file, 'utf8')).toBe('0\n1\n');
  expect(await second.json('salt', '--deliver-within=1h', 'web2', 'test.ping')).toEqual({ web2: true });
});

test('a kept job that no master was told of still reaches its minion', async () => {
  await web2.kill('SIGTERM');
  const file = join(fleet.dir, 'reminded');
  await second.run('salt', '--async', '--deliver-within=1h', 'web2', 'cmd.run', `touch ${file}`);
  // Its place in line is held back until the minion has connected, and found nothing.
  await query(store_url, 'CREATE TABLE held AS TABLE saltpan.waiting; DELETE FROM saltpan.waiting');
  await web2.start();
  await second.untilAnswering('web2');
  expect(existsSync(file)).toBe(false);
  await query(store_url, 'INSERT INTO saltpan.waiting TABLE held');
  await expect.poll(() => existsSync(file)).toBe(true);
});

test('a key that is deleted at one master is cut off at the other', async () => {
  await second.run('salt-key', '-y', '-d', 'web2');
  await until(async () =>
    (await first.run('salt', '-L', 'web1,web2', 'test.ping')).stdout.includes('Key not accepted'),
  );
  await expect.poll(() => second.json('salt-key', '-l', 'pre')).toEqual({ minions_pre: ['web2'] });
  expect(await query(store_url, 'SELECT id FROM saltpan.minion_data')).toEqual([['web1']]);
  await expect.poll(() => jobsOf('runner.test.raw_arg')).not.toHaveLength(0);
  await second.untilAnswering('web1');
  expect(await jobsOf('runner.test.raw_arg')).toHaveLength(1);
});

test("a dead master's minions stop counting as connected", async () => {
  expect(await second.json('salt-run', 'manage.present')).toEqual(['web1']);
  await first.kill();
  await expect.poll(() => second.json('salt-run', 'manage.present'), { interval: 1000 }).toEqual([]);
});
