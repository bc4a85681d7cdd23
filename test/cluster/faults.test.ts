import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, TRANSPORTS, until } from '../support/fleet.js';
import { failingOver, startMasters } from './masters.js';
import { query, usePostgres } from './postgres.js';

const server = usePostgres();

test.each(TRANSPORTS)(
  'on %s, three masters lose one of themselves and then PostgreSQL, but no result',
  async (transport) => {
    const [fleet, store_url] = [Fleet.forTest(), await server.database()];
    const [first, second, third] = await startMasters(fleet, 3, { store_url, transport, gather_job_timeout: 4 });
    const lists = { web1: [first, second], web2: [first, third], web3: [second, third], web4: [third, second] };
    const ids = Object.keys(lists);
    const minions = Object.entries(lists).map(([id, list]) => fleet.minion(first, id, failingOver(...list)));
    await Promise.all(minions.map((minion) => minion.start()));
    await third.untilAnswering(...ids);
    const everyone = (value: unknown) => Object.fromEntries(ids.map((id) => [id, value]));
    const lines = (name: string) =>
      existsSync(join(fleet.dir, name)) ? readFileSync(join(fleet.dir, name), 'utf8') : '';
    /** A command that notes its start, and ends once the test lets it. */
    const held = (name: string) =>
      `cd ${fleet.dir}; echo >> ${name}; until [ -e ${name}.go ]; do sleep 0.1; done; echo ${name}`;
    const release = (name: string) => writeFileSync(join(fleet.dir, `${name}.go`), '');
    const stored = () =>
      query(store_url, "SELECT count(*)::int FROM saltpan.returns JOIN saltpan.jobs USING (jid) WHERE fun = 'cmd.run'");
    const jidIn = ({ stdout }: { stdout: string }) => /\d{20}/.exec(stdout)?.[0] ?? '';

    // One job comes from the master that dies, and one from a master that goes on following it.
    const events = second.launch('salt-run', ['state.event', 'salt/job/*/ret/*']);
    await until(async () => (await first.run('salt', 'web1', 'test.ping')) && events.seen.stdout.includes('/ret/web1'));
    const orphan = jidIn(await first.run('salt', '--async', '*', 'cmd.run', held('orphan')));
    const followed = third.json('salt', '*', 'cmd.run', held('followed'));
    await expect.poll(() => lines('orphan') + lines('followed')).toHaveLength(8);
    await first.kill();
    for (const name of ['orphan', 'followed']) release(name);
    expect(await followed).toEqual(everyone('followed'));
    await expect.poll(stored).toEqual([[8]]);
    expect(await second.json('salt-run', 'jobs.lookup_jid', orphan)).toEqual(everyone('orphan'));
    await expect.poll(() => events.seen.stdout.split(`salt/job/${orphan}/ret/`).length - 1).toBe(4);
    events.child.kill();

    const stranded = jidIn(await second.run('salt', '--async', '*', 'cmd.run', held('stranded')));
    const waiting = third.run('salt', '-t', '1', '*', 'cmd.run', held('waiting'));
    await expect.poll(() => lines('stranded') + lines('waiting')).toHaveLength(8);
    await server.stop();
    for (const name of ['stranded', 'waiting']) release(name);
    const refused = [second.run('salt', '*', 'test.ping'), third.run('salt-key', '-L'), waiting];
    for (const { status, stderr } of await Promise.all(refused)) {
      expect([status, stderr]).toEqual([1, expect.stringMatching(/cannot (read|write) its store \(PostgreSQL at 127/)]);
    }
    expect((await waiting).stderr).toMatch(/jobs.lookup_jid \d{20}/);
    await expect.poll(() => second.logs()).toContain("A return from 'web3' was not stored");
    await server.start();
    await expect.poll(stored).toEqual([[16]]);
    expect(await third.json('salt-run', 'jobs.lookup_jid', stranded)).toEqual(everyone('stranded'));
    expect(await second.json('salt', '*', 'test.ping')).toEqual(everyone(true));
    expect(['orphan', 'followed', 'stranded', 'waiting'].map((name) => lines(name).length)).toEqual([4, 4, 4, 4]);
    expect(second.logs() + third.logs()).not.toMatch(/w0rd|background task|bug/);
  },
);

test('a master that was frozen delivers the job that waits, and none whose time has passed', async () => {
  const [fleet, store_url] = [Fleet.forTest(), await server.database()];
  const [first, second] = await startMasters(fleet, 2, { store_url, gather_job_timeout: 1 });
  await fleet.minion(second, 'web1').start();
  await first.untilAnswering('web1');
  const note = (...flags: string[]) =>
    first.run('salt', ...flags, 'web1', 'cmd.run', `echo ${flags[0].slice(0, 3)} >> ${join(fleet.dir, 'ran')}`);
  second.process?.kill('SIGSTOP');
  await note('--deliver-within=1h', '--async');
  await until(async () => (await note('-t', '1')).stdout.includes('[Not connected]'));
  second.process?.kill('SIGCONT');
  await first.untilAnswering('web1');
  await expect.poll(() => readFileSync(join(fleet.dir, 'ran'), 'utf8')).toBe('--d\n');
});

test('a master that was frozen while a key was replaced leaves the new minion its data and waiting jobs', async () => {
  const [fleet, store_url] = [Fleet.forTest(), await server.database()];
  const [first, second] = await startMasters(fleet, 2, { store_url, log_level: 'info' });
  const old = await fleet.minion(second, 'web1').start();
  await first.untilAnswering('web1');
  await old.kill();
  second.process?.kill('SIGSTOP');
  await first.run('salt-key', '-y', '-d', 'web1');
  const successor = await fleet.minion(first, 'successor', { id: 'web1', grains: { age: 'new' } }).start();
  await first.untilAnswering('web1');
  await successor.kill('SIGTERM');
  const ran = join(fleet.dir, 'ran');
  await first.run('salt', '--async', '--deliver-within=1h', 'web1', 'cmd.run', `touch ${ran}`);
  second.process?.kill('SIGCONT');
  await expect.poll(() => second.logs()).toContain('The key of web1 is no longer accepted');
  expect(await second.json('salt-run', 'cache.grains', 'web1')).toMatchObject({ web1: { age: 'new' } });
  await successor.start();
  await expect.poll(() => existsSync(ran)).toBe(true);
});

test('a scheduled job that outlasts its interval does not start again on another master, until its own dies', async () => {
  const [fleet, store_url] = [Fleet.forTest(), await server.database()];
  const schedule = { slow: { function: 'test.sleep', args: [1000], seconds: 1 } };
  const masters = await startMasters(fleet, 2, { store_url, schedule, log_level: 'info' });
  const runs = () => query(store_url, "SELECT FROM saltpan.jobs WHERE fun = 'runner.test.sleep'");
  const idle = await until(() => masters.find((master) => master.logs().split('another master is still').length > 3));
  await expect.poll(runs).toHaveLength(1);
  await masters.find((master) => master !== idle)?.kill();
  await expect.poll(runs).toHaveLength(2);
});

test('a master that has not yet heard of a result does not hand that job over again', async () => {
  const [fleet, store_url] = [Fleet.forTest(), await server.database()];
  const { master, minions } = await fleet.running(['web1'], { store_url });
  const start = async (command: string) =>
    /\d{20}/.exec((await master.run('salt', '--async', '-t', '600', 'web1', 'cmd.run', command)).stdout)?.[0] ?? '';
  minions[0].process?.kill('SIGSTOP');
  const [returned, owed] = [await start('echo returned'), await start('echo owed')];
  await minions[0].kill();
  await query(store_url, `INSERT INTO saltpan.returns VALUES ('${returned}', 'web1', 0, false, '\\x80')`);
  await minions[0].start();
  await expect.poll(() => master.json('salt-run', 'jobs.lookup_jid', owed)).toEqual({ web1: 'owed' });
  expect(readFileSync(join(minions[0].root, 'cache/saltpan-jobs/journal'), 'utf8')).not.toContain(returned);
});
