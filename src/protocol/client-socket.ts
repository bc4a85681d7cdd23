/** The minion's end of a TCP connection, on either transport. */

import { createConnection, type Socket } from 'node:net';
import { onAbort } from '../core/lifecycle.js';
import { type Endpoint, LinkError, type LinkSettings, MISSED_HEARTBEATS } from './transport.js';

export interface Dialled {
  readonly socket: Socket;
  /** Resolves, with the reason, once the socket has closed. */
  readonly closed: Promise<LinkError>;
}

export async function dial(
  to: Endpoint,
  { keepaliveMs, handshakeMs }: LinkSettings,
  signal: AbortSignal,
): Promise<Dialled> {
  const options = { noDelay: true, keepAlive: keepaliveMs > 0, keepAliveInitialDelay: keepaliveMs };
  const socket = createConnection({ ...to, ...options });
  const closed = new Promise<LinkError>((resolve) => {
    socket.on('error', (cause) => resolve(new LinkError(cause.message, { cause })));
    socket.on('close', () => resolve(new LinkError('the connection was closed')));
  });
  const timer = setTimeout(() => socket.destroy(new Error('the connection timed out')), handshakeMs);
  await waitFor({ socket, closed }, 'connect', signal).finally(() => clearTimeout(timer));
  return { socket, closed };
}

/** Waits for the socket's event. If the socket closes first, the reason is thrown. */
export async function waitFor({ socket, closed }: Dialled, event: string, signal: AbortSignal): Promise<void> {
  const release = onAbort(signal, () => socket.destroy());
  const reached = new Promise<undefined>((resolve) => socket.once(event, () => resolve(undefined)));
  const failure = await Promise.race([closed, reached]);
  release();
  signal.throwIfAborted();
  if (failure) throw failure;
}

/** Closes the socket when heartbeats go unanswered. Any byte is an answer, as a heartbeat waits behind a large job. */
export function expectHeartbeats(socket: Socket, intervalMs: number, send?: () => void): void {
  let unanswered = 0;
  const timer = setInterval(() => {
    if (++unanswered >= MISSED_HEARTBEATS) socket.destroy(new Error('heartbeats went unanswered'));
    else send?.();
  }, intervalMs);
  socket.on('data', () => {
    unanswered = 0;
  });
  socket.on('close', () => clearInterval(timer));
}
