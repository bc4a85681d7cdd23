import { describe, expect, onTestFinished, test } from 'vitest';
import { RefusedError } from '../../../src/core/errors.js';
import { assembleRouter } from '../../../src/master/auth/assemble.js';
import { Identities } from '../../../src/master/auth/identity.js';
import { AcceptedKeys } from '../../../src/master/auth/keys/accepted-keys.js';
import { BroadcastKey } from '../../../src/master/auth/keys/broadcast.js';
import { lazily, loadMasterKeys } from '../../../src/master/auth/keys/master-keys.js';
import { Refusals } from '../../../src/master/auth/refusals.js';
import { ReplayWindow } from '../../../src/master/auth/replay-window.js';
import { RequestRouter } from '../../../src/master/auth/request-router.js';
import { SignedReply } from '../../../src/master/auth/route.js';
import { MinionSessions } from '../../../src/master/auth/sessions.js';
import { SignInHandler } from '../../../src/master/auth/sign-in.js';
import { poolLayout } from '../../../src/master/pools/layout.js';
import { Pools } from '../../../src/master/pools/pools.js';
import { pack, unpack } from '../../../src/protocol/codec.js';
import { newNonce } from '../../../src/protocol/crypto/cipher.js';
import { encrypt, verify } from '../../../src/protocol/crypto/rsa.js';
import { EventBus } from '../../../src/protocol/events/bus.js';
import { KeyFiles } from '../../../src/store/keys/key-files.js';
import { openSqliteStore } from '../../../src/store/sqlite/open.js';
import { fromWire, keyPair, masterSite, toWire, WireMinion } from '../wire.js';

/** Everything that a router needs, with a count of how often the master's keys are loaded. */
async function routerNeeds(config = {}, routes = {}) {
  const site = await masterSite(config);
  onTestFinished(site.remove);
  const { opts, log } = site;
  const keyStore = new KeyFiles(site.path('pki'));
  await keyStore.createFolders();
  const store = await openSqliteStore(site.path('store/saltpan.db'), { pack, unpack });
  onTestFinished(() => store.close());
  const loads = { count: 0 };
  const keys = lazily(() => {
    loads.count++;
    return loadMasterKeys(opts);
  });
  const limits = { requests: opts.get('worker_queue_length'), bytes: opts.get('worker_queue_size') << 20 };
  return {
    ...site,
    loads,
    keys,
    keyStore,
    store,
    rotation: { onChange() {}, async noteUse() {} },
    denials: { heardFrom() {}, async note() {} },
    routes: { _return: (who) => who.id, ...routes },
    bus: new EventBus(log),
    refusals: new Refusals(log),
    pools: new Pools(poolLayout(opts), limits),
    accepted: await AcceptedKeys.load(keyStore, store.keyHistory, log),
    broadcast: new BroadcastKey(keys, undefined),
    presence: { connected: () => [], signedIn() {}, seen() {} },
    claimRevocation: async () => true,
  };
}

function minionOf(router: RequestRouter, id = 'web1', key: 'a' | 'b' = 'a') {
  return new WireMinion(id, key, (envelope) => {
    const request = { envelope, size: pack(envelope).length, address: undefined, trust: () => {} };
    return new Promise((reply) => router.handle({ ...request, reply }));
  });
}

async function routed(config = {}, routes = {}) {
  const needs = await routerNeeds(config, routes);
  const { router } = assembleRouter(needs);
  const minion = minionOf(router);
  await minion.signIn({}, config.minimum_auth_version);
  return { ...needs, router, minion };
}

function toMaster(load) {
  return { enc: 'pub', version: 3, load: encrypt(keyPair('master').publicKey, pack(toWire(load)), 'OAEP-SHA1') };
}

/** A route that answers only once it is released. */
function held() {
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  return { release, route: (_who, load) => released.then(() => load.get('n') ?? true) };
}

const PING = { enc: 'clear', version: 3, load: { cmd: 'ping' } };

describe("the master's keys", () => {
  test('are loaded once over 10,000 mixed clear, AES and RSA requests', async () => {
    const needs = await routerNeeds();
    const minion = minionOf(assembleRouter(needs).router);
    expect(needs.loads.count).toBe(0);
    const rsa = toMaster({ cmd: 'ping' });
    const first = await Promise.all([minion.signIn(), minion.send(rsa), minion.send(rsa)]);
    expect(first.map((reply) => fromWire(reply).cmd)).toEqual([undefined, 'ping', 'ping']);
    const one = async (n: number) => {
      if (n % 500 === 0) return (await minion.signIn()).enc === 'pub';
      if (n % 50 === 0) return fromWire(await minion.send(rsa)).cmd === 'ping';
      return n % 2 ? (await minion.request('_return')) === 'web1' : fromWire(await minion.send(PING)).cmd === 'ping';
    };
    const answered = await Promise.all(Array.from({ length: 10_000 }, (_, n) => one(n)));
    expect(answered.filter(Boolean)).toHaveLength(10_000);
    expect(needs.loads.count).toBe(1);
  });

  test('are never loaded for AES returns alone', async () => {
    const needs = await routerNeeds();
    const sessions = new MinionSessions(60_000);
    const router = new RequestRouter({
      ...needs,
      sessions,
      minimumVersion: 3,
      onSeen() {},
      routes: new Map(Object.entries(needs.routes)),
      identities: new Identities(needs.opts, sessions, needs.broadcast),
      signIn: new SignInHandler({ ...needs, sessions, pool: needs.pools.for('_auth') }),
    });
    const minion = minionOf(router);
    minion.session = sessions.open('web1', minion.key.publicPem).cipher;
    for (let n = 0; n < 1000; n++) expect(await minion.request('_return')).toBe('web1');
    expect(needs.loads.count).toBe(0);
  });
});

test('publishes are signed, and their serial rises under each key', async () => {
  const broadcast = new BroadcastKey((await routerNeeds()).keys, 'PKCS1v15-SHA1');
  const publish = () => fromWire(unpack(broadcast.seal(toWire({ fun: 'test.ping', serial: 99 }))));
  const old = broadcast.cipher;
  const before = [publish(), publish()];
  broadcast.rotate();
  const after = publish();
  expect(before.map(({ load }) => fromWire(old.open(load)).serial)).toEqual([1, 2]);
  expect([old.open(after.load), fromWire(broadcast.cipher.open(after.load)).serial]).toEqual([undefined, 1]);
  expect(verify(keyPair('master').publicKey, after.load, after.sig, after.sig_algo)).toBe(true);
});

describe('commands', () => {
  test("a minion's command cannot be called in the clear, by RSA or under another label", async () => {
    let calls = 0;
    const { minion } = await routed({}, { _secret: () => ++calls });
    for (const cmd of ['_secret', '_prep_auth_info', '_send_pub', 'publish', 'runner', 'wheel', 'constructor']) {
      for (const envelope of [{ ...PING, load: { cmd, id: 'web1' } }, toMaster({ cmd, id: 'web1' })]) {
        expect(Object.keys(fromWire(await minion.send(envelope)))).toEqual(['error']);
      }
    }
    for (const enc of ['pub', 'other', null]) {
      expect(await minion.send({ ...minion.envelope('_secret'), enc })).toBe('bad load');
    }
    expect(calls).toBe(0);
  });

  test('an unknown sealed command gets an empty mapping, even if it names a property of objects', async () => {
    const { minion } = await routed();
    for (const cmd of ['nonesuch', 'constructor', '__proto__', 'toString', '_auth']) {
      expect(await minion.request(cmd)).toEqual({});
    }
  });

  test('a malformed request fails alone, and a flood of them is logged once', async () => {
    const { minion, logged, refusals } = await routed();
    const { load } = minion.envelope('_return');
    const envelopes = [
      null,
      [],
      'text',
      { version: 3 },
      { ...PING, load: 7 },
      { ...PING, load: { cmd: '_auth' } },
      { ...PING, load: { cmd: 'ping', filler: 'x'.repeat(70_000) } },
      { enc: 'pub', version: 3, load: Buffer.alloc(256) },
      { enc: 'aes', version: 3, id: 'web1', load: load.subarray(1) },
      { enc: 'aes', version: 3, id: ['web1'], load },
      { enc: 'aes', version: 3, id: 'web1', load: minion.session.seal('not a mapping') },
      minion.envelope('_return', { ts: 'now' }),
      minion.envelope('_return', { nonce: undefined }),
    ];
    for (const envelope of envelopes) expect(await minion.send(envelope)).toBe('bad load');
    expect(await minion.request('_return')).toBe('web1');
    expect(refusals.counts.get('malformed')).toBe(11);
    expect(logged().match(/request/g)).toHaveLength(1);
  });

  test('a handler that fails is never taken for an acknowledgement, unlike one that refuses', async () => {
    const { minion, logged } = await routed(
      {},
      { _full: () => Promise.reject(new Error('disk full')), _no: () => Promise.reject(new RefusedError('never')) },
    );
    expect(await minion.request('_full')).toEqual({ unsealed: 'try later' });
    expect(await minion.request('_no')).toBe('');
    expect(logged()).toContain('disk full');
  });
});

describe('identity', () => {
  test('handlers get the sender that the session proves, and none of its credentials', async () => {
    const { minion, router } = await routed({}, { _echo: (_who, load) => load });
    const other = minionOf(router, 'db1', 'b');
    await other.signIn();
    expect(await minion.request('_echo', { resource_id: 'db1' })).toEqual({
      cmd: '_echo',
      id: 'web1',
      resource_id: 'db1',
    });
    const refused = { unsealed: 'bad load' };
    expect(await minion.request('_return', { id: 'db1' })).toEqual(refused);
    expect(await minion.request('_return', { id: 'db1', tok: other.key.token })).toEqual(refused);
    expect(await minion.request('_return', { tok: other.key.token })).toEqual(refused);
    expect(await minion.request('_return', { tok: undefined })).toEqual(refused);
    expect(await minion.send({ ...minion.envelope('_return', { id: 'db1' }), id: 'db1' })).toBe('bad load');
    other.session = other.broadcast;
    expect(await other.request('_return')).toEqual(refused);
  });

  test('an older protocol is refused on every request unless it is allowed', async () => {
    const { minion, logged } = await routed();
    for (const version of [undefined, 1, 2, '3']) {
      expect(await minion.signIn({}, version ?? null)).toBe('bad load');
      const load = minion.broadcast.seal(toWire({ cmd: '_return', id: 'web1', nonce: newNonce() }));
      expect(await minion.send({ enc: 'aes', version, load })).toBe('bad load');
    }
    expect(logged()).toMatch(/web1 speaks protocol 1.*minimum_auth_version/);
  });

  test('protocol 2, where allowed, cannot speak for a minion that uses protocol 3', async () => {
    const { minion } = await routed(
      { minimum_auth_version: 2 },
      { _mine: (who) => who.id, _file_envs: () => ['base'] },
    );
    const old = async (fields) => {
      const nonce = newNonce();
      const reply = await minion.send({
        enc: 'aes',
        version: 2,
        load: minion.broadcast.seal(toWire({ nonce, ...fields })),
      });
      return typeof reply === 'string' ? reply : minion.broadcast.open(reply, nonce);
    };
    expect(await old({ cmd: '_file_envs' })).toEqual(['base']);
    expect(await old({ cmd: '_return', id: 'web1' })).toBe('web1');
    expect(await old({ cmd: '_mine', id: 'web1' })).toBe('bad load');
    expect(await old({ cmd: '_mine', id: 'web1', tok: minion.key.token })).toBe('web1');
    await minion.request('_return');
    expect(await old({ cmd: '_return', id: 'web1' })).toBe('bad load');
  });
});

describe('replays', () => {
  test('a repeated request is refused, and stays so after the minion signs in again', async () => {
    let calls = 0;
    const { minion } = await routed({}, { _count: () => ++calls });
    const nonce = newNonce();
    const recorded = minion.envelope('_count', {}, nonce);
    await minion.send(recorded);
    expect(await minion.send(recorded)).toBe('bad load');
    await minion.signIn();
    expect(await minion.send(recorded)).toBe('bad load');
    // A stock minion keeps its nonce when it asks for pillar again after signing in.
    expect(minion.session.open(await minion.send(minion.envelope('_count', {}, nonce)), nonce)).toBe(2);
  });

  test("a minion's clock may be wrong, unless request_server_ttl is set", async () => {
    const now = Math.floor(Date.now() / 1000);
    expect(await (await routed()).minion.request('_return', { ts: now - 86_400 })).toBe('web1');
    const { minion } = await routed({ request_server_ttl: 600 });
    for (const ts of [now - 900, now + 900])
      expect(await minion.request('_return', { ts })).toEqual({ unsealed: 'bad load' });
    expect(await minion.request('_return', { ts: now - 30 })).toBe('web1');
  });

  test('a request stays refused after its nonce is forgotten, while overtaken ones get through', () => {
    const window = new ReplayWindow();
    const requests = Array.from({ length: 5000 }, (_, n) => [`n${n}`, 1000 + Math.floor(n / 10) - (n % 100)] as const);
    expect(requests.filter(([nonce, ts]) => !window.admit(nonce, ts))).toEqual([]);
    expect(requests.filter(([nonce, ts]) => window.admit(nonce, ts))).toEqual([]);
  });

  test('a request that has waited a minute is taken, and does not cost the later ones their turn', () => {
    const window = new ReplayWindow();
    const stamps = [...Array(200).fill(1060), 1000, 1060, 1001, 1060];
    expect(stamps.filter((ts) => !window.admit(newNonce(), ts))).toEqual([]);
  });

  test('a flood is remembered only in part, and all of it stays refused', () => {
    const window = new ReplayWindow();
    const requests = Array.from({ length: 17_000 }, (_, n) => [newNonce(), 1000 + Math.floor(n / 500)] as const);
    expect(requests.filter(([nonce, ts]) => !window.admit(nonce, ts))).toEqual([]);
    expect(requests.filter(([nonce, ts], n) => n % 50 === 0 && window.admit(nonce, ts))).toEqual([]);
    expect(window.admit(newNonce(), 1000)).toBe(false);
  });
});

describe('pools', () => {
  const worker_pools = {
    slow: { worker_count: 1, commands: ['_slow'] },
    auth: { worker_count: 1, commands: ['_auth'] },
    rest: { worker_count: 1, commands: ['*'] },
  };

  test('sealed commands are routed, and a full pool refuses at once without delaying the others', async () => {
    const { route, release } = held();
    const { minion, router, pools } = await routed({ worker_pools, worker_queue_length: 6 }, { _slow: route });
    const other = minionOf(router, 'db1');
    await other.signIn();
    const waiting = Array.from({ length: 67 }, (_, n) => minion.request('_slow', { n }));
    // One minion gets only half of the queue.
    expect(await minion.request('_slow')).toEqual({ unsealed: 'try later' });
    waiting.push(...[67, 68, 69].map((n) => other.request('_slow', { n })));
    expect(pools.all.flatMap((pool) => [pool.running, pool.waiting])).toEqual([64, 6, 0, 0, 0, 0]);
    expect(await other.request('_slow')).toEqual({ unsealed: 'try later' });
    expect(await minion.request('_return')).toBe('web1');
    expect((await minion.signIn()).enc).toBe('pub');
    release();
    expect(await Promise.all(waiting)).toEqual(waiting.map((_, n) => n));
  });

  test('a repeated request for pillar shares the render of the one that still waits, and of no other', async () => {
    const { route, release } = held();
    let renders = 0;
    const _pillar = (who, load) => new SignedReply(pack([who.id, load.get('saltenv') ?? null, ++renders]));
    const { minion, router } = await routed(
      { worker_pools_enabled: false, worker_threads: 1 },
      { _slow: route, _pillar },
    );
    const other = minionOf(router, 'db1');
    await other.signIn();
    const slow = Array.from({ length: 64 }, () => other.request('_slow'));
    const pillars = [minion.pillar(), other.pillar(), minion.pillar(), minion.pillar({ saltenv: 'dev' })];
    release();
    await Promise.all(slow);
    expect(await Promise.all(pillars)).toEqual([
      ['web1', null, 1],
      ['db1', null, 2],
      ['web1', null, 1],
      ['web1', 'dev', 3],
    ]);
    expect(await minion.pillar({ saltenv: 'dev' })).toEqual(['web1', 'dev', 4]);
  });

  test('a pool also bounds the bytes that it holds', async () => {
    const { route, release } = held();
    const { minion, router } = await routed({ worker_queue_size: 1 }, { _slow: route });
    const other = minionOf(router, 'db1');
    await other.signIn();
    const filler = Buffer.alloc(600_000);
    const first = minion.request('_slow', { filler });
    expect(await other.request('_slow', { filler })).toEqual({ unsealed: 'try later' });
    release();
    expect([await first, await minion.request('_slow', { filler })]).toEqual([true, true]);
  });

  test('a request that waited while its key was deleted is not served', async () => {
    const { route, release } = held();
    const { minion, keyStore, accepted } = await routed({ worker_pools }, { _slow: route });
    const waiting = Array.from({ length: 65 }, () => minion.request('_slow'));
    await keyStore.remove('accepted', 'web1');
    await accepted.read('web1');
    release();
    expect((await Promise.all(waiting)).at(-1)).toEqual({ unsealed: 'bad load' });
  });

  test('past the queue, a sign-in gets a signed "full", and RSA requests share that budget', async () => {
    const { minion, pools } = await routed({ worker_pools, worker_queue_length: 1 });
    const { route, release } = held();
    for (let n = 0; n < 64; n++) void pools.for('_auth').run(0, () => route(null, new Map()));
    const nonce = newNonce();
    const queued = [minion.signIn({ nonce }), minion.signIn({ nonce })];
    expect((await minion.signIn()).ret).toBe('full');
    expect(await minion.send(toMaster({ cmd: 'ping' }))).toBe('try later');
    release();
    expect((await Promise.all(queued)).map((answer) => answer.enc)).toEqual(['pub', 'pub']);
  });
});
