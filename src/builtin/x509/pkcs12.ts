import { createHash, createHmac, randomBytes } from 'node:crypto';
import forge from 'node-forge';
import { CommandError } from '../../core/errors.js';
import { type Asn1, attempt, bytesOf, decode, der, encode, integerOf, oidOf, partAt, partsOf, textOf } from './der.js';

export const PKCS7_DATA = '1.2.840.113549.1.7.1';
const ENCRYPTED_DATA = '1.2.840.113549.1.7.6';
const PBES2 = '1.2.840.113549.1.5.13';
const KEY_BAG = '1.2.840.113549.1.12.10.1.1';
const ENCRYPTED_KEY_BAG = '1.2.840.113549.1.12.10.1.2';
const CERTIFICATE_BAG = '1.2.840.113549.1.12.10.1.3';
const X509_CERTIFICATE = '1.2.840.113549.1.9.22.1';
const FRIENDLY_NAME = '1.2.840.113549.1.9.20';
const LOCAL_KEY_ID = '1.2.840.113549.1.9.21';
const MAC_DIGESTS = {
  sha1: '1.3.14.3.2.26',
  sha256: '2.16.840.1.101.3.4.2.1',
  sha384: '2.16.840.1.101.3.4.2.2',
  sha512: '2.16.840.1.101.3.4.2.3',
};
type MacDigest = keyof typeof MAC_DIGESTS;
const MAC_KEY_PURPOSE = 3;
const MAC_ROUNDS = 2048;
const MOST_ROUNDS = 1_000_000;

export class WrongPassphrase extends CommandError {
  constructor() {
    super('Bad decrypt - is the password correct?');
  }
}

/** What a PKCS #12 file holds, each part as DER. node-forge's own reader and writer know only RSA keys. */
export interface Pkcs12 {
  readonly key: Buffer | undefined;
  /** The key's own certificate is first. */
  readonly certificates: readonly Buffer[];
  readonly friendlyName: string | null;
}

export function isPkcs12(bytes: Buffer): boolean {
  return attempt(() => oidOf(partAt(decode(bytes), 1, 0))) === PKCS7_DATA;
}

function macOf(content: Buffer, passphrase: string | null, digest: MacDigest, salt: Buffer, rounds: number): Buffer {
  const hash = forge.md[digest].create();
  const seed = forge.util.createBuffer(salt.toString('binary'));
  const key = forge.pkcs12.generateKey(passphrase, seed, MAC_KEY_PURPOSE, rounds, hash.digestLength, hash);
  return createHmac(digest, Buffer.from(key.getBytes(), 'binary')).update(content).digest();
}

function checkMac(content: Buffer, mac: Asn1, passphrase: string | null): void {
  const oid = oidOf(partAt(mac, 0, 0, 0));
  const digest = (Object.keys(MAC_DIGESTS) as MacDigest[]).find((name) => MAC_DIGESTS[name] === oid);
  const rounds = partsOf(mac)[2] ? Number(integerOf(partAt(mac, 2))) : 1;
  if (!digest || rounds > MOST_ROUNDS) throw new CommandError(`This PKCS#12 integrity check is not supported: ${oid}`);
  const matches = (secret: string | null): boolean =>
    macOf(content, secret, digest, bytesOf(partAt(mac, 1)), rounds).equals(bytesOf(partAt(mac, 0, 1)));
  // Programs differ on whether no passphrase is an empty one.
  if (!(passphrase ? [passphrase] : ['', null]).some(matches)) throw new WrongPassphrase();
}

/** PBES2 derives its key from UTF-8, and the older schemes from UTF-16. */
function decrypt(algorithm: Asn1, content: Asn1 | undefined, passphrase: string | null): Asn1 {
  const secret = oidOf(partAt(algorithm, 0)) === PBES2 ? forge.util.encodeUtf8(passphrase ?? '') : (passphrase ?? '');
  const plain = attempt(() =>
    forge.pki.decryptPrivateKeyInfo(der.sequence(algorithm, der.octets(bytesOf(content))), secret),
  );
  if (!plain) throw new WrongPassphrase();
  return plain;
}

export function readPkcs12(bytes: Buffer, passphrase: string | null): Pkcs12 {
  const [, outer, mac] = partsOf(decode(bytes));
  const content = bytesOf(partAt(outer, 1, 0));
  if (mac) checkMac(content, mac, passphrase);
  const bags = partsOf(decode(content)).flatMap((safe) => {
    const inner = partAt(safe, 1, 0);
    const isPlain = oidOf(partAt(safe, 0)) === PKCS7_DATA;
    return partsOf(isPlain ? decode(bytesOf(inner)) : decrypt(partAt(inner, 1, 1), partAt(inner, 1, 2), passphrase));
  });
  const ofKind = (kind: string): Asn1[] => bags.filter((bag) => oidOf(partAt(bag, 0)) === kind);
  const [[plain], [encrypted], certificates] = [ofKind(KEY_BAG), ofKind(ENCRYPTED_KEY_BAG), ofKind(CERTIFICATE_BAG)];
  const key = encrypted
    ? decrypt(partAt(encrypted, 1, 0, 0), partAt(encrypted, 1, 0, 1), passphrase)
    : plain && partAt(plain, 1, 0);
  const attributes = certificates[0] && partsOf(certificates[0])[2];
  const name = attributes && partsOf(attributes).find((attribute) => oidOf(partAt(attribute, 0)) === FRIENDLY_NAME);
  return {
    key: key && encode(key),
    certificates: certificates.map((bag) => bytesOf(partAt(bag, 1, 0, 1, 0))),
    friendlyName: name ? textOf(partAt(name, 1, 0)) : null,
  };
}

function typed(oid: string, content: Asn1, attributes?: Asn1): Asn1 {
  return der.sequence(der.oid(oid), der.explicit(0, content), attributes);
}

/** With `compatible`, the file uses 3DES and SHA-1, which are all that older Windows and Java can read. */
export function writePkcs12(held: Pkcs12, passphrase: string | null, compatible: boolean): Buffer {
  const encrypt = (value: Asn1, secret: string): Asn1 =>
    compatible
      ? forge.pki.encryptPrivateKeyInfo(value, secret, { algorithm: '3des', count: 50_000 })
      : forge.pki.encryptPrivateKeyInfo(value, forge.util.encodeUtf8(secret), {
          algorithm: 'aes256',
          prfAlgorithm: 'sha256',
          count: 20_000,
          saltSize: 16,
        });
  const data = (value: Asn1): Asn1 => typed(PKCS7_DATA, der.octets(encode(value)));
  const encryptedData = (sealed: Asn1): Asn1 => {
    const content = der.sequence(der.oid(PKCS7_DATA), partAt(sealed, 0), der.implicit(0, partAt(sealed, 1)));
    return typed(ENCRYPTED_DATA, der.sequence(der.integer(0), content));
  };
  const attributes = attributesOf(held);
  const certificates = der.list(
    held.certificates.map((certificate, at) =>
      typed(CERTIFICATE_BAG, typed(X509_CERTIFICATE, der.octets(certificate)), at === 0 ? attributes : undefined),
    ),
  );
  const safes: Asn1[] = [];
  if (held.certificates.length > 0) {
    safes.push(passphrase ? encryptedData(encrypt(certificates, passphrase)) : data(certificates));
  }
  if (held.key) {
    const key = passphrase ? encrypt(decode(held.key), passphrase) : decode(held.key);
    safes.push(data(der.sequence(typed(passphrase ? ENCRYPTED_KEY_BAG : KEY_BAG, key, attributes))));
  }
  const [digest, salt] = [compatible ? 'sha1' : 'sha256', randomBytes(8)] as const;
  const mac = der.octets(macOf(encode(der.list(safes)), passphrase ?? '', digest, salt, MAC_ROUNDS));
  const digestInfo = der.sequence(der.sequence(der.oid(MAC_DIGESTS[digest]), der.null()), mac);
  const macData = der.sequence(digestInfo, der.octets(salt), der.integer(MAC_ROUNDS));
  return encode(der.sequence(der.integer(3), data(der.list(safes)), macData));
}

/** The key and its certificate both carry these, which is how a reader pairs them. */
function attributesOf({ certificates: [own], friendlyName }: Pkcs12): Asn1 | undefined {
  if (!own) return undefined;
  const attribute = (oid: string, value: Asn1): Asn1 => der.sequence(der.oid(oid), der.set([value]));
  const id = attribute(LOCAL_KEY_ID, der.octets(createHash('sha1').update(own).digest()));
  return der.set(friendlyName ? [id, attribute(FRIENDLY_NAME, der.bmp(friendlyName))] : [id]);
}
