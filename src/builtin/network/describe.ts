import { HostFiles } from '../../system/host-files.js';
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

/** An interface's IPv4 addresses, without the "secondary" ones that are in the same network as an earlier one. */
export function primaryAddresses({ addresses }: NetworkInterface): Address[] {
  const four = addresses.filter(({ family }) => family === 4);
  const networks = four.map((entry) => networkOf(entry).cidr);
  return four.filter((_, at) => networks.indexOf(networks[at] ?? '') === at);
}

/** The interface that a VLAN or the like is on, by the name that `ip` prints after an `@`. */
function parentOf(name: string): string | undefined {
  const host = new HostFiles();
  const indexOf = (device: string): string => host.text(`/sys/class/net/${device}/ifindex`);
  const link = host.text(`/sys/class/net/${name}/iflink`);
  if (link === indexOf(name)) return undefined;
  return link === '0' ? 'NONE' : (host.list('/sys/class/net').find((other) => indexOf(other) === link) ?? `if${link}`);
}

/** An interface as `network.interfaces` shows it. */
export function describeInterface(device: NetworkInterface): Dict {
  const { name, up, hwaddr, addresses } = device;
  const primary = primaryAddresses(device);
  const unlessEmpty = (items: Dict[]): Dict[] | undefined => (items.length > 0 ? items : undefined);
  return dict({
    up,
    parent: parentOf(name),
    hwaddr: hwaddr || undefined,
    inet: unlessEmpty(primary.map(describeAddress)),
    secondary: unlessEmpty(
      addresses
        .filter((entry) => entry.family === 4 && !primary.includes(entry))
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
