import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Fleet, freePort, saltTools } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const fleet = new Fleet();
const certificate = join(fleet.dir, 'tls/certs/127.0.0.1');
let port: number;

/** It verifies the certificate, and reads no settings of this machine's user. */
async function pepper(...args: string[]) {
  const login = ['-u', `https://127.0.0.1:${port}`, '-a', 'file', '--username=ann', '--password=pässword'];
  const env = { HOME: fleet.dir, LC_ALL: 'C.UTF-8', SSL_CERT_FILE: `${certificate}.crt` };
  const { stdout } = await promisify(execFile)(join(saltTools('pepper'), 'pepper'), [...login, ...args], { env });
  return JSON.parse(stdout).return;
}

beforeAll(async () => {
  port = await freePort();
  writeTree(fleet.dir, { users: 'ann:pässword\n' });
  const master = await fleet.master({
    external_auth: { file: { '^filename': join(fleet.dir, 'users'), ann: ['test.*', '@runner'] } },
    netapi_enable_clients: ['local', 'local_batch', 'runner'],
    rest_cherrypy: { host: '127.0.0.1', port, ssl_crt: `${certificate}.crt`, ssl_key: `${certificate}.key` },
  });
  await master.start();
  const ours = await fleet.minion(master, 'ours').start();
  await fleet.minion(master, 'stock', {}, { tools: saltTools() }).start();
  await ours.run('salt-call', '--local', 'tls.create_self_signed_cert', 'CN=127.0.0.1', `cacert_path=${fleet.dir}`);
  expect(await master.run('salt-api', '-d')).toMatchObject({ status: 0 });
  await master.untilAnswering('ours', 'stock');
});
afterAll(() => fleet.close());

test('pepper logs in over TLS and runs a local command', async () => {
  const echoed = { ret: 'héllo', retcode: 0 };
  expect(await pepper('*', 'test.echo', 'héllo')).toMatchObject([{ ours: echoed, stock: echoed }]);
});

test('pepper runs a batch', async () => {
  const answers = await pepper('--batch=1', '*', 'test.ping');
  expect(answers).toHaveLength(2);
  expect(Object.assign({}, ...answers)).toEqual({ ours: true, stock: true });
});

test('pepper runs a runner, in a session or with a token', async () => {
  for (const flags of [[], ['--run-uri']]) {
    expect(await pepper(...flags, '--client=runner', 'manage.up', 'tgt=s*')).toMatchObject([
      { data: { fun: 'runner.manage.up', user: 'ann', return: ['stock'], success: true } },
    ]);
  }
});

test('pepper reports a refusal', async () => {
  await expect(pepper('*', 'cmd.run', 'true')).rejects.toThrow('Authentication denied');
});
