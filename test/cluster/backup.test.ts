import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet } from '../support/fleet.js';
import { query, usePostgres } from './postgres.js';

const server = usePostgres();

const jidIn = ({ stdout }: { stdout: string }) => /\d{20}/.exec(stdout)?.[0] ?? '';

test("a cluster's backup holds its database, and restores into an empty or a used one", async () => {
  const fleet = Fleet.forTest();
  const [url, empty, file] = [await server.database(), await server.database(), join(fleet.dir, 'backup.tgz')];
  const { master, minions } = await fleet.running(['web1'], { store_url: url });
  const text = 'naïve "text"\u2028 \\ ,]';
  const echoed = jidIn(await master.run('salt', '-v', 'web1', 'test.echo', `text='${text}'`));
  await minions[0].kill('SIGTERM');
  const kept = jidIn(await master.run('salt', '--async', '--deliver-within=1h', 'web1', 'test.echo', 'kept'));
  await query(url, "INSERT INTO saltpan.mine SELECT 'web1', U&'f\\2028' || n, '\\x80' FROM generate_series(1, 450) n");
  await master.run('salt-run', 'join.create', 'db*');
  await master.run('salt-run', 'master_key.rotate');
  const contents = async (from: string) => {
    const tables = ['jobs', 'returns', 'waiting', 'keys', 'key_pair', 'join_tokens', 'mine', 'minion_data', 'usage'];
    return Promise.all(tables.map((name) => query(from, `SELECT t::text FROM saltpan.${name} t ORDER BY 1`)));
  };
  expect(await master.run('saltpan', 'backup', file)).toMatchObject({ status: 0, stderr: '' });
  expect(String(execFileSync('tar', ['-xOf', file, 'postgres.jsonl']))).not.toContain('\u2028');
  const saved = await contents(url);
  expect((await master.run('saltpan', 'restore', '--force', file)).stderr).toContain('Masters are using the store');
  await master.run('salt-key', '-y', '-d', 'web1');
  await master.kill('SIGTERM');

  expect((await master.run('saltpan', 'restore', file)).stderr).toContain('--keep-store');
  const { stdout } = await master.run('saltpan', 'restore', '--force', file);
  expect(await contents(url)).toEqual(saved);
  expect(await query(url, `TABLE ${/kept in (\w+)/.exec(stdout)?.[1]}.keys`)).toEqual([]);

  rmSync(join(master.root, 'pki'), { recursive: true });
  master.configure({ store_url: empty, auto_accept: false });
  expect(await master.run('saltpan', 'restore', '--keep-config', file)).toMatchObject({ status: 0 });
  expect(await contents(empty)).toEqual(saved);
  await master.start();
  await minions[0].start();
  await expect.poll(() => master.json('salt-run', 'jobs.lookup_jid', kept)).toEqual({ web1: 'kept' });
  expect(await master.json('salt-run', 'jobs.lookup_jid', echoed)).toEqual({ web1: text });
  expect(await master.run('saltpan', 'restore', '--keep-config', '--keep-store', file)).toMatchObject({ status: 0 });
});
