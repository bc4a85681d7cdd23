import type { Address, NetworkInterface, Route } from '../../system/interfaces.js';
import { IpNetwork } from '../../tree/render/ip.js';
import { type Dict, dict } from '../../value/value.js';

export function networkOf({ address, prefix }: Address): IpNetwork {
  return IpNetwork.of(`${address}/${prefix}`);
}

function describeAddress(entry: Address): Dict {
  const { address, prefix, label } = entry;
  const network = networkOf(entry);
  if (entry.family === 6) {
    const scope = network.isLoopback ? 'host' : network.isIn('fe80::/10') ? 'link' : 'global';
    return dict({ address, prefixlen: String(prefix), scope });
  }
  const broadcast = network.isLoopback || prefix > 30 ? null : network.broadcast;
  return dict({ address, netmask: network.netmask, broadcast, label });
}

/** An interface as `network.interfaces` shows it. A further IPv4 address in the same network is "secondary". */
export function describeInterface({ up, hwaddr, addresses }: NetworkInterface): Dict {
  const four = addresses.filter(({ family }) => family === 4);
  const networks = four.map((entry) => networkOf(entry).cidr);
  const isPrimary = (_: Address, at: number): boolean => networks.indexOf(networks[at] ?? '') === at;
  const unlessEmpty = (items: Dict[]): Dict[] | undefined => (items.length > 0 ? items : undefined);
  return dict({
    up,
    hwaddr: hwaddr || undefined,
    inet: unlessEmpty(four.filter(isPrimary).map(describeAddress)),
    secondary: unlessEmpty(
      four
        .filter((entry, at) => !isPrimary(entry, at))
        .map((entry) => dict({ type: 'inet' }).update(describeAddress(entry))),
    ),
    inet6: unlessEmpty(addresses.filter(({ family }) => family === 6).map(describeAddress)),
  });
}

export function describeRoute({ family, destination, prefix, gateway, device }: Route): Dict {
  const network = IpNetwork.of(`${destination}/${prefix}`);
  return dict({
    addr_family: family === 4 ? 'inet' : 'inet6',
    destination: family === 4 ? destination : network.cidr,
    gateway: gateway ?? network.format(0n),
    netmask: family === 4 ? network.netmask : '',
    flags: `U${gateway ? 'G' : ''}${family === 4 && prefix === 32 ? 'H' : ''}`,
    interface: device,
  });
}
