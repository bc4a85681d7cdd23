import { createHash } from 'node:crypto';
import type { Value } from '../../../value/value.js';
import { unpackEnvelope } from '../../envelope.js';
import { type Endpoint, formatEndpoint, type LinkSettings } from '../../transport.js';

/** Under `zmq_filtering`, publishes for every minion have this topic. */
export const BROADCAST_TOPIC = 'broadcast';

/** Returns the topic of publishes for one minion under `zmq_filtering`. */
export function topicOf(id: string): string {
  return createHash('sha1').update(id).digest('hex');
}

export function urlOf(endpoint: Endpoint): string {
  return `tcp://${formatEndpoint(endpoint)}`;
}

type SocketOptions = Readonly<Record<string, number | boolean>>;

export function commonOptions({ host }: Endpoint, settings: LinkSettings): SocketOptions {
  return {
    ipv6: host.includes(':'),
    linger: 0,
    maxMessageSize: settings.maxMessageBytes,
    handshakeInterval: settings.handshakeMs,
    ...(settings.keepaliveMs > 0 && { tcpKeepalive: 1, tcpKeepaliveIdle: Math.ceil(settings.keepaliveMs / 1000) }),
  };
}

/**
 * With no timeout a send never waits, so any number may be made at once without EBUSY. The send queue is then
 * libzmq's own, for each peer, bounded by the high-water mark.
 */
export const NEVER_WAIT: SocketOptions = Object.freeze({ sendTimeout: 0 });

/** Returns the envelope in a message's last frame, or undefined if that is malformed. */
export function payloadOf(frames: readonly Buffer[]): Value | undefined {
  return unpackEnvelope(frames.at(-1) ?? Buffer.alloc(0));
}
