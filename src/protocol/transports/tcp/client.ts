import type { Value } from '../../../value/value.js';
import { dial, expectHeartbeats, waitFor } from '../../client-socket.js';
import { bytesOf } from '../../codec.js';
import { unpackEnvelope } from '../../envelope.js';
import { PendingReplies } from '../../pending-replies.js';
import { SocketProgress } from '../../socket-progress.js';
import {
  type Connection,
  type Endpoint,
  type LinkSettings,
  type RequestConnection,
  type Subscription,
  withinLimit,
} from '../../transport.js';
import { heartbeatFrame, packFrame, readFrames } from './frames.js';

export async function connect(to: Endpoint, settings: LinkSettings, signal: AbortSignal): Promise<RequestConnection> {
  const { socket, closed } = await dial(to, settings, signal);
  const progress = new SocketProgress(socket);
  const pending = new PendingReplies(progress);
  let sent = 0;
  readFrames(socket, { maxBytes: settings.maxMessageBytes }, ({ head, body }) => {
    progress.messageEnded();
    pending.deliver(String(head.mid), body);
  });
  void closed.then((reason) => pending.fail(reason));
  return {
    closed,
    close: () => void socket.destroy(),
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
  const { socket, closed } = await dial(to, settings, signal);
  let heartbeatsStarted = false;
  const startHeartbeats = (): void => {
    if (!heartbeatsStarted && settings.heartbeatMs > 0)
      expectHeartbeats(socket, settings.heartbeatMs, () => socket.write(heartbeatFrame()));
    heartbeatsStarted = true;
  };
  if (answersHeartbeats) startHeartbeats();
  readFrames(socket, { maxBytes: settings.maxMessageBytes }, ({ head, body }) =>
    'saltpan_heartbeat' in head ? startHeartbeats() : onPublish(envelopeIn(body)),
  );
  socket.write(packFrame({ saltpan_heartbeat: settings.heartbeatMs }, proof));
  // The first heartbeat shows that publishes now come here. Until then the master may know only of a half-open link.
  if (heartbeatsStarted && settings.heartbeatMs > 0) await waitFor({ socket, closed }, 'data', signal);
  return { closed, close: () => void socket.destroy() };
}

/** Salt 3006 sends the envelope as a map, and later releases send it packed. */
function envelopeIn(body: Value): Value {
  const bytes = bytesOf(body);
  return bytes ? (unpackEnvelope(bytes) ?? null) : body;
}
