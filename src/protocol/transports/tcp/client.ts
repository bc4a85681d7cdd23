import { createConnection, type Socket } from 'node:net';
import { onAbort } from '../../../core/lifecycle.js';
import type { Value } from '../../../value/value.js';
import { bytesOf } from '../../codec.js';
import { unpackEnvelope } from '../../envelope.js';
import { PendingReplies } from '../../pending-replies.js';
import {
  type Connection,
  type Endpoint,
  LinkError,
  type LinkSettings,
  MISSED_HEARTBEATS,
  type RequestConnection,
  type Subscription,
  withinLimit,
} from '../../transport.js';
import { heartbeatFrame, packFrame, readFrames } from './frames.js';

export async function connect(to: Endpoint, settings: LinkSettings, signal: AbortSignal): Promise<RequestConnection> {
  const { socket, closed, close } = await dial(to, settings, signal);
  const pending = new PendingReplies();
  let sent = 0;
  readFrames(socket, { maxBytes: settings.maxMessageBytes }, ({ head, body }) =>
    pending.deliver(String(head.mid), body),
  );
  void closed.then((reason) => pending.fail(reason));
  return {
    closed,
    close,
    multiplex: () => {},
    request: (envelope, timeoutMs, requestSignal) => {
      const mid = String(++sent);
      const send = (): unknown => socket.write(withinLimit(settings.maxMessageBytes, packFrame({ mid }, envelope)));
      return pending.expect(mid, timeoutMs, requestSignal, send);
    },
  };
}

export async function subscribe(
  to: Endpoint,
  settings: LinkSettings,
  { proof, onPublish, answersHeartbeats }: Subscription,
  signal: AbortSignal,
): Promise<Connection> {
  const { socket, closed, close } = await dial(to, settings, signal);
  let heartbeatsStarted = false;
  const startHeartbeats = (): void => {
    if (!heartbeatsStarted && settings.heartbeatMs > 0) sendHeartbeats(socket, settings.heartbeatMs);
    heartbeatsStarted = true;
  };
  if (answersHeartbeats) startHeartbeats();
  readFrames(socket, { maxBytes: settings.maxMessageBytes }, ({ head, body }) =>
    'saltpan_heartbeat' in head ? startHeartbeats() : onPublish(envelopeIn(body)),
  );
  socket.write(packFrame({ saltpan_heartbeat: settings.heartbeatMs }, proof));
  // The first heartbeat shows that publishes now come here. Until then the master may know only of a half-open link.
  if (heartbeatsStarted && settings.heartbeatMs > 0) await waitFor(socket, 'data', closed, signal);
  return { closed, close };
}

/** Salt 3006 sends the envelope as a map, and later releases send it packed. */
function envelopeIn(body: Value): Value {
  const bytes = bytesOf(body);
  return bytes ? (unpackEnvelope(bytes) ?? null) : body;
}

function sendHeartbeats(socket: Socket, intervalMs: number): void {
  let unanswered = 0;
  const timer = setInterval(() => {
    if (++unanswered >= MISSED_HEARTBEATS) socket.destroy(new Error('heartbeats went unanswered'));
    else socket.write(heartbeatFrame());
  }, intervalMs);
  socket.on('data', () => {
    unanswered = 0;
  });
  socket.on('close', () => clearInterval(timer));
}

async function dial(
  to: Endpoint,
  { keepaliveMs, handshakeMs }: LinkSettings,
  signal: AbortSignal,
): Promise<Connection & { readonly socket: Socket }> {
  const options = { noDelay: true, keepAlive: keepaliveMs > 0, keepAliveInitialDelay: keepaliveMs };
  const socket = createConnection({ ...to, ...options });
  const closed = new Promise<LinkError>((resolve) => {
    socket.on('error', (cause) => resolve(new LinkError(cause.message, { cause })));
    socket.on('close', () => resolve(new LinkError('the connection was closed')));
  });
  const close = (): void => void socket.destroy();
  const timer = setTimeout(() => socket.destroy(new Error('the connection timed out')), handshakeMs);
  await waitFor(socket, 'connect', closed, signal).finally(() => clearTimeout(timer));
  return { socket, closed, close };
}

/** Waits for the socket's event. If the socket closes first, the reason is thrown. */
async function waitFor(socket: Socket, event: string, closed: Promise<LinkError>, signal: AbortSignal): Promise<void> {
  const release = onAbort(signal, () => socket.destroy());
  const reached = new Promise<undefined>((resolve) => socket.once(event, () => resolve(undefined)));
  const failure = await Promise.race([closed, reached]);
  release();
  signal.throwIfAborted();
  if (failure) throw failure;
}
