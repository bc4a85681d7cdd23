import { Dealer, Subscriber } from 'zeromq';
import { messageOf } from '../../../core/errors.js';
import { onAbort } from '../../../core/lifecycle.js';
import type { Value } from '../../../value/value.js';
import { expectHeartbeats } from '../../client-socket.js';
import { packEnvelope } from '../../envelope.js';
import { PendingReplies } from '../../pending-replies.js';
import { SocketProgress } from '../../socket-progress.js';
import {
  type Connection,
  type Endpoint,
  LinkError,
  type LinkSettings,
  MISSED_HEARTBEATS,
  type RequestConnection,
  type RequestSettings,
  type Subscription,
  withinLimit,
} from '../../transport.js';
import { BROADCAST_TOPIC, commonOptions, NEVER_WAIT, payloadOf, topicOf, urlOf } from './sockets.js';
import { openTunnel, type Tunnel } from './tunnel.js';

/** A stock master takes one request at a time on each socket. Requests beyond this many sockets wait. */
const MAX_SOCKETS = 8;
const SPARE_SOCKET_MS = 10_000;
/** Where progress cannot be seen, a request gets the time that its socket's requests take on a line as slow as this. */
const SLOWEST_BYTES_PER_MS = 50;

export async function connect(
  to: Endpoint,
  settings: RequestSettings,
  signal: AbortSignal,
): Promise<RequestConnection> {
  const requests = new Requests(to, settings);
  await requests.open(signal);
  return requests;
}

export async function subscribe(
  to: Endpoint,
  settings: LinkSettings,
  { id, presenceTopic, onPublish }: Subscription,
  signal: AbortSignal,
): Promise<Connection> {
  const { heartbeatMs } = settings;
  const tunnel = heartbeatMs > 0 ? await openTunnel(to, settings, true, signal) : undefined;
  // libzmq sends the heartbeats, but its own timeout would cut off a large job on a slow line.
  const heartbeatTimeout = tunnel ? 0 : heartbeatMs * (MISSED_HEARTBEATS - 1);
  const socket = new Subscriber({
    ...clientOptions(to, settings),
    heartbeatInterval: heartbeatMs,
    heartbeatTimeout,
  });
  const link = new ZmqConnection(socket, tunnel ?? to, (frames) => onPublish(payloadOf(frames) ?? null));
  await link.established(signal);
  if (tunnel) expectHeartbeats(tunnel.socket, heartbeatMs);
  // Presence has to be the last subscription, and libzmq replays those made before connecting in its own order.
  socket.subscribe(...(settings.filtering ? [BROADCAST_TOPIC, topicOf(id)] : ['']));
  if (presenceTopic !== undefined) socket.subscribe(presenceTopic);
  return link;
}

function clientOptions(to: Endpoint, settings: LinkSettings): Readonly<Record<string, number | boolean>> {
  // libzmq would reconnect silently, and hide that publishes were missed.
  return { ...commonOptions(to, settings), reconnectInterval: -1, connectTimeout: settings.handshakeMs };
}

/** A socket with one connection, which ends when that does. */
class ZmqConnection implements Connection {
  readonly closed: Promise<LinkError>;
  readonly #handshake: Promise<undefined>;
  #end: (reason: LinkError) => void = () => {};

  constructor(
    private readonly socket: Dealer | Subscriber,
    private readonly to: Endpoint | Tunnel,
    onMessage: (frames: Buffer[]) => void,
  ) {
    this.closed = new Promise((resolve) => {
      this.#end = resolve;
    });
    this.#handshake = new Promise((resolve) => this.#guard(this.#watch(() => resolve(undefined))));
    if ('url' in to) void to.closed.then((reason) => this.#tunnelClosed(reason));
    socket.connect('url' in to ? to.url : urlOf(to));
    this.#guard(this.#read(onMessage));
  }

  async established(signal: AbortSignal): Promise<void> {
    const release = onAbort(signal, () => this.close());
    const failure = await Promise.race([this.closed, this.#handshake]);
    release();
    signal.throwIfAborted();
    if (failure || this.socket.closed) throw await this.closed;
  }

  close(reason = 'the connection was closed'): void {
    this.#end(new LinkError(reason));
    if (!this.socket.closed) this.socket.close();
    if ('url' in this.to) this.to.socket.destroy();
  }

  /** libzmq reports the end after what it has read, but knows nothing of a cause such as unanswered heartbeats. */
  #tunnelClosed(reason: LinkError): void {
    if (reason.cause) this.close(reason.message);
  }

  #guard(task: Promise<void>): void {
    task.catch((error) => this.close(messageOf(error)));
  }

  async #read(onMessage: (frames: Buffer[]) => void): Promise<void> {
    for await (const frames of this.socket) onMessage(frames);
  }

  async #watch(onHandshake: () => void): Promise<void> {
    const ready = 'url' in this.to && !this.to.heartbeats ? 'connect' : 'handshake';
    for await (const { type } of this.socket.events) {
      if (type === ready) onHandshake();
      else if (type === 'close') this.close('nothing accepts connections there');
      else if (type.startsWith('handshake:error')) this.close("the peer does not speak zeromq. Check 'transport'");
      // The event loop turns once more first, so that what arrived before the end is read.
      else if (type === 'disconnect') setImmediate(() => this.close('the connection was lost'));
    }
  }
}

/** One socket for requests. An untagged request must have it to itself. */
class RequestSocket {
  readonly link: ZmqConnection;
  readonly #socket: Dealer;
  readonly #progress: SocketProgress | undefined;
  readonly #pending: PendingReplies;
  #bytesInFlight = 0;

  constructor(to: Endpoint, settings: LinkSettings, tunnel: Tunnel | undefined) {
    this.#socket = new Dealer({ ...clientOptions(to, settings), ...NEVER_WAIT });
    this.#progress = tunnel && new SocketProgress(tunnel.socket);
    this.#pending = new PendingReplies(this.#progress);
    this.link = new ZmqConnection(this.#socket, tunnel ?? to, (frames) => {
      this.#progress?.messageEnded();
      this.#pending.deliver(String(frames[0]), payloadOf(frames) ?? null);
    });
    void this.link.closed.then((reason) => this.#pending.fail(reason));
  }

  async exchange(tag: string, payload: Buffer, timeoutMs: number, signal?: AbortSignal): Promise<Value> {
    if (this.#socket.closed) throw await this.link.closed;
    this.#bytesInFlight += payload.length;
    const sendingMs = this.#progress ? 0 : Math.floor(this.#bytesInFlight / SLOWEST_BYTES_PER_MS);
    try {
      return await this.#pending.expect(tag, timeoutMs + sendingMs, signal, () => {
        this.#socket
          .send(tag ? [tag, '', payload] : ['', payload])
          .catch(() => this.link.close('it takes no requests'));
      });
    } finally {
      this.#bytesInFlight -= payload.length;
    }
  }
}

/**
 * Our master echoes a tag frame, so one socket carries any number of requests. Salt 3008 takes the frame after the
 * first for the envelope, so with a stock master each overlapping request gets a socket of its own.
 */
class Requests implements RequestConnection {
  readonly closed: Promise<LinkError>;
  readonly #sockets = new Set<RequestSocket>();
  readonly #closing = new AbortController();
  readonly #idle: RequestSocket[] = [];
  readonly #waiting: (() => void)[] = [];
  readonly #trim: NodeJS.Timeout = setTimeout(() => this.#closeSpares(), SPARE_SOCKET_MS).unref();
  #end: (reason: LinkError) => void = () => {};
  #failure: LinkError | undefined;
  #multiplexed = false;
  #shared: RequestSocket | Promise<RequestSocket> | undefined;
  #opening = 0;
  #sent = 0;

  constructor(
    private readonly to: Endpoint,
    private readonly settings: RequestSettings,
  ) {
    this.closed = new Promise((resolve) => {
      this.#end = resolve;
    });
  }

  async open(signal: AbortSignal): Promise<void> {
    const connection = await this.#addSocket(signal);
    await connection.link.established(signal);
    this.#idle.push(connection);
  }

  multiplex(): void {
    this.#multiplexed = true;
  }

  async request(envelope: Value, timeoutMs: number, signal?: AbortSignal): Promise<Value> {
    const payload = withinLimit(this.settings.maxMessageBytes, packEnvelope(envelope));
    while (
      !this.#failure &&
      !this.#multiplexed &&
      this.#idle.length === 0 &&
      this.#sockets.size + this.#opening >= MAX_SOCKETS
    ) {
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
    if (this.#failure) throw this.#failure;
    if (!this.#multiplexed) return this.#requestAlone(payload, timeoutMs, signal);
    this.#shared ??= this.#idle.pop() ?? this.#addSocket();
    return (await this.#shared).exchange(String(++this.#sent), payload, timeoutMs, signal);
  }

  close(reason = new LinkError('the connection was closed')): void {
    this.#failure ??= reason;
    this.#end(reason);
    this.#closing.abort(reason);
    clearTimeout(this.#trim);
    for (const connection of this.#sockets) this.#retire(connection);
    for (const wake of this.#waiting.splice(0)) wake();
  }

  async #requestAlone(payload: Buffer, timeoutMs: number, signal?: AbortSignal): Promise<Value> {
    const connection = this.#idle.pop() ?? (await this.#addSocket());
    try {
      const reply = await connection.exchange('', payload, timeoutMs, signal);
      this.#idle.push(connection);
      if (this.#idle.length > 1) this.#trim.refresh();
      return reply;
    } catch (error) {
      // Its late reply would be taken for the next request's.
      this.#retire(connection);
      throw error;
    } finally {
      this.#waiting.shift()?.();
    }
  }

  async #addSocket(signal: AbortSignal = this.#closing.signal): Promise<RequestSocket> {
    const tunnel = this.settings.slow ? await this.#openTunnel(signal) : undefined;
    if (this.#failure) {
      tunnel?.socket.destroy();
      throw this.#failure;
    }
    const connection = new RequestSocket(this.to, this.settings, tunnel);
    this.#sockets.add(connection);
    void connection.link.closed.then((reason) => {
      if (this.#sockets.has(connection)) this.close(reason);
    });
    return connection;
  }

  async #openTunnel(signal: AbortSignal): Promise<Tunnel | undefined> {
    this.#opening++;
    try {
      return await openTunnel(this.to, this.settings, false, signal);
    } catch (error) {
      this.close(error instanceof LinkError ? error : undefined);
      throw error;
    } finally {
      this.#opening--;
    }
  }

  #retire(connection: RequestSocket): void {
    this.#sockets.delete(connection);
    connection.link.close();
  }

  #closeSpares(): void {
    for (const connection of this.#idle.splice(1)) this.#retire(connection);
  }
}
