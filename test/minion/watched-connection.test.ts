import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { SilenceLimit, WatchedConnection } from '../../src/minion/link/watched-connection.js';
import { connect } from '../../src/protocol/transports/tcp/client.js';
import { dict } from '../../src/value/value.js';

test('a request that was made before the master was known to be ours is watched too', async () => {
  const mute = createServer((socket) => socket.resume()).listen(0, '127.0.0.1');
  onTestFinished(() => void mute.close());
  await once(mute, 'listening');
  const settings = { maxMessageBytes: 4096, keepaliveMs: 0, handshakeMs: 60_000 };
  const to = { host: '127.0.0.1', port: mute.address().port };
  const connection = new WatchedConnection(
    await connect(to, settings, new AbortController().signal),
    new SilenceLimit(20),
  );
  const request = connection.request(dict(), 60_000);
  connection.multiplex();
  await expect(request).rejects.toThrow('the connection was closed');
});
