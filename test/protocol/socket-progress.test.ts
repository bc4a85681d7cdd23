import { once } from 'node:events';
import { open } from 'node:fs/promises';
import { createConnection, createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { SocketProgress } from '../../src/protocol/socket-progress.js';

vi.mock('node:fs/promises', { spy: true });

/** Returns a socket whose peer reads nothing. */
async function unreadSocket() {
  const server = createServer({ pauseOnConnect: true }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const near = createConnection({ host: '127.0.0.1', port: server.address().port });
  const [[far]] = await Promise.all([once(server, 'connection'), once(near, 'connect')]);
  onTestFinished(() => {
    near.destroy();
    far.destroy();
    server.close();
  });
  vi.mocked(open).mockClear();
  return near;
}

test("a short request is no progress, and the kernel's table is not read for it", async () => {
  const near = await unreadSocket();
  near.write(Buffer.alloc(1000));
  expect(await new SocketProgress(near).movedAt()).toBe(0);
  expect(open).not.toHaveBeenCalled();
});

test('a write is seen to move while the kernel still holds all that is left of it', async () => {
  const near = await unreadSocket();
  while (near.writableLength === 0 && (await new SocketProgress(near).movedAt()) === 0) near.write(Buffer.alloc(8192));
  expect(near.writableLength).toBe(0);
});

test("without the kernel's table, a write that is too long for the kernel is still seen to move", async () => {
  const near = await unreadSocket();
  vi.mocked(open).mockRejectedValueOnce(new Error('no /proc'));
  near.write(Buffer.alloc(64 << 20));
  expect(await new SocketProgress(near).movedAt()).toBeGreaterThan(0);
});
