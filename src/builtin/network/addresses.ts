import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { IpNetwork } from '../../tree/render/ip.js';
import { dict, type Value } from '../../value/value.js';

export const cidr = p.str('A network, such as `10.0.0.0/8`');

function aboutAddress(summary: string, answer: (address: IpNetwork) => Value): FunctionSpec {
  return defineFunction({
    summary,
    params: { ip_addr: p.str('An address') },
    run: (a) => answer(IpNetwork.of(a.ip_addr)),
  });
}

function hexDigits({ value, bits }: IpNetwork): string {
  return value.toString(16).padStart(bits / 4, '0');
}

export function pointerName(address: IpNetwork): string {
  return address.version === 4
    ? `${address.address.split('.').reverse().join('.')}.in-addr.arpa`
    : `${[...hexDigits(address)].reverse().join('.')}.ip6.arpa`;
}

/** As in Salt, something that is not exactly a network, such as 10.0.0.1/8, holds no address. */
export function inSubnet(network: string, addresses: readonly IpNetwork[]): boolean {
  const parsed = IpNetwork.parse(network);
  return parsed !== undefined && parsed.value === parsed.first && addresses.some((address) => parsed.contains(address));
}

/** Arithmetic on addresses, which asks nothing of the machine. */
export const addressFunctions: FunctionTable = {
  ip_in_subnet: defineFunction({
    summary: 'Say whether an address lies in a network.',
    params: { ip_addr: p.strings('An address, or several of which one must'), cidr },
    run: (a) => inSubnet(a.cidr, a.ip_addr.map(IpNetwork.of)),
  }),
  calc_net: defineFunction({
    summary: 'Give the network that an address lies in.',
    params: {
      ip_addr: p.str('An address, with or without a prefix'),
      netmask: p.str('A mask or prefix length').optional(),
    },
    examples: ["salt '*' network.calc_net 172.17.0.5 255.255.255.240"],
    run: (a) => IpNetwork.of(a.netmask === null ? a.ip_addr : `${a.ip_addr}/${a.netmask}`).cidr,
  }),
  convert_cidr: defineFunction({
    summary: "Give a network's first address, mask and broadcast address.",
    params: { cidr },
    run: (a) => {
      const network = IpNetwork.of(a.cidr);
      return dict({ network: network.format(network.first), netmask: network.netmask, broadcast: network.broadcast });
    },
  }),
  is_private: aboutAddress('Say whether an address is private.', (address) => address.isPrivate),
  is_loopback: aboutAddress('Say whether an address is a loopback address.', (address) => address.isLoopback),
  reverse_ip: aboutAddress("Give the name of an address's PTR record.", pointerName),
  iphexval: defineFunction({
    summary: 'Write an address in hexadecimal, as PXE does.',
    params: { ip: p.str('An address') },
    run: (a) => hexDigits(IpNetwork.of(a.ip)).toUpperCase(),
  }),
};
