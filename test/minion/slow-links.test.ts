import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectToMaster } from '../../src/client/connect.js';
import { loadConfig } from '../../src/config/load.js';
import { decodeResult } from '../../src/minion/jobs/result-files.js';
import { Channel } from '../../src/minion/link/channel.js';
import { loadIdentity } from '../../src/minion/link/identity.js';
import { ReturnSender } from '../../src/minion/link/return-sender.js';
import { LinkError } from '../../src/protocol/transport.js';
import { dict } from '../../src/value/value.js';
import { testKeys } from '../protocol/keys.js';
import { startRelay } from '../protocol/relay.js';
import { Fleet, type Node, TRANSPORTS, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { toValue } from '../support/values.js';
import { ScriptedMaster } from './scripted-master.js';

const SIZE = 3_000_000;
const letters = (count) => [`head -c ${count} /dev/zero | tr '\\0' x`];

/** The job's last event. */
async function run(master, fun, arg = [], options = {}) {
  const client = await connectToMaster((await loadConfig('master', master.configDir)).opts);
  const request = { target: { expression: 'web1', type: 'glob' }, fun, arg: toValue(arg), timeout: 30, ...options };
  let last: unknown;
  try {
    for await (const event of client.run(request, new AbortController().signal)) last = event;
  } finally {
    client.close();
  }
  return last;
}

describe.each(TRANSPORTS)('on %s', (transport) => {
  const fleet = new Fleet();
  let master: Node;
  let minion: Node;
  let relay: Awaited<ReturnType<typeof startRelay>>;
  const parts = () => readdirSync(join(master.root, 'cache/saltpan-returns/v1'));
  const carried = (bytes) => {
    const goal = relay.line.sent + bytes;
    return until(() => relay.line.sent > goal);
  };

  beforeAll(async () => {
    master = await fleet.master({ transport, gather_job_timeout: 2 });
    writeTree(master.root, { 'pki/master.pem': testKeys('master').privatePem });
    await master.start();
    relay = await startRelay(master.config.ret_port);
    minion = fleet.minion(master, 'web1', { master_port: relay.port, request_channel_timeout: 2 });
    writeTree(minion.root, { 'pki/minion.pem': testKeys('minion').privatePem });
    await minion.start();
    await master.untilAnswering('web1');
  });
  afterAll(() => fleet.close().then(() => relay.close()));

  test('a large result holds up no small one, and resumes after a cut and a restart of each daemon', async () => {
    Object.assign(relay.line, { rate: 500_000, sent: 0 });
    const { jid } = await run(master, 'cmd.run', letters(2 * SIZE), { detach: true });
    await carried(300_000);
    const found = await run(master, 'saltutil.find_job', [jid]);
    expect(found.value.get('sending')).toBe(true);
    relay.line.rate = 1_500_000;
    await carried(1_500_000);
    relay.cut();
    await carried(500_000);
    await Promise.all([master.kill(), minion.kill()]);
    expect(parts()).toHaveLength(1);
    relay.line.rate = Number.POSITIVE_INFINITY;
    await Promise.all([master.start(), minion.start()]);
    await until(() => readdirSync(join(minion.root, 'cache/saltpan-jobs/outbox')).length === 0);
    expect((await master.json('salt-run', 'jobs.lookup_jid', jid)).web1).toHaveLength(2 * SIZE);
    expect(parts()).toEqual([]);
    // Each interruption wastes at most one part, and a minion that starts sends its first part again.
    expect(relay.line.sent).toBeLessThan(2 * SIZE + 2_500_000);
  });

  test("salt-call's large result resumes after a cut", async () => {
    relay.line.rate = 1_500_000;
    const call = minion.run('salt-call', '--out=quiet', 'cmd.run', ...letters(SIZE / 2));
    await carried(500_000);
    relay.cut();
    relay.line.rate = Number.POSITIVE_INFINITY;
    expect((await call).stderr).not.toContain('this result');
    const jid = Object.keys(await master.json('salt-run', 'jobs.list_jobs'))
      .sort()
      .at(-1);
    expect((await master.json('salt-run', 'jobs.lookup_jid', jid)).web1).toHaveLength(SIZE / 2);
  });

  test('salt-call prints a result that cannot be packed', async () => {
    const nested = `${'['.repeat(300)}${']'.repeat(300)}`;
    const { stdout, stderr } = await minion.run(
      'salt-call',
      '--out=json',
      'slsutil.deserialize',
      'json',
      JSON.stringify(nested),
    );
    expect(stderr).toContain('The master was not told of this result');
    expect(stdout.replace(/\s/g, '')).toContain(nested);
  });

  test('a master that cannot keep parts gets the result whole', async () => {
    rmSync(join(master.root, 'cache/saltpan-returns'), { recursive: true, force: true });
    writeTree(master.root, { 'cache/saltpan-returns': '' });
    expect((await run(master, 'cmd.run', letters(SIZE))).value).toHaveLength(SIZE);
  });
});

test("a result that Salt's master turns down is kept, and replaced by a failure that says where", async () => {
  const master = await ScriptedMaster.start();
  await master.joined();
  master.onRequest = (load) => (load.get('return')?.length >= 300_000 ? 'bad load' : undefined);
  const jid = master.publish('cmd.run', letters(300_000));
  const notice = await until(() => master.sent('_return').find((load) => load.jid === jid && load.retcode === 1));
  const path = join(master.node.root, `cache/saltpan-jobs/unsent/${jid}.json`);
  expect(notice.return).toContain(path);
  expect(JSON.parse(readFileSync(path, 'utf8')).return).toHaveLength(300_000);
  await until(() => !existsSync(join(master.node.root, 'cache/saltpan-jobs/outbox', jid)));
});

test('a result that is turned down is kept even if the disk has no room for a copy', async () => {
  const master = await ScriptedMaster.start();
  await master.joined();
  master.onRequest = (load) => (load.get('return')?.length >= 300_000 ? 'bad load' : undefined);
  const unsent = join(master.node.root, 'cache/saltpan-jobs/unsent');
  mkdirSync(unsent, { recursive: true });
  symlinkSync('/dev/full', join(unsent, '7.json'));
  master.publish('cmd.run', letters(300_000), { jid: '7' });
  const notice = await until(() => master.sent('_return').find((load) => load.retcode === 1));
  expect(notice.return).toContain(join(unsent, '7.msgpack'));
  await until(() => !existsSync(join(unsent, '../outbox/7')));
  expect(decodeResult(readFileSync(join(unsent, '7.msgpack'))).fields.get('return')).toHaveLength(300_000);
});

test('a connection that cannot be made does not count as a result turned down', async () => {
  const master = await ScriptedMaster.start();
  const relay = await startRelay(master.node.config.master_port);
  onTestFinished(() => relay.close());
  const { opts } = await master.host();
  const address = { host: '127.0.0.1', port: relay.port, name: 'master' };
  const channel = new Channel({ opts, identity: await loadIdentity(opts), master: address, grains: dict });
  onTestFinished(() => channel.close());
  await channel.signIn();
  relay.refuseMore();
  const sender = new ReturnSender('7', 60 << 20);
  await expect(sender.send(channel, dict({ jid: '7' }))).rejects.toBeInstanceOf(LinkError);
});
