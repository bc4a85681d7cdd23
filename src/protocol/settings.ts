import type { Opts } from '../config/opts.js';
import type { LinkSettings, ServerSettings } from './transport.js';

const MIB = 1024 * 1024;
const HANDSHAKE_MS = 30_000;
const DEFAULT_KEEPALIVE_SECONDS = 300;

export function linkSettings(opts: Opts): LinkSettings {
  const idle = opts.get('tcp_keepalive_idle');
  return {
    maxMessageBytes: opts.get('max_message_size') * MIB,
    heartbeatMs: Math.round(opts.get('heartbeat_interval') * 1000),
    keepaliveMs: opts.get('tcp_keepalive') ? (idle > 0 ? idle : DEFAULT_KEEPALIVE_SECONDS) * 1000 : 0,
    handshakeMs: HANDSHAKE_MS,
    filtering: opts.get('zmq_filtering'),
  };
}

export function serverSettings(opts: Opts): ServerSettings {
  return {
    ...linkSettings(opts),
    backlog: opts.get('zmq_backlog'),
    subscriberMessages: opts.get('pub_hwm'),
    subscriberBytes: opts.get('subscriber_buffer_size') * MIB,
    maxUnauthenticated: opts.get('max_unauthenticated_connections'),
  };
}
