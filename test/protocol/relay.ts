import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createConnection, createServer, type Socket } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';

const SLICE = 8192;

/** Forwards a loopback port, so that a test can make the connections through it slow, cut or half-open. */
export async function startRelay(targetPort: number, host = '127.0.0.1') {
  const sockets = new Set<Socket>();
  const frozen = new Set<Socket>();
  /** `rate` is the bytes a second that each connection carries each way. `sent` counts those towards the target. */
  const line = { rate: Number.POSITIVE_INFINITY, sent: 0, targetPort };
  const forward = (from: Socket, to: Socket, towardsTarget: boolean) => {
    sockets.add(from);
    const carry = async (chunk: Buffer) => {
      from.pause();
      for (let at = 0; at < chunk.length && !to.destroyed; at += SLICE) {
        const slice = chunk.subarray(at, at + SLICE);
        await pause((slice.length / line.rate) * 1000);
        pass(slice);
      }
      from.resume();
    };
    const pass = (bytes: Buffer) => {
      if (frozen.has(from)) return;
      if (towardsTarget) line.sent += bytes.length;
      to.write(bytes);
    };
    from.on('data', (chunk) => (Number.isFinite(line.rate) ? carry(chunk) : pass(chunk)));
    from.on('error', () => {});
    from.on('close', () => frozen.has(from) || to.destroy());
  };
  const server = createServer((near) => {
    const far = createConnection({ host, port: line.targetPort });
    forward(near, far, true);
    forward(far, near, false);
  }).listen(0, host);
  await once(server, 'listening');
  return {
    port: server.address().port as number,
    line,
    /**
     * Fixes how much of a later connection the relay holds. Otherwise the kernel now and then raises that to megabytes,
     * and the relay is a proxy and not a slow line. Node cannot set it, so this needs Python.
     */
    holdAtMost(bytes: number) {
      const script = `from socket import *; socket(fileno=3).setsockopt(SOL_SOCKET, SO_RCVBUF, ${bytes / 2})`;
      execFileSync('python3', ['-c', script], { stdio: ['ignore', 'ignore', 'inherit', server._handle.fd] });
    },
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    /** The present connections go on working, and new ones are refused. */
    refuseMore() {
      server.close();
    },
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
