import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connectToMaster } from '../../src/client/connect.js';
import { logIn } from '../../src/client/login.js';
import { loadConfig } from '../../src/config/load.js';
import type { Opts } from '../../src/config/opts.js';
import { eventSocketPaths } from '../../src/protocol/events/framing.js';
import { operatorFiles } from '../../src/protocol/operator/location.js';
import { Fleet, freePort, type Node, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { toDict, toPlain } from '../support/values.js';

const fleet = new Fleet({
  states: { 'which.txt': 'old' },
  pillar: { 'top.sls': "base: {'*': [a]}", 'a.sls': 'tree: old' },
});
const stopping = new AbortController();
const events: { tag: string; data: ReturnType<typeof toPlain> }[] = [];
const inFleet = (name: string) => join(fleet.dir, name);
let [master, minion]: Node[] = [];
let opts: Opts;
let admin: Awaited<ReturnType<typeof connectToMaster>>;

beforeAll(async () => {
  ({
    master,
    minions: [minion],
  } = await fleet.running(['web1'], { python_client: true }));
  ({ opts } = await loadConfig('master', master.configDir));
  admin = await connectToMaster(opts);
  void collect(await admin.follow('*', stopping.signal), events);
});
afterAll(() => {
  stopping.abort();
  return fleet.close();
});

/** Resolves, with the cause, when the stream ends. */
async function collect(stream: Awaited<ReturnType<typeof admin.follow>>, into: typeof events) {
  try {
    for await (const { tag, data } of stream) into.push({ tag, data: toPlain(data) });
  } catch (error) {
    return String(error);
  }
}

function reload(node: Node, changes: Record<string, unknown>) {
  node.configure(changes);
  return hangUp(node);
}

/** Gives the event of the outcome. */
async function hangUp(node: Node) {
  const seen = events.length;
  node.process?.kill('SIGHUP');
  return (await until(() => events.slice(seen).find(({ tag }) => tag.endsWith('/reload')))).data;
}

async function run(fun: string, arg: string[] = [], client = admin, target = { expression: 'web1', type: 'glob' }) {
  for await (const event of client.run({ target, fun, arg, timeout: 60 }, stopping.signal))
    if (event.type === 'return') return toPlain(event.value);
}

async function runner(fun: string, ...arg: string[]) {
  return toPlain((await admin.call({ client: 'runner', fun, arg }, stopping.signal)).value);
}

test('new roots and nodegroups reach files, pillar and runners, while a job and a runner go on', async () => {
  const held = `touch ${inFleet('began')}; until [ -e ${inFleet('go')} ]; do sleep 0.05; done; echo done`;
  const [job, call] = [run('cmd.run', [held]), runner('salt.cmd', 'cmd.shell', held.replace('began', 'began2'))];
  expect(await run('pillar.items')).toEqual({ tree: 'old' });
  await until(() => existsSync(inFleet('began')) && existsSync(inFleet('began2')));
  writeTree(fleet.dir, { 'new/which.txt': 'new', 'new/top.sls': "base: {'*': [a]}", 'new/a.sls': 'tree: new' });
  const roots = { base: [inFleet('new')] };
  const changes = { file_roots: roots, pillar_roots: roots, nodegroups: { front: 'web*' }, worker_threads: 3 };
  expect(await reload(master, changes)).toMatchObject({
    result: true,
    reloaded: ['file_roots', 'nodegroups', 'pillar_roots'],
    needs_restart: ['worker_threads'],
  });
  expect(master.logs()).toContain("The change to 'worker_threads' needs a restart.");
  expect(await run('cp.get_file_str', ['salt://which.txt'], admin, { expression: 'front', type: 'nodegroup' })).toBe(
    'new',
  );
  expect(await run('pillar.items')).toEqual({ tree: 'new' });
  expect(await runner('fileserver.file_list')).toContain('a.sls');
  expect(await runner('config.get', 'worker_threads')).toBe(5);
  expect(readFileSync(join(master.root, 'cache/python-client/master'), 'utf8')).toContain('front: web*');
  await reload(minion, { log_level_logfile: 'info' });
  for (const pid of [master, minion].flatMap(workersOf)) process.kill(pid, 'SIGHUP');
  writeFileSync(inFleet('go'), '');
  expect(await Promise.all([job, call])).toEqual(['done', 'done']);
  expect(minion.logs()).not.toContain('Lost the master');
});

function workersOf({ process: daemon }: Node) {
  const children = readdirSync(`/proc/${daemon?.pid}/task`).flatMap((task) =>
    readFileSync(`/proc/${daemon?.pid}/task/${task}/children`, 'utf8').split(' ').filter(Boolean),
  );
  return children.filter((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes('-process.js')).map(Number);
}

test('a bad config changes nothing, and its cause is named', async () => {
  const good = { nodegroups: master.config.nodegroups, mine_get: undefined, log_file: master.config.log_file };
  const moved = { nodegroups: { back: 'web*' } };
  expect(await reload(master, { ...moved, mine_get: { '[': ['x'] } })).toMatchObject({
    result: false,
    error: expect.stringMatching(/master, line \d+: Invalid regular expression/),
  });
  // The log is the last part to be asked.
  expect((await reload(master, { ...good, ...moved, log_file: master.configDir })).error).toContain('it is a folder');
  writeTree(master.configDir, { 'master.d/site.conf': 'sharedsecret: hunter2: oops' });
  expect((await reload(master, good)).error).not.toContain('hunter2');
  expect(master.logs()).toMatch(/the old one stays in force: .*\n.*site.conf, line 1/);
  writeTree(master.configDir, { 'master.d/site.conf': '' });
  const main = join(master.configDir, 'master');
  renameSync(main, `${main}.away`);
  expect((await hangUp(master)).error).toBe(`${main} is missing.`);
  renameSync(`${main}.away`, main);
  expect(await run('test.ping', [], admin, { expression: 'front', type: 'nodegroup' })).toBe(true);
});

test('logins that were given, and their open streams of events, are held to the new rights', async () => {
  const rights = (...ci: string[]) => reload(master, { sharedsecret: 's', external_auth: { sharedsecret: { ci } } });
  const modeOfSocket = () => statSync(operatorFiles(opts).socket).mode & 0o777;
  expect(modeOfSocket()).toBe(0o600);
  // A Python client that waits for results must outlast the first ACL, which opens its socket to other users.
  const ofPython = join(master.root, 'sock/python-client');
  const { pub } = eventSocketPaths(join(ofPython, readdirSync(ofPython)[0]));
  let read = '';
  const reader = createConnection(pub).on('data', (bytes) => {
    read += bytes;
  });
  await rights('test.ping', '@events');
  expect([modeOfSocket(), statSync(pub).mode & 0o777]).toEqual([0o666, 0o666]);
  const { fleet: user } = await logIn(opts, { eauth: 'sharedsecret', username: 'ci', password: 's' });
  const heard: typeof events = [];
  const ended = collect(await user.follow('app/*', stopping.signal), heard);
  await admin.fire('app/seen', toDict({}));
  expect(await run('test.ping', [], user)).toBe(true);
  await until(() => read.includes('app/seen'));
  reader.destroy();
  await rights('test.echo');
  await admin.fire('app/hidden', toDict({}));
  await expect(run('test.ping', [], user)).rejects.toThrow("does not let 'ci' run test.ping");
  expect(await run('test.echo', ['hi'], user)).toBe('hi');
  await reload(master, { external_auth: undefined });
  expect(await ended).toContain('no rights');
  expect(heard.map(({ tag }) => tag)).toEqual(['app/seen']);
  expect(modeOfSocket()).toBe(0o600);
});

test('a new sharedsecret ends the tokens of the old, and a job that waits goes with its right', async () => {
  const rights = (sharedsecret: string, ...ci: string[]) =>
    reload(master, { sharedsecret, external_auth: { sharedsecret: { ci } } });
  await rights('leaked', 'cmd.run', 'test.ping');
  const { fleet: user } = await logIn(opts, { eauth: 'sharedsecret', username: 'ci', password: 'leaked' });
  const gate = inFleet('gate');
  for (const command of [`touch ${gate}.shut; until [ -e ${gate} ]; do sleep 0.05; done`, `touch ${gate}.late`]) {
    const job = { target: { expression: 'web1', type: 'glob' }, fun: 'cmd.run', arg: [command], timeout: 60 };
    for await (const event of user.run({ ...job, detach: true, deliverWithin: 60 }, stopping.signal))
      expect(event.type).toBe('published');
  }
  await until(() => existsSync(`${gate}.shut`));
  await rights('fresh', 'test.ping');
  await expect(run('test.ping', [], user)).rejects.toThrow('unknown, expired or revoked');
  writeFileSync(gate, '');
  await until(() => /no longer waits for 'web1'.*run cmd.run/.test(master.logs()));
  expect(existsSync(`${gate}.late`)).toBe(false);
});

test('peer, mine_get and the blacklist take effect', async () => {
  await run('mine.send', ['test.ping']);
  const ask = () =>
    Promise.all([run('mine.get', ['web1', 'test.ping']), run('publish.publish', ['web1', 'test.ping'])]);
  expect(await ask()).toEqual([{ web1: true }, {}]);
  await reload(master, {
    peer: { web1: ['test.ping'] },
    mine_get: {},
    publisher_acl_blacklist: { modules: ['test.arg'] },
  });
  expect(await ask()).toEqual([{}, { web1: true }]);
  await expect(run('test.arg')).rejects.toThrow('publisher_acl_blacklist');
  await reload(master, { peer: undefined, mine_get: undefined });
  expect(await ask()).toEqual([{ web1: true }, {}]);
});

test('a first reactor and schedule start, and what a runner added stays', async () => {
  const reaction = (word: string) => `say: {local.test.echo: [tgt: web1, arg: [${word}]]}`;
  writeTree(fleet.dir, { 'new/react.sls': reaction('first'), 'newer/react.sls': reaction('second') });
  const returned = (value: unknown) => until(() => events.some(({ data }) => data.return === value));
  const schedule = (word: string) => ({ job: { function: 'test.raw_arg', args: [word], days: 1 } });
  const scheduled = (word: string) => until(() => events.some(({ data }) => data.fun_args?.[0] === word));
  await reload(master, { reactor: [{ 'shop/a': 'salt://react.sls' }], schedule: schedule('one') });
  await admin.fire('shop/a', toDict({}));
  await runner('reactor.add', 'shop/added', 'salt://react.sls');
  await Promise.all([returned('first'), scheduled('one')]);
  const file_roots = { base: [inFleet('newer')] };
  await reload(master, { file_roots, reactor: [{ 'shop/b': 'salt://react.sls' }], schedule: schedule('two') });
  expect((await runner('reactor.list')).flatMap(Object.keys)).toEqual(['shop/added', 'shop/b']);
  await admin.fire('shop/added', toDict({}));
  await Promise.all([returned('second'), scheduled('two')]);
});

test("a minion reloads its schedule and keeps a job's additions, and its log moves", async () => {
  const job = { function: 'test.ping', days: 1, run_on_start: false };
  await reload(minion, { schedule: { dropped: job } });
  await run('schedule.add', ['added', 'function=test.ping', 'days=1', 'run_on_start=False', 'persist=False']);
  const log_file = join(minion.root, 'moved.log');
  const schedule = { fresh: { function: 'test.echo', args: ['from the schedule'], days: 1 } };
  expect(await reload(minion, { schedule, log_file, log_format: 'json', master: 'elsewhere' })).toMatchObject({
    id: 'web1',
    reloaded: ['log_file', 'log_format', 'schedule'],
    needs_restart: ['master'],
  });
  await until(() => events.some(({ data }) => data.return === 'from the schedule'));
  expect(Object.keys(await run('schedule.list', ['return_yaml=False'])).sort()).toEqual(['added', 'fresh']);
  expect(await run('config.get', ['log_format'])).toBe('json');
  renameSync(log_file, `${log_file}.1`);
  await reload(minion, { master: '127.0.0.1' });
  const entries = readFileSync(log_file, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(entries).toContainEqual(expect.objectContaining({ level: 'info', msg: 'Reloaded the config.' }));
});

test('saltutil.signal_job still ends a job with SIGHUP', async () => {
  const job = run('state.single', ['cmd.run', `touch ${inFleet('sleeps')}; sleep 100`]);
  await until(() => existsSync(inFleet('sleeps')));
  const { data } = await until(() => events.find(({ data }) => data.fun === 'state.single'));
  await run('saltutil.signal_job', [data.jid, '1']);
  expect(await job).toBe('The job was ended by signal 1.');
});

test('salt-api, signalled all through its start, takes a renewed certificate', async () => {
  const [port, ssl_crt, ssl_key] = [await freePort(), inFleet('api.crt'), inFleet('api.key')];
  const renew = (name: string) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', ssl_key];
    execFileSync('openssl', ['req', '-x509', ...key, '-out', ssl_crt, '-subj', `/CN=${name}`], { stdio: 'ignore' });
  };
  const served = () =>
    new Promise((resolve) => {
      const socket = connect({ host: '127.0.0.1', port, rejectUnauthorized: false }, () => {
        resolve(socket.getPeerCertificate().subject.CN);
        socket.destroy();
      }).on('error', () => resolve(undefined));
    });
  renew('first');
  master.configure({ rest_cherrypy: { host: '127.0.0.1', port, ssl_crt, ssl_key } });
  const { child, done } = master.launch('salt-api', []);
  await until(() => existsSync(join(master.root, 'var/run/salt-api.pid')));
  await until(async () => child.kill('SIGHUP') && (await served()) === 'first');
  renew('second');
  master.configure({ netapi_enable_clients: ['local'], worker_threads: 9 });
  child.kill('SIGHUP');
  const { tag, data } = await until(() => events.find(({ data }) => data.reloaded?.[0] === 'netapi_enable_clients'));
  expect([tag, data.needs_restart, await served()]).toEqual(['saltpan/api/reload', [], 'second']);
  child.kill('SIGTERM');
  expect((await done).status).toBe(0);
});
