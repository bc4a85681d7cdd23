import { lookup, Resolver } from 'node:dns/promises';
import { CommandError, errorCode } from '../../core/errors.js';
import { defineFunction, type FunctionSpec, type FunctionTable, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { IpNetwork } from '../../tree/render/ip.js';
import type { Value } from '../../value/value.js';
import { pointerName } from '../network/addresses.js';

/** RFC 7208's limit on the look-ups for one policy, which also ends a loop of includes. */
const MAX_SPF_LOOKUPS = 10;

export const nameserver = p.str("The server to ask, by name or address; by default the machine's own").optional();
const domain = p.str('The domain');
const resolve = p.bool("Give the servers' addresses in place of their names");

async function ask<T>(name: string, server: string | null, query: (dns: Resolver) => Promise<T[]>): Promise<T[]> {
  const dns = new Resolver({ timeout: 5000, tries: 2 });
  if (server) dns.setServers([server.includes(':') ? server : (await lookup(server)).address]);
  return orNone(name, query(dns));
}

/** An empty list means that there is no such record, and never that DNS is down. */
export function orNone<T>(name: string, records: Promise<T[]>): Promise<T[]> {
  return records.catch((error) => {
    if (errorCode(error) === 'ENODATA' || errorCode(error) === 'ENOTFOUND') return [];
    throw new CommandError(`${name} could not be looked up: ${errorCode(error)}`);
  });
}

export function addressesOf(name: string, family: 4 | 6, server: string | null): Promise<string[]> {
  return ask(name, server, (dns) => (family === 4 ? dns.resolve4(name) : dns.resolve6(name)));
}

async function namesOf(name: string, type: 'CNAME' | 'NS' | 'PTR', server: string | null): Promise<string[]> {
  return (await ask(name, server, (dns) => dns.resolve(name, type) as Promise<string[]>)).map((found) => `${found}.`);
}

function textsOf(name: string, server: string | null): Promise<string[][]> {
  return ask(name, server, (dns) => dns.resolveTxt(name));
}

/** A TXT record in the form that `dig` prints. */
function quoted(parts: readonly string[]): string {
  return parts.map((part) => `"${part.replace(/["\\]/g, '\\$&')}"`).join(' ');
}

async function permittedSenders(name: string, server: string | null, asked: string[] = []): Promise<string[]> {
  if (asked.push(name) > MAX_SPF_LOOKUPS + 1) {
    throw new CommandError(`The SPF policy of ${asked[0]} needs more than ${MAX_SPF_LOOKUPS} look-ups`);
  }
  const policies = (await textsOf(name, server)).map((parts) => parts.join('').split(/\s+/));
  const senders: string[] = [];
  for (const term of policies.find(([version]) => version === 'v=spf1') ?? []) {
    const [, network, other] = /^[+~]?(?:ip[46]:(.+)|(?:include:|redirect=)(.+))$/.exec(term) ?? [];
    if (network !== undefined && IpNetwork.parse(network)) senders.push(network);
    if (other !== undefined) senders.push(...(await permittedSenders(other, server, asked)));
  }
  return senders;
}

function byHost(type: string, find: (host: string, server: string | null) => Promise<Value>): FunctionSpec {
  return defineFunction({
    summary: `Look up a name's ${type} records in DNS.`,
    params: { host: p.str('The name'), nameserver },
    run: (a) => find(a.host, a.nameserver),
  });
}

/** The functions that `dig` and `dnsutil` both have. */
export const domainFunctions: FunctionTable = {
  NS: defineFunction({
    summary: "List a domain's name servers.",
    params: { domain, resolve: resolve.default(true), nameserver },
    run: async (a) => {
      const names = await namesOf(a.domain, 'NS', a.nameserver);
      return a.resolve ? (await Promise.all(names.map((name) => addressesOf(name, 4, a.nameserver)))).flat() : names;
    },
  }),
  MX: defineFunction({
    summary: "List a domain's mail servers, each after its preference.",
    params: { domain, resolve: resolve.default(false), nameserver },
    run: async (a) => {
      const listed: Value[] = [];
      for (const { priority, exchange } of await ask(a.domain, a.nameserver, (dns) => dns.resolveMx(a.domain))) {
        const [server] = a.resolve ? await addressesOf(exchange, 4, a.nameserver) : [`${exchange}.`];
        if (server !== undefined) listed.push([String(priority), server]);
      }
      return listed;
    },
  }),
  SPF: defineFunction({
    summary: "List the networks that a domain's SPF policy names, with those of the policies that it includes.",
    params: {
      domain,
      record: p.oneOf('Either way the TXT record is read, as RFC 7208 requires', ['SPF', 'TXT']).default('SPF'),
      nameserver,
    },
    run: (a) => permittedSenders(a.domain, a.nameserver),
  }),
  check_ip: defineFunction({
    summary: 'Say whether a text is an address or a network.',
    params: { addr: p.any('The text') },
    run: (a) => typeof a.addr === 'string' && IpNetwork.parse(a.addr) !== undefined,
  }),
};

const capitalised: FunctionTable = {
  A: byHost('A', (host, server) => addressesOf(host, 4, server)),
  AAAA: byHost('AAAA', (host, server) => addressesOf(host, 6, server)),
  CNAME: byHost('CNAME', async (host, server) => (await namesOf(host, 'CNAME', server)).join('\n')),
  TXT: byHost('TXT', async (host, server) => (await textsOf(host, server)).map(quoted)),
  PTR: defineFunction({
    summary: "Look up an address's names in DNS.",
    params: { host: p.str('The address'), nameserver },
    run: (a) => namesOf(pointerName(IpNetwork.of(a.host)), 'PTR', a.nameserver),
  }),
  ...domainFunctions,
};

export const functions: FunctionTable = runningIn('daemon', {
  ...capitalised,
  ...Object.fromEntries(Object.entries(capitalised).map(([name, spec]) => [name.toLowerCase(), spec])),
});
