import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connectToMaster } from '../../src/client/connect.js';
import { resumeSession } from '../../src/client/login.js';
import { dumpJson } from '../../src/value/json.js';
import { askUnchecked } from '../master/jobs/bench.js';
import { tempFolder } from '../support/folders.js';
import { toPlain } from '../support/values.js';
import { ALL_CLIENTS, credentials, openApi, SECRET } from './support.js';

const PING = { client: 'local_async', tgt: 'web1', fun: 'test.ping' };
const commandFor = (client: string) =>
  client.startsWith('local') ? { client, tgt: '*', fun: 'test.ping' } : { client, fun: 'key.list_all' };

test('every client needs valid credentials and a rule (CVE-2020-25592, CVE-2021-25281, CVE-2021-25315)', async () => {
  const { send, login, bench } = await openApi({ external_auth: { sharedsecret: { root: ['grains.items'] } } });
  const session = await login(credentials('root'));
  for (const command of ALL_CLIENTS.map(commandFor)) {
    const answers = [
      await send('/', command),
      await send('/', command, { 'X-Auth-Token': 'f00d' }),
      await send('/', command, session),
      ...(await Promise.all(
        [{}, { token: '' }, { token: null }, { token: 'f00d' }, credentials('root', SECRET, 'auto')].map((proof) =>
          send('/run', { ...command, ...proof }),
        ),
      )),
      await send('/run', { ...command, ...credentials('root', 'guess') }),
      await send('/run', { ...command, ...credentials('root') }),
    ];
    expect([command.client, ...new Set(answers.map(({ status }) => status))]).toEqual([command.client, 401]);
  }
  for (const path of ['/minions/web1x', '/jobs', '/keys', '/events']) expect((await send(path)).status).toBe(401);
  for (const path of ['/minions', '/keys', '/hook', '/logout']) expect((await send(path, PING)).status).toBe(401);
  for (const path of ['/jobs', '/keys']) expect((await send(path, undefined, session)).status).toBe(401);
  expect([bench.sent, bench.fired]).toEqual([[], []]);
});

test('clients are off until enabled, and there is no ssh client to enable (CVE-2020-16846, CVE-2021-3197)', async () => {
  const { send, login, bench } = await openApi({ netapi_enable_clients: ['ssh'] });
  const session = await login();
  for (const client of ALL_CLIENTS) {
    const { status, json } = await send('/', commandFor(client), session);
    expect([status, json.return]).toEqual([400, expect.stringContaining(`Client disabled: '${client}'`)]);
  }
  for (const path of ['/minions', '/jobs', '/keys']) expect((await send(path, undefined, session)).status).toBe(400);
  for (const client of ['ssh', 'constructor', '__proto__']) {
    expect((await send('/', commandFor(client), session)).json.return).toBe(`Invalid client specified: '${client}'`);
  }
  expect(bench.logged).toContainEqual(expect.stringContaining("There is no client 'ssh'"));
});

test('a job records its user, which no field can change, and holds no credential', async () => {
  const { send, bench } = await openApi({ external_auth: { sharedsecret: { ci: [{ 'web*': ['test.*'] }] } } });
  const run = (fields: object) => send('/run', { ...PING, ...credentials(), ...fields });
  const { jid } = (await run({ arg: ['{{ 6 * 7 }}'] })).json.return[0];
  // Request data is never a template (CVE-2021-25283).
  expect(await bench.ask('jobs.get', { jid })).toMatchObject({ user: 'ci', arg: ['{{ 6 * 7 }}'] });
  for (const field of ['user', 'key', 'module_executors', 'jid'])
    expect((await run({ [field]: 'root' })).status).toBe(400);
  expect((await run({ tgt: '*' })).status).toBe(401);
  expect(JSON.stringify([bench.sent, bench.logged, bench.fired.map(({ data }) => dumpJson(data))])).not.toContain(
    SECRET,
  );
});

test("a token has none of the administrator's commands, nor the jobs of a local user with its name", async () => {
  const { login, bench } = await openApi({ external_auth: { sharedsecret: { '*': ['test.*'] } } });
  const { jid } = await bench.start({ detach: true });
  const { user } = await bench.ask('jobs.get', { jid });
  const { fleet } = await resumeSession(bench.opts, (await login(credentials(user)))['X-Auth-Token']);
  expect(await askUnchecked(fleet, 'jobs.get', { jid })).toBeNull();
  const guest = await connectToMaster(bench.opts, { guest: true });
  for (const command of ['events.fire', 'minions.remove', 'runs.begin']) {
    for (const who of [fleet, guest])
      await expect(askUnchecked(who, command, { tag: 'a' })).rejects.toThrow('Authorization');
  }
  await expect(askUnchecked(guest, 'hook.fire', {})).rejects.toThrow('no credentials');
});

test("a job that waits is delivered under its user's rules, after the token has gone", async () => {
  const { login, send, bench } = await openApi();
  const session = await login();
  const { fleet } = await resumeSession(bench.opts, session['X-Auth-Token']);
  const job = { target: { expression: 'web1', type: 'glob' }, fun: 'test.ping', arg: [], timeout: 1 };
  for await (const _ of fleet.run({ ...job, detach: true, deliverWithin: 60 }, new AbortController().signal));
  await send('/logout', '', session);
  expect(await bench.arrive('web1')).toMatchObject([{ fun: 'test.ping', user: 'ci' }]);
});

test('the blacklist binds those who log in', async () => {
  const { send } = await openApi({
    external_auth: { sharedsecret: { '*': ['.*'] } },
    publisher_acl_blacklist: { users: ['mallory'], modules: ['cmd.*'] },
  });
  for (const fields of [credentials('mallory'), { ...credentials(), fun: 'cmd.run' }]) {
    expect((await send('/run', { ...PING, ...fields })).json.return).toContain('publisher_acl_blacklist');
  }
});

test('an expired token is not usable even once (CVE-2021-3144), and its event stream ends', async () => {
  const { send, login, events } = await openApi({ token_expire_user_override: { sharedsecret: ['ci'] } });
  const session = await login({ ...credentials(), token_expire: 600 });
  expect((await send('/', PING, session)).status).toBe(200);
  const later = Date.now() + 600_000;
  const clock = vi.spyOn(Date, 'now').mockReturnValue(later);
  onTestFinished(() => clock.mockRestore());
  expect((await send('/', PING, session)).status).toBe(401);
  clock.mockRestore();
  await (await events(await login({ ...credentials(), token_expire: 0.3 }))).ended;
});

test('a user chooses no token_expire unless the master allows it', async () => {
  const { send } = await openApi({ token_expire: 60 });
  const { start, expire } = (await send('/login', { ...credentials(), token_expire: 9999 })).json.return[0];
  expect(expire - start).toBeCloseTo(60);
});

test('logout revokes the token at the master and ends its event stream; only a hash was stored', async () => {
  const { send, login, events, bench } = await openApi();
  const [session, other] = [await login(), await login()];
  const cache = join(bench.root, 'cache');
  const stored = readdirSync(cache).map((name) => readFileSync(join(cache, name), 'latin1'));
  expect(stored.join()).toContain('sharedsecret');
  expect(stored.join()).not.toContain(session['X-Auth-Token']);
  const stream = await events(session);
  expect(stream.response.status).toBe(200);
  expect((await send('/logout', '', session)).headers.get('set-cookie')).toContain('Max-Age=0');
  await stream.ended;
  expect((await send('/run', { ...PING, token: session['X-Auth-Token'] })).status).toBe(401);
  expect((await send('/', PING, other)).status).toBe(200);
});

test('a token in a query string is neither accepted nor logged', async () => {
  const { send, login, bench } = await openApi();
  const token = (await login())['X-Auth-Token'];
  expect((await send(`/events?token=${token}`)).status).toBe(400);
  expect((await send(`/?token=${token}`, PING)).status).toBe(401);
  await expect.poll(() => bench.logged).toContain('127.0.0.1 POST / 401');
  expect(bench.logged.join()).not.toContain(token);
});

test('a login that lacks a field fails without the master', async () => {
  const { send, bench } = await openApi();
  await bench.stop();
  for (const field of ['username', 'password', 'eauth']) {
    for (const value of [undefined, null, '', true, ['x']]) {
      const { status, json } = await send('/login', { ...credentials(), [field]: value });
      expect([status, json.return]).toEqual([401, expect.stringContaining(`'${field}' is missing`)]);
    }
  }
  expect((await send('/login', credentials())).status).toBe(503);
});

test('failed logins are limited, even when sent together, and no password is logged (CVE-2021-25284)', async () => {
  const { send, bench } = await openApi();
  const guesses = Array.from({ length: 25 }, (_, n) => send('/login', credentials('ci', `guess-${n}`)));
  const statuses = (await Promise.all(guesses)).map(({ status }) => status).sort();
  expect(statuses).toEqual([...Array(10).fill(401), ...Array(15).fill(429)]);
  expect((await send('/run', { ...PING, ...credentials() }, { 'X-Forwarded-For': '192.0.2.1' })).status).toBe(429);
  expect(bench.logged.join()).not.toContain('guess-');
});

test('YAML bodies give plain data only (CVE-2025-62348), and bodies are bounded', async () => {
  const { send } = await openApi({}, { max_request_body_size: 2000 });
  const yaml = { 'Content-Type': 'application/x-yaml' };
  expect((await send('/run', '!!python/object/apply:os.getcwd []', yaml)).status).toBe(400);
  const aliases = Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`);
  expect((await send('/run', ['a0: &a0 x', ...aliases].join('\n'), yaml)).json.return).toContain('aliases expand');
  expect((await send('/run', '['.repeat(1999))).status).toBe(400);
  const large = await send('/run', ' '.repeat(2001));
  expect([large.status, large.json.return]).toEqual([413, expect.stringContaining('max_request_body_size')]);
});

test("a webhook's tag stays under salt/netapi/hook, and its event carries no credential", async () => {
  const { send, login, bench } = await openApi();
  const session = await login();
  const secrets = {
    ...session,
    Cookie: 'a=b',
    AUTHORIZATION: 'Bearer hunter2',
    'Proxy-Authorization': 'Basic hunter2',
  };
  await send('/hook/ci/b%C3%BCild', '{"n": 1.0}', { ...secrets, 'x-hub-signature-256': 'abc' });
  for (const path of ['..%2F..%2Fjob', 'a%0Adata:%20x'])
    expect((await send(`/hook/${path}`, {}, session)).status).toBe(400);
  expect(bench.fired.map(({ tag }) => tag)).toEqual(['salt/netapi/hook/ci/büild']);
  const [{ data }] = bench.fired;
  expect(dumpJson(data)).toContain('"post": {"n": 1.0}');
  expect(toPlain(data)).toMatchObject({ body: '{"n": 1.0}', headers: { 'X-Hub-Signature-256': 'abc' } });
  expect(dumpJson(data)).not.toMatch(/Cookie|X-Auth-Token|Authorization|hunter2/i);
});

test("the cookie works for the API's own pages and listed origins only", async () => {
  const { send } = await openApi({}, { cors_origin: ['https://ui.example'] });
  const setCookie = (await send('/login', credentials())).headers.get('set-cookie') ?? '';
  expect(setCookie).toMatch(/^session_id=\w{64}; Path=\/; Max-Age=43200; HttpOnly; SameSite=Strict$/);
  const from = (headers: object) => send('/', PING, { Cookie: `x=1; ${setCookie.split(';')[0]}`, ...headers });
  expect((await from({})).status).toBe(200);
  const [listed, other] = [await from({ Origin: 'https://ui.example' }), await from({ Origin: 'https://b.example' })];
  expect([listed.status, listed.headers.get('access-control-allow-origin')]).toEqual([200, 'https://ui.example']);
  expect([other.status, other.headers.get('access-control-allow-origin')]).toEqual([401, null]);
});

test('authorized_ips and api_acl go by the address of the connection', async () => {
  const closed = await openApi({}, { authorized_ips: ['192.0.2.1'] });
  expect((await closed.send('/login', credentials(), { 'Remote-Addr': '192.0.2.1' })).status).toBe(403);
  const { send } = await openApi(
    { external_auth: { sharedsecret: { '*': ['test.*'] } } },
    { api_acl: { users: { ci: ['192.0.2.1'], '*': ['127.0.0.1'] } } },
  );
  for (const path of ['/login', '/run', '/token']) {
    const statusOf = async (name: string) => (await send(path, { ...PING, ...credentials(name) })).status;
    expect([await statusOf('ci'), await statusOf('ann')]).toEqual([401, 200]);
  }
});

test('no answer to another origin allows it, and a preflight logs nobody in', async () => {
  const allowed = async (cors_origin: unknown, Origin: string) => {
    const { url, send } = await openApi({}, cors_origin ? { cors_origin } : {});
    const preflight = await fetch(url, {
      method: 'OPTIONS',
      headers: { Origin, 'Access-Control-Request-Method': 'POST' },
    });
    expect([preflight.headers.get('set-cookie'), preflight.headers.get('x-auth-token')]).toEqual([null, null]);
    const answers = [preflight, await send('/login', credentials(), { Origin }), await send('/', PING, { Origin })];
    const granted = answers.map(({ headers }) =>
      ['origin', 'credentials']
        .map((name) => headers.get(`access-control-allow-${name}`))
        .join(' ')
        .trim(),
    );
    return [...new Set(granted)].join();
  };
  const listed = 'https://ui.example';
  expect(await allowed(listed, listed)).toBe(`${listed} true`);
  expect(await allowed('*', listed)).toBe('*');
  expect(await allowed(undefined, listed)).toBe('');
  for (const origin of [`${listed}.org`, 'https://ui', 'null']) expect(await allowed(listed, origin)).toBe('');
});

test('rules for the arguments of runners and wheel functions hold however the arguments are given', async () => {
  const rules = [
    { '@runner': [{ 'test.arg': { args: ['web1$'] } }] },
    { '@key': [{ finger: { kwargs: { match: 'web1$' } } }] },
  ];
  const { send, login } = await openApi({ external_auth: { sharedsecret: { ci: rules } } });
  const session = await login();
  const run = (command: object) => send('/', command, session);
  const [runner, wheel] = [
    { client: 'runner', fun: 'test.arg' },
    { client: 'wheel', fun: 'key.finger' },
  ];
  expect((await run({ ...runner, arg: ['web1'] })).json.return).toMatchObject([{ args: ['web1'] }]);
  expect((await run({ ...wheel, match: 'web1' })).json.return).toMatchObject([{ data: { success: true } }]);
  const refused = [
    ...[{}, { arg: ['db1'] }, { arg: ['db1', 'web1'] }, { arg: ['a=web1', 'db1'] }].map((given) => ({
      ...runner,
      ...given,
    })),
    ...[{ arg: ['*'] }, { arg: ['match=*'] }, { kwarg: { match: 'web1' }, match: '*' }].map((given) => ({
      ...wheel,
      ...given,
    })),
  ];
  for (const command of refused) {
    for (const client of [command.client, `${command.client}_async`]) {
      expect((await run({ ...command, client })).status, JSON.stringify(command)).toBe(401);
    }
  }
  expect((await run({ ...wheel, arg: ['*'], match: 'web1' })).json.return).toMatchObject([
    { data: { success: false } },
  ]);
});

test("key.gen_keys writes only inside pki_dir, except for the master's administrator", async () => {
  const { send, login, bench } = await openApi({ external_auth: { sharedsecret: { ci: ['@key', '@salt'] } } });
  const [session, pki, outside] = [await login(), bench.opts.get('pki_dir'), tempFolder()];
  mkdirSync(pki, { recursive: true });
  mkdirSync(join(outside, 'deep'));
  symlinkSync(join(outside, 'deep'), join(pki, 'link'));
  symlinkSync(join(outside, 'absent'), join(pki, 'dangling'));
  const generate = async (keydir: string) =>
    (await send('/', { client: 'wheel', fun: 'key.gen_keys', keydir, keyname: 'made' }, session)).json.return[0].data;
  const leaving = ['-other', '/..', '/link', '/link/..', '/link/new', '/dangling', '/missing/../link'];
  for (const keydir of [outside, '.', ...leaving.map((rest) => pki + rest)]) {
    expect((await generate(keydir)).return, keydir).toContain('is outside the master pki_dir');
  }
  for (const name of ['minions', 'minions_autosign']) {
    expect((await generate(join(pki, name))).return).toContain("is for minions' keys");
  }
  const nested = { client: 'runner', fun: 'salt.cmd', arg: ['saltutil.wheel', 'key.gen_keys', outside] };
  expect((await send('/', nested, session)).text).toContain('is outside the master pki_dir');
  expect(readdirSync(outside, { recursive: true })).toEqual(['deep']);

  expect((await generate(join(pki, 'spare'))).success).toBe(true);
  await bench.fleet.call(
    { client: 'wheel', fun: 'key.gen_keys', arg: [outside, 'made'] },
    new AbortController().signal,
  );
  expect([join(pki, 'spare'), outside].map((folder) => existsSync(join(folder, 'made.pem')))).toEqual([true, true]);
});
