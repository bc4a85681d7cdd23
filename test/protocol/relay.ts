import { once } from 'node:events';
import { createConnection, createServer, type Socket } from 'node:net';

/** Forwards a loopback port, so that a test can make the connections through it half-open. */
export async function startRelay(targetPort: number) {
  const sockets = new Set<Socket>();
  const frozen = new Set<Socket>();
  const forward = (from: Socket, to: Socket) => {
    sockets.add(from);
    from.on('data', (chunk) => frozen.has(from) || to.write(chunk));
    from.on('error', () => {});
    from.on('close', () => frozen.has(from) || to.destroy());
  };
  const server = createServer((near) => {
    const far = createConnection({ host: '127.0.0.1', port: targetPort });
    forward(near, far);
    forward(far, near);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    port: server.address().port as number,
    /** The present connections stay open and carry nothing more. New ones work. */
    freeze() {
      for (const socket of sockets) frozen.add(socket);
    },
    /** The present connections carry nothing until `work` is done, and lose nothing. */
    async stalledDuring<T>(work: () => Promise<T>) {
      for (const socket of sockets) socket.pause();
      return work().finally(() => sockets.forEach((socket) => void socket.resume()));
    },
    close() {
      for (const socket of sockets) socket.destroy();
      server.close();
    },
  };
}
