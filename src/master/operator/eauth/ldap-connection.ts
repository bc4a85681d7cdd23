import { isIP, type Socket, connect as tcpConnect } from 'node:net';
import { type ConnectionOptions, connect as tlsConnect } from 'node:tls';
import { Client, type DN, type Entry, ResultCodeError } from 'ldapts';
import { trustedAuthorities } from '../../../core/authorities.js';
import { messageOf, SaltError } from '../../../core/errors.js';
import type { LdapServers } from './ldap-settings.js';

/** How long one server has for a whole login. */
const SERVER_TIMEOUT_MS = 10_000;

/** The result codes with which servers refuse an unknown, locked or disabled account, or a wrong password. */
const REFUSALS = [19, 32, 34, 48, 49, 53];

export const SCOPES = ['base', 'one', 'sub'] as const;

/** The server answered a request with an error. */
export class LdapRefusal extends SaltError {}

export interface LdapEntry {
  readonly dn: string;
  values(attribute: string): string[];
}

export class LdapConnection {
  constructor(private readonly client: Client) {}

  /** Says whether the server accepts the password. */
  async bind(dn: string, password: string): Promise<boolean> {
    // A server takes an empty password or DN as an anonymous bind, which succeeds.
    if (password === '' || dn === '') return false;
    try {
      // The library would take the text `EXTERNAL` or `PLAIN` for a SASL mechanism.
      await this.client.bind({ toString: () => dn } as DN, password);
      return true;
    } catch (error) {
      if (error instanceof ResultCodeError && REFUSALS.includes(error.code)) return false;
      throw error;
    }
  }

  /** Referrals to other servers are not followed. */
  async search(
    base: string,
    filter: string,
    attributes: string[],
    scope: (typeof SCOPES)[number] = 'sub',
  ): Promise<LdapEntry[]> {
    try {
      return (await this.client.search(base, { scope, filter, attributes })).searchEntries.map(entryOf);
    } catch (error) {
      if (error instanceof ResultCodeError)
        throw new LdapRefusal(`The search below '${base}' failed: ${describe(error)}`);
      throw error;
    }
  }
}

function entryOf(entry: Entry): LdapEntry {
  const values = (attribute: string): string[] =>
    Object.entries(entry).flatMap(([name, found]) =>
      name.toLowerCase() === attribute.toLowerCase() ? [found].flat().map(String) : [],
    );
  return { dn: entry.dn, values };
}

function describe(error: unknown): string {
  return error instanceof ResultCodeError ? `${error.name} (${error.message.trim()})` : messageOf(error);
}

/** Does the work on the first server that lets it finish. */
export async function withLdap<T>(servers: LdapServers, work: (connection: LdapConnection) => Promise<T>): Promise<T> {
  const faults: string[] = [];
  for (const url of servers.urls) {
    try {
      return await onServer(url, servers, work);
    } catch (error) {
      faults.push(`${url}: ${describe(error)}`);
    }
  }
  throw new SaltError(faults.join('; '));
}

async function onServer<T>(
  url: string,
  servers: LdapServers,
  work: (connection: LdapConnection) => Promise<T>,
): Promise<T> {
  const host = new URL(url).hostname.replace(/^\[|\]$/g, '') || 'localhost';
  const tls = (): ConnectionOptions => ({
    host,
    servername: isIP(host) ? undefined : host,
    rejectUnauthorized: servers.verify,
    ca: trustedAuthorities(process.env.LDAPTLS_CACERT),
  });
  let socket: Socket | undefined;
  // The library would connect again by itself after a loss, without STARTTLS, and send the next password in the clear.
  const connectOnce = (port: number): Socket => {
    if (socket) throw new SaltError('the server closed the connection');
    socket = url.startsWith('ldaps:') ? tlsConnect({ ...tls(), port }) : tcpConnect(port, host);
    return socket;
  };
  const client = new Client({
    url,
    createConnection: connectOnce as typeof tcpConnect,
    createSecureConnection: (servers.startTls ? tlsConnect : connectOnce) as typeof tlsConnect,
  });
  const session = async (): Promise<T> => {
    if (servers.startTls) await client.startTLS(tls());
    return work(new LdapConnection(client));
  };
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<never>((_, reject) => {
    timer = setTimeout(reject, SERVER_TIMEOUT_MS, new SaltError(`no answer in ${SERVER_TIMEOUT_MS / 1000} seconds`));
  });
  try {
    return await Promise.race([session(), deadline]);
  } finally {
    clearTimeout(timer);
    socket?.destroy();
  }
}
