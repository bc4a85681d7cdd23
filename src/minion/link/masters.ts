import { isIP } from 'node:net';
import type { Opts } from '../../config/opts.js';
import { ConfigError, errorCode } from '../../core/errors.js';
import { type Endpoint, formatEndpoint, LinkError } from '../../protocol/transport.js';

/** A master as the config names it, so `host` may be a DNS name. */
export interface MasterAddress extends Endpoint {
  /** The log and the outbox call the master by this name, which is `host:port`. */
  readonly name: string;
}

/** Returns the masters in the order to try them. */
export function configuredMasters(opts: Opts): MasterAddress[] {
  const type = opts.get('master_type');
  if (type !== 'str' && type !== 'failover') {
    throw new ConfigError(`'master_type: ${type}' is not supported. Use 'str' or 'failover'.`);
  }
  const parsed = opts.get('master').map((text) => parseMaster(text.trim(), opts.get('master_port')));
  const masters = [...new Map(parsed.map((master) => [master.name, master])).values()];
  if (masters.length === 0) throw new ConfigError("The option 'master' names no master.");
  if (!opts.get('random_master') && !opts.get('master_shuffle')) return masters;
  const drawn = masters.map((master) => ({ master, lot: Math.random() }));
  return drawn.sort((a, b) => a.lot - b.lot).map(({ master }) => master);
}

function parseMaster(text: string, defaultPort: number): MasterAddress {
  const parts = /^(?:\[([^\]]+)\]|([^\s:/[\]]+))(?::(\d+))?$/.exec(text);
  const host = isIP(text) ? text : (parts?.[1] ?? parts?.[2]);
  const port = Number(parts?.[3] ?? defaultPort);
  if (host === undefined || !(port >= 1 && port <= 65535)) {
    throw new ConfigError(`'${text}' is not a master's address. Give a host, host:port or [IPv6 address]:port.`);
  }
  return { host, port, name: formatEndpoint({ host, port }) };
}

/** Returns every address of the name, those of the family that the `ipv6` option prefers first. */
export async function resolveHost(host: string, opts: Opts): Promise<string[]> {
  if (isIP(host)) return [host];
  const { lookup } = await import('node:dns/promises');
  const found = await lookup(host, { all: true }).catch((cause) => {
    throw new LinkError(`its name was not found (${errorCode(cause)}). Check the 'master' option`, { cause });
  });
  const rank = (family: number): number => Number(family !== (opts.get('ipv6') ? 6 : 4));
  return [...new Set(found.sort((a, b) => rank(a.family) - rank(b.family)).map(({ address }) => address))];
}
