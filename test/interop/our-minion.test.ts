import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { fingerprint } from '../../src/protocol/crypto/keys.js';
import { startRelay } from '../protocol/relay.js';
import { Fleet, type Node, SALT_SERIES, saltTools, TRANSPORTS, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const pillar = {
  'top.sls': "base: {'*': [app]}",
  'app.sls': 'app: {owner: {{ grains.id }}, ratio: 1.0, ports: {80: http, 443: https}}',
};

function saltMaster(fleet: Fleet, series: string, config: Record<string, unknown>) {
  // Salt 3008 can fail to sign a minion in over tcp while its worker pools are on.
  const pools = config.transport === 'tcp' ? { worker_pools_enabled: false } : {};
  return fleet.master({ worker_threads: 3, ...pools, ...config }, { tools: saltTools(series) });
}

describe.each(SALT_SERIES.flatMap((series) => TRANSPORTS.map((transport) => [series, transport])))(
  "our minion under Salt %s's master on %s",
  (series, transport) => {
    const fleet = new Fleet({ pillar });
    const path = (name) => join(fleet.dir, name);
    let master: Node;
    let minion: Node;
    const salt = async (...args) => (await master.json('salt', '-t', '30', ...args)).web1;

    beforeAll(async () => {
      master = await (await saltMaster(fleet, series, { transport, file_recv: true })).start();
      minion = await fleet.minion(master, 'web1', { grains: { role: 'web' } }).start();
      await master.untilAnswering('web1');
    });
    afterAll(() => fleet.close());

    test('applies a templated state, selected by a grain', async () => {
      writeTree(fleet.states, {
        'app.sls': `${path('app.conf')}:\n  file.managed: [{source: 'salt://app.j2'}, {template: jinja}]`,
        'app.j2': '{{ pillar.app.owner }} {{ pillar.app.ratio }} {{ pillar.app.ports | list | sort }} é\n',
      });
      expect(Object.values(await salt('-G', 'role:web', 'state.apply', 'app'))).toMatchObject([{ result: true }]);
      expect(readFileSync(path('app.conf'), 'utf8')).toBe('web1 1.0 [80, 443] é\n');
    });

    test('fetches and pushes a large binary file, through salt-call too', async () => {
      const content = randomBytes(2_500_000);
      writeTree(fleet.states, { blob: content });
      expect(await minion.json('salt-call', 'cp.get_file', 'salt://blob', path('blob'))).toEqual({
        local: path('blob'),
      });
      expect(await salt('web1', 'cp.push', path('blob'), 'upload_path=/blob')).toBe(true);
      expect(readFileSync(join(master.root, 'cache/minions/web1/files/blob')).equals(content)).toBe(true);
    });

    test('delivers a result that the master was down for, and answers again', async () => {
      const command = `touch ${path('began')}; while [ -e ${path('began')} -a ! -e ${path('go')} ]; do sleep 0.1; done; echo kept`;
      const jid = (await master.run('salt', '--async', 'web1', 'cmd.run', command)).stdout.trim().split(' ').at(-1);
      await until(() => existsSync(path('began')));
      await master.kill();
      writeTree(fleet.dir, { go: '' });
      await master.start();
      await master.untilAnswering('web1');
      await expect.poll(() => master.json('salt-run', 'jobs.lookup_jid', jid)).toEqual({ web1: 'kept' });
    });
  },
);

test("with SHA-224, a signing key, a fingerprint and zmq_filtering, and across a rotation of Salt's key", async () => {
  const fleet = Fleet.forTest({ pillar });
  const signing = { master_sign_pubkey: true, publish_signing_algorithm: 'PKCS1v15-SHA224' };
  const master = await (await saltMaster(fleet, '3008', { ...signing, zmq_filtering: true, loop_interval: 1 })).start();
  const pki = (name) => readFileSync(join(master.root, 'pki', name), 'utf8');
  const minion = fleet.minion(master, 'web1', {
    encryption_algorithm: 'OAEP-SHA224',
    signing_algorithm: 'PKCS1v15-SHA224',
    verify_master_pubkey_sign: true,
    master_finger: fingerprint(pki('master.pub')),
    zmq_filtering: true,
  });
  writeTree(minion.root, { 'pki/master_sign.pub': pki('master_sign.pub') });
  await minion.start();
  await master.untilAnswering('web1');
  writeTree(master.root, { 'pki/minions/retired': pki('master_sign.pub') });
  await master.run('salt-key', '-y', '-d', 'retired');
  await until(() => !existsSync(join(master.root, 'cache/.dfn')));
  expect(await master.json('salt', '-t', '30', '-I', 'app:owner:web1', 'pillar.get', 'app:owner')).toEqual({
    web1: 'web1',
  });
});

test("startup states, the schedule and beacons report to Salt's master, and set off its reactor", async () => {
  const fleet = Fleet.forTest();
  const noting = (name, field) =>
    `note: {local.file.write: [tgt: web1, arg: [${join(fleet.dir, name)}, "{{ data['${field}'] }}"]]}`;
  writeTree(fleet.states, {
    'boot.sls': 'booted: {test.succeed_with_changes: []}',
    'disk.sls': noting('disk', 'mount'),
    'beat.sls': `{% if data.get('schedule') == 'beat' %}${noting('beat', 'return')}{% endif %}`,
  });
  writeTree(fleet.pillar, {
    'top.sls': "base: {'*': [auto]}",
    'auto.sls': JSON.stringify({
      schedule: { beat: { function: 'test.echo', args: ['alive'], seconds: 3 } },
      beacons: { diskusage: [{ '/': '0%' }, { interval: 3 }] },
    }),
  });
  const reactor = [
    { 'salt/beacon/web1/diskusage/': ['salt://disk.sls'] },
    { 'salt/job/*/ret/web1': ['salt://beat.sls'] },
  ];
  const master = await (await saltMaster(fleet, '3008', { reactor })).start();
  await fleet.minion(master, 'web1', { startup_states: 'sls', sls_list: ['boot'] }).start();
  const noted = (name) => existsSync(join(fleet.dir, name)) && readFileSync(join(fleet.dir, name), 'utf8');
  await expect.poll(() => [noted('disk'), noted('beat')], { timeout: 120_000 }).toEqual(['/\n', 'alive\n']);
  const [jid] = Object.keys(await master.json('salt-run', 'jobs.list_jobs', 'search_function=state.sls'));
  expect(JSON.stringify(await master.json('salt-run', 'jobs.lookup_jid', jid))).toContain('booted');
}, 300_000);

test.each(TRANSPORTS)(
  "on %s, a result that outlasts the timeout and Salt's heartbeats is sent once",
  async (transport) => {
    const fleet = Fleet.forTest();
    const heartbeats = { zmq_heartbeat_ivl: 1000, zmq_heartbeat_timeout: 3000 };
    const master = await (await saltMaster(fleet, '3008', { transport, ...heartbeats })).start();
    const relay = await startRelay(master.config.ret_port);
    onTestFinished(() => relay.close());
    relay.holdAtMost(128 * 1024);
    await fleet.minion(master, 'web1', { master_port: relay.port, request_channel_timeout: 5 }).start();
    await master.untilAnswering('web1');
    Object.assign(relay.line, { rate: 100_000, sent: 0 });
    const letters = "head -c 900000 /dev/zero | tr '\\0' x";
    expect((await master.json('salt', '-t', '2', 'web1', 'cmd.run', letters)).web1).toHaveLength(900_000);
    expect(relay.line.sent).toBeLessThan(1_000_000);
  },
);
