import { StoreError } from '../store-error.js';

/** The driver ignores any other parameter, so a misspelt `sslmode` would mean no TLS. */
const PARAMETERS: readonly string[] = [
  ...['host', 'port', 'user', 'password', 'application_name', 'options'],
  ...['sslmode', 'sslrootcert', 'sslcert', 'sslkey', 'sslnegotiation'],
];
/** The driver cannot fall back from TLS or to it, as `prefer` and `allow` would. */
const SSL_MODES: readonly string[] = ['disable', 'require', 'verify-ca', 'verify-full'];

/**
 * Returns `store_url` in the form in which the driver reads it as `psql` does. Throws for what it would read otherwise.
 */
export function driverUrl(url: string): string {
  const query = new URLSearchParams(/\?(.*)/s.exec(url)?.[1]);
  for (const name of query.keys()) {
    if (PARAMETERS.includes(name)) continue;
    // Anything else may be the end of a password.
    const shown = /^\w+$/.test(name) ? `the parameter '${name}'` : 'a parameter';
    throw unusable(`${shown} is not supported. These are: ${PARAMETERS.join(', ')}`);
  }
  const mode = query.getAll('sslmode').at(-1);
  if (mode === undefined) return url;
  if (!SSL_MODES.includes(mode)) throw unusable(`sslmode must be one of ${SSL_MODES.join(', ')}`);
  if (mode === 'verify-ca' && !query.get('sslrootcert')) throw unusable('sslmode=verify-ca needs sslrootcert');
  return `${url}&uselibpqcompat=true`;
}

export function unusable(reason?: string): StoreError {
  return new StoreError(`The option 'store_url' is not a usable PostgreSQL URL${reason ? `: ${reason}` : ''}.`);
}
