import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startRelay } from '../protocol/relay.js';
import { Fleet, TRANSPORTS, until } from '../support/fleet.js';
import { startMasters } from './masters.js';
import { query, usePostgres } from './postgres.js';

const server = usePostgres();
const SIZE = 3_000_000;

test.each(TRANSPORTS)('on %s, a result in parts outlasts its master and then PostgreSQL', async (transport) => {
  const [fleet, store_url] = [Fleet.forTest(), await server.database()];
  const [first, second] = await startMasters(fleet, 2, { store_url, transport });
  const relays = await Promise.all([first, second].map(({ config }) => startRelay(config.ret_port, config.interface)));
  for (const relay of relays) onTestFinished(() => relay.close());
  const master = [first, second].map(({ config }, at) => `${config.interface}:${relays[at].port}`);
  const minion = await fleet.minion(first, 'web1', { master, master_type: 'failover' }).start();
  await second.untilAnswering('web1');

  for (const { line } of relays) Object.assign(line, { rate: 500_000, sent: 0 });
  const { stdout } = await second.run('salt', '--async', 'web1', 'cmd.run', `head -c ${SIZE} /dev/zero | tr '\\0' x`);
  const jid = /\d{20}/.exec(stdout)[0];
  await until(() => relays[0].line.sent > 500_000);
  await first.kill();
  await until(() => relays[1].line.sent > 500_000);
  await server.stop();
  relays[1].line.rate = Number.POSITIVE_INFINITY;
  await expect.poll(() => second.logs()).toContain("A return from 'web1' was not stored");
  await server.start();

  await until(() => readdirSync(join(minion.root, 'cache/saltpan-jobs/outbox')).length === 0);
  expect((await second.json('salt-run', 'jobs.lookup_jid', jid)).web1).toHaveLength(SIZE);
  expect(await query(store_url, `SELECT count(*)::int FROM saltpan.returns WHERE jid = '${jid}'`)).toEqual([[1]]);
  expect(readdirSync(join(second.root, 'cache/saltpan-returns/v1'))).toEqual([]);
  // The second master kept the parts while it could not store them.
  expect(relays[1].line.sent).toBeLessThan(2 * SIZE);
});
