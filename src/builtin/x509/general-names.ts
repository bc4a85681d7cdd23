import { isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import ipaddr from 'ipaddr.js';
import { CommandError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { type Asn1, bytesOf, der, encode, oidOf, partAt, textOf } from './der.js';
import { parseName, showName } from './distinguished-names.js';

interface Kind {
  readonly tag: number;
  /** The prefix under which Salt shows it. */
  readonly shown: string;
  readonly build: (value: Value) => Asn1;
  readonly show: (name: Asn1) => string;
}

const ASCII = /^[ -~]*$/;

function domain(text: string): string {
  const [, lead = '', rest = ''] = /^(\*\.|\.)?(.*)$/s.exec(text) ?? [];
  const encoded = ASCII.test(rest) ? rest : domainToASCII(rest);
  if (!/^[\w-]{1,63}(\.[\w-]{1,63})*\.?$/.test(encoded)) throw new CommandError(`'${text}' is not a domain name`);
  return lead + encoded;
}

/** An address, or a network as its address and mask. */
function address(text: string): Buffer {
  const [, host = '', mask] = /^([^/]*)(?:\/(.*))?$/s.exec(text) ?? [];
  const prefix = mask && isIP(mask) ? ipaddr.parse(mask).prefixLengthFromSubnetMask() : mask;
  if (!isIP(host) || (prefix !== undefined && !ipaddr.isValidCIDR(`${host}/${prefix}`))) {
    throw new CommandError(`Provided value ${text} does not seem to be an IP address or network range.`);
  }
  const family = isIP(host) === 4 ? ipaddr.IPv4 : ipaddr.IPv6;
  const maskBytes = prefix === undefined ? [] : family.subnetMaskFromPrefixLength(Number(prefix)).toByteArray();
  return Buffer.from([...ipaddr.parse(host).toByteArray(), ...maskBytes]);
}

function showAddress(bytes: Buffer): string {
  if (bytes.length === 4) return bytes.join('.');
  if (bytes.length !== 8 && bytes.length !== 32) return bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:');
  const half = bytes.length / 2;
  const prefix = ipaddr.fromByteArray([...bytes.subarray(half)]).prefixLengthFromSubnetMask();
  return `${showAddress(bytes.subarray(0, half))}/${prefix}`;
}

function uri(text: string): string {
  return text.replace(/(?<=^[\w+.-]+:\/\/)[^/?#:]+/, (host) => (ASCII.test(host) ? host : domain(host)));
}

function email(text: string): string {
  const host = text.lastIndexOf('@') + 1;
  return text.slice(0, host) + domain(text.slice(host));
}

const KINDS: ReadonlyMap<string, Kind> = new Map<string, Kind>([
  ['email', { tag: 1, shown: 'mail', build: (value) => der.ia5(email(str(value))), show: textOf }],
  ['dns', { tag: 2, shown: 'DNS', build: (value) => der.ia5(domain(str(value))), show: textOf }],
  [
    'dirname',
    {
      tag: 4,
      shown: 'dirName',
      build: (value) => der.sequence(parseName(value)),
      show: (name) => showName(partAt(name, 0)),
    },
  ],
  ['uri', { tag: 6, shown: 'URI', build: (value) => der.ia5(uri(str(value))), show: textOf }],
  [
    'ip',
    {
      tag: 7,
      shown: 'IP',
      build: (value) => der.octets(address(str(value))),
      show: (name) => showAddress(bytesOf(name)),
    },
  ],
  ['rid', { tag: 8, shown: 'RID', build: (value) => der.oid(str(value)), show: oidOf }],
]);

/** The key and value of text such as `DNS:example.com`, or those of a mapping. */
export function pairsOf(item: Value, separator = ':'): [string, Value][] {
  if (item instanceof Dict) return Array.from(item, ([key, value]) => [str(key), value]);
  const [key = '', ...rest] = str(item).split(separator);
  return [[key.trim(), rest.join(separator).trim()]];
}

export function parseGeneralNames(items: readonly Value[]): Asn1[] {
  return items
    .flatMap((item) => pairsOf(item))
    .map(([type, value]) => {
      const kind = KINDS.get(type.toLowerCase());
      if (!kind)
        throw new CommandError(`GeneralName type ${type} is invalid. Valid: DNS, IP, email, URI, RID, dirName`);
      if (value === null || value === '') throw new CommandError(`A name of type ${type} needs a value`);
      return der.implicit(kind.tag, kind.build(value));
    });
}

export function showGeneralName(name: Asn1): string {
  const kind = [...KINDS.values()].find(({ tag }) => tag === name.type);
  return kind ? `${kind.shown}:${kind.show(name)}` : `otherName:${encode(name).toString('hex')}`;
}
