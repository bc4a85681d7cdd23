import forge from 'node-forge';
import { CommandError } from '../../core/errors.js';

/** One ASN.1 value. node-forge encodes and decodes them; this file converts their contents to and from ours. */
export type Asn1 = forge.asn1.Asn1;

const { Class, Type } = forge.asn1;
const [T61_STRING, UNIVERSAL_STRING] = [20, 28];
const FIRST_GENERALIZED_YEAR = 2050;

function primitive(type: number, bytes: Uint8Array): Asn1 {
  return forge.asn1.create(Class.UNIVERSAL, type, false, Buffer.from(bytes).toString('binary'));
}

function present(parts: readonly (Asn1 | undefined)[]): Asn1[] {
  return parts.filter((part) => part !== undefined);
}

function ascii(type: number, text: string, allowed: RegExp): Asn1 {
  if (!allowed.test(text)) throw new CommandError(`'${text}' has a character that this field cannot hold`);
  return primitive(type, Buffer.from(text));
}

/** Builders of values. A part that is undefined is left out. */
export const der = Object.freeze({
  sequence: (...parts: (Asn1 | undefined)[]): Asn1 => der.list(present(parts)),
  list: (items: Asn1[]): Asn1 => forge.asn1.create(Class.UNIVERSAL, Type.SEQUENCE, true, items),
  set: (items: readonly Asn1[]): Asn1 => {
    const sorted = [...items].sort((a, b) => encode(a).compare(encode(b)));
    return forge.asn1.create(Class.UNIVERSAL, Type.SET, true, sorted);
  },
  /** A context tag around whole values. */
  explicit: (tag: number, ...parts: Asn1[]): Asn1 => forge.asn1.create(Class.CONTEXT_SPECIFIC, tag, true, parts),
  /** A context tag in place of the value's own. */
  implicit: (tag: number, { constructed, value }: Asn1): Asn1 =>
    forge.asn1.create(Class.CONTEXT_SPECIFIC, tag, constructed, value),
  null: (): Asn1 => primitive(Type.NULL, Buffer.of()),
  /** DER leaves out a flag that is false. */
  flag: (set: boolean): Asn1 | undefined => (set ? primitive(Type.BOOLEAN, Buffer.of(0xff)) : undefined),
  integer: (n: number | bigint): Asn1 => {
    if (n < 0) throw new CommandError(`${n} must not be negative`);
    const hex = evenHex(n);
    return primitive(Type.INTEGER, Buffer.from(/^[0-7]/.test(hex) ? hex : `00${hex}`, 'hex'));
  },
  enumerated: (n: number): Asn1 => primitive(Type.ENUMERATED, Buffer.of(n)),
  octets: (bytes: Uint8Array): Asn1 => primitive(Type.OCTETSTRING, bytes),
  bits: (bytes: Uint8Array): Asn1 => primitive(Type.BITSTRING, Buffer.concat([Buffer.of(0), bytes])),
  /** A bit string in which the bits at these positions are set. */
  namedBits: (positions: readonly number[]): Asn1 => {
    const length = Math.max(-1, ...positions) + 1;
    const bytes = Buffer.alloc(1 + Math.ceil(length / 8));
    bytes[0] = -length & 7;
    for (const at of positions) bytes[1 + (at >> 3)] = bytes.readUInt8(1 + (at >> 3)) | (0x80 >> (at & 7));
    return primitive(Type.BITSTRING, bytes);
  },
  oid: (dotted: string): Asn1 => {
    const fits = /^[0-2](\.\d{1,10})+$/.test(dotted) && dotted.split('.').every((arc) => Number(arc) < 2 ** 32);
    const bytes = fits ? forge.asn1.oidToDer(dotted).getBytes() : '';
    if (!fits || forge.asn1.derToOid(bytes) !== dotted) throw new CommandError(`Invalid oid: ${dotted}`);
    return primitive(Type.OID, Buffer.from(bytes, 'binary'));
  },
  utf8: (text: string): Asn1 => primitive(Type.UTF8, Buffer.from(text)),
  ia5: (text: string): Asn1 => ascii(Type.IA5STRING, text, /^[ -~]*$/),
  printable: (text: string): Asn1 => ascii(Type.PRINTABLESTRING, text, /^[A-Za-z0-9 '()+,./:=?-]*$/),
  bmp: (text: string): Asn1 => forge.asn1.create(Class.UNIVERSAL, Type.BMPSTRING, false, text),
  generalizedTime: (date: Date): Asn1 => {
    if (!(date.getUTCFullYear() >= 1950 && date.getUTCFullYear() <= 9999)) {
      throw new CommandError('A date must be in the years 1950 to 9999');
    }
    return primitive(Type.GENERALIZEDTIME, Buffer.from(forge.asn1.dateToGeneralizedTime(date)));
  },
  time: (date: Date): Asn1 => {
    const whole = der.generalizedTime(date);
    return date.getUTCFullYear() < FIRST_GENERALIZED_YEAR ? primitive(Type.UTCTIME, bytesOf(whole).subarray(2)) : whole;
  },
});

export function encode(value: Asn1): Buffer {
  return Buffer.from(forge.asn1.toDer(value).getBytes(), 'binary');
}

export function decode(bytes: Uint8Array): Asn1 {
  // The library's types lack its options. Left to itself, it would guess at structure inside keys and signatures.
  const options = { decodeBitStrings: false } as unknown as boolean;
  return forge.asn1.fromDer(Buffer.from(bytes).toString('binary'), options);
}

/** The result of reading bytes that may be anything, or undefined if they are not what `read` expects. */
export function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function malformed(): CommandError {
  return new CommandError('The ASN.1 data does not have the expected structure');
}

export function partsOf(value: Asn1 | undefined): Asn1[] {
  if (!Array.isArray(value?.value)) throw malformed();
  return value.value;
}

/** The value at this position, or at these positions one within another. */
export function partAt(value: Asn1 | undefined, ...path: number[]): Asn1 {
  const found = path.reduce((outer, at) => partsOf(outer)[at], value);
  if (!found) throw malformed();
  return found;
}

/** The part with this context tag. */
export function tagged(value: Asn1, tag: number): Asn1 | undefined {
  return partsOf(value).find((part) => part.tagClass === Class.CONTEXT_SPECIFIC && part.type === tag);
}

export function isA(value: Asn1 | undefined, type: keyof typeof Type): boolean {
  return value?.tagClass === Class.UNIVERSAL && value.type === Type[type];
}

export function bytesOf(value: Asn1 | undefined): Buffer {
  if (typeof value?.value !== 'string') throw malformed();
  return Buffer.from(value.value, 'binary');
}

export function integerOf(value: Asn1 | undefined): bigint {
  return BigInt(`0x0${bytesOf(value).toString('hex')}`);
}

export function flagOf(value: Asn1 | undefined): boolean {
  return value !== undefined && integerOf(value) !== 0n;
}

export function hasBit(value: Asn1, at: number): boolean {
  return ((bytesOf(value)[1 + (at >> 3)] ?? 0) & (0x80 >> (at & 7))) !== 0;
}

export function oidOf(value: Asn1 | undefined): string {
  return forge.asn1.derToOid(bytesOf(value).toString('binary'));
}

export function textOf(value: Asn1): string {
  if (isA(value, 'BMPSTRING')) return String(value.value);
  const [bytes, type] = [bytesOf(value), value.type as number];
  if (type !== UNIVERSAL_STRING) return bytes.toString(type === T61_STRING ? 'latin1' : 'utf8');
  return Array.from({ length: bytes.length >> 2 }, (_, at) => String.fromCodePoint(bytes.readUInt32BE(at * 4))).join(
    '',
  );
}

export function isTime(value: Asn1 | undefined): boolean {
  return isA(value, 'UTCTIME') || isA(value, 'GENERALIZEDTIME');
}

export function timeOf(value: Asn1): Date {
  if (!isTime(value)) throw malformed();
  return forge.asn1[isA(value, 'UTCTIME') ? 'utcTimeToDate' : 'generalizedTimeToDate'](textOf(value));
}

export function evenHex(n: number | bigint): string {
  const hex = n.toString(16);
  return hex.length % 2 === 0 ? hex : `0${hex}`;
}
