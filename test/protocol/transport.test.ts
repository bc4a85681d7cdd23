import { once } from 'node:events';
import { mkdtemp } from 'node:fs/promises';
import { createConnection, createServer } from 'node:net';
import { networkInterfaces } from 'node:os';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Router } from 'zeromq';
import { silentLogger } from '../../src/core/logger.js';
import { pack } from '../../src/protocol/codec.js';
import { LinkError } from '../../src/protocol/transport.js';
import { loadTransport } from '../../src/protocol/transports/load.js';
import { dict } from '../../src/value/value.js';
import { startRelay } from './relay.js';

vi.mock('node:fs/promises', { spy: true });

const defaults = {
  maxMessageBytes: 4 << 20,
  heartbeatMs: 10_000,
  keepaliveMs: 60_000,
  handshakeMs: 30_000,
  filtering: true,
  backlog: 128,
  subscriberMessages: 10_000,
  subscriberBytes: 1 << 20,
  maxUnauthenticated: 100,
};
const PATIENT = 60_000;
const never = new AbortController().signal;
const hasIpv6 = Object.values(networkInterfaces()).some((list) => list?.some(({ address }) => address === '::1'));

function closing<T extends { close(): unknown }>(thing: T): T {
  onTestFinished(async () => void (await thing.close()));
  return thing;
}

async function requestLink(
  name,
  onRequest = (request) => request.reply(request.envelope),
  changes = {},
  host = '127.0.0.1',
) {
  const [transport, settings, drops] = [await loadTransport(name), { ...defaults, ...changes }, []];
  const hooks = { log: silentLogger, onRequest, onDrop: (cause) => drops.push(cause) };
  const server = closing(await transport.serveRequests({ host, port: 0 }, settings, hooks));
  const connect = async (own = {}) =>
    closing(await transport.connect({ host, port: server.port }, { ...settings, ...own }, never));
  return { server, connect, drops };
}

async function publishLink(name, changes = {}) {
  const [transport, settings, drops] = [await loadTransport(name), { ...defaults, ...changes }, []];
  const present = new Set<string>();
  const note = (key, here) => (here ? present.add(key) : present.delete(key));
  const server = closing(
    await transport.servePublishes({ host: '127.0.0.1', port: 0 }, settings, {
      log: silentLogger,
      identify: (proof) => (proof === 'forged' ? undefined : String(proof)),
      onSubscriber: note,
      onTopic: note,
      onDrop: (cause) => drops.push(cause),
    }),
  );
  const subscribe = async (id, port = server.port) => {
    const received = [];
    const subscription = { id, proof: id, presenceTopic: id, onPublish: (envelope) => received.push(envelope) };
    const connection = closing(await transport.subscribe({ host: '127.0.0.1', port }, settings, subscription, never));
    if (id !== 'forged') await expect.poll(() => present.has(id)).toBe(true);
    return { received, connection };
  };
  return { server, subscribe, present, drops };
}

async function rawSocket(port: number) {
  const socket = createConnection({ host: '127.0.0.1', port }).on('error', () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  return socket;
}

describe.each(['zeromq', 'tcp'])('%s', (name) => {
  test.each(hasIpv6 ? ['127.0.0.1', '::1'] : ['127.0.0.1'])('carries a large binary request on %s', async (host) => {
    const client = await (await requestLink(name, undefined, {}, host)).connect();
    const bytes = Buffer.alloc(3 << 20, 0xfe);
    expect(bytes.equals(await client.request(bytes, PATIENT))).toBe(true);
  });

  test.each([false, true])('a held request delays no other (multiplexed: %s)', async (multiplexed) => {
    const held = [];
    const link = await requestLink(name, (request) =>
      request.envelope === 'slow' ? held.push(request) : request.reply(request.envelope),
    );
    const client = await link.connect();
    if (multiplexed) client.multiplex();
    const slow = client.request('slow', PATIENT);
    const numbers = Array.from({ length: 200 }, (_, n) => n);
    expect(await Promise.all(numbers.map((n) => client.request(n, PATIENT)))).toEqual(numbers);
    await expect.poll(() => held.length).toBe(1);
    held[0].reply('at last');
    expect(await slow).toBe('at last');
  });

  test('a late reply is not taken for the next one', async () => {
    const held = [];
    const client = await (await requestLink(name, (request) => held.push(request))).connect();
    await expect(client.request('first', 100)).rejects.toThrow('no answer came');
    const second = client.request('second', PATIENT);
    await expect.poll(() => held.at(-1)?.envelope).toBe('second');
    for (const request of held) request.reply(request.envelope);
    expect(await second).toBe('second');
  });

  test('requests fail as soon as the server goes, and connecting fails when there is none', async () => {
    const link = await requestLink(name, () => link.server.close());
    const client = await link.connect();
    const port = link.server.port;
    await expect(client.request(1, PATIENT * 2)).rejects.toThrow(LinkError);
    expect(await client.closed).toBeInstanceOf(LinkError);
    await expect(client.request(2, PATIENT * 2)).rejects.toThrow(LinkError);
    const transport = await loadTransport(name);
    await expect(transport.connect({ host: '127.0.0.1', port }, defaults, never)).rejects.toThrow(LinkError);
  });

  test('a port in use is named', async () => {
    const squatter = closing(createServer().listen(0, '127.0.0.1'));
    await once(squatter, 'listening');
    const { port } = squatter.address();
    const listening = (await loadTransport(name)).serveRequests({ host: '127.0.0.1', port }, defaults, {});
    await expect(listening).rejects.toThrow(`Cannot listen on 127.0.0.1:${port}: the port is already in use`);
  });

  test('noise and oversized messages cost only their own connection', async () => {
    const link = await requestLink(name, undefined, { maxMessageBytes: 1000 });
    const [good, greedy] = [await link.connect(), await link.connect({ maxMessageBytes: 1 << 20 })];
    for (const noise of [Buffer.from('GET / HTTP/1.1\r\n\r\n'), Buffer.alloc(50_000, 0x91)]) {
      (await rawSocket(link.server.port)).end(noise);
    }
    await expect(greedy.request('x'.repeat(2000), PATIENT)).rejects.toThrow(LinkError);
    await expect(good.request('x'.repeat(2000), PATIENT)).rejects.toThrow('max_message_size');
    expect(await good.request('still here', PATIENT)).toBe('still here');
  });

  test('publishes reach the named minions, in order', async () => {
    const link = await publishLink(name);
    const [web, db] = [await link.subscribe('web'), await link.subscribe('db')];
    const reached = link.server.publish(pack('for web'), ['web', 'absent']);
    const numbers = Array.from({ length: 2000 }, (_, n) => n);
    for (const n of numbers) link.server.publish(pack(n));
    await expect.poll(() => web.received).toEqual(['for web', ...numbers]);
    await expect.poll(() => db.received).toEqual(numbers);
    expect(reached).toEqual(name === 'tcp' ? ['web'] : undefined);
  });

  test('each side sees the other go', async () => {
    const link = await publishLink(name);
    const [web, db] = [await link.subscribe('web'), await link.subscribe('db')];
    web.connection.close();
    await expect.poll(() => link.present.has('web')).toBe(false);
    await link.server.close();
    expect(await db.connection.closed).toBeInstanceOf(LinkError);
  });

  test('a publish that takes longer than three heartbeats arrives', async () => {
    const link = await publishLink(name, { heartbeatMs: 400 });
    const relay = closing(await startRelay(link.server.port));
    const { received } = await link.subscribe('web', relay.port);
    relay.line.rate = 200_000;
    link.server.publish(pack('x'.repeat(400_000)));
    await expect.poll(() => received[0]?.length).toBe(400_000);
  });

  test('a request times out only when neither it nor its reply moves', async () => {
    const relay = closing(await startRelay((await requestLink(name)).server.port));
    const [transport, to] = [await loadTransport(name), { host: '127.0.0.1', port: relay.port }];
    const client = closing(await transport.connect(to, { ...defaults, slow: true }, never));
    relay.line.rate = 1_500_000;
    const text = 'x'.repeat(2_000_000);
    expect((await client.request(text, 1000)).length).toBe(text.length);
    relay.freeze();
    await expect(client.request(text, 100)).rejects.toThrow('no answer came in 0.1 s');
  });

  test('heartbeats find a half-open link at both ends', async () => {
    const link = await publishLink(name, { heartbeatMs: 300 });
    const relay = closing(await startRelay(link.server.port));
    const { connection, received } = await link.subscribe('web', relay.port);
    link.server.publish(pack('hello'));
    await expect.poll(() => received).toEqual(['hello']);
    relay.freeze();
    expect(await connection.closed).toBeInstanceOf(LinkError);
    await expect.poll(() => link.present.has('web')).toBe(false);
  });
});

test("on a slow line, the heartbeats of Salt's zeromq master do not cut off a long request", async () => {
  const router = closing(new Router({ heartbeatInterval: 50, heartbeatTimeout: 100, linger: 0 }));
  await router.bind('tcp://127.0.0.1:0');
  const relay = closing(await startRelay(Number(router.lastEndpoint.split(':').at(-1))));
  relay.line.rate = 400_000;
  const [transport, to] = [await loadTransport('zeromq'), { host: '127.0.0.1', port: relay.port }];
  const client = closing(await transport.connect(to, { ...defaults, slow: true }, never));
  const answered = router.receive().then(([peer]) => router.send([peer, '', pack('taken')]));
  expect((await Promise.all([client.request('x'.repeat(200_000), PATIENT), answered]))[0]).toBe('taken');
});

test('zeromq works directly where there is no /dev/shm', async () => {
  vi.mocked(mkdtemp).mockRejectedValue(new Error('read-only file system'));
  onTestFinished(() => void vi.mocked(mkdtemp).mockReset());
  const client = await (await requestLink('zeromq')).connect({ slow: true });
  expect(await client.request('hello', PATIENT)).toBe('hello');
  const link = await publishLink('zeromq', { heartbeatMs: 300 });
  const relay = closing(await startRelay(link.server.port));
  const { received, connection } = await link.subscribe('web', relay.port);
  link.server.publish(pack('job'));
  await expect.poll(() => received).toEqual(['job']);
  relay.freeze();
  expect(await connection.closed).toBeInstanceOf(LinkError);
});

test('a zeromq connection that is closed while it adds a socket sends nothing more', async () => {
  const requests = [];
  const client = await (await requestLink('zeromq', (request) => requests.push(request))).connect({ slow: true });
  const { mkdtemp: real } = await vi.importActual('node:fs/promises');
  vi.mocked(mkdtemp).mockImplementationOnce((prefix) => {
    client.close();
    return real(prefix);
  });
  const outcomes = await Promise.allSettled([client.request('first', 5000), client.request('second', 5000)]);
  expect(outcomes.map(({ reason }) => reason.message)).toEqual(Array(2).fill('the connection was closed'));
  expect(requests.map(({ envelope }) => envelope)).not.toContain('second');
});

test('zeromq without filtering sends every publish to everyone', async () => {
  const link = await publishLink('zeromq', { filtering: false });
  const db = await link.subscribe('db');
  link.server.publish(pack('for web'), ['web']);
  await expect.poll(() => db.received).toEqual(['for web']);
});

test.each([
  ['tcp', false],
  ['zeromq', false],
  ['zeromq', true],
])('%s with filtering %s does what its capabilities say', async (name, filtering) => {
  const can = (await loadTransport(name)).capabilities({ ...defaults, filtering });
  const link = await publishLink(name, { filtering });
  const db = await link.subscribe('db');
  const taken = link.server.publish(pack('for web'), ['web']);
  link.server.publish(pack('for db'), ['db']);
  await expect.poll(() => db.received).toEqual(can.filtersByMinion ? ['for db'] : ['for web', 'for db']);
  expect(taken).toEqual(can.confirmsDelivery ? [] : undefined);
  expect(can.namesSubscribers).toBe(name === 'tcp');
  expect(link.present.has(can.topicOf?.('db'))).toBe(name === 'zeromq' && filtering);
});

describe('tcp limits', () => {
  test('a subscriber that proves nothing is closed and gets nothing', async () => {
    const link = await publishLink('tcp');
    const { connection, received } = await link.subscribe('forged');
    expect(link.server.publish(pack('secret'))).toEqual([]);
    await connection.closed;
    expect([received, link.drops]).toEqual([[], ['not-signed-in']]);
  });

  test('a stalled subscriber is dropped and counted', async () => {
    const link = await publishLink('tcp');
    (await rawSocket(link.server.port)).pause().write(pack(dict({ head: dict(), body: 'stalled' })));
    await expect.poll(() => link.present.has('stalled')).toBe(true);
    const envelope = pack(Buffer.alloc(1 << 20));
    for (let sent = 0; sent < 100 && link.drops.length === 0; sent++) link.server.publish(envelope);
    expect(link.drops).toEqual(['stalled-subscriber']);
    expect(link.server.publish(envelope)).toEqual([]);
  });

  test('the oldest stranger makes way, and a trusted connection stays', async () => {
    const trusting = (request) => {
      request.trust();
      request.reply(true);
    };
    const link = await requestLink('tcp', trusting, { maxUnauthenticated: 2 });
    const minion = await link.connect();
    await minion.request(1, PATIENT);
    const [oldest] = [await link.connect(), await link.connect(), await link.connect()];
    await oldest.closed;
    expect([await minion.request(1, PATIENT), link.drops]).toEqual([true, ['too-many-strangers']]);
  });

  test('a stranger that says nothing is closed', async () => {
    const link = await requestLink('tcp', undefined, { handshakeMs: 50 });
    await (await link.connect({ handshakeMs: PATIENT })).closed;
    expect(link.drops).toEqual(['not-signed-in']);
  });

  test("strangers' unfinished messages share one budget", async () => {
    const link = await requestLink('tcp', undefined, { maxMessageBytes: 10_000 });
    for (let n = 0; n < 3; n++) (await rawSocket(link.server.port)).write(pack('x'.repeat(9000)).subarray(0, 8000));
    await expect.poll(() => link.drops).toEqual(['too-many-strangers']);
  });
});
