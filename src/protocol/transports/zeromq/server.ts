import { capability, type MessageLike, Router, XPublisher } from 'zeromq';
import type { Value } from '../../../value/value.js';
import { packEnvelope } from '../../envelope.js';
import {
  type Capabilities,
  type Endpoint,
  type LinkSettings,
  listenFailure,
  MISSED_HEARTBEATS,
  type PublishHooks,
  type PublishServer,
  type RequestHooks,
  type Server,
  type ServerHooks,
  type ServerSettings,
} from '../../transport.js';
import { BROADCAST_TOPIC, commonOptions, NEVER_WAIT, payloadOf, topicOf, urlOf } from './sockets.js';

/** This many replies are queued for a peer that does not read them, and further ones are dropped. */
const MAX_QUEUED_REPLIES = 256;
/** This many requests are read ahead from one peer, which then has to wait. */
const MAX_QUEUED_REQUESTS = 16;
/** A subscriber sends only its handshake and topics. */
const MAX_SUBSCRIBER_FRAME = 4096;
/** A request has the peer's routing ID, our minion's tag for the request, the delimiter and the envelope. */
const MAX_REQUEST_FRAMES = 4;
/** These are ZMQ_IN_BATCH_SIZE and ZMQ_OUT_BATCH_SIZE, for which the binding has no names. */
const [READ_BUFFER, WRITE_BUFFER] = [101, 102];

export function capabilities({ filtering }: LinkSettings): Capabilities {
  return {
    namesSubscribers: false,
    confirmsDelivery: false,
    filtersByMinion: filtering,
    topicOf: filtering ? topicOf : undefined,
  };
}

export function serveRequests(at: Endpoint, settings: ServerSettings, hooks: RequestHooks): Promise<Server> {
  const socket = new Router({
    ...commonOptions(at, settings),
    ...NEVER_WAIT,
    backlog: settings.backlog,
    sendHighWaterMark: MAX_QUEUED_REPLIES,
    receiveHighWaterMark: MAX_QUEUED_REQUESTS,
    // Recent stock minions reconnect under the routing ID that they had before.
    handover: true,
  });
  return serve(socket, at, hooks, (frames) => {
    const route = frames.slice(0, -1);
    const reply = (value: Value): void => send(socket, [...route, packEnvelope(value)], hooks);
    const envelope = frames.length <= MAX_REQUEST_FRAMES ? payloadOf(frames) : undefined;
    if (envelope !== undefined) {
      hooks.onRequest({ envelope, size: frames.at(-1)?.length ?? 0, address: undefined, reply, trust: () => {} });
      return;
    }
    hooks.onDrop?.('malformed');
    if (frames.length <= MAX_REQUEST_FRAMES) reply('bad load');
  });
}

export async function servePublishes(
  at: Endpoint,
  settings: ServerSettings,
  hooks: PublishHooks,
): Promise<PublishServer> {
  const socket = new XPublisher({
    ...commonOptions(at, { ...settings, maxMessageBytes: MAX_SUBSCRIBER_FRAME }),
    // Only this link has heartbeats, as one would queue behind a large request on a slow line and cut it off.
    heartbeatInterval: settings.heartbeatMs,
    heartbeatTimeout: settings.heartbeatMs * (MISSED_HEARTBEATS - 1),
    ...NEVER_WAIT,
    backlog: settings.backlog,
    sendHighWaterMark: settings.subscriberMessages,
  });
  const server = await serve(socket, at, hooks, ([change]) => {
    if (change?.[0] === 0 || change?.[0] === 1) hooks.onTopic?.(change.toString('latin1', 1), change[0] === 1);
  });
  return {
    ...server,
    disconnect: () => {},
    publish: (envelope, ids) => {
      if (!settings.filtering) send(socket, [envelope], hooks);
      else if (!ids) send(socket, [BROADCAST_TOPIC, envelope], hooks);
      else for (const id of new Set(ids)) send(socket, [topicOf(id), envelope], hooks);
      return undefined;
    },
  };
}

function send(socket: Router | XPublisher, frames: MessageLike[], { log }: ServerHooks): void {
  if (!socket.closed) socket.send(frames).catch((error) => log.error('Could not queue a message', error));
}

/** libzmq gives each connection 8 KiB each way. A larger message bypasses them, and most are much smaller. */
function shrinkBuffers(socket: Router | XPublisher): void {
  if (!capability.draft) return;
  const options = socket as unknown as { setInt32Option(option: number, value: number): void };
  options.setInt32Option(READ_BUFFER, socket instanceof Router ? 2048 : 256);
  options.setInt32Option(WRITE_BUFFER, 2048);
}

async function serve(
  socket: Router | XPublisher,
  at: Endpoint,
  { log }: ServerHooks,
  onMessage: (frames: Buffer[]) => void,
): Promise<Server> {
  try {
    shrinkBuffers(socket);
    await socket.bind(urlOf(at));
  } catch (error) {
    socket.close();
    throw listenFailure(at, error);
  }
  const reading = (async () => {
    for await (const frames of socket) {
      try {
        onMessage(frames);
      } catch (error) {
        log.error('Could not handle a message', error);
      }
    }
  })();
  return {
    port: Number(socket.lastEndpoint?.split(':').at(-1)),
    close: async () => {
      socket.close();
      await reading;
    },
  };
}
