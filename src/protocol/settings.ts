import type { Opts } from '../config/opts.js';
import type { LinkSettings, ServerSettings } from './transport.js';

const MIB = 1024 * 1024;
const HANDSHAKE_MS = 30_000;
const DEFAULT_KEEPALIVE_SECONDS = 300;

export function linkSettings(opts: Opts): LinkSettings {
  const idle = opts.number('tcp_keepalive_idle');
  return {
    maxMessageBytes: opts.number('max_message_size') * MIB,
    heartbeatMs: Math.round(opts.number('heartbeat_interval') * 1000),
    keepaliveMs: opts.bool('tcp_keepalive') ? (idle > 0 ? idle : DEFAULT_KEEPALIVE_SECONDS) * 1000 : 0,
    handshakeMs: HANDSHAKE_MS,
    filtering: opts.bool('zmq_filtering'),
  };
}

export function serverSettings(opts: Opts): ServerSettings {
  return {
    ...linkSettings(opts),
    backlog: opts.number('zmq_backlog'),
    subscriberMessages: opts.number('pub_hwm'),
    subscriberBytes: opts.number('subscriber_buffer_size') * MIB,
    maxStrangers: opts.number('max_unauthenticated_connections'),
  };
}
