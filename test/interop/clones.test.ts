import { expect, test } from 'vitest';
import { Fleet, saltTools, TRANSPORTS, until } from '../support/fleet.js';

test.each(TRANSPORTS)("on %s, a clone of Salt's own minion is named, and its restart is not", async (transport) => {
  const fleet = Fleet.forTest();
  const master = await (await fleet.master({ transport })).start();
  const minion = await fleet.minion(master, 'stock', {}, { tools: saltTools() }).start();
  await master.untilAnswering('stock');
  await minion.kill();
  await minion.start();
  await master.untilAnswering('stock');
  await master.untilAnswering('stock');
  expect(master.logs()).not.toContain('cloned');

  await fleet.cloneOf(minion, master).start();
  await until(() => master.logs().includes("Minion 'stock' is cloned: 2 machines"));
  expect((await master.run('salt', '-t', '30', 'stock', 'test.ping')).stderr).toMatch(
    /cloned.*process \d+.* and .*process \d+/,
  );
  expect(JSON.stringify(await master.json('salt-run', 'jobs.list_jobs'))).not.toContain('random_hash');
});
