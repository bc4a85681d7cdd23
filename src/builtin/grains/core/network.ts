import { hostname } from 'node:os';
import type { Logger } from '../../../core/logger.js';
import type { HostFiles } from '../../../system/host-files.js';
import { identifyHost, readResolverSettings, reverseNames } from '../../../system/host-names.js';
import { type Family, readInterfaces, readRoutes, sortedAddresses } from '../../../system/interfaces.js';
import { Dict, dict } from '../../../value/value.js';

export async function networkGrains(host: HostFiles, withFqdns: boolean, log: Logger): Promise<Dict> {
  const interfaces = readInterfaces(host);
  const addresses = interfaces.flatMap((device) => device.addresses);
  const [{ fqdn, ip4, ip6 }, fqdns] = await Promise.all([
    identifyHost(host, log),
    withFqdns ? reverseNames(host, addresses, log) : [],
  ]);
  const byInterface = (...families: Family[]): Dict =>
    new Dict(
      interfaces.map(({ name, addresses: own }) => [
        name,
        families.flatMap((family) => own.filter((entry) => entry.family === family).map(({ address }) => address)),
      ]),
    );
  const [ip4Gateway, ip6Gateway] = [defaultGateway(host, 4), defaultGateway(host, 6)];
  const [short = '', ...domain] = fqdn.split('.');
  return dict({
    ip_gw: Boolean(ip4Gateway || ip6Gateway),
    ip4_gw: ip4Gateway,
    ip6_gw: ip6Gateway,
    dns: dnsGrain(host),
    fqdns,
    localhost: hostname(),
    fqdn,
    host: short,
    domain: domain.join('.'),
    hwaddr_interfaces: new Dict(interfaces.filter(({ hwaddr }) => hwaddr).map(({ name, hwaddr }) => [name, hwaddr])),
    ip4_interfaces: byInterface(4),
    ip6_interfaces: byInterface(6),
    ipv4: sortedAddresses(addresses, 4),
    ipv6: sortedAddresses(addresses, 6),
    fqdn_ip4: ip4,
    fqdn_ip6: ip6,
    ip_interfaces: byInterface(4, 6),
  });
}

/** The gateway's address, or just whether there is a default route. */
function defaultGateway(host: HostFiles, family: Family): string | boolean {
  const route = readRoutes(host, family).find(({ prefix }) => prefix === 0);
  return route?.gateway ?? route !== undefined;
}

function dnsGrain(host: HostFiles): Dict {
  const { nameservers, ...rest } = readResolverSettings(host);
  return dict({
    nameservers,
    ip4_nameservers: nameservers.filter((address) => !address.includes(':')),
    ip6_nameservers: nameservers.filter((address) => address.includes(':')),
    ...rest,
  });
}
