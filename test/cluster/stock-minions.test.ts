import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, saltTools, TRANSPORTS } from '../support/fleet.js';
import { failingOver, startMasters } from './masters.js';
import { usePostgres } from './postgres.js';

const server = usePostgres();

test.each(TRANSPORTS)(
  "on %s, Salt's own minion serves both masters, and fails over",
  { timeout: 240_000 },
  async (transport) => {
    const fleet = Fleet.forTest({
      states: { 'greet.sls': 'greet: {test.succeed_with_changes: [name: {{ pillar.word }}]}' },
      pillar: { 'top.sls': "base: {'*': [word]}", 'word.sls': 'word: hello' },
    });
    const [first, second] = await startMasters(fleet, 2, { store_url: await server.database(), transport });
    const config = { ...failingOver(first, second), master_alive_interval: 2, retry_dns: 0, grains: { role: 'shop' } };
    await fleet.minion(first, 'stock', config, { tools: saltTools() }).start();
    await second.untilAnswering('stock');
    expect(await second.json('salt-run', 'manage.present')).toEqual(['stock']);
    const applied = await second.json('salt', '-t', '60', '-G', 'role:shop', 'state.apply', 'greet');
    expect(Object.values(applied.stock)).toMatchObject([{ name: 'hello', result: true }]);

    // It outlasts its timeout, so the master that is not its own has to ask whether it is still running.
    const ledger = join(fleet.dir, 'ledger');
    const slow = await second.json('salt', '-t', '3', 'stock', 'cmd.run', `echo slow >> ${ledger}; sleep 6; echo done`);
    expect(slow).toEqual({ stock: 'done' });
    const kept = await second.run(
      'salt',
      '-t',
      '60',
      '--deliver-within=1h',
      'stock',
      'cmd.run',
      `echo kept >> ${ledger}`,
    );
    expect(kept.status).toBe(0);

    await first.kill();
    await second.untilAnswering('stock');
    expect(await second.json('salt', '-t', '60', 'stock', 'pillar.item', 'word', 'unmask=True')).toEqual({
      stock: { word: 'hello' },
    });
    expect(readFileSync(ledger, 'utf8')).toBe('slow\nkept\n');
  },
);
