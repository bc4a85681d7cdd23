import type { Resolver } from 'node:dns/promises';
import { hostname } from 'node:os';
import { errorCode } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { HostFiles } from './host-files.js';
import type { Address } from './interfaces.js';

/** The longest that start-up waits for DNS. The system's resolver cannot be interrupted, so it is not used. */
const DNS_DEADLINE_MS = 1000;

export interface HostIdentity {
  readonly fqdn: string;
  readonly ip4: string[];
  readonly ip6: string[];
}

export interface ResolverSettings {
  readonly nameservers: string[];
  readonly sortlist: string[];
  readonly domain: string;
  readonly search: string[];
  readonly options: string[];
}

export function readResolverSettings(host: HostFiles): ResolverSettings {
  const upstream = '/run/systemd/resolve/resolv.conf';
  const rows = uncommentedRows(host, host.exists(upstream) ? upstream : '/etc/resolv.conf');
  const every = (keyword: string): string[][] => rows.filter(([first]) => first === keyword).map((row) => row.slice(1));
  return {
    nameservers: [...new Set(every('nameserver').flatMap((values) => values.slice(0, 1)))],
    sortlist: every('sortlist').flat(),
    domain: every('domain').at(-1)?.[0] ?? '',
    search: every('search').at(-1) ?? [],
    options: [...new Set(every('options').flat())],
  };
}

function uncommentedRows(host: HostFiles, path: string): string[][] {
  return host.lines(path).map((line) => line.replace(/[#;].*/, '').match(/\S+/g) ?? []);
}

/** This machine's full name and the addresses it stands for: from /etc/hosts, or else from DNS. */
export async function identifyHost(host: HostFiles, log: Logger, name: string = hostname()): Promise<HostIdentity> {
  const hosts = uncommentedRows(host, '/etc/hosts');
  const naming = (wanted: string): string[][] =>
    hosts.filter((row) => row.slice(1).some((alias) => alias.toLowerCase() === wanted.toLowerCase()));
  const fqdn = naming(name)[0]?.[1];
  if (fqdn !== undefined) {
    const addresses = [...new Set(naming(fqdn).map(([address = '']) => address))];
    return { fqdn, ip4: addresses.filter((ip) => !ip.includes(':')), ip6: addresses.filter((ip) => ip.includes(':')) };
  }
  const { search, domain } = readResolverSettings(host);
  const suffixed = (search.length > 0 ? search : [domain]).filter((suffix) => /[^.]/.test(suffix));
  const candidates = name.includes('.') ? [name] : suffixed.map((suffix) => `${name}.${suffix.replace(/\.$/, '')}`);
  const questions = candidates.flatMap((full): Question[] => [
    (dns) => dns.resolve4(full),
    (dns) => dns.resolve6(full),
  ]);
  const answers = await askDns(questions, log, 'fqdn');
  const found = candidates.map((full, at) => ({
    fqdn: full,
    ip4: answers[2 * at] ?? [],
    ip6: answers[2 * at + 1] ?? [],
  }));
  return found.find(({ ip4, ip6 }) => ip4.length + ip6.length > 0) ?? { fqdn: name, ip4: [], ip6: [] };
}

/** The full names that this machine's addresses resolve back to, sorted. */
export async function reverseNames(host: HostFiles, addresses: readonly Address[], log: Logger): Promise<string[]> {
  const hosts = uncommentedRows(host, '/etc/hosts');
  const outward = addresses.map(({ address }) => address).filter((ip) => !/^(127\.|::1$|fe80:)/.test(ip));
  const listed = outward.flatMap((ip) => hosts.find(([address]) => address === ip)?.slice(1) ?? []);
  const unlisted = outward.filter((ip) => !hosts.some(([address]) => address === ip));
  const questions = unlisted.map(
    (ip): Question =>
      (dns) =>
        dns.reverse(ip),
  );
  const answers = await askDns(questions, log, 'fqdns');
  return [...new Set([...listed, ...answers.flat()])].filter((name) => name.includes('.')).sort();
}

type Question = (dns: Resolver) => Promise<string[]>;

async function askDns(questions: readonly Question[], log: Logger, subject: string): Promise<string[][]> {
  if (questions.length === 0) return [];
  const { Resolver } = await import('node:dns/promises');
  const dns = new Resolver({ timeout: (DNS_DEADLINE_MS / 3) | 0 });
  const deadline = setTimeout(() => dns.cancel(), DNS_DEADLINE_MS);
  const answers = await Promise.allSettled(questions.map((ask) => ask(dns)));
  clearTimeout(deadline);
  if (answers.some((answer) => answer.status === 'rejected' && errorCode(answer.reason) === 'ECANCELLED')) {
    log.warn(`DNS did not answer in time, so '${subject}' may be incomplete. List this machine in /etc/hosts.`);
  }
  return answers.map((answer) => (answer.status === 'fulfilled' ? answer.value : []));
}
