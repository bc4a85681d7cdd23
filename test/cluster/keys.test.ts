import { expect, test } from 'vitest';
import { Fleet, until } from '../support/fleet.js';
import { fingerOf, lifeOfAKey } from '../support/key-life.js';
import { startMasters } from './masters.js';
import { query, usePostgres } from './postgres.js';

const server = usePostgres();
const CONFIG = { auto_accept: false, log_level_logfile: 'info', gather_job_timeout: 0.1, transport: 'tcp' };

test('tokens, rotations and denials hold across masters, also for one that was down', {
  timeout: 240_000,
}, async () => {
  const fleet = Fleet.forTest();
  const url = await server.database();
  const [first, second, third] = await startMasters(fleet, 3, { store_url: url, ...CONFIG });
  const { token } = await first.json('salt-run', 'join.create', 'db*', 'uses=1');
  await third.kill('SIGTERM');
  await lifeOfAKey(fleet, first, second);
  await third.start();
  expect(fingerOf(third, 'master.pub')).toBe(fingerOf(first, 'master.pub'));

  // The token names the key that is now retired.
  const minions = await Promise.all(
    [second, third].map((master, n) => fleet.minion(master, `db${n}`, { join_token: token }).start()),
  );
  const loser = await until(() => minions.find((minion) => minion.logs().includes('has no uses left')));
  const [winner] = minions.filter((minion) => minion !== loser);
  const id = String(winner.config.id);
  await first.untilAnswering(id);
  expect(await first.json('salt-key', '-L')).toMatchObject({ minions: [id, 'web1'], minions_pre: [loser.config.id] });

  // The master that denies the stranger asks the real minion, which is idle and on another master.
  const stranger = await fleet.minion(first, 'stranger', { id }).start();
  await until(() => stranger.logs().includes('holds another key'));
  await stranger.kill();
  await expect.poll(() => query(url, 'SELECT id FROM saltpan.denials')).toHaveLength(1);
  expect(Object.keys(await third.json('salt-run', 'manage.denied'))).toEqual(['web1']);
});
