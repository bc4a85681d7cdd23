import { StoreError } from '../store-error.js';

/** The driver ignores any other parameter, so a misspelt `sslmode` would mean no TLS. */
const PARAMETERS: readonly string[] = [
  ...['host', 'port', 'user', 'password', 'application_name', 'options', 'target_session_attrs', 'connect_timeout'],
  ...['sslmode', 'sslrootcert', 'sslcert', 'sslkey', 'sslnegotiation'],
];
/** The driver cannot fall back from TLS or to it, as `prefer` and `allow` would. */
const SSL_MODES: readonly string[] = ['disable', 'require', 'verify-ca', 'verify-full'];
/** The other values of `target_session_attrs` ask for a server that cannot be written to. */
const SESSION_KINDS: readonly string[] = ['any', 'primary', 'read-write'];
const CONNECT_SECONDS = 5;

export interface StoreUrl {
  /** Each server has a URL of its own, which the driver reads as `psql` does. */
  readonly servers: readonly string[];
  readonly skipsReadOnly: boolean;
  /** The limit is for each server. */
  readonly connectMs: number;
}

/** Reads `store_url`. Throws for what the driver would not take as `psql` does. */
export function parseStoreUrl(url: string): StoreUrl {
  const query = new URLSearchParams(/\?(.*)/s.exec(url)?.[1]);
  for (const name of query.keys()) {
    if (PARAMETERS.includes(name)) continue;
    // Anything else may be the end of a password.
    const shown = /^\w+$/.test(name) ? `the parameter '${name}'` : 'a parameter';
    throw unusable(`${shown} is not supported. These are: ${PARAMETERS.join(', ')}`);
  }
  const given = (name: string): string | undefined => query.getAll(name).at(-1);
  const [mode, kind = 'any', timeout] = ['sslmode', 'target_session_attrs', 'connect_timeout'].map(given);
  if (mode !== undefined && !SSL_MODES.includes(mode)) throw unusable(`sslmode must be one of ${SSL_MODES.join(', ')}`);
  if (mode === 'verify-ca' && !query.get('sslrootcert')) throw unusable('sslmode=verify-ca needs sslrootcert');
  if (!SESSION_KINDS.includes(kind)) {
    throw unusable(`a master writes, so target_session_attrs must be one of ${SESSION_KINDS.join(', ')}`);
  }
  if (timeout !== undefined && !/^\d{1,5}$/.test(timeout)) throw unusable('connect_timeout must be in whole seconds');
  return {
    servers: serverUrls(mode ? `${url}&uselibpqcompat=true` : url, given('host'), given('port')),
    skipsReadOnly: kind === 'read-write',
    connectMs: (Number(timeout) || CONNECT_SECONDS) * 1000,
  };
}

/** As in libpq, a list in `host` or `port` overrides the one before the path, and a single port serves every host. */
function serverUrls(url: string, hostList: string | undefined, portList: string | undefined): string[] {
  const [, start = '', authority = '', rest = ''] = /^([^/]*\/\/(?:[^/?]*@)?)([^/?]*)(.*)$/s.exec(url) ?? [];
  if (![authority, hostList, portList].some((list) => list?.includes(','))) return [url];
  const listed = authority.split(',').map((server) => /^(?:\[(.*)\]|([^:]*))(?::(.*))?$/.exec(server) ?? []);
  const hosts =
    hostList?.split(',').map(encodeURIComponent) ?? listed.map(([, ipv6, name]) => ipv6 ?? name?.replace('&', '%26'));
  const ports = portList?.split(',') ?? listed.map(([, , , port = '']) => port);
  if (hosts.includes(undefined) || ports.some((port) => !/^\d*$/.test(port) || Number(port) > 65535)) throw unusable();
  if (ports.length > 1 && ports.length !== hosts.length) {
    throw unusable(`it has ${ports.length} ports for ${hosts.length} hosts`);
  }
  const common = `${start}${rest.startsWith('/') ? '' : '/'}${rest}${rest.includes('?') ? '&' : '?'}`;
  return hosts.map((host, index) => `${common}host=${host}&port=${ports[index] ?? ports[0]}`);
}

export function unusable(reason?: string): StoreError {
  return new StoreError(`The option 'store_url' is not a usable PostgreSQL URL${reason ? `: ${reason}` : ''}.`);
}
