import { hostname } from 'node:os';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { runTool } from '../../system/command/tool.js';
import { HostFiles } from '../../system/host-files.js';
import { identifyHost, reverseNames } from '../../system/host-names.js';
import { type Family, type NetworkInterface, readInterfaces, readRoutes } from '../../system/interfaces.js';
import type { IpNetwork } from '../../tree/render/ip.js';
import { fnmatch } from '../../value/glob.js';
import { Dict, dict, integer, type Value } from '../../value/value.js';
import { addressFunctions, cidr, inSubnet } from './addresses.js';
import { describeInterface, describeRoute, networkOf, primaryAddresses } from './describe.js';
import { hostnameFunctions } from './hostname.js';
import { reachFunctions } from './reach.js';
import { socketFunctions } from './sockets.js';

const selection = {
  interface: p.strings('Only these interfaces: names or globs, as a list or with commas').optional(),
  include_loopback: p.bool('Include loopback addresses').default(false),
};

/** The machine's addresses of one family, in numeric order. */
function ownAddresses(family: Family, names: readonly string[] | null, withLoopback: boolean): IpNetwork[] {
  const globs = names?.flatMap((name) => name.split(',')) ?? ['*'];
  return readInterfaces(new HostFiles())
    .filter(({ name }) => globs.some((glob) => fnmatch(name, glob.trim())))
    .flatMap(({ addresses }) => addresses.map(networkOf))
    .filter((address) => address.version === family && (withLoopback || !address.isLoopback))
    .sort((a, b) => Number(a.value - b.value));
}

function addressList(family: Family): FunctionSpec {
  return defineFunction({
    summary: `List the machine's IPv${family} addresses.`,
    params: { ...selection, cidr: cidr.optional(), type: p.oneOf('Only this kind', ['public', 'private']).optional() },
    examples: family === 4 ? ["salt '*' network.ip_addrs cidr=10.0.0.0/8"] : [],
    run: (a) => {
      const wanted = (address: IpNetwork): boolean =>
        a.cidr ? inSubnet(a.cidr, [address]) : a.type === null || address.isPrivate === (a.type === 'private');
      const addresses = ownAddresses(family, a.interface, a.include_loopback).filter(wanted);
      return [...new Set(addresses.map(({ address }) => address))];
    },
  });
}

function networkList(family: Family): FunctionSpec {
  return defineFunction({
    summary: `List the IPv${family} networks that the machine is on.`,
    params: { ...selection, verbose: p.bool('Give a mapping with details').default(false) },
    run: (a) => {
      const networks = new Dict();
      for (const own of ownAddresses(family, a.interface, a.include_loopback)) {
        const { netmask, prefix: prefixlen } = own;
        networks.set(
          own.cidr,
          dict({ address: own.format(own.first), netmask, num_addresses: integer(own.size), prefixlen }),
        );
      }
      return a.verbose ? networks : [...networks.keys()];
    },
  });
}

function subnets(family: Family): FunctionSpec {
  return defineFunction({
    summary: `List the IPv${family} networks that the machine is on, without loopback.`,
    params: { interfaces: selection.interface },
    run: (a) => [...new Set(ownAddresses(family, a.interfaces, false).map((address) => address.cidr))],
  });
}

function aboutInterface(summary: string, answer: (device: NetworkInterface) => Value): FunctionSpec {
  return defineFunction({
    summary,
    params: { iface: p.str("The interface's name") },
    run: (a) => {
      const all = readInterfaces(new HostFiles());
      const device = all.find(({ name }) => name === a.iface);
      if (device) return answer(device);
      const names = all.map(({ name }) => name).join('", "');
      return new Outcome(`Interface "${a.iface}" not in available interfaces: "${names}"`, 1);
    },
  });
}

function routeList(summary: string, longestPrefix: number): FunctionSpec {
  return defineFunction({
    summary,
    params: { family: p.oneOf('Only this family', ['inet', 'inet6']).optional() },
    run: (a) => {
      const families: Family[] = a.family === null ? [4, 6] : [a.family === 'inet' ? 4 : 6];
      const routes = families.flatMap((family) => readRoutes(new HostFiles(), family));
      return routes.filter(({ prefix }) => prefix <= longestPrefix).map(describeRoute);
    },
  });
}

const hardwareAddress = aboutInterface("Give an interface's hardware address.", ({ hwaddr }) => hwaddr);

const neighbours = defineFunction({
  summary: "Give each neighbour's IPv4 address by its hardware address.",
  params: {},
  run: () => {
    const resolved = new HostFiles()
      .rows('/proc/net/arp')
      .slice(1)
      .filter(([, , flags]) => flags !== '0x0');
    return new Dict(resolved.map(([address = '', , , hardware = '']) => [hardware, address]));
  },
});

const neighbours6 = defineFunction({
  summary: "Give each neighbour's IPv6 address by its hardware address.",
  params: {},
  run: async (_, ctx) => {
    const rows = (await runTool(ctx, ['ip', '-6', 'neigh', 'show'])).matchAll(/^(\S+) .*lladdr (\S+)/gm);
    return new Dict(Array.from(rows, ([, address = '', hardware = '']) => [hardware, address]));
  },
});

export const functions: FunctionTable = runningIn('daemon', {
  ...addressFunctions,
  ...hostnameFunctions,
  ...reachFunctions,
  ...socketFunctions,
  arp: neighbours,
  ip_neighs: neighbours,
  ipneighs: neighbours,
  ip_neighs6: neighbours6,
  ipneighs6: neighbours6,
  interfaces: defineFunction({
    summary: 'Describe every interface.',
    params: {},
    run: () => new Dict(readInterfaces(new HostFiles()).map((device) => [device.name, describeInterface(device)])),
  }),
  interface: aboutInterface(
    "Describe an interface's IPv4 addresses.",
    (device) => describeInterface(device).get('inet') ?? '',
  ),
  interface_ip: aboutInterface(
    "Give an interface's first IPv4 address.",
    ({ addresses }) => addresses.find(({ family }) => family === 4)?.address ?? '',
  ),
  hw_addr: hardwareAddress,
  hwaddr: hardwareAddress,
  ip_addrs: addressList(4),
  ipaddrs: addressList(4),
  ip_addrs6: addressList(6),
  ipaddrs6: addressList(6),
  ip_networks: networkList(4),
  ip_networks6: networkList(6),
  subnets: subnets(4),
  subnets6: subnets(6),
  routes: routeList('List the routes.', 128),
  default_route: routeList('List the default routes.', 0),
  in_subnet: defineFunction({
    summary: 'Say whether the machine has an address in a network.',
    params: { cidr },
    run: (a) => inSubnet(a.cidr, [...ownAddresses(4, null, false), ...ownAddresses(6, null, false)]),
  }),
  ifacestartswith: defineFunction({
    summary: 'List the interfaces with an IPv4 address that starts with a text.',
    params: { cidr: p.str('The start of an address, such as `10.0`') },
    run: (a) =>
      readInterfaces(new HostFiles())
        .flatMap(primaryAddresses)
        .filter(({ address }) => address.startsWith(a.cidr))
        .map(({ label }) => label),
  }),
  get_hostname: defineFunction({ summary: "Give the machine's name.", params: {}, run: () => hostname() }),
  get_fqdn: defineFunction({
    summary: "Give the machine's full name.",
    params: {},
    run: async (_, ctx) => (await identifyHost(new HostFiles(), ctx.log)).fqdn,
  }),
  fqdns: defineFunction({
    summary: "Give the full names that the machine's addresses resolve to.",
    params: {},
    run: async (_, ctx) => {
      const host = new HostFiles();
      const addresses = readInterfaces(host).flatMap((device) => device.addresses);
      return dict({ fqdns: await reverseNames(host, addresses, ctx.log) });
    },
  }),
});
