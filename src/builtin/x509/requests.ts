import { CommandError } from '../../core/errors.js';
import { type Args, p } from '../../plugin/params.js';
import { type Dict, dict, truthy } from '../../value/value.js';
import { type Asn1, attempt, decode, der, integerOf, isA, oidOf, partAt, partsOf, tagged } from './der.js';
import { describeName, nameFromFields, parseName } from './distinguished-names.js';
import {
  buildExtensions,
  describeExtensions,
  type Extension,
  encodeExtensions,
  parseExtensions,
  REQUEST_EXTENSIONS,
} from './extensions.js';
import { keyIdentifier, loadPrivateKey, publicInfo, publicKeyOf, sizeOfKey } from './keys.js';
import { digest, private_key_passphrase, source, subject } from './params.js';
import { encodingOf, toPem, unwrap } from './pem.js';
import { signed } from './signatures.js';
import { showHex } from './values.js';

const EXTENSION_REQUEST = '1.2.840.113549.1.9.14';
const LABEL = 'CERTIFICATE REQUEST';

export const requestParams = {
  private_key: source('The key that the request is for'),
  private_key_passphrase,
  digest,
  encoding: p.oneOf('The format', ['der', 'pem']).default('pem'),
};

export const requestContentParams = {
  subject,
  kwargs: p.extra('Fields of the subject, such as CN, and extensions, such as subjectAltName'),
};

/** What a certificate signing request asks for. */
interface RequestContent {
  readonly subject: Asn1;
  readonly publicKey: Asn1;
  readonly extensions: readonly Extension[];
}

export interface SigningRequest extends RequestContent {
  readonly bytes: Buffer;
  readonly version: bigint;
}

export function parseRequest(stored: Buffer): SigningRequest {
  const request = attempt(() => {
    const bytes = unwrap(stored, LABEL);
    const body = partAt(decode(bytes), 0);
    const [subject, publicKey, attributes] = [partAt(body, 1), partAt(body, 2), tagged(body, 0)];
    if (!isA(partAt(publicKey, 1), 'BITSTRING')) return undefined;
    const asked = attributes && partsOf(attributes).find((one) => oidOf(partAt(one, 0)) === EXTENSION_REQUEST);
    const extensions = parseExtensions(asked && partAt(asked, 1, 0));
    return { bytes, version: integerOf(partAt(body, 0)), subject, publicKey, extensions };
  });
  if (request) return request;
  throw new CommandError(`Could not load ${encodingOf(stored).toUpperCase()}-encoded certificate signing request.`);
}

/** The request that these arguments describe, which is signed only when `sign` is called. */
export function draftRequest(
  a: Omit<Args<typeof requestParams & typeof requestContentParams>, 'encoding'>,
): RequestContent & { readonly sign: () => Buffer } {
  const key = loadPrivateKey(a.private_key, a.private_key_passphrase);
  const publicKey = publicInfo(key);
  const subject = truthy(a.subject) ? parseName(a.subject) : nameFromFields(a.kwargs);
  const extensions = buildExtensions(REQUEST_EXTENSIONS, a.kwargs, { subjectKey: publicKey });
  const asked = encodeExtensions(extensions);
  const attributes = der.sequence(asked && der.sequence(der.oid(EXTENSION_REQUEST), der.set([asked])));
  const body = der.sequence(der.integer(0), subject, publicKey, der.implicit(0, attributes));
  return { subject, publicKey, extensions, sign: () => signed(key, a.digest, () => body) };
}

export function encodeRequest(bytes: Buffer, encoding: 'der' | 'pem'): Buffer {
  return encoding === 'pem' ? toPem(LABEL, bytes) : bytes;
}

export function describeRequest({ subject, publicKey, extensions }: SigningRequest): Dict {
  const key = publicKeyOf(publicKey);
  return dict({
    key_size: sizeOfKey(key),
    key_type: key.asymmetricKeyType ?? null,
    ...describeName('subject', subject),
    public_key_hash: showHex(keyIdentifier(publicKey)),
    extensions: describeExtensions(extensions),
  });
}
