import { expect, test } from 'vitest';
import { Fleet, TRANSPORTS, until } from '../support/fleet.js';
import { startMasters } from './masters.js';
import { usePostgres } from './postgres.js';

const server = usePostgres();

test.each(TRANSPORTS)(
  'on %s, every master names clones on two masters, and not a minion of both',
  async (transport) => {
    const fleet = Fleet.forTest();
    const masters = await startMasters(fleet, 2, { store_url: await server.database(), transport });
    const both = { master: masters.map(({ config }) => config.interface) };
    const [minion] = await Promise.all([
      fleet.minion(masters[0], 'web1').start(),
      fleet.minion(masters[0], 'web2', both).start(),
    ]);
    await masters[1].untilAnswering('web1', 'web2');
    await fleet.cloneOf(minion, masters[1]).start();
    for (const master of masters) {
      await until(async () => (await master.run('salt', 'web*', 'test.ping')).stderr.includes("'web1' is cloned"));
    }
    expect(masters.map((master) => master.logs()).join()).not.toContain("'web2' is cloned");
    expect(JSON.stringify(await masters[0].json('salt-run', 'jobs.list_jobs'))).not.toContain('random_hash');
  },
);
