import { networkInterfaces } from 'node:os';
import ipaddr from 'ipaddr.js';
import { compareText } from '../value/compare.js';
import type { HostFiles } from './host-files.js';

export type Family = 4 | 6;

export interface Address {
  readonly family: Family;
  readonly address: string;
  readonly prefix: number;
  /** The interface's name, or an alias such as `eth0:1`. */
  readonly label: string;
}

export interface NetworkInterface {
  readonly name: string;
  readonly up: boolean;
  readonly hwaddr: string;
  readonly addresses: readonly Address[];
}

export interface Route {
  readonly family: Family;
  readonly destination: string;
  readonly prefix: number;
  /** A route that is directly on the link has no gateway. */
  readonly gateway: string | undefined;
  readonly device: string;
}

const INTERFACE_UP = 0x1;
const ROUTE_REJECTS = 0x200;

/** Every interface, in the kernel's order. */
export function readInterfaces(host: HostFiles): NetworkInterface[] {
  const running = runningAddresses();
  const listed = host.fields('/proc/net/dev').map(([name]) => name);
  const names = new Set([...listed, ...running.map(deviceOf)]);
  const addresses = [...running, ...idleAddresses(host, running)];
  return [...names]
    .map((name) => ({ name, index: Number(host.text(`/sys/class/net/${name}/ifindex`)) }))
    .sort((a, b) => a.index - b.index)
    .map(({ name }) => ({
      name,
      up: (Number(host.text(`/sys/class/net/${name}/flags`)) & INTERFACE_UP) !== 0,
      hwaddr: host.text(`/sys/class/net/${name}/address`),
      addresses: addresses.filter((address) => deviceOf(address) === name),
    }));
}

function deviceOf({ label }: Address): string {
  return label.replace(/:.*/, '');
}

function runningAddresses(): Address[] {
  return Object.entries(networkInterfaces()).flatMap(([label, entries = []]) =>
    entries.map(({ family, address, cidr }): Address => {
      return { family: family === 'IPv4' ? 4 : 6, address, prefix: Number(cidr?.split('/')[1] ?? 0), label };
    }),
  );
}

/** Node leaves out an interface that has no carrier, such as a bridge with nothing on it yet. */
function idleAddresses(host: HostFiles, running: readonly Address[]): Address[] {
  const busy = new Set(running.map(deviceOf));
  const six = host.rows('/proc/net/if_inet6').map(([hex = '', , prefix, , , label = '']): Address => {
    return { family: 6, address: fromKernel(hex), prefix: Number(`0x${prefix}`), label };
  });
  const links = readRoutes(host, 4).filter((route) => route.prefix > 0 && !route.gateway && !busy.has(route.device));
  const table = links.length === 0 ? '' : host.text('/proc/net/fib_trie');
  const own = new Set(Array.from(table.matchAll(/(\d[\d.]+)\n\s+\/32 host LOCAL/g), ([, address = '']) => address));
  const four = [...own].flatMap((address): Address[] => {
    const link = links.find((route) => ipaddr.parse(address).match(ipaddr.parse(route.destination), route.prefix));
    const taken = running.some((other) => other.address === address);
    return link && !taken ? [{ family: 4, address, prefix: link.prefix, label: link.device }] : [];
  });
  return [...four, ...six.filter(({ label }) => !busy.has(label))];
}

export function readRoutes(host: HostFiles, family: Family): Route[] {
  const route = (device = '', destination = '', prefix = 0, gateway = '', flags = ''): Route[] => {
    if (!/^[0-9a-f]{4,}$/i.test(flags) || Number(`0x${flags}`) & ROUTE_REJECTS) return [];
    if (![destination, gateway].every((hex) => /^(?:[0-9a-f]{8}|[0-9a-f]{32})$/i.test(hex))) return [];
    const via = /^0+$/.test(gateway) ? undefined : fromKernel(gateway);
    return [{ family, device, destination: fromKernel(destination), prefix, gateway: via }];
  };
  if (family === 6) {
    const rows = host.rows('/proc/net/ipv6_route').filter((row) => row.length === 10);
    return rows.flatMap((row) => route(row[9], row[0], Number(`0x${row[1]}`), row[4], row[8]));
  }
  const rows = host.rows('/proc/net/route').filter((row) => row.length === 11);
  const bits = (mask = ''): number => Number(`0x${mask}`).toString(2).replace(/[^1]/g, '').length;
  return rows.flatMap((row) => route(row[0], row[1], bits(row[7]), row[2], row[3]));
}

/** The kernel prints an IPv4 address as one number in the machine's byte order, and an IPv6 address byte by byte. */
function fromKernel(hex: string): string {
  const bytes = hex.length === 8 ? new Uint8Array(Uint32Array.of(Number(`0x${hex}`)).buffer) : Buffer.from(hex, 'hex');
  return ipaddr.fromByteArray([...bytes]).toString();
}

/** One family's addresses without repeats, in numeric order. */
export function sortedAddresses(addresses: readonly Address[], family: Family): string[] {
  const key = (address: string): string => Buffer.from(ipaddr.parse(address).toByteArray()).toString('hex');
  const unique = new Set(addresses.filter((entry) => entry.family === family).map(({ address }) => address));
  return [...unique].sort((a, b) => compareText(key(a), key(b)));
}
