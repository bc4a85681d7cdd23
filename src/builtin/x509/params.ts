import { CommandError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import { Param, p } from '../../plugin/params.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { NAME_FIELDS } from './distinguished-names.js';
import { KEY_ALGORITHMS, KEY_ENCODINGS } from './keys.js';
import { DIGESTS } from './signatures.js';

export function source(what: string): Param<Value> {
  return p.any(`${what}: a path, or its PEM, base64 or hexadecimal text`);
}

export function passphrase(doc: string): Param<string | null> {
  return p.str(doc).optional();
}

const digestName = p.oneOf('The digest of the signature, unless the key is Ed25519 or Ed448', DIGESTS);

export const digest = new Param(digestName.doc, digestName.type, (value) =>
  digestName.coerce(str(value).toLowerCase()),
).default('sha256');
export const private_key_passphrase = passphrase('The passphrase of private_key');
export const signing_private_key_passphrase = passphrase('The passphrase of signing_private_key');
export const subject = p
  .any('The whole subject, in place of fields such as CN: RFC 4514 text, a list of its parts, or a mapping')
  .default(null);
export const pkcs12_encryption_compat = p.bool('Encrypt PKCS #12 with 3DES and SHA-1, for old programs').default(false);

export const keyParams = {
  algo: p.oneOf('The kind of key', KEY_ALGORITHMS).default('rsa'),
  keysize: p.int('For rsa, 2048 (the default), 3072 or 4096; for ec, 256 (the default), 384 or 521').optional(),
  passphrase: passphrase('Encrypts the key'),
  encoding: p.oneOf('The format', KEY_ENCODINGS).default('pem'),
};

const HAS_NO_EFFECT = "It belonged to Salt's first x509 module.";

export const text = p.ignored(HAS_NO_EFFECT);

export const olderKeyParams = {
  bits: p.int('An older name for keysize').optional(),
  cipher: p.ignored(HAS_NO_EFFECT),
  verbose: p.ignored(HAS_NO_EFFECT),
  text,
};

export const olderSigningParams = {
  algorithm: new Param('An older name for digest', 'text', digest.coerce).optional(),
  text,
  version: p.ignored(HAS_NO_EFFECT),
};

const OLDER_NAMES: ReadonlyMap<Value, string> = new Map(
  Object.entries({
    commonName: 'CN',
    localityName: 'L',
    stateOrProvinceName: 'ST',
    organizationName: 'O',
    organizationUnitName: 'OU',
    givenName: 'GN',
    surname: 'SN',
    Email: 'MAIL',
    emailAddress: 'MAIL',
    serialNumber: 'SERIALNUMBER',
    'X509v3 Basic Constraints': 'basicConstraints',
    'X509v3 Key Usage': 'keyUsage',
    'X509v3 Extended Key Usage': 'extendedKeyUsage',
    'X509v3 Subject Key Identifier': 'subjectKeyIdentifier',
    'X509v3 Authority Key Identifier': 'authorityKeyIdentifier',
    'X509v3 Issuer Alternative Name': 'issuerAltName',
    issuserAltName: 'issuerAltName',
    'Authority Information Access': 'authorityInfoAccess',
    'X509v3 Subject Alternative Name': 'subjectAltName',
    'X509v3 CRL Distribution Points': 'crlDistributionPoints',
    'X509v3 Certificate Policies': 'certificatePolicies',
    'X509v3 Policy Constraints': 'policyConstraints',
    'X509v3 Inhibit Any Policy': 'inhibitAnyPolicy',
    'X509v3 Name Constraints': 'nameConstraints',
    'OCSP No Check': 'noCheck',
    'TLS Feature': 'tlsfeature',
  }),
);

export function withCurrentNames(given: Dict): Dict {
  return new Dict(Array.from(given, ([key, value]) => [OLDER_NAMES.get(key) ?? key, value]));
}

/** The subject's fields and these extensions among further keywords. Salt passes over the others, so they only get a warning. */
export function fieldsAndExtensions(kwargs: Dict, extensions: readonly string[], warn: (text: string) => void): Dict {
  const known = [...Object.keys(NAME_FIELDS), ...extensions];
  const kept = [...withCurrentNames(kwargs)].filter(([key, value]) => {
    const name = str(key);
    if (known.includes(name)) return true;
    if (value !== null && /^(nsComment|nsCertType|Netscape .*)$/.test(name)) {
      throw new CommandError(`${name} is currently not implemented.`);
    }
    if (!name.startsWith('__')) warn(`The argument '${name}' is unknown and has no effect.${didYouMean(name, known)}`);
    return false;
  });
  return new Dict(kept);
}
