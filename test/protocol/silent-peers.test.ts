import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { silentLogger } from '../../src/core/logger.js';
import { EventBus } from '../../src/protocol/events/bus.js';
import { askDaemon } from '../../src/protocol/events/daemon.js';
import { eventSocketPaths } from '../../src/protocol/events/framing.js';
import { serveEventSockets } from '../../src/protocol/events/sockets.js';
import { subscribe } from '../../src/protocol/transports/tcp/client.js';
import { dict } from '../../src/value/value.js';
import { tempFolder, writeTree } from '../support/folders.js';

async function listenSilently(address) {
  const server = createServer((socket) => socket.on('error', () => {}).resume()).listen(address);
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return server;
}

test('a tcp subscription that goes silent before its first heartbeat never counts as made', async () => {
  const to = { host: '127.0.0.1', port: 0 };
  to.port = (await listenSilently(to)).address().port;
  const settings = { maxMessageBytes: 1000, heartbeatMs: 20, keepaliveMs: 0, handshakeMs: 30_000, filtering: false };
  const subscription = { id: 'web1', proof: null, onPublish() {}, answersHeartbeats: true };
  await expect(subscribe(to, settings, subscription, new AbortController().signal)).rejects.toThrow(
    'heartbeats went unanswered',
  );
});

test("Salt's own minion, which takes a question and says nothing, counts as no daemon; ours may take its time", async () => {
  const root = tempFolder();
  writeTree(root, { minion: JSON.stringify({ id: 'stock', root_dir: root, sock_dir: join(root, 's') }), 's/x': '' });
  const { opts } = await loadConfig('minion', root);
  const sockDir = opts.get('sock_dir');
  await listenSilently(eventSocketPaths(sockDir, 'stock').pull);
  const answer = async () => {
    await askDaemon(opts, 'refreshPillar');
    return sleep(100, 'late');
  };
  const limits = { maxEventBytes: 1000, readerBytes: 1000, onSlowReader() {} };
  const settings = { ...limits, sockDir, minionId: 'ours', log: silentLogger, answer };
  onTestFinished(await serveEventSockets(new EventBus(silentLogger), settings));
  const ours = opts.with(dict({ id: 'ours' }));
  expect(await Promise.all([opts, ours].map((each) => askDaemon(each, 'refreshPillar')))).toEqual([undefined, 'late']);
});

test('a daemon that dies during a question fails a change, but not a refresh', async () => {
  const root = tempFolder({ minion: 'id: web1' });
  const opts = (await loadConfig('minion', root)).opts.with(dict({ sock_dir: root }));
  (await listenSilently(eventSocketPaths(root, 'web1').pull)).on('connection', (socket) => socket.destroy());
  expect(await askDaemon(opts, 'refreshGrains')).toBeUndefined();
  await expect(askDaemon(opts, 'schedule.set')).rejects.toThrow('salt-minion stopped before it answered.');
});
