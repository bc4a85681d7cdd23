import { createHash } from 'node:crypto';
import { CommandError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { type Asn1, attempt, decode, der, encode, oidOf, partAt, partsOf, textOf } from './der.js';
import { showHex } from './values.js';

/** The fields that a subject takes as arguments, in the order in which they are written. */
export const NAME_FIELDS: Readonly<Record<string, string>> = {
  C: '2.5.4.6',
  ST: '2.5.4.8',
  L: '2.5.4.7',
  STREET: '2.5.4.9',
  O: '2.5.4.10',
  OU: '2.5.4.11',
  CN: '2.5.4.3',
  MAIL: '1.2.840.113549.1.9.1',
  SN: '2.5.4.4',
  GN: '2.5.4.42',
  UID: '0.9.2342.19200300.100.1.1',
  SERIALNUMBER: '2.5.4.5',
};

const OIDS = new Map([...Object.entries(NAME_FIELDS), ['DC', '0.9.2342.19200300.100.1.25']]);
/** RFC 4514 has names for these, and writes the others as numbers. */
const STANDARD_NAMES = ['C', 'ST', 'L', 'STREET', 'O', 'OU', 'CN', 'UID', 'DC'];
const PRINTABLE = [OIDS.get('C'), OIDS.get('SERIALNUMBER'), '2.5.4.46', '1.3.6.1.4.1.311.60.2.1.3'];
const IA5 = [OIDS.get('MAIL'), OIDS.get('DC')];
const LONGEST_COMMON_NAME = 64;

function attribute(oid: string, text: string): Asn1 {
  if (oid === NAME_FIELDS.C && text.length !== 2) throw new CommandError(`C must be two letters, not '${text}'`);
  if (oid === NAME_FIELDS.CN && (text === '' || [...text].length > LONGEST_COMMON_NAME)) {
    throw new CommandError(`CN must have from 1 to ${LONGEST_COMMON_NAME} characters`);
  }
  return der.sequence(
    der.oid(oid),
    der[PRINTABLE.includes(oid) ? 'printable' : IA5.includes(oid) ? 'ia5' : 'utf8'](text),
  );
}

function splitUnescaped(text: string, separator: ',' | '+'): string[] {
  return text.match(new RegExp(`(?:\\\\.|[^${separator}])+`, 'gs')) ?? [];
}

/** One part of a name, such as `CN=web` or `OU=Ops+L=Oslo`. */
export function parseRelativeName(text: string): Asn1 {
  if (splitUnescaped(text, ',').length !== 1) throw new CommandError(`'${text}' is not a relative distinguished name`);
  const attributes = splitUnescaped(text, '+').map((pair) => {
    const [, type = '', value = ''] = /^\s*([\w.]+)=(.*)$/s.exec(pair) ?? [];
    const oid = OIDS.get(type) ?? type;
    if (!/^\d/.test(oid)) throw new CommandError(`Failed parsing rfc4514 dirName string at '${pair}'`);
    const encoded = value.startsWith('#') && attempt(() => decode(Buffer.from(value.slice(1), 'hex')));
    if (encoded) return der.sequence(der.oid(oid), encoded);
    const unescaped = value.replace(/((?:\\[\da-f]{2})+)|\\(.)/gis, (_, hex?: string, plain = '') =>
      hex ? Buffer.from(hex.replaceAll('\\', ''), 'hex').toString() : plain,
    );
    return attribute(oid, unescaped);
  });
  return der.set(attributes);
}

/** Text is as in RFC 4514, which puts the last part first. A list has the parts in order, and a mapping has fields. */
export function parseName(name: Value): Asn1 {
  const parts = typeof name === 'string' ? splitUnescaped(name, ',').reverse() : sequenceOf(name);
  if (parts) return der.list(parts.map((part) => parseRelativeName(str(part))));
  if (!(name instanceof Dict)) throw new CommandError('Need string, list or dict to parse distinguished names');
  const unknown = [...name.keys()].map(str).find((field) => !Object.hasOwn(NAME_FIELDS, field));
  if (unknown)
    throw new CommandError(`A name has no field '${unknown}'. Valid: ${Object.keys(NAME_FIELDS).join(', ')}`);
  return nameFromFields(name);
}

/** The name that the fields among these arguments make. */
export function nameFromFields(given: Dict): Asn1 {
  const parts = Object.entries(NAME_FIELDS).flatMap(([field, oid]) => {
    const value = given.get(field) ?? null;
    if (value === null) return [];
    if (typeof value === 'boolean' || value instanceof Dict || sequenceOf(value)) {
      throw new CommandError(`${field} must be text, not ${str(value)}. Put it in quotes.`);
    }
    return der.set([attribute(oid, str(value))]);
  });
  return der.list(parts);
}

export function showRelativeName(part: Asn1): string {
  const pairs = partsOf(part).map((pair) => {
    const oid = oidOf(partAt(pair, 0));
    const value = textOf(partAt(pair, 1)).replace(/[\\"+,;<>]|^[# ]| $/g, '\\$&');
    return `${STANDARD_NAMES.find((field) => OIDS.get(field) === oid) ?? oid}=${value.replaceAll('\0', '\\00')}`;
  });
  return pairs.join('+');
}

/** Names are compared in this form too, as programs choose different string types for the same text. */
export function showName(name: Asn1): string {
  return partsOf(name).map(showRelativeName).reverse().join(',');
}

export function fieldsOf(name: Asn1): Dict {
  const pairs = partsOf(name).flatMap(partsOf);
  const fields = Object.entries(NAME_FIELDS).map(([field, oid]) => {
    const pair = pairs.find((one) => oidOf(partAt(one, 0)) === oid);
    return [field, pair && textOf(partAt(pair, 1))];
  });
  return dict(Object.fromEntries(fields));
}

/** The three keys under which Salt describes a subject or an issuer. */
export function describeName(role: 'subject' | 'issuer', name: Asn1): Record<string, Value> {
  const hash = createHash('sha1').update(encode(name)).digest().subarray(0, 4).reverse();
  return { [role]: fieldsOf(name), [`${role}_hash`]: showHex(hash), [`${role}_str`]: showName(name) };
}
