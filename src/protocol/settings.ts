import type { Opts } from '../config/opts.js';
import type { LinkSettings, ServerSettings } from './transport.js';

const MIB = 1024 * 1024;
const HANDSHAKE_MS = 30_000;
/** libzmq refuses a larger setting, and takes twice the heartbeat as one. */
const LARGEST_SETTING = 2 ** 30 - 1;
const DEFAULT_KEEPALIVE_SECONDS = 300;

export function linkSettings(opts: Opts): LinkSettings {
  const idle = opts.get('tcp_keepalive_idle');
  return {
    maxMessageBytes: opts.get('max_message_size') * MIB,
    heartbeatMs: Math.min(Math.round(opts.get('heartbeat_interval') * 1000), LARGEST_SETTING),
    keepaliveMs: opts.get('tcp_keepalive') ? (idle > 0 ? idle : DEFAULT_KEEPALIVE_SECONDS) * 1000 : 0,
    handshakeMs: HANDSHAKE_MS,
    filtering: opts.get('zmq_filtering'),
  };
}

export function serverSettings(opts: Opts): ServerSettings {
  return {
    ...linkSettings(opts),
    backlog: Math.min(opts.get('zmq_backlog'), LARGEST_SETTING),
    subscriberMessages: Math.min(opts.get('pub_hwm'), LARGEST_SETTING),
    subscriberBytes: opts.get('subscriber_buffer_size') * MIB,
    maxUnauthenticated: opts.get('max_unauthenticated_connections'),
  };
}
