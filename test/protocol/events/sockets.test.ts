import { once } from 'node:events';
import { statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { silentLogger } from '../../../src/core/logger.js';
import { EventBus } from '../../../src/protocol/events/bus.js';
import { fireOnMaster } from '../../../src/protocol/events/fire.js';
import { decodeEvent, encodeEvent, eventSocketPaths, eventStream } from '../../../src/protocol/events/framing.js';
import { serveEventSockets } from '../../../src/protocol/events/sockets.js';
import { dict } from '../../../src/value/value.js';
import { tempFolder } from '../../support/folders.js';
import { toPlain } from '../../support/values.js';

async function served(sockDir = tempFolder(), framing: object = {}) {
  const bus = new EventBus(silentLogger);
  const slow = { count: 0 };
  const limits = { maxEventBytes: 1 << 20, readerBytes: 1 << 20 };
  onTestFinished(
    await serveEventSockets(bus, {
      ...limits,
      log: silentLogger,
      ...framing,
      sockDir,
      onSlowReader: () => slow.count++,
    }),
  );
  return { bus, slow, sockDir, ...eventSocketPaths(sockDir) };
}

async function reader(path: string) {
  const tags: string[] = [];
  const stream = eventStream(1 << 21);
  const socket = connect(path).on('data', (chunk) =>
    tags.push(...stream.push(chunk).map((message) => decodeEvent(message).tag)),
  );
  await once(socket, 'connect');
  return { socket, tags };
}

test("an event is framed as Salt's listeners expect", () => {
  const expected = '\x82\xa4head\x80\xa4body\xc4\x09a/b\n\n\x81\xa1n\x01';
  expect(encodeEvent({ tag: 'a/b', data: dict({ n: 1 }) }).toString('latin1')).toBe(expected);
});

test('an event past max_event_size loses its largest values and keeps the rest', () => {
  const data = dict({ id: 'web1', return: 'x'.repeat(5000), note: 'y'.repeat(500) });
  const trimmed = decodeEvent(eventStream(1000).push(encodeEvent({ tag: 't', data }, 1000))[0]).data;
  expect(toPlain(trimmed)).toEqual({ id: 'web1', return: 'VALUE_TRIMMED', note: 'y'.repeat(500) });
  expect(data.get('return')).toHaveLength(5000);
});

test('other programs fire events with a length before each, or without, however the stream is split', async () => {
  const { bus, pub, pull, sockDir } = await served();
  const { tags } = await reader(pub);
  await expect.poll(() => bus.observed).toBe(true);
  connect(pull).end('not an event');
  expect(
    await fireOnMaster(
      sockDir,
      ['one', 'two'].map((tag) => ({ tag, data: dict() })),
    ),
  ).toBe(true);
  await expect.poll(() => tags).toEqual(['one', 'two']);
  const message = encodeEvent({ tag: 'split', data: dict() });
  for (const stream of [message, Buffer.concat([Buffer.of(0, 0, 0, message.length), message])]) {
    const socket = connect(pull);
    for (const byte of [...stream, ...stream])
      await new Promise((written) => socket.write(Buffer.of(byte), () => setImmediate(written)));
    socket.end();
  }
  await expect.poll(() => tags).toEqual(['one', 'two', 'split', 'split', 'split', 'split']);
});

test('a reader that stalls is dropped, and the others miss nothing', async () => {
  const { bus, pub, slow } = await served();
  const [stalled, healthy] = [await reader(pub), await reader(pub)];
  stalled.socket.pause();
  await expect.poll(() => bus.observed).toBe(true);
  for (let n = 1; n <= 40; n++) {
    bus.fire('big', dict({ filler: 'x'.repeat(100_000) }));
    await expect.poll(() => healthy.tags.length, { interval: 1 }).toBe(n);
  }
  expect(slow.count).toBe(1);
  healthy.socket.destroy();
  await expect.poll(() => bus.observed).toBe(false);
  stalled.socket.destroy();
});

test('the log says, once, that listeners beyond the limit are turned away', async () => {
  const warnings: string[] = [];
  const { pub } = await served(tempFolder(), { log: { ...silentLogger, warn: (text: string) => warnings.push(text) } });
  for (let count = 0; count < 256; count++) await reader(pub);
  for (let count = 0; count < 2; count++) await once(connect(pub).resume(), 'close');
  expect(warnings).toEqual([`A connection to ${pub} was refused, as it already has 256.`]);
});

test("only the master's user can reach the sockets", async () => {
  const { pub, pull } = await served();
  expect([pub, pull].map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o600]);
});

test('a sock_dir too long for a socket is named, and firing at a master that is down says so', async () => {
  await expect(served(join(tempFolder(), 'x'.repeat(100)))).rejects.toThrow("shorter 'sock_dir'");
  expect(await fireOnMaster(tempFolder(), [{ tag: 't', data: dict() }])).toBe(false);
});

test.each([
  [{ lengthPrefix: true }, 4],
  [{ python: '/no/such/python' }, 0],
])('with %j, a reader gets %d bytes of length before an event', async (framing, bytes) => {
  const { bus, pub } = await served(tempFolder(), framing);
  const socket = connect(pub);
  await expect.poll(() => bus.observed).toBe(true);
  bus.fire('a', dict());
  const [chunk] = await once(socket, 'data');
  expect(
    eventStream(1000)
      .push(chunk.subarray(bytes))
      .map((message) => decodeEvent(message).tag),
  ).toEqual(['a']);
  if (bytes > 0) expect(chunk.readUInt32BE()).toBe(chunk.length - bytes);
  socket.destroy();
  await expect.poll(() => bus.observed).toBe(false);
});
