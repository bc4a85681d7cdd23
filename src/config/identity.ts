import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { hostname, networkInterfaces } from 'node:os';
import { dirname, join } from 'node:path';
import { ConfigError, isExplained, messageOf } from '../core/errors.js';
import { decodeSource } from '../core/text.js';
import { unlessMissing } from './expand-glob.js';
import type { Role } from './options/option.js';
import type { Opts } from './opts.js';

const DNS_TIMEOUT_MS = 5000;
const LOCAL_NAME = /^(?:$|localhost|ip6-|ipv6-|127\.\d|0\.0\.0\.0|::1)/;
const IPV4_ADDRESS = /^\d+(?:\.\d+){3}$/;

/** The `id` option, or else the ID that an earlier run kept, or else this machine's full name. */
export async function identify(opts: Opts, warn: (message: string) => void, dryRun = false): Promise<string> {
  const { role } = opts;
  if (opts.get('id')) return withDomain(opts.get('id'), opts);
  const path = join(opts.get('root_dir'), 'etc/salt/minion_id');
  const caching = opts.get('minion_id_caching');
  let id = caching ? keptId(path, role) : undefined;
  if (id === undefined) {
    const startsMinion = role === 'minion' && !dryRun;
    id = tidied(await machineName(startsMinion), opts);
    if (caching && startsMinion) await keepId(path, id, opts, warn);
  }
  if (!IPV4_ADDRESS.test(id)) id = withDomain(id, opts);
  return role === 'master' ? `${id}_master` : id;
}

function keptId(path: string, role: Role): string | undefined {
  try {
    const bytes = unlessMissing(() => readFileSync(path));
    const id = bytes && decodeSource(bytes, path).split('\n')[0]?.trim();
    return id && id !== 'localhost' ? id : undefined;
  } catch (error) {
    // Nothing depends on a master's ID, while a minion under another ID is another minion.
    if (role === 'master') return undefined;
    throw new ConfigError(`Cannot read this minion's ID: ${messageOf(error)}`, { cause: error });
  }
}

async function keepId(path: string, id: string, opts: Opts, warn: (message: string) => void): Promise<void> {
  // A one-off salt-call on a machine with no /etc/salt leaves nothing behind.
  if (opts.get('root_dir') === '/' && !existsSync(dirname(path))) return;
  try {
    mkdirSync(dirname(path), { recursive: true });
    await (await import('../core/atomic-write.js')).writeAtomic(path, id, { mode: 0o644 });
  } catch (error) {
    if (!isExplained(error)) throw error;
    warn(`Cannot keep the minion's ID in ${path}: ${messageOf(error)}`);
  }
}

function tidied(name: string, opts: Opts): string {
  const id = opts.get('minion_id_lowercase') ? name.toLowerCase() : name;
  const domain = opts.value('minion_id_remove_domain');
  if (domain === true) return id.replace(/\..*/, '');
  const hasDomain = typeof domain === 'string' && id.toLowerCase().endsWith(`.${domain.toLowerCase()}`);
  return hasDomain ? id.slice(0, -domain.length - 1) : id;
}

function withDomain(id: string, opts: Opts): string {
  const domain = opts.get('append_domain');
  return domain === '' || id.endsWith(domain) || id.endsWith('.') ? id : `${id}.${domain}`;
}

/** The master's commands never wait for DNS. */
async function machineName(asksDns: boolean): Promise<string> {
  const host = hostname();
  const hosts = unlessMissing(() => readFileSync('/etc/hosts', 'utf8')) ?? '';
  const full = nameInHosts(hosts, host) ?? (asksDns ? await nameInDns(host) : undefined);
  return [full ?? '', host].find((name) => !LOCAL_NAME.test(name)) ?? outwardAddress() ?? 'localhost';
}

/** The first dotted name on the first line for the host's address, which is what Python's `getfqdn` gives. */
export function nameInHosts(hosts: string, host: string): string | undefined {
  const lines = hosts.split('\n').map((line) => line.replace(/#.*/, '').trim().split(/\s+/));
  const address = lines.find((line) => line.slice(1).includes(host))?.[0];
  const names = lines.find((line) => line[0] === address)?.slice(1);
  return names?.find((name) => name.includes('.')) ?? names?.[0];
}

async function nameInDns(host: string): Promise<string | undefined> {
  const [dns, timers] = await Promise.all([import('node:dns/promises'), import('node:timers/promises')]);
  const found = dns
    .lookup(host)
    .then(async ({ address }) => (await dns.lookupService(address, 0)).hostname)
    .catch(() => undefined);
  return Promise.race([found, timers.setTimeout(DNS_TIMEOUT_MS, undefined, { ref: false })]);
}

function outwardAddress(): string | undefined {
  const addresses = Object.values(networkInterfaces()).flat();
  return addresses.find((entry) => entry?.family === 'IPv4' && !entry.internal)?.address;
}
