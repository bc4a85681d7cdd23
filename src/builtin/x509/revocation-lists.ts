import type { KeyObject } from 'node:crypto';
import { CommandError } from '../../core/errors.js';
import { type Args, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { str } from '../../value/repr.js';
import { Dict, dict, integer, type Value } from '../../value/value.js';
import { asSigner, loadCertificate, requirePair } from './certificates.js';
import { type Asn1, attempt, decode, der, integerOf, isA, isTime, partAt, partsOf, tagged, timeOf } from './der.js';
import { fieldsOf } from './distinguished-names.js';
import {
  buildListed,
  describeExtensions,
  type Extension,
  type ExtensionName,
  encodeExtensions,
  extensionValue,
  parseExtensions,
} from './extensions.js';
import { loadPrivateKey } from './keys.js';
import { digest, signing_private_key_passphrase, source } from './params.js';
import { encodingOf, toPem, unwrap } from './pem.js';
import { algorithmOf, signed } from './signatures.js';
import { daysFromNow, parseSerial, parseTime, showHex, showTime } from './values.js';

const LABEL = 'X509 CRL';
const DEFAULT_DAYS = 100;
const VERSION_2 = 1;
const ENTRY_KEYS = ['certificate', 'serial_number', 'not_after', 'revocation_date', 'extensions', 'reason'];
const ENTRY_EXTENSIONS: readonly ExtensionName[] = ['certificateIssuer', 'CRLReason', 'invalidityDate'];
// biome-ignore format: the names read best as a row.
const LIST_EXTENSIONS: readonly ExtensionName[] = ['authorityKeyIdentifier', 'authorityInfoAccess', 'cRLNumber', 'deltaCRLIndicator', 'freshestCRL', 'issuerAltName', 'issuingDistributionPoint'];

export const crlParams = {
  signing_private_key: source('The key that signs'),
  revoked: p.list(
    'Mappings with a certificate or serial_number, and perhaps not_after, revocation_date and extensions',
  ),
  signing_cert: source("The signer's certificate").default(null),
  signing_private_key_passphrase,
  include_expired: p.bool('List certificates that have expired too').default(false),
  days_valid: p.number(`Days until the next list is due; by default ${DEFAULT_DAYS}`).optional(),
  digest,
  encoding: p.oneOf('The format', ['der', 'pem']).default('pem'),
  extensions: p.dict("The list's own extensions, such as cRLNumber").optional(),
};

interface Revocation {
  readonly date: Date;
  readonly extensions: readonly Extension[];
}

interface CrlContent {
  readonly issuer: Asn1;
  /** The key is the serial number, as `0A:1B`. */
  readonly revoked: ReadonlyMap<string, Revocation>;
  readonly extensions: readonly Extension[];
}

export interface Crl extends CrlContent {
  readonly bytes: Buffer;
  readonly lastUpdate: Date;
  readonly nextUpdate: Date | undefined;
}

export function parseCrl(stored: Buffer): Crl {
  const crl = attempt(() => {
    const bytes = unwrap(stored, LABEL);
    const body = partAt(decode(bytes), 0);
    const fields = der.list(partsOf(body).filter((part) => !isA(part, 'INTEGER')));
    const [optional, extensions] = [partsOf(fields).slice(3), tagged(body, 0)];
    const [next, entries] = [optional.find(isTime), optional.find((part) => isA(part, 'SEQUENCE'))];
    const revoked = (entries ? partsOf(entries) : []).map((entry): [string, Revocation] => [
      showHex(integerOf(partAt(entry, 0))),
      { date: timeOf(partAt(entry, 1)), extensions: parseExtensions(partsOf(entry)[2]) },
    ]);
    return {
      bytes,
      issuer: partAt(fields, 1),
      lastUpdate: timeOf(partAt(fields, 2)),
      nextUpdate: next && timeOf(next),
      revoked: new Map(revoked),
      extensions: parseExtensions(extensions && partAt(extensions, 0)),
    };
  });
  if (crl) return crl;
  throw new CommandError(`Could not load ${encodingOf(stored).toUpperCase()}-encoded certificate revocation list.`);
}

/** Salt's first x509 module had each entry as a list of settings under a name of one's own. */
function entryOf(written: Value): Dict {
  if (!(written instanceof Dict)) throw new CommandError('Each item of revoked must be a mapping');
  const [only] = written.values();
  const entry =
    written.size === 1 && Array.isArray(only) ? new Dict(only.flatMap((part) => [...mappingOf(part)])) : written;
  const unknown = [...entry.keys()].map(str).find((key) => !ENTRY_KEYS.includes(key));
  if (unknown) throw new CommandError(`An item of revoked has no '${unknown}'. Valid: ${ENTRY_KEYS.join(', ')}`);
  return entry;
}

function revocationsOf(
  a: Args<typeof crlParams>,
  warn: (text: string) => void,
  previous: Crl | undefined,
): Map<string, Revocation> {
  const revoked = new Map<string, Revocation>();
  for (const entry of a.revoked.map(entryOf)) {
    const [given, number, end, date, listed, reason] = ENTRY_KEYS.map((key) => entry.get(key));
    const certificate = given ? loadCertificate(given) : undefined;
    if (!certificate && !number) throw new CommandError('Need serial_number or certificate');
    const serial = showHex(certificate?.serial ?? parseSerial(number ?? null));
    const notAfter = certificate?.notAfter ?? (end ? parseTime(end) : undefined);
    if (notAfter && notAfter < new Date() && !a.include_expired) continue;
    const extensions = new Dict(mappingOf(listed)).update(dict({ CRLReason: reason }));
    revoked.set(serial, {
      date: date ? parseTime(date) : (previous?.revoked.get(serial)?.date ?? new Date()),
      extensions: buildListed(ENTRY_EXTENSIONS, extensions, {}, warn),
    });
  }
  return revoked;
}

function numberOfCrl(crl: Crl | undefined): bigint {
  const number = crl && extensionValue(crl.extensions, 'cRLNumber');
  return number ? integerOf(number) : 0n;
}

interface CrlDraft extends CrlContent {
  readonly key: KeyObject;
  readonly sign: () => Buffer;
}

/** The list that these arguments describe. It keeps the dates of the one that it replaces, and `auto` counts on from that one's number. */
export function draftCrl(a: Args<typeof crlParams>, warn: (text: string) => void, previous?: Crl): CrlDraft {
  if (!a.signing_cert) throw new CommandError('A CRL needs a signing_cert, which gives its issuer.');
  const [certificate, key] = [
    loadCertificate(a.signing_cert),
    loadPrivateKey(a.signing_private_key, a.signing_private_key_passphrase),
  ];
  requirePair(certificate, key);
  const asked = new Dict(a.extensions ?? []);
  if (asked.get('cRLNumber') === 'auto') asked.set('cRLNumber', integer(numberOfCrl(previous) + 1n));
  const [revoked, extensions] = [
    revocationsOf(a, warn, previous),
    buildListed(LIST_EXTENSIONS, asked, { signer: asSigner(certificate) }, warn),
  ];
  const body = (algorithm: Asn1): Asn1 => {
    const entries = Array.from(revoked, ([serial, entry]) =>
      der.sequence(der.integer(parseSerial(serial)), der.time(entry.date), encodeExtensions(entry.extensions)),
    );
    const own = encodeExtensions(extensions);
    return der.sequence(
      der.integer(VERSION_2),
      algorithm,
      certificate.subject,
      der.time(new Date()),
      der.time(daysFromNow(a.days_valid ?? DEFAULT_DAYS)),
      entries.length > 0 ? der.list(entries) : undefined,
      own && der.explicit(0, own),
    );
  };
  return { issuer: certificate.subject, revoked, extensions, key, sign: () => signed(key, a.digest, body) };
}

export function encodeCrl(bytes: Buffer, encoding: 'der' | 'pem'): Buffer {
  return encoding === 'pem' ? toPem(LABEL, bytes) : bytes;
}

export function describeCrl(crl: Crl): Dict {
  const algorithm = algorithmOf(decode(crl.bytes));
  const revoked = Array.from(crl.revoked, ([serial, { date, extensions }]): [Value, Value] => [
    serial.replaceAll(':', ''),
    dict({ revocation_date: showTime(date), extensions: describeExtensions(extensions) }),
  ]);
  return dict({
    issuer: fieldsOf(crl.issuer),
    last_update: showTime(crl.lastUpdate),
    next_update: crl.nextUpdate ? showTime(crl.nextUpdate) : null,
    revoked_certificates: new Dict(revoked),
    extensions: describeExtensions(crl.extensions),
    signature_algorithm: algorithm.name ?? algorithm.oid,
  });
}
