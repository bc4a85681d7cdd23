import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { ConfigError, isExplained, messageOf } from '../../../core/errors.js';
import { repr, str } from '../../../value/repr.js';
import { Dict, dict, integer, sequenceOf, truthy, type Value } from '../../../value/value.js';
import { type Certificate, certificateIn } from '../../x509/certificates.js';
import { decode } from '../../x509/der.js';
import { describeExtensions, type Extension } from '../../x509/extensions.js';
import { algorithmOf } from '../../x509/signatures.js';
import { showHex, showTime } from '../../x509/values.js';
import { type Beacon, type BeaconHost, knownSettings } from './beacon.js';

const DEFAULT_NOTIFY_DAYS = 45;
const DAY_MS = 86_400_000;

/** These are OpenSSL's words for the uses of a key, in its order. */
// biome-ignore format: the words read best as rows.
const USES: Readonly<Record<string, string>> = {
  digitalSignature: 'Digital Signature', nonRepudiation: 'Non Repudiation', keyEncipherment: 'Key Encipherment',
  dataEncipherment: 'Data Encipherment', keyAgreement: 'Key Agreement', keyCertSign: 'Certificate Sign',
  cRLSign: 'CRL Sign', encipherOnly: 'Encipher Only', decipherOnly: 'Decipher Only',
  serverAuth: 'TLS Web Server Authentication', clientAuth: 'TLS Web Client Authentication', codeSigning: 'Code Signing',
  emailProtection: 'E-mail Protection', timeStamping: 'Time Stamping', OCSPSigning: 'OCSP Signing',
};

/** This beacon reports, in one event, the certificates that expire within their `notify_days`. */
export function openCertInfo(given: Dict, host: BeaconHost): Beacon {
  const settings = knownSettings(given, ['files', 'notify_days'], host);
  const listed = sequenceOf(settings.get('files'));
  if (!listed) throw new ConfigError("It needs a list under 'files'.");
  const usual = notifyDays(settings, DEFAULT_NOTIFY_DAYS);
  const files = listed
    .flatMap((item): [Value, Value][] => (item instanceof Dict ? [...item] : [[item, null]]))
    .map(([path, own]) => ({ path: str(path), days: notifyDays(knownSettings(own, ['notify_days'], host), usual) }));
  const unreadable = new Set<string>();
  return {
    poll: async () => {
      const certificates: Dict[] = [];
      for (const { path, days } of files) {
        try {
          const certificate = certificateIn(await readFile(path));
          const left = Math.floor((certificate.notAfter.getTime() - Date.now()) / DAY_MS);
          if (days < 0 || left <= days) certificates.push(describe(path, certificate));
          unreadable.delete(path);
        } catch (error) {
          if (!isExplained(error)) throw error;
          if (!unreadable.has(path)) host.warn(`Cannot load the certificate ${path}: ${messageOf(error)}`);
          unreadable.add(path);
        }
      }
      return certificates.length > 0 ? [{ data: dict({ certificates }) }] : [];
    },
  };
}

function notifyDays(settings: Dict, fallback: number): number {
  const given = settings.get('notify_days') ?? fallback;
  const days = Number(str(given));
  if (Number.isNaN(days)) throw new ConfigError(`'notify_days' must be a number, not ${repr(given)}.`);
  return days;
}

function describe(cert_path: string, certificate: Certificate): Dict {
  const { bytes, notAfter, notBefore } = certificate;
  const parsed = new X509Certificate(bytes);
  const names = parsed.toLegacyObject();
  const { name, oid } = algorithmOf(decode(bytes));
  return dict({
    cert_path,
    ...describeName('issuer', names.issuer),
    ...describeTime('notAfter', notAfter),
    ...describeTime('notBefore', notBefore),
    serial_number: integer(certificate.serial),
    signature_algorithm: name ?? oid,
    ...describeName('subject', names.subject),
    version: certificate.version - 1,
    extensions: certificate.extensions.map((extension) => describeExtension(extension, parsed)),
    has_expired: notAfter.getTime() < Date.now(),
  });
}

/** Node gives a list for a field that the name has more than once. */
function describeName(role: string, fields: object = {}): Record<string, Value> {
  const pairs = Object.entries(fields).flatMap(([field, values]) =>
    [values].flat().map((value) => [field, String(value)] as const),
  );
  return { [role]: pairs.map(([field, value]) => `${field}="${value}"`).join(), [`${role}_dict`]: new Dict(pairs) };
}

function describeTime(field: string, time: Date): Record<string, Value> {
  return { [`${field}_raw`]: `${showTime(time).replace(/\D/g, '')}Z`, [field]: `${showTime(time)}Z` };
}

/** The usual extensions are in OpenSSL's words, as in Salt. The others are their bytes, in hexadecimal. */
function describeExtension(extension: Extension, parsed: X509Certificate): Dict {
  const [[ext_name, shown] = [extension.oid, null]] = describeExtensions([extension]);
  const field = (name: string): Value => (shown instanceof Dict ? (shown.get(name) ?? null) : null);
  const worded = (uses: readonly Value[]): string => uses.map((use) => USES[str(use)] ?? str(use)).join(', ');
  const texts: Record<string, () => Value | undefined> = {
    basicConstraints: () =>
      `CA:${truthy(field('ca')) ? 'TRUE' : 'FALSE'}${field('pathlen') === null ? '' : `, pathlen:${field('pathlen')}`}`,
    keyUsage: () => worded(Object.keys(USES).filter((use) => field(use) === true)),
    extendedKeyUsage: () => worded(sequenceOf(field('value')) ?? []),
    subjectKeyIdentifier: () => field('value'),
    authorityKeyIdentifier: () => field('keyid'),
    subjectAltName: () => parsed.subjectAltName,
    authorityInfoAccess: () => parsed.infoAccess,
  };
  return dict({ ext_name, ext_data: texts[str(ext_name)]?.() ?? showHex(extension.value) });
}
