import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { ValueError } from '../../core/errors.js';

/** What Python's `ipaddress` calls private: IANA's special-purpose ranges that are not reachable globally. */
const PRIVATE_RANGES = `0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/29 192.0.0.170/31
  192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4
  ::1/128 ::/128 ::ffff:0:0/96 100::/64 2001::/23 2001:db8::/32 fc00::/7 fe80::/10`;

/** An IPv4 or IPv6 address together with the network that it lies in. */
export class IpNetwork {
  constructor(
    readonly version: 4 | 6,
    readonly value: bigint,
    readonly prefix: number,
  ) {}

  /** Reads `10.1.2.3`, `10.1.2.3/24` or `10.1.2.3/255.255.255.0`. */
  static parse(text: string): IpNetwork | undefined {
    const [address = '', mask, ...surplus] = text.split('/');
    const version = isIP(address);
    if ((version !== 4 && version !== 6) || surplus.length > 0 || !ipaddr.isValid(address)) return undefined;
    const bits = version === 4 ? 32 : 128;
    const prefix = mask === undefined ? bits : prefixLength(mask, version);
    const hex = Buffer.from(ipaddr.parse(address).toByteArray()).toString('hex');
    return prefix !== undefined && prefix <= bits ? new IpNetwork(version, BigInt(`0x${hex}`), prefix) : undefined;
  }

  /** Reads text as `parse` does, but throws a ValueError if it is not valid. */
  static of(text: string): IpNetwork {
    const network = IpNetwork.parse(text);
    if (!network) throw new ValueError(`'${text}' does not appear to be an IPv4 or IPv6 address or network`);
    return network;
  }

  get bits(): number {
    return this.version === 4 ? 32 : 128;
  }

  /** How many addresses the network holds. */
  get size(): bigint {
    return 1n << BigInt(this.bits - this.prefix);
  }

  get first(): bigint {
    return this.value - (this.value % this.size);
  }

  get address(): string {
    return this.format(this.value);
  }

  get netmask(): string {
    return this.format((1n << BigInt(this.bits)) - this.size);
  }

  get broadcast(): string {
    return this.format(this.first + this.size - 1n);
  }

  /** The network alone, such as `10.1.2.0/24`. */
  get cidr(): string {
    return `${this.format(this.first)}/${this.prefix}`;
  }

  get isLoopback(): boolean {
    return this.isIn('127.0.0.0/8 ::1/128');
  }

  get isPrivate(): boolean {
    return this.isIn(PRIVATE_RANGES);
  }

  /** Whether the other's address lies in this network. */
  contains(other: IpNetwork): boolean {
    return other.version === this.version && other.value >= this.first && other.value < this.first + this.size;
  }

  /** Whether the address lies in one of these networks, which white space separates. */
  isIn(ranges: string): boolean {
    return ranges.split(/\s+/).some((range) => IpNetwork.of(range).contains(this));
  }

  format(value: bigint): string {
    return ipaddr.fromByteArray([...Buffer.from(value.toString(16).padStart(this.bits / 4, '0'), 'hex')]).toString();
  }
}

function prefixLength(mask: string, version: 4 | 6): number | undefined {
  if (/^\d+$/.test(mask)) return Number(mask);
  if (version !== 4 || isIP(mask) !== 4) return undefined;
  return ipaddr.IPv4.parse(mask).prefixLengthFromSubnetMask() ?? undefined;
}
