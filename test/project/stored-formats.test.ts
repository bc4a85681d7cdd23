import { cpSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Database from 'libsql';
import { expect, test } from 'vitest';
import { Fleet } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const STORED = fileURLToPath(new URL('../fixtures/stored/1', import.meta.url));
const JOBS = {
  finished: '20261225101908993000',
  waiting: '20261225101912887000',
  unsent: '20261225101913170000',
  cutShort: '20261225101913814000',
};

test('the store, the journal and the outbox of version 1 open whole', async () => {
  const fleet = Fleet.forTest();
  writeTree(fleet.dir, { passwords: 'ann:another\n' });
  const master = await fleet.master({
    keep_jobs_seconds: 0,
    token_file: join(STORED, 'token'),
    external_auth: { file: { '^filename': join(fleet.dir, 'passwords'), ann: ['test.*'] } },
  });
  const minion = fleet.minion(master, 'web1');
  mkdirSync(join(master.root, 'cache'));
  const store = new Database(join(master.root, 'cache/saltpan.db'));
  store.exec(readFileSync(join(STORED, 'saltpan.sql'), 'utf8'));
  store.close();
  cpSync(join(STORED, 'saltpan-jobs'), join(minion.root, 'cache/saltpan-jobs'), { recursive: true });
  cpSync(join(STORED, 'minions'), join(master.root, 'pki/minions'), { recursive: true });
  const runner = (...args) => master.json('salt-run', ...args);

  await master.start();
  expect(Object.keys(await runner('jobs.list_jobs'))).toHaveLength(6);
  expect((await master.run('salt-run', '--out=raw', 'jobs.lookup_jid', JOBS.finished)).stdout).toContain(
    "'args': [1.0, 'größe', {80: 'http'}]",
  );
  expect(await runner('jobs.list_waiting')).toMatchObject({ [JOBS.waiting]: { Waiting: ['web2'] } });
  expect(await runner('cache.grains', 'web2')).toEqual({ web2: { id: 'web2', os: 'Debian' } });
  expect(await runner('cache.pillar', 'web2')).toEqual({ web2: { app: { port: 8080, ratio: 1, 80: 'http' } } });
  expect(await runner('mine.get', 'web1', 'test.echo')).toEqual({ web1: 'hello' });
  expect(await runner('join.list')).toEqual({});

  // No private key is kept with the fixture, so the minion makes a new one.
  await master.run('salt-key', '-y', '-d', 'web1');
  await minion.start();
  await expect.poll(() => runner('jobs.lookup_jid', JOBS.unsent)).toEqual({ web1: 'unsent' });
  await expect
    .poll(() => runner('jobs.lookup_jid', JOBS.cutShort))
    .toEqual({ web1: expect.stringContaining('The job was interrupted') });

  await master.untilAnswering('web1');
  expect(await master.json('salt', '-a', 'file', 'web1', 'test.echo', 'again')).toEqual({ web1: 'again' });
  expect(Object.values(await runner('jobs.last_run', 'function=test.echo'))).toMatchObject([{ User: 'ann' }]);
});
