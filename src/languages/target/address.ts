import { sequenceOf } from '../../value/value.js';
import { type Matcher, TargetError } from './matcher.js';

/** Matches a minion that has this address, or one in this network. */
export function addressMatcher(expression: string): Matcher {
  // The module is loaded here because most commands never need it.
  const { BlockList, isIP } = process.getBuiltinModule('node:net');
  const [address = '', mask, ...surplus] = expression.split('/');
  const version = isIP(address);
  const [family, bits] = version === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const length = mask === undefined ? bits : prefixLength(mask);
  if (version === 0 || surplus.length > 0 || length === undefined || length > bits) {
    throw new TargetError(`'${expression}' is not an IP address, or a network such as 10.0.0.0/8.`);
  }
  const network = new BlockList();
  network.addSubnet(address, length, family);
  return ({ grains }) =>
    grains &&
    (sequenceOf(grains.get(family)) ?? []).some((own) => typeof own === 'string' && network.check(own, family));
}

/** Reads a mask that is written as `24` or as `255.255.255.0`. */
function prefixLength(mask: string): number | undefined {
  if (/^\d+$/.test(mask)) return Number(mask);
  if (!/^\d+(?:\.\d+){3}$/.test(mask)) return undefined;
  const bits = mask.replace(/(\d+)\.?/g, (_, octet) => Number(octet).toString(2).padStart(8, '0'));
  return bits.length === 32 ? /^(1*)0*$/.exec(bits)?.[1]?.length : undefined;
}
