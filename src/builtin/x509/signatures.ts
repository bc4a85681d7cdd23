import { type KeyObject, sign, verify } from 'node:crypto';
import { CommandError } from '../../core/errors.js';
import { type Asn1, attempt, bytesOf, der, encode, oidOf, partAt } from './der.js';

// biome-ignore format: the names read best as a row.
export const DIGESTS = ['sha1', 'sha224', 'sha256', 'sha384', 'sha512', 'sha3_224', 'sha3_256', 'sha3_384', 'sha3_512'] as const;

interface Algorithm {
  readonly keyType: string;
  /** Edwards curves have no choice of digest. */
  readonly digest: string | null;
  readonly oid: string;
  readonly name?: string;
}

const [PKCS1, ECDSA, NIST] = ['1.2.840.113549.1.1', '1.2.840.10045.4', '2.16.840.1.101.3.4.3'];

const ALGORITHMS: readonly Algorithm[] = [
  ...Object.entries({ md5: 4, sha1: 5, sha256: 11, sha384: 12, sha512: 13, sha224: 14 }).map(([digest, arc]) => ({
    keyType: 'rsa',
    digest,
    oid: `${PKCS1}.${arc}`,
    name: `${digest}WithRSAEncryption`,
  })),
  { keyType: 'pss', digest: null, oid: `${PKCS1}.10`, name: 'rsassaPss' },
  ...Object.entries({ sha1: '1', sha224: '3.1', sha256: '3.2', sha384: '3.3', sha512: '3.4' }).map(([digest, arc]) => ({
    keyType: 'ec',
    digest,
    oid: `${ECDSA}.${arc}`,
    name: `ecdsa-with-${digest.toUpperCase()}`,
  })),
  ...[224, 256, 384, 512].flatMap((bits, at) => [
    { keyType: 'ec', digest: `sha3_${bits}`, oid: `${NIST}.${9 + at}` },
    { keyType: 'rsa', digest: `sha3_${bits}`, oid: `${NIST}.${13 + at}` },
  ]),
  { keyType: 'ed25519', digest: null, oid: '1.3.101.112', name: 'ed25519' },
  { keyType: 'ed448', digest: null, oid: '1.3.101.113', name: 'ed448' },
];

/** Signs what `content` makes of the algorithm's identifier. Certificates, requests and CRLs share this outer form. */
export function signed(key: KeyObject, digest: string, content: (algorithm: Asn1) => Asn1): Buffer {
  const type = key.asymmetricKeyType;
  const algorithm = ALGORITHMS.find((one) => one.keyType === type && (one.digest ?? digest) === digest);
  if (!algorithm) throw new CommandError(`A key of type ${type} cannot sign with ${digest}`);
  const identifier = der.sequence(der.oid(algorithm.oid), type === 'rsa' ? der.null() : undefined);
  const body = content(identifier);
  return encode(der.sequence(body, identifier, der.bits(sign(hashOf(algorithm), encode(body), key))));
}

function hashOf({ digest }: Algorithm): string | null {
  return digest?.replace('_', '-') ?? null;
}

/** The algorithm that signed a certificate, request or CRL. */
export function algorithmOf(whole: Asn1): Algorithm {
  const oid = oidOf(partAt(whole, 1, 0));
  return ALGORITHMS.find((one) => one.oid === oid) ?? { keyType: '', digest: null, oid };
}

export function isSignedBy(whole: Asn1, key: KeyObject): boolean {
  const algorithm = algorithmOf(whole);
  if (!algorithm.digest && !algorithm.keyType.startsWith('ed')) {
    throw new CommandError(`A signature of type ${algorithm.name ?? algorithm.oid} cannot be checked`);
  }
  const [body, signature] = [encode(partAt(whole, 0)), bytesOf(partAt(whole, 2)).subarray(1)];
  return (
    key.asymmetricKeyType === algorithm.keyType && !!attempt(() => verify(hashOf(algorithm), body, key, signature))
  );
}
