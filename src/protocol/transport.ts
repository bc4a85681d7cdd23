import type { Socket } from 'node:net';
import type { Awaitable } from '../core/awaitable.js';
import { ConfigError, errorCode, messageOf, RefusedError, SaltError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { Value } from '../value/value.js';

/** A peer could not be reached, went away or did not answer in time. Trying again may help. */
export class LinkError extends SaltError {
  override name = 'LinkError';
}

/** Nothing moved on a connection for as long as a request could wait. */
export class SilenceError extends LinkError {}

/** A request of more bytes than this is kept out of the way of smaller ones. */
export const LARGE_REQUEST_BYTES: number = 64 * 1024;

export interface Endpoint {
  /** An IPv4 or IPv6 address, without brackets. */
  readonly host: string;
  readonly port: number;
}

/** Returns `host:port`, with an IPv6 address in brackets. */
export function formatEndpoint({ host, port }: Endpoint): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

export function listenFailure(at: Endpoint, cause: unknown): ConfigError {
  const reasons = new Map([
    ['EADDRINUSE', 'the port is already in use. Is another master running?'],
    ['EADDRNOTAVAIL', "this machine has no such address. Check the 'interface' option."],
    ['EACCES', 'this user may not use that port.'],
  ]);
  const reason = reasons.get(errorCode(cause) ?? '') ?? messageOf(cause);
  return new ConfigError(`Cannot listen on ${formatEndpoint(at)}: ${reason}`, { cause });
}

/** Refuses a message that is too large, as the peer would close the connection without saying why. */
export function withinLimit(maxBytes: number, bytes: Buffer): Buffer {
  if (bytes.length <= maxBytes) return bytes;
  throw new RefusedError(`A message of ${bytes.length} bytes is larger than 'max_message_size' allows (${maxBytes}).`);
}

/** A link is given up when this many heartbeats go unanswered. */
export const MISSED_HEARTBEATS = 3;

export interface LinkSettings {
  readonly maxMessageBytes: number;
  /** The publish link is probed this often, and given up after three times as long. Zero turns that off. */
  readonly heartbeatMs: number;
  /** TCP keepalive probes start after this idle time. Zero turns them off. */
  readonly keepaliveMs: number;
  /** How long a new connection has to finish its handshake or, on tcp, to prove whose it is. */
  readonly handshakeMs: number;
  /** The option `zmq_filtering`. The tcp transport always filters. */
  readonly filtering: boolean;
}

export interface RequestSettings extends LinkSettings {
  /** A message may take long, so its progress is followed even on zeromq, where that costs a copy of each byte. */
  readonly slow?: boolean;
}

export interface ServerSettings extends LinkSettings {
  readonly backlog: number;
  /** zeromq queues this many publishes for one subscriber, which misses any more. */
  readonly subscriberMessages: number;
  /** tcp queues this many bytes for one subscriber, and then drops it. */
  readonly subscriberBytes: number;
  /** tcp allows this many connections to one port that have not signed in, and then closes the oldest. */
  readonly maxUnauthenticated: number;
  /** tcp allows a request this much nesting and this many items, where its load is users' data in the clear. */
  readonly envelopeLimits?: { readonly maxDepth: number; readonly maxItems: number };
}

/** Why the transport itself discarded a message or closed a connection. */
export type DropCause = 'malformed' | 'stalled-subscriber' | 'too-many-strangers' | 'not-signed-in' | 'heartbeat';

export interface ServerHooks {
  readonly log: Logger;
  readonly onDrop?: (cause: DropCause) => void;
}

export interface IncomingRequest {
  /** The envelope is untrusted. Read its binary fields with `bytesOf`. */
  readonly envelope: Value;
  readonly size: number;
  /** The sender's address, which only tcp knows. */
  readonly address: string | undefined;
  /** The connection, on tcp. It is only for finding out who is at its other end. */
  readonly socket?: Socket;
  /** Call it exactly once, for failures too. It never throws, and does nothing if the sender has gone. */
  reply(value: Value): void;
  /**
   * Says that the request proved a minion's identity, which frees its connection from the limits on unidentified ones.
   */
  trust(): void;
}

export interface RequestHooks extends ServerHooks {
  /** The hook must neither throw nor block. */
  readonly onRequest: (request: IncomingRequest) => void;
}

export interface PublishHooks extends ServerHooks {
  /** Returns the minion that a subscriber's first message proves it to be, or undefined to close the connection. */
  readonly identify: (envelope: Value) => Awaitable<string | undefined>;
  /** A transport that names subscribers calls this for a minion's first connection, and when its last one closes. */
  readonly onSubscriber?: (id: string, connected: boolean) => void;
  /** Any other calls this when a topic gains its first subscriber or loses its last. Anyone can subscribe to anything. */
  readonly onTopic?: (topic: string, subscribed: boolean) => void;
}

export interface Server {
  /** The port that it listens on, which matters when port 0 was asked for. */
  readonly port: number;
  close(): Promise<void>;
}

export interface PublishServer extends Server {
  /**
   * Queues a packed envelope for the given minions, or for all. Publishes keep their order. A transport that confirms
   * delivery returns the minions whose connections took it.
   */
  publish(envelope: Buffer, ids?: readonly string[]): string[] | undefined;
  /** Closes a minion's connections, if the transport names its subscribers. libzmq cannot close one peer. */
  disconnect(id: string): void;
}

/** One connection, which never reconnects by itself. */
export interface Connection {
  /** Resolves, with the reason, once the connection is lost or closed. */
  readonly closed: Promise<LinkError>;
  close(): void;
}

export interface RequestConnection extends Connection {
  /** Any number of requests may be in flight. A lost connection, or `timeoutMs` without progress, throws a LinkError. */
  request(envelope: Value, timeoutMs: number, signal?: AbortSignal): Promise<Value>;
  /** Says that the master is ours. On zeromq, overlapping requests then share a socket instead of taking one each. */
  multiplex(): void;
}

export interface Subscription {
  readonly id: string;
  /** The envelope that proves the ID, for a transport that names its subscribers. */
  readonly proof: Value;
  /** The master is known to answer tcp's heartbeats, so silence is a fault from the start. */
  readonly answersHeartbeats?: boolean;
  /** A further topic to subscribe to, by which the master sees an unnamed subscriber come and go. */
  readonly presenceTopic?: string;
  /** The transport calls this with each untrusted envelope, in order. It must not throw. */
  readonly onPublish: (envelope: Value) => void;
}

/** What a transport can do. Code outside the transports asks this, and never which transport it is. */
export interface Capabilities {
  /** Each subscriber proves its ID as it connects, so `onSubscriber` reports every minion that comes or goes. */
  readonly namesSubscribers: boolean;
  /** `publish` returns the minions whose connections took a job, so the others certainly never got it. */
  readonly confirmsDelivery: boolean;
  /** `publish` can leave minions out. Otherwise every subscriber gets every job. */
  readonly filtersByMinion: boolean;
  /** Returns the topic that `onTopic` reports for a minion, if each subscribes to one of its own. */
  readonly topicOf?: (id: string) => string;
}

/** A transport carries envelopes and knows no keys. Listening throws a ConfigError, and connecting a LinkError. */
export interface Transport {
  capabilities(settings: LinkSettings): Capabilities;
  serveRequests(at: Endpoint, settings: ServerSettings, hooks: RequestHooks): Promise<Server>;
  servePublishes(at: Endpoint, settings: ServerSettings, hooks: PublishHooks): Promise<PublishServer>;
  connect(to: Endpoint, settings: RequestSettings, signal: AbortSignal): Promise<RequestConnection>;
  subscribe(to: Endpoint, settings: LinkSettings, subscription: Subscription, signal: AbortSignal): Promise<Connection>;
}
