import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Clones } from '../../../src/master/presence/clones.js';
import { dict } from '../../../src/value/value.js';
import { Fleet, TRANSPORTS, until } from '../../support/fleet.js';

vi.mock('node:timers/promises', () => ({
  setTimeout: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
}));

test.each(TRANSPORTS)(
  'a clone is named in the log, an event and the output, and a restart is not (%s)',
  async (transport) => {
    const fleet = Fleet.forTest({ states: { 'ping.sls': 'test.ping: {salt.function: [tgt: web1]}' } });
    const { master, minions } = await fleet.running(['web1'], { transport });
    const events = master.launch('salt-run', ['state.event', 'saltpan/minion/*/clone', 'count=1']);
    await minions[0].kill();
    await minions[0].start();
    await minions[0].run('salt-call', 'test.ping');
    await master.untilAnswering('web1');
    expect((await master.run('salt', 'web1', 'test.ping')).stderr + master.logs()).not.toContain('cloned');

    const clone = await fleet.cloneOf(minions[0], master).start();
    await until(() => master.logs().includes("Minion 'web1' is cloned: 2 machines"));
    const { status, stdout, stderr } = await master.run('salt', '--out=json', 'web1', 'test.ping');
    expect([status, JSON.parse(stdout)]).toEqual([0, { web1: true }]);
    for (const text of [stderr, (await events.done).stdout]) {
      for (const { process } of [minions[0], clone]) expect(text).toContain(`(process ${process.pid}`);
    }
    const others = await Promise.all([
      master.run('salt-cp', 'web1', `${master.configDir}/master`, `${fleet.dir}/copy`),
      master.run('salt-run', 'manage.up'),
      master.run('salt-run', 'state.orchestrate', 'ping'),
    ]);
    for (const other of others) expect(other.stdout + other.stderr).toContain("Minion 'web1' is cloned");
    expect(JSON.stringify(await master.json('salt-run', 'jobs.list_jobs'))).not.toContain('random_hash');
  },
);

test('only two runs of a probe make a clone, which is announced once and forgotten when one machine is left', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [clones, fired] = [new Clones(), []];
  const log = { child: () => log, warn() {}, info() {} };
  let runs = ['a', 'a'];
  const probe = ([id], onAnswer) => {
    for (const run of runs) onAnswer(id, [dict({ host: 'h', pid: 1, ipv4: ['127.0.0.1', '192.0.2.1'] }), run]);
    onAnswer(id, 'The job was interrupted');
    return () => {};
  };
  void clones.serve({ log, bus: { fire: (tag) => fired.push(tag) }, probe, share() {} }, new AbortController().signal);
  const after = async (seconds) => {
    await vi.advanceTimersByTimeAsync(seconds * 1000);
    return clones.machinesOf('web1');
  };
  clones.suspect('web1');
  expect(await after(1)).toBeUndefined();
  runs = ['a', 'b'];
  clones.suspect('web1');
  expect(await after(300)).toEqual(['h (process 1, 192.0.2.1)', 'h (process 1, 192.0.2.1)']);
  runs = ['c'];
  expect(await after(45)).toBeUndefined();
  expect(fired).toEqual(['saltpan/minion/web1/clone']);
});

test('a fleet that reconnects is not probed whole, but a second result or a later connection is', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [clones, probed] = [new Clones(), []];
  const probe = (ids) => {
    probed.push(...ids);
    return () => {};
  };
  void clones.serve({ probe }, new AbortController().signal);
  for (let at = 0; at < 10_000; at++) clones.suspectConnection(`web${at}`);
  clones.suspect('returned');
  await vi.advanceTimersByTimeAsync(61_000);
  clones.suspectConnection('later');
  await vi.advanceTimersByTimeAsync(1000);
  expect(probed.slice(99)).toEqual(['web99', 'returned', 'later']);
});

test.each(TRANSPORTS)('a minion whose old connection lingers, as behind NAT, is no clone (%s)', async (transport) => {
  const fleet = Fleet.forTest();
  const master = await (await fleet.master({ transport })).start();
  const [inner, outer] = [[], []];
  const nat = createServer((socket) => {
    const onward = connect(master.config.publish_port, '127.0.0.1');
    for (const end of [socket, onward]) end.on('error', () => {});
    socket.pipe(onward, { end: false });
    onward.pipe(socket);
    inner.push(socket);
    outer.push(onward);
  });
  onTestFinished(() => {
    for (const socket of [...inner, ...outer]) socket.destroy();
    nat.close();
  });
  await once(nat.listen(0, '127.0.0.1'), 'listening');
  const minion = fleet.minion(master, 'web1', { publish_port: nat.address().port, log_level_logfile: 'info' });
  await minion.start();
  await master.untilAnswering('web1');

  for (const socket of inner) socket.destroy();
  await until(() => minion.logs().includes('grains.item, test.random_hash'));
  const { status, stderr } = await master.run('salt', 'web1', 'test.ping');
  expect([status, stderr + master.logs()]).toEqual([0, expect.not.stringContaining('cloned')]);
});
