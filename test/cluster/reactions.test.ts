import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Members } from '../../src/store/postgres/members.js';
import { openDatabase } from '../../src/store/postgres/open.js';
import { Reactions } from '../../src/store/postgres/reactions.js';
import { Fleet, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { failingOver, startMasters } from './masters.js';
import { query, usePostgres } from './postgres.js';

const server = usePostgres();

/** Two masters and a minion. The reactor file notes which master renders it, and waits for the test if `held`. */
async function reacting(reactions: string, held: boolean) {
  const [fleet, store_url] = [Fleet.forTest(), await server.database()];
  const lines = (name: string) =>
    existsSync(join(fleet.dir, name)) ? readFileSync(join(fleet.dir, name), 'utf8').trim().split('\n') : [];
  const release = () => writeFileSync(join(fleet.dir, 'go'), '');
  const wait = `'cd ${fleet.dir}; echo ' ~ opts.interface ~ ' >> rendered; while [ -e rendered -a ! -e go ]; do sleep 0.1; done'`;
  const note = `note: {local.cmd.run: [tgt: web1, arg: ['echo ran >> ${fleet.dir}/ran']]}`;
  writeTree(fleet.states, { 'react.sls': `{% do salt['cmd.shell'](${wait}) %}\n${note}\n${reactions}` });
  if (!held) release();
  const masters = await startMasters(fleet, 2, { store_url, reactor: [{ 'shop/built': 'salt://react.sls' }] });
  await fleet.minion(masters[0], 'web1', failingOver(...masters)).start();
  await masters[1].untilAnswering('web1');
  await masters[0].run('salt-run', 'event.send', 'shop/built');
  const address = await until(() => lines('rendered')[0]);
  const [owner, other] = masters[0].config.interface === address ? masters : [...masters].reverse();
  const count = async (from: string) => (await query(store_url, `SELECT FROM saltpan.${from}`)).length;
  return { store_url, owner, other, lines, release, count };
}

test.each(['SIGKILL', 'SIGTERM'] as const)(
  'a reaction whose master gets %s as it renders runs once',
  async (signal) => {
    const { owner, other, lines, release, count } = await reacting('', true);
    await owner.kill(signal);
    await expect.poll(() => lines('rendered')).toHaveLength(2);
    await other.untilAnswering('web1');
    release();
    await expect.poll(() => lines('ran')).toEqual(['ran']);
    await expect.poll(() => count('reactions')).toBe(0);
    expect(await count("jobs WHERE username = 'Reactor'")).toBe(1);
    expect(other.logs()).toContain('Took over the reactions to 1 events');
  },
);

test('a frozen master that wakes up after its reaction was taken over starts nothing', async () => {
  const { owner, other, lines, release, count } = await reacting('nap: {runner.test.sleep: [s_time: 0]}', true);
  owner.process.kill('SIGSTOP');
  await expect.poll(() => lines('rendered')).toHaveLength(2);
  release();
  await expect.poll(() => count('reactions')).toBe(0);
  owner.process.kill('SIGCONT');
  await other.untilAnswering('web1');
  await owner.run('salt-run', 'event.send', 'shop/built');
  await expect.poll(() => lines('rendered')).toHaveLength(3);
  await expect.poll(() => count('reactions')).toBe(0);
  expect(await count("jobs WHERE username = 'Reactor'")).toBe(4);
});

test('a master that takes over repeats neither a job that was sent nor a runner that was begun', async () => {
  const { store_url, owner, other, lines, count } = await reacting('nap: {runner.test.sleep: [s_time: 600]}', false);
  await expect.poll(() => count("jobs WHERE username = 'Reactor'")).toBe(2);
  await expect.poll(() => lines('ran')).toEqual(['ran']);
  // The master might have died after it sent the job, and before it marked that.
  await query(store_url, "UPDATE saltpan.reactions SET done = '{1}'; DELETE FROM saltpan.returns");
  await owner.kill();
  await expect.poll(() => count('reactions')).toBe(0);
  await other.untilAnswering('web1');
  expect([await count("jobs WHERE username = 'Reactor'"), lines('ran'), lines('rendered').length]).toEqual([
    2,
    ['ran'],
    1,
  ]);
});

test('a reaction passes to one master, only from a dead one, and the first can then change nothing', async () => {
  const url = await server.database();
  const db = await openDatabase(url);
  onTestFinished(() => db.close());
  const members = new Members(db);
  const [first, second, third] = [members.instance, 'second', 'third'].map((name) => new Reactions(db, name));
  const reaction = { entry: 'entry', event: Buffer.from('event') };
  await members.beat();
  const won = [
    first.take('a', 'key', reaction),
    second.take('b', 'key', reaction),
    first.take('twin', 'key', reaction),
  ];
  expect(await Promise.all(won)).toEqual([true, false, true]);
  await Promise.all([first.savePlan('a', Buffer.from('plan')), first.markDone('a', 1)]);
  expect([await second.abandoned(['entry'], [], 10), await second.takeOver('a', 'b')]).toEqual([[], undefined]);

  await members.leave();
  expect(await second.abandoned(['entry'], [], 10)).toEqual(['a', 'twin']);
  expect([
    await second.abandoned(['other'], [], 10),
    await second.abandoned(['entry'], [members.instance], 10),
  ]).toEqual([[], []]);
  const taken = { ...reaction, plan: Buffer.from('plan'), done: [1] };
  const races = [second.takeOver('a', 'b'), third.takeOver('a', 'c'), second.takeOver('a', 'b')];
  expect(await Promise.all(races)).toEqual([taken, undefined, taken]);
  const late = [first.markDone('a', 0), first.savePlan('a', Buffer.of()), first.take('a', 'key', reaction)];
  expect(await Promise.all(late)).toEqual([false, false, false]);

  await query(url, "UPDATE saltpan.reactions SET taken = now() - interval '2 hours' WHERE id = 'twin'");
  expect([await second.abandoned(['entry'], [], 10), await second.prune()]).toEqual([[], 1]);
});

test('masters that reload a first reactor react once, and each hears of the other', async () => {
  const [fleet, store_url] = [Fleet.forTest(), await server.database()];
  writeTree(fleet.states, { 'react.sls': 'nap: {runner.test.sleep: [s_time: 0]}' });
  const masters = await startMasters(fleet, 2, { store_url });
  const reactions = async () => (await query(store_url, "SELECT FROM saltpan.jobs WHERE username = 'Reactor'")).length;
  for (const [done, master] of masters.entries()) {
    master.configure({ reactor: [{ 'saltpan/master/reload': 'salt://react.sls' }] });
    master.process.kill('SIGHUP');
    await expect.poll(reactions).toBe(done + 1);
  }
  masters[0].configure({ reactor: [] });
  masters[0].process.kill('SIGHUP');
  await expect.poll(reactions).toBe(3);
  await expect.poll(async () => (await query(store_url, 'SELECT FROM saltpan.reactions')).length).toBe(0);
  expect(await reactions()).toBe(3);
  expect(masters[1].logs()).not.toContain('store_url');
});
