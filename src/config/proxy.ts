import { isIPv6 } from 'node:net';
import { unescape as percentDecode } from 'node:querystring';
import { ConfigError } from '../core/errors.js';
import type { Opts } from './opts.js';

/** The HTTP proxy with its credentials. As in Salt, there is none unless both its host and its port are set. */
export function proxyUrl(opts: Opts): URL | undefined {
  const [host, port] = [opts.get('proxy_host'), opts.get('proxy_port')];
  if (!host || !port) return undefined;
  const address = `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  if (host.includes('/') || !URL.canParse(address)) {
    throw new ConfigError('proxy_host must be a host name or an address, with no scheme or port');
  }
  const url = new URL(address);
  const credentials = [opts.get('proxy_username'), opts.get('proxy_password')];
  if (credentials.every(Boolean)) {
    // Salt pastes them into a URL, so a config may have them percent-encoded already.
    [url.username = '', url.password = ''] = credentials.map((text) => encodeURIComponent(percentDecode(text)));
  }
  return url;
}
