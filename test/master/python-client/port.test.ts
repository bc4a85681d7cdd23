import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { decodeMultiStream, encode } from '@msgpack/msgpack';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Fleet, type Node, OUR_TOOLS, until } from '../../support/fleet.js';

const USER = userInfo().username;
const JOB = { cmd: 'publish', tgt: 'web1', tgt_type: 'glob', fun: 'test.ping', arg: [], ret: '', jid: '', user: USER };
const LOGIN = { eauth: 'sharedsecret', username: 'ci', password: 'sesame' };

function clientFile(master: Node, name: string) {
  return join(master.root, 'cache/python-client', name);
}

function settingOf(master: Node, name: string) {
  return new RegExp(`^${name}: (.+)$`, 'm').exec(readFileSync(clientFile(master, 'master'), 'utf8'))?.[1] ?? '';
}

function portOf(master: Node) {
  return Number(settingOf(master, 'ret_port'));
}

function keyFile(master: Node) {
  return join(settingOf(master, 'cachedir'), `.${USER}_key`);
}

function keyOf(master: Node) {
  return readFileSync(keyFile(master), 'utf8');
}

/** Salt's client publishes only while this file exists. */
function markerOf(master: Node) {
  return join(settingOf(master, 'sock_dir'), 'publish_pull.ipc');
}

/** Sends a request as Salt's clients do on tcp. */
async function ask(port: number, load: object) {
  const socket = connect(port, '127.0.0.1');
  socket.write(encode({ head: { mid: 1 }, body: { enc: 'clear', load } }));
  for await (const frame of decodeMultiStream(socket)) return JSON.parse(JSON.stringify(frame)).body;
}

describe('with python_client', () => {
  const fleet = new Fleet();
  let master: Node;
  const send = (load: object) => ask(portOf(master), load);
  const userOf = async (load: object) =>
    (await master.json('salt-run', 'jobs.list_job', (await send(load)).load.jid)).User;
  beforeAll(async () => {
    ({ master } = await fleet.running(['web1'], {
      python_client: true,
      transport: 'tcp',
      sharedsecret: 'sesame',
      external_auth: { sharedsecret: { ci: ['test.ping', { '@wheel': ['key.list_all'] }] } },
      publisher_acl_blacklist: { modules: ['test.sleep'] },
    }));
  });
  afterAll(() => fleet.close());

  test('a job needs the key or a login, and is recorded under the name that was proved', async () => {
    const key = keyOf(master);
    expect(statSync(keyFile(master)).mode & 0o777).toBe(0o400);
    expect(await userOf({ ...JOB, key, user: 'ann' })).toBe(USER);
    expect(await userOf({ ...JOB, key, user: 'sudo_ann' })).toBe('sudo_ann');
    expect(await userOf({ ...JOB, key, kwargs: LOGIN })).toBe('ci');
    for (const wrong of [{}, { key: '' }, { key: key.slice(1) }]) expect(await send({ ...JOB, ...wrong })).toBe('');
  });

  test.each([
    [{ fun: 'test.version', kwargs: LOGIN }, 'AuthorizationError', "does not let 'ci' run test.version"],
    [{ kwargs: { ...LOGIN, module_executors: ['sudo'] } }, 'AuthorizationError', "only the master's administrator"],
    [{ kwargs: { ...LOGIN, password: 'wrong' } }, 'AuthenticationError', 'Authentication failure'],
    [{ kwargs: { token: 'none' } }, 'AuthenticationError', 'unknown, expired or revoked'],
    [{ fun: 'test.sleep' }, 'AuthorizationError', 'publisher_acl_blacklist'],
    [{ cmd: 'runner', fun: 'manage.up', ...LOGIN }, 'AuthorizationError', 'the runner function manage.up'],
    [{ cmd: 'wheel', fun: 'key.delete', ...LOGIN }, 'AuthorizationError', 'the wheel function key.delete'],
    [{ fun: 7 }, 'SaltInvocationError', 'fun'],
    ...['_auth', 'ping', '_pillar', 'constructor'].map((cmd): [object, string, string] => [
      { cmd },
      'SaltInvocationError',
      'takes only publish, runner, wheel, mk_token, get_token',
    ]),
  ])('%j is refused, even beside the key', async (fields, name, cause) => {
    const reply = await send({ ...JOB, key: keyOf(master), ...fields });
    expect(reply).toEqual({ error: { name, message: expect.stringContaining(cause) } });
  });

  test('no password, token or key is stored or logged', async () => {
    const { token } = await send({ cmd: 'mk_token', ...LOGIN });
    const { jid } = (await send({ ...JOB, key: keyOf(master), kwargs: { ...LOGIN, token } })).load;
    const { data } = await send({ cmd: 'wheel', fun: 'key.list_all', key: keyOf(master), ...LOGIN });
    expect(data).toMatchObject({ user: 'ci', success: true, return: { minions: ['web1'] } });
    const records = await Promise.all([jid, data.jid].map((id) => master.json('salt-run', 'jobs.list_job', id)));
    for (const secret of ['sesame', token, keyOf(master)])
      expect(JSON.stringify(records) + master.logs()).not.toContain(secret);
  });

  test("the minions' port takes no job, and this one is only on 127.0.0.1", async () => {
    const reply = await ask(Number(master.config.ret_port), { ...JOB, fun: 'test.echo', key: keyOf(master) });
    expect(JSON.stringify(reply)).not.toContain('jid');
    expect(await master.json('salt-run', 'jobs.list_jobs', 'search_function=test.echo')).toEqual({});
    await expect(once(connect(portOf(master), '127.0.0.2'), 'connect')).rejects.toThrow('ECONNREFUSED');
  });

  test("our own commands work in a script's environment", async () => {
    const config = clientFile(master, 'master');
    const env = { ...process.env, SALT_MASTER_CONFIG: config, SALT_CLIENT_CONFIG: config };
    for (const more of [{}, { SALT_CONFIG_DIR: clientFile(master, '') }]) {
      const { stdout, stderr } = await promisify(execFile)(
        join(OUR_TOOLS, 'salt'),
        ['--out=txt', 'web1', 'test.ping'],
        { env: { ...env, ...more } },
      );
      expect([stdout, stderr]).toEqual(['web1: True\n', '']);
    }
  });

  test('removed files come back, and a restart keeps the port and changes the key', async () => {
    const [port, key] = [portOf(master), keyOf(master)];
    rmSync(clientFile(master, ''), { recursive: true });
    await until(() => existsSync(clientFile(master, 'master')));
    expect([portOf(master), keyOf(master)]).toEqual([port, key]);
    await master.kill('SIGTERM');
    const marker = markerOf(master);
    expect(existsSync(marker)).toBe(false);
    await master.start();
    await until(() => existsSync(marker));
    expect(await ask(port, { ...JOB, key })).toBe('');
  });

  test('when another program has taken the port, the earlier config leads to no key and sends nothing', async () => {
    const [port, ...earlier] = [portOf(master), keyFile(master), markerOf(master)] as const;
    await master.kill('SIGKILL');
    const other = createServer().listen(port, '127.0.0.1');
    onTestFinished(() => void other.close());
    await once(other, 'listening');
    await master.start();
    await until(() => portOf(master) !== port && existsSync(markerOf(master)));
    expect(earlier.filter((path) => existsSync(path))).toEqual([]);
    expect(await userOf({ ...JOB, key: keyOf(master) })).toBe(USER);
    expect(master.logs()).toContain(`Port ${port} is taken`);
  });
});

test('the log says why a request that is too large got no answer', async () => {
  const master = await (await Fleet.forTest().master({ python_client: true })).start();
  await until(() => existsSync(clientFile(master, 'master')));
  await ask(portOf(master), { ...JOB, arg: ['x'.repeat(9 << 20)] }).catch(() => {});
  await until(() => master.logs().includes('is over 8 MiB'));
});

test('nothing is opened by default, and a python_client_port that is taken stops the master', async () => {
  const fleet = Fleet.forTest();
  const master = await (await fleet.master()).start();
  await master.run('salt-run', 'manage.up');
  for (const folder of ['cache', 'sock']) expect(existsSync(join(master.root, folder, 'python-client'))).toBe(false);
  const port = master.config.ret_port;
  const second = await fleet.master({ python_client: true, python_client_port: port }, { name: 'second' });
  const { status, stderr } = await second.run('salt-master');
  expect([status === 0, stderr]).toEqual([
    false,
    expect.stringContaining(`python_client_port: Port ${port} is already in use.`),
  ]);
});
