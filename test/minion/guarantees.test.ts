import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectToMaster } from '../../src/client/connect.js';
import { loadConfig } from '../../src/config/load.js';
import { testKeys } from '../protocol/keys.js';
import { startRelay } from '../protocol/relay.js';
import { Fleet, type Node, TRANSPORTS, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { toPlain, toValue } from '../support/values.js';

/** The job's events, without the cost of starting the `salt` command. */
async function publish(master, fun, arg = [], options = {}) {
  const client = await connectToMaster((await loadConfig('master', master.configDir)).opts);
  const request = { target: { expression: 'web1', type: 'glob' }, fun, arg: toValue(arg), timeout: 30, ...options };
  const events = [];
  try {
    for await (const event of client.run(request, new AbortController().signal)) events.push(event);
  } finally {
    client.close();
  }
  return events;
}

const answers = async (master) => (await publish(master, 'test.ping', [], { timeout: 1 })).at(-1).value === true;
const detach = async (master, fun, arg, options = {}) =>
  (await publish(master, fun, arg, { detach: true, ...options }))[0].jid;
const stored = (master, jid) => until(async () => (await master.json('salt-run', 'jobs.lookup_jid', jid)).web1);

async function masterOf(fleet, config, name = 'master') {
  const master = await fleet.master(config, { name });
  writeTree(master.root, { 'pki/master.pem': testKeys('master').privatePem });
  return master;
}

function minionOf(fleet, master, config = {}) {
  const minion = fleet.minion(master, 'web1', config);
  writeTree(minion.root, { 'pki/minion.pem': testKeys('minion').privatePem });
  return minion;
}

describe.each(TRANSPORTS)('on %s', (transport) => {
  const fleet = new Fleet();
  const path = (name) => join(fleet.dir, name);
  const appears = (name) => until(() => existsSync(path(name)));
  /** Shell text that shows it has begun, and then waits for the test. */
  const gate = (name) =>
    `echo ran >> ${path(name)}; while [ -e ${path(name)} -a ! -e ${path(name)}.go ]; do sleep 0.05; done`;
  const open = (name) => writeTree(fleet.dir, { [`${name}.go`]: '' });
  let master: Node;
  let minion: Node;
  // A killed daemon may leave a half-written file, which is no result and is cleared away later.
  const outbox = () =>
    readdirSync(join(minion.root, 'cache/saltpan-jobs/outbox')).filter((name) => !name.endsWith('.tmp'));

  beforeAll(async () => {
    master = await (await masterOf(fleet, { transport, max_message_size: 1 })).start();
    minion = await minionOf(fleet, master).start();
    await until(() => answers(master));
  });
  afterAll(() => fleet.close());

  test('a result that no master took survives the deaths of both, and its job runs once', async () => {
    const jid = await detach(master, 'cmd.run', [`${gate('orphan')}; echo done`]);
    await appears('orphan');
    await master.kill();
    open('orphan');
    await until(() => outbox().includes(jid));
    await minion.kill();
    await minion.start();
    await master.start();
    expect(await stored(master, jid)).toBe('done');
    expect(readFileSync(path('orphan'), 'utf8')).toBe('ran\n');
    await expect.poll(outbox).toEqual([]);
  });

  test('a crash interrupts a job in the daemon but no command or state run, and kept jobs then run in order', async () => {
    writeTree(fleet.states, {
      'late.sh': 'echo fetched after the crash',
      'crash.sls': `wait: {cmd.run: [name: '${gate('state')}']}\nlate: {cmd.script: [source: 'salt://late.sh']}`,
    });
    const [task, command, state] = [
      await detach(master, 'test.sleep', [100]),
      await detach(master, 'cmd.run', [`${gate('command')}; echo done`]),
      await detach(master, 'state.apply', ['crash']),
    ];
    await Promise.all([appears('command'), appears('state')]);
    await minion.kill();
    open('command');
    for (const word of ['first', 'second']) {
      await detach(master, 'cmd.run', [`echo ${word} >> ${path('kept')}`], { deliverWithin: 600 });
    }
    await minion.start();
    expect(await stored(master, task)).toContain('The job was interrupted');
    expect(await stored(master, command)).toBe('done');
    expect(toPlain((await publish(master, 'saltutil.find_job', [state])).at(-1).value)).toMatchObject({ jid: state });
    open('state');
    expect(Object.values(await stored(master, state))).toMatchObject([
      { result: true },
      { result: true, changes: { stdout: 'fetched after the crash' } },
    ]);
    await expect.poll(() => existsSync(path('kept')) && readFileSync(path('kept'), 'utf8')).toBe('first\nsecond\n');
    for (const name of ['command', 'state']) expect(readFileSync(path(name), 'utf8')).toBe('ran\n');
  });

  test('a state that stops the minion delivers its result once the minion is back', async () => {
    writeTree(fleet.states, { 'stop.sls': `stop: {cmd.run: [name: 'kill ${minion.process.pid}']}\nafter: test.nop` });
    const jid = await detach(master, 'state.apply', ['stop']);
    await expect.poll(() => minion.process.exitCode).toBe(0);
    await minion.start();
    expect(Object.values(await stored(master, jid))).toMatchObject([{ result: true }, { result: true }]);
  });

  test('a bare command that restarts the minion runs to its end, and delivers its result', async () => {
    const jid = await detach(master, 'cmd.run', [`kill ${minion.process.pid}; ${gate('bare')}; echo done`]);
    await expect.poll(() => minion.process.exitCode).toBe(0);
    await minion.start();
    await appears('bare');
    open('bare');
    expect(await stored(master, jid)).toBe('done');
  });

  test('a result that is too large for the master becomes a failure that says so', async () => {
    expect((await publish(master, 'cmd.run', [`head -c 2000000 /dev/zero | tr '\\0' x`])).at(-1)).toMatchObject({
      retcode: 1,
      value: expect.stringContaining("the master's 'max_message_size'"),
    });
    await expect.poll(outbox).toEqual([]);
  });

  test('a job whose timeout passes while the minion waits for its first pillar is not run', async () => {
    await minion.kill();
    const wait = `{% do salt['cmd.shell']('${gate('render')}') %}`;
    writeTree(fleet.pillar, { 'top.sls': `${wait}\nbase: {}` });
    await minion.start();
    await appears('render');
    await expect.poll(() => master.json('salt-run', 'manage.last_seen')).toEqual({ web1: 'connected' });
    const late = await detach(master, 'cmd.run', [`touch ${path('late')}`], { timeout: 0 });
    const wanted = await detach(master, 'test.echo', ['wanted']);
    writeTree(fleet.pillar, { 'top.sls': 'base: {}' });
    open('render');
    expect(await stored(master, wanted)).toBe('wanted');
    expect(readFileSync(join(minion.root, 'cache/saltpan-jobs/journal'), 'utf8')).not.toContain(late);
  });

  test('a minion that was frozen runs a job whose command still waits, and no job whose command has ended', async () => {
    const touch = (name, seconds) =>
      publish(master, 'cmd.run', [`touch ${path(name)}`], {
        timeout: 0,
        extra: toValue({ gather_job_timeout: seconds }),
      });
    minion.process.kill('SIGSTOP');
    const awaited = touch('awaited', 60);
    const ended = await touch('ended', 1.2).finally(() => minion.process.kill('SIGCONT'));
    expect([ended.at(-1), (await awaited).at(-1)]).toMatchObject([{ cause: 'no-response' }, { type: 'return' }]);
    expect(await stored(master, ended[0].jid)).toBe('The job was not run: it reached the minion after its timeout.');
    expect([existsSync(path('ended')), existsSync(path('awaited'))]).toEqual([false, true]);
  });

  test('a variable that one job sets reaches later ones only with update_minion', async () => {
    await publish(master, 'environ.setenv', [{ KEPT: 'kept' }, { __kwarg__: true, update_minion: true }]);
    await publish(master, 'environ.setenv', [{ BRIEF: 'brief' }]);
    for (const place of [{}, { template: 'jinja' }]) {
      const events = await publish(master, 'cmd.run', ['echo $KEPT$BRIEF', { __kwarg__: true, ...place }]);
      expect(events.at(-1).value).toBe('kept');
    }
  });

  test('a live job reports its output and states before its result', async () => {
    writeTree(fleet.states, { 'live.sls': 'one: test.nop\ntwo: test.nop' });
    const kinds = (events) => events.slice(1).map((event) => event.progress?.kind ?? event.type);
    expect(kinds(await publish(master, 'cmd.run', ['echo hi'], { live: true }))).toEqual(['output', 'return']);
    expect(kinds(await publish(master, 'state.apply', ['live'], { live: true }))).toEqual(['state', 'state', 'return']);
  });

  test('with two masters both are served; under failover, the second takes over, results too, until failback', async () => {
    await minion.kill();
    const second = await (await masterOf(fleet, { transport }, 'second')).start();
    const addresses = [master, second].map(({ config }) => `127.0.0.1:${config.ret_port}`);
    minion.configure({ master: addresses, publish_port: 4505 });
    await minion.start();
    await until(async () => (await answers(master)) && (await answers(second)));
    await minion.kill();
    minion.configure({ master_type: 'failover', master_failback: true, master_failback_interval: 0.2 });
    await minion.start();
    await until(() => answers(master));
    expect(await answers(second)).toBe(false);
    const jid = await detach(master, 'cmd.run', [`${gate('failover')}; echo done`]);
    await appears('failover');
    await master.kill();
    await until(() => answers(second));
    open('failover');
    expect(await stored(second, jid)).toBe('done');
    await master.start();
    await until(() => answers(master));
    expect(await answers(second)).toBe(false);
    await Promise.all([minion.kill(), second.kill()]);
  });

  test('a job that arrives in time runs, though the sign-in after a key rotation outlasts its timeout', async () => {
    await Promise.all([minion.kill(), master.kill()]);
    writeTree(master.root, { 'pki/minions/retired': testKeys('master').publicPem });
    await master.start();
    const relay = await startRelay(master.config.ret_port);
    onTestFinished(() => relay.close());
    const ports = { master_port: relay.port, publish_port: master.config.publish_port };
    minion.configure({ master: '127.0.0.1', master_type: 'str', ...ports });
    await minion.start();
    await until(() => answers(master));
    await master.run('salt-key', '-y', '-d', 'retired');
    const jid = await relay.stalledDuring(async () => {
      const sent = await detach(master, 'test.echo', ['in time'], { timeout: 0 });
      const later = await publish(master, 'test.ping', [], { timeout: 0, extra: toValue({ gather_job_timeout: 1.2 }) });
      expect(later.at(-1)).toMatchObject({ cause: 'no-response' });
      return sent;
    });
    expect(await stored(master, jid)).toBe('in time');
  });

  test('a half-open link is found, and a job published into it still runs', async () => {
    await Promise.all([minion.kill(), master.kill()]);
    await master.start();
    const relays = await Promise.all(
      [master.config.ret_port, master.config.publish_port].map((port) => startRelay(port)),
    );
    onTestFinished(() => relays.forEach((relay) => void relay.close()));
    const ports = { master_port: relays[0].port, publish_port: relays[1].port };
    minion.configure({ master: '127.0.0.1', master_type: 'str', heartbeat_interval: 0.3, ...ports });
    await minion.start();
    await until(() => answers(master));
    for (const relay of relays) relay.freeze();
    expect((await publish(master, 'test.echo', ['found'])).at(-1)).toMatchObject({ type: 'return', value: 'found' });
    await expect.poll(outbox).toEqual([]);
    // The request connection alone, as when a firewall forgets it. The command gives up before request_channel_timeout.
    relays[0].freeze();
    expect((await publish(master, 'test.echo', ['again'])).at(-1)).toMatchObject({ type: 'return', value: 'again' });
  });
});
