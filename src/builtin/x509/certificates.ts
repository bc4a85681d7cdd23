import { createHash, type KeyObject, X509Certificate } from 'node:crypto';
import { CommandError } from '../../core/errors.js';
import { type Args, p } from '../../plugin/params.js';
import { type Dict, dict, type Value } from '../../value/value.js';
import { type Asn1, attempt, bytesOf, decode, der, encode, integerOf, partAt, partsOf, tagged, timeOf } from './der.js';
import { describeName } from './distinguished-names.js';
import type { Signer } from './extension-kinds.js';
import { describeExtensions, type Extension, extensionValue, parseExtensions } from './extensions.js';
import { keyIdentifier, pkcs8Of, publicInfo, publicKeyOf, sameKey, sizeOfKey } from './keys.js';
import { passphrase, pkcs12_encryption_compat } from './params.js';
import { isPem, pemBlocks, sourceBytes, toPem } from './pem.js';
import { isPkcs12, PKCS7_DATA, readPkcs12, writePkcs12 } from './pkcs12.js';
import { algorithmOf } from './signatures.js';
import { showHex, showTime } from './values.js';

const SIGNED_DATA = '1.2.840.113549.1.7.2';

export const chainParams = {
  encoding: p.oneOf('The format', ['der', 'pem', 'pkcs7_der', 'pkcs7_pem', 'pkcs12']).default('pem'),
  append_certs: p.list("Certificates to store after it, such as its issuer's").default(null),
};

export const pkcs12Params = {
  pkcs12_passphrase: passphrase('Encrypts a PKCS #12 file'),
  pkcs12_encryption_compat,
  pkcs12_friendlyname: p.str('The name of the certificate in a PKCS #12 file').optional(),
};

type Format = Args<typeof chainParams & typeof pkcs12Params>;

export interface CertificateContent {
  readonly serial: bigint;
  readonly issuer: Asn1;
  readonly subject: Asn1;
  readonly notBefore: Date;
  readonly notAfter: Date;
  readonly publicKey: Asn1;
  readonly extensions: readonly Extension[];
}

export interface Certificate extends CertificateContent {
  readonly bytes: Buffer;
  readonly version: number;
}

export interface StoredCertificate {
  readonly certificate: Certificate;
  /** The DER of the certificates that follow it. */
  readonly chain: readonly Buffer[];
  readonly encoding: Format['encoding'];
  readonly friendlyName?: string | null;
}

function parseCertificate(bytes: Buffer): Certificate {
  const body = partAt(decode(bytes), 0);
  const [version, extensions] = [tagged(body, 0), tagged(body, 3)];
  const field = (at: number, ...path: number[]): Asn1 => partAt(body, at + (version ? 1 : 0), ...path);
  return {
    bytes,
    version: version ? Number(integerOf(partAt(version, 0))) + 1 : 1,
    serial: integerOf(field(0)),
    issuer: field(2),
    notBefore: timeOf(field(3, 0)),
    notAfter: timeOf(field(3, 1)),
    subject: field(4),
    publicKey: field(5),
    extensions: parseExtensions(extensions && partAt(extensions, 0)),
  };
}

function inPkcs7(bytes: Buffer): Buffer[] | undefined {
  return attempt(() => partsOf(tagged(partAt(decode(bytes), 1, 0), 0)).map(encode));
}

function unpack(bytes: Buffer, passphrase: string | null): Omit<StoredCertificate, 'certificate'> {
  if (isPkcs12(bytes)) {
    const { certificates, friendlyName } = readPkcs12(bytes, passphrase);
    return { chain: certificates, encoding: 'pkcs12', friendlyName };
  }
  if (!isPem(bytes)) {
    const chain = inPkcs7(bytes);
    return chain ? { chain, encoding: 'pkcs7_der' } : { chain: [bytes], encoding: 'der' };
  }
  const blocks = pemBlocks(bytes);
  if (blocks[0]?.label === 'PKCS7') return { chain: inPkcs7(blocks[0].bytes) ?? [], encoding: 'pkcs7_pem' };
  return {
    chain: blocks.filter(({ label }) => label.endsWith('CERTIFICATE')).map((block) => block.bytes),
    encoding: 'pem',
  };
}

/** Undefined if the bytes hold no certificate. */
export function findCertificate(bytes: Buffer, passphrase: string | null = null): StoredCertificate | undefined {
  const {
    chain: [first = Buffer.of(), ...chain],
    ...format
  } = unpack(bytes, passphrase);
  const certificate = attempt(() => parseCertificate(first));
  return certificate && { certificate, chain, ...format };
}

export function certificateIn(bytes: Buffer): Certificate {
  const found = findCertificate(bytes);
  if (found) return found.certificate;
  throw new CommandError(
    isPem(bytes)
      ? 'Could not load PEM-encoded certificate.'
      : 'Could not deserialize binary data, neither as DER nor PKCS#7, PKCS#12.',
  );
}

export function loadCertificate(source: Value): Certificate {
  return certificateIn(sourceBytes(source));
}

export function isIssuedBy({ bytes }: Certificate, key: KeyObject): boolean {
  return new X509Certificate(bytes).verify(key);
}

export function requirePair(certificate: Certificate, key: KeyObject): void {
  if (!sameKey(certificate.publicKey, publicInfo(key))) {
    throw new CommandError("Signing private key does not match the certificate's public key");
  }
}

export function asSigner({ publicKey, extensions, issuer, serial }: Certificate): Signer {
  const id = extensionValue(extensions, 'subjectKeyIdentifier');
  const altNames = extensionValue(extensions, 'subjectAltName');
  return { keyId: id ? bytesOf(id) : keyIdentifier(publicKey), certificate: { issuer, serial, altNames } };
}

export function certificatePem(bytes: Buffer): Buffer {
  return toPem('CERTIFICATE', bytes);
}

/** Checks the format and reads the chain, so that a mistake shows before anything is signed. */
export function certificateEncoder(format: Format, key: KeyObject | undefined): (certificate: Buffer) => Buffer {
  const { encoding, append_certs } = format;
  if (encoding === 'der' && append_certs.length > 0) throw new CommandError('Cannot encode a certificate chain in DER');
  if (encoding === 'pkcs12' && !key) {
    throw new CommandError('Creating a PKCS12-encoded certificate without embedded private key is unsupported');
  }
  const chain = append_certs.map((source) => loadCertificate(source).bytes);
  return (certificate) => {
    const certificates = [certificate, ...chain];
    if (encoding === 'der') return certificate;
    if (encoding === 'pem') return Buffer.from(certificates.map(certificatePem).join('\n'));
    if (encoding === 'pkcs12') {
      const held = { key: key && pkcs8Of(key), certificates, friendlyName: format.pkcs12_friendlyname };
      return writePkcs12(held, format.pkcs12_passphrase, format.pkcs12_encryption_compat);
    }
    const [nothing, held] = [der.set([]), der.explicit(0, ...certificates.map(decode))];
    const content = der.sequence(der.integer(1), nothing, der.sequence(der.oid(PKCS7_DATA)), held, nothing);
    const bytes = encode(der.sequence(der.oid(SIGNED_DATA), der.explicit(0, content)));
    return encoding === 'pkcs7_pem' ? toPem('PKCS7', bytes) : bytes;
  };
}

export function describeCertificate(certificate: Certificate): Dict {
  const [key, algorithm] = [publicKeyOf(certificate.publicKey), algorithmOf(decode(certificate.bytes))];
  const fingerprint = (hash: string): string => showHex(createHash(hash).update(certificate.bytes).digest());
  return dict({
    version: certificate.version,
    key_size: sizeOfKey(key),
    key_type: key.asymmetricKeyType ?? null,
    serial_number: showHex(certificate.serial),
    // A machine in FIPS mode has no MD5.
    fingerprints: dict({
      sha1: fingerprint('sha1'),
      sha256: fingerprint('sha256'),
      md5: attempt(() => fingerprint('md5')),
    }),
    ...describeName('subject', certificate.subject),
    ...describeName('issuer', certificate.issuer),
    not_before: showTime(certificate.notBefore),
    not_after: showTime(certificate.notAfter),
    public_key: key.export({ type: 'spki', format: 'pem' }),
    extensions: describeExtensions(certificate.extensions),
    signature_algorithm: algorithm.name ?? algorithm.oid,
  });
}
