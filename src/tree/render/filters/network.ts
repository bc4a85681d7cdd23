import { randomBytes } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { connect } from 'node:net';
import { ArgumentError, CommandError, RefusedError, ValueError } from '../../../core/errors.js';
import { didYouMean } from '../../../core/suggest.js';
import { expectText, wholeOf } from '../../../languages/jinja/python/expect.js';
import { listOf } from '../../../languages/jinja/python/sequences.js';
import { entryOf, type Native, type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { LazyItems, textOf } from '../../../languages/jinja/runtime/objects.js';
import { str } from '../../../value/repr.js';
import { Dict, integer, sequenceOf, truthy, type Value } from '../../../value/value.js';
import { IpNetwork } from '../ip.js';

const MAX_HOSTS = 2n ** 20n;
const CONNECT_TIMEOUT_MS = 2000;

type Trait = (ip: IpNetwork) => boolean;

const within =
  (ranges: string): Trait =>
  (ip) =>
    ip.isIn(ranges);
const isPublic: Trait = (ip) => !ip.isPrivate;
const isLoopback: Trait = (ip) => ip.isLoopback;
const isLinkLocal = within('169.254.0.0/16 fe80::/10');
const isSiteLocal = within('fec0::/10');

const TRAITS: Readonly<Record<string, Trait>> = {
  global: isPublic,
  public: isPublic,
  private: (ip) => ip.isPrivate,
  loopback: isLoopback,
  lo: isLoopback,
  'link-local': isLinkLocal,
  link_local: isLinkLocal,
  linklocal: isLinkLocal,
  ll: isLinkLocal,
  'site-local': isSiteLocal,
  site_local: isSiteLocal,
  sl: isSiteLocal,
  multicast: within('224.0.0.0/4 ff00::/8'),
  reserved: (ip) => (ip.version === 4 ? ip.isIn('240.0.0.0/4') : !ip.isIn('2000::/3 fc00::/7 fe80::/9 ff00::/8')),
  unspecified: (ip) => ip.value === 0n,
};

/** Salt's filters for IP and MAC addresses. */
export const NETWORK_FILTERS: NativeTable<unknown> = {
  is_ip: pure('ip_addr options?', (value, options = null) => normalised(value, options) !== undefined),
  is_ipv4: pure('ip_addr options?', (value, options = null) => normalised(value, options, 4) !== undefined),
  is_ipv6: pure('ip_addr options?', (value, options = null) => normalised(value, options, 6) !== undefined),
  ipaddr: pure('value options?', (value, options = null) => addresses(value, options, null)),
  ipv4: pure('value options?', (value, options = null) => addresses(value, options, 4)),
  ipv6: pure('value options?', (value, options = null) => addresses(value, options, 6)),
  ip_host: describing((ip) => `${ip.address}/${ip.prefix}`),
  network_hosts: describing(hostsOf),
  network_size: describing((ip) => integer(ip.size)),
  ipwrap: pure('data', (value) => sequenceOf(value)?.map(bracketed) ?? bracketed(value)),
  filter_by_networks: pure('values networks', (values, networks) => {
    if (networks === null) return values;
    const ranges = listOf(networks).map((network) => IpNetwork.of(str(network)));
    const inRanges = (items: Value): Value[] =>
      listOf(items).flatMap((item) =>
        ranges.filter((range) => range.contains(IpNetwork.of(str(item)))).map(() => item),
      );
    return values instanceof Dict
      ? new Dict(Array.from(values, ([name, items]) => [name, inRanges(items)]))
      : inRanges(values);
  }),
  gen_mac: pure(
    'prefix?',
    (prefix = 'AC:DE:48') => str(prefix) + randomBytes(3).toString('hex').toUpperCase().replace(/../g, ':$&'),
  ),
  mac_str_to_bytes: pure('mac_str', (value) => {
    const text = expectText(value);
    const digits = text.length === 17 ? text.replaceAll(text.charAt(2), '') : text;
    if (!/^[\da-f]{12}$/i.test(digits)) throw new ValueError('Invalid MAC address');
    return Buffer.from(digits, 'hex');
  }),
  dns_check: pure('addr port safe? ipv6?', (host, port, _safe = false, ipv6 = null) =>
    resolve(expectText(host), Number(str(port)), ipv6),
  ),
};

/** The address in its shortest form, if it is one and has every trait that `options` lists. */
function normalised(value: Value, options: Value, version?: number): string | undefined {
  const whole = wholeOf(value);
  const isNumbered = whole !== undefined && whole >= 0 && whole < 2n ** 128n;
  const text = isNumbered ? new IpNetwork(whole < 2 ** 32 ? 4 : 6, BigInt(whole), 0).address : str(value);
  const [, address = text, zone = '', mask = ''] = /^([^%/]*:[^%/]*)(%[^%/]+)(.*)$/.exec(text) ?? [];
  const ip = IpNetwork.parse(address + mask);
  if (!ip || (version !== undefined && ip.version !== version)) return undefined;
  const traits = truthy(options) ? expectText(options).split(',').map(traitNamed) : [];
  return traits.every((has) => has(ip))
    ? `${ip.address}${zone}${text.includes('/') ? `/${ip.prefix}` : ''}`
    : undefined;
}

function traitNamed(name: string): Trait {
  const trait = entryOf(TRAITS, name.trim());
  if (!trait) throw new ArgumentError(`has no option '${name.trim()}'.${didYouMean(name.trim(), Object.keys(TRAITS))}`);
  return trait;
}

/** Text gives one address. A list gives its IPv4 addresses and then its IPv6 ones. */
function addresses(value: Value, options: Value, version: Value): string | string[] | null {
  const versions = [4, 6].filter((each) => !truthy(version) || each === version);
  const among = (items: readonly Value[]): string[] =>
    versions.flatMap((each) => items.flatMap((item) => normalised(item, options, each) ?? []));
  if (textOf(value) !== undefined) return among([value])[0] ?? null;
  return sequenceOf(value) || value instanceof LazyItems ? among(listOf(value)) : null;
}

function describing(describe: (ip: IpNetwork) => Value): Native<unknown> {
  const describeText = (text: string): Value => describe(IpNetwork.of(text.replace(/%[^/]*/, '')));
  return pure('value options? version?', (value, options = null, version = null) => {
    const found = addresses(value, options, version);
    if (found === null || found.length === 0) return null;
    return typeof found === 'string' ? describeText(found) : found.map(describeText);
  });
}

/** A network's own address is no host, nor in IPv4 is its last, unless the network has no others. */
function hostsOf(ip: IpNetwork): string[] {
  if (ip.size > MAX_HOSTS) throw new RefusedError(`${ip.cidr} has more than the limit of ${MAX_HOSTS} hosts`);
  const all = Array.from({ length: Number(ip.size) }, (_, at) => ip.format(ip.first + BigInt(at)));
  return all.length <= 2 ? all : all.slice(1, ip.version === 4 ? -1 : undefined);
}

function bracketed(value: Value): Value {
  const address = normalised(value, null, 6);
  return address === undefined ? value : `[${address}]`;
}

/** The first of a name's addresses that accepts a connection, or else its first address. */
async function resolve(host: string, port: number, ipv6: Value): Promise<Value> {
  if (!(Number.isInteger(port) && port >= 0 && port < 65_536)) throw new ArgumentError('needs a port from 0 to 65535');
  const all = await lookup(host, { all: true, family: ipv6 === false ? 4 : 0 }).catch(() => []);
  const found = truthy(ipv6) && all.some(({ family }) => family === 6) ? all.filter(({ family }) => family === 6) : all;
  if (!found[0]) throw new CommandError(`DNS lookup or connection check of '${host}' failed.`);
  if (found.length > 1) for (const { address } of found) if (await accepts(address, port)) return bracketed(address);
  return bracketed(found[0].address);
}

function accepts(host: string, port: number): Promise<boolean> {
  return new Promise((answer) => {
    const socket = connect({ host, port, timeout: CONNECT_TIMEOUT_MS });
    const settle = (accepted: boolean) => (): void => {
      socket.destroy();
      answer(accepted);
    };
    socket.once('connect', settle(true)).once('error', settle(false)).once('timeout', settle(false));
  });
}
