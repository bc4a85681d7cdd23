import { type KeyObject, randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { bind } from '../../plugin/bind.js';
import { type Args, p } from '../../plugin/params.js';
import { keywordsFor } from '../../plugin/perform.js';
import { str } from '../../value/repr.js';
import { Dict, Float, truthy } from '../../value/value.js';
import {
  asSigner,
  type Certificate,
  type CertificateContent,
  certificateIn,
  certificatePem,
  loadCertificate,
  requirePair,
} from './certificates.js';
import { type Asn1, der } from './der.js';
import { fieldsOf, nameFromFields, parseName } from './distinguished-names.js';
import {
  buildExtensions,
  CERTIFICATE_EXTENSIONS,
  encodeExtensions,
  findExtension,
  REQUEST_EXTENSIONS,
} from './extensions.js';
import { keyIdentifier, loadPrivateKey, parsePublicKey, publicInfo } from './keys.js';
import {
  digest,
  fieldsAndExtensions,
  olderSigningParams,
  private_key_passphrase,
  signing_private_key_passphrase,
  source,
  subject,
  text,
} from './params.js';
import { sourceBytes } from './pem.js';
import { parseRequest } from './requests.js';
import { signed } from './signatures.js';
import { daysFromNow, parseSerial, parseTime } from './values.js';
import { writeOut } from './write-out.js';

const DEFAULT_DAYS = 365;
const VERSION_3 = 2;

/** What a caller or a signing policy can say of a certificate, beside its subject's fields and its extensions. */
const orderParams = {
  digest,
  signing_private_key: source('The key that signs').default(null),
  signing_private_key_passphrase,
  signing_cert: source("The signer's certificate, without which the new one is self-signed").default(null),
  public_key: source('The key that it is for').default(null),
  private_key: source('The private half of that key, in place of public_key').default(null),
  private_key_passphrase,
  csr: source('A request that gives the key and extensions, but not the subject').default(null),
  subject,
  serial_number: p.any('A number or hexadecimal text; by default a random one').default(null),
  not_before: p.str('When it starts, in UTC, as 2030-12-31 23:59:59; by default now').optional(),
  not_after: p.str('When it ends, in place of days_valid').optional(),
  days_valid: p.number(`For how many days it is valid; by default ${DEFAULT_DAYS}`).optional(),
  copypath: p.str('A folder of the signer in which to keep a copy, named by its serial number').optional(),
  prepend_cn: p.bool("Start that copy's name with the CN").default(false),
};

export const certificateParams = {
  ...orderParams,
  ...olderSigningParams,
  serial_bits: text,
  kwargs: p.extra('Fields of the subject, such as CN, and extensions, such as subjectAltName'),
};

/** The caller's arguments in the form that a policy is merged into, and that a CA minion is sent. */
export function orderOf(a: Args<typeof certificateParams>, warn: (text: string) => void): Dict {
  const days = a.days_valid ?? (a.not_after ? null : DEFAULT_DAYS);
  const days_valid = days === null || Number.isInteger(days) ? days : new Float(days);
  const given = keywordsFor(orderParams, { ...a, days_valid, digest: a.algorithm ?? a.digest });
  const order = new Dict([...given].filter(([, value]) => value !== null && value !== false));
  return order.update(fieldsAndExtensions(a.kwargs, CERTIFICATE_EXTENSIONS, warn));
}

/** The certificate that an order describes, before it is signed. */
export interface Draft extends CertificateContent {
  readonly terms: Args<typeof certificateParams>;
  readonly signingKey: KeyObject | undefined;
  readonly signingCertificate: Certificate | undefined;
  /** The subject's private key, if the order names it. */
  readonly privateKey: KeyObject | undefined;
}

function randomSerial(): bigint {
  return BigInt(`0x${randomBytes(20).toString('hex')}`) >> 1n;
}

/** An order for a CA minion has a `signing_cert` and no key to go with it. */
export function draftCertificate(order: Dict, warn: (text: string) => void): Draft {
  const a = bind(certificateParams, { args: [], kwargs: order }, { warn });
  const fields = fieldsAndExtensions(a.kwargs, [...CERTIFICATE_EXTENSIONS, 'minions'], warn);
  const signingKey = a.signing_private_key
    ? loadPrivateKey(a.signing_private_key, a.signing_private_key_passphrase)
    : undefined;
  const signingCertificate = a.signing_cert ? loadCertificate(a.signing_cert) : undefined;
  if (signingCertificate && signingKey) requirePair(signingCertificate, signingKey);
  const request = a.csr ? parseRequest(sourceBytes(a.csr)) : undefined;
  let [privateKey, publicKey]: [KeyObject | undefined, Asn1 | undefined] = [undefined, request?.publicKey];
  if (!signingCertificate) privateKey = signingKey;
  else if (a.private_key) privateKey = loadPrivateKey(a.private_key, a.private_key_passphrase);
  else if (a.public_key) publicKey = publicInfo(parsePublicKey(sourceBytes(a.public_key)));
  if (privateKey) publicKey = publicInfo(privateKey);
  if (!publicKey) {
    throw new CommandError(
      'This certificate is not self-signed (signing_cert is set) and thus needs public_key, private_key or csr to derive public key to sign',
    );
  }
  const signer = signingCertificate ? asSigner(signingCertificate) : { keyId: keyIdentifier(publicKey) };
  const own = buildExtensions(CERTIFICATE_EXTENSIONS, fields, { subjectKey: publicKey, signer });
  const open = REQUEST_EXTENSIONS.filter((name) => !fields.has(name));
  const subject = truthy(a.subject) ? parseName(a.subject) : nameFromFields(fields);
  return {
    terms: a,
    signingKey,
    signingCertificate,
    privateKey,
    publicKey,
    subject,
    serial: a.serial_number === null ? randomSerial() : parseSerial(a.serial_number),
    issuer: signingCertificate?.subject ?? subject,
    notBefore: a.not_before ? parseTime(a.not_before) : new Date(),
    notAfter: a.not_after ? parseTime(a.not_after) : daysFromNow(a.days_valid ?? DEFAULT_DAYS),
    extensions: [...own, ...open.flatMap((name) => findExtension(request?.extensions ?? [], name) ?? [])],
  };
}

export function requireSigningKey(order: Dict): void {
  if (!truthy(order.get('signing_private_key'))) {
    throw new CommandError('Creating a certificate locally at least requires a signing private key.');
  }
}

/** Signs the draft, and keeps a copy if it has a `copypath`. */
export async function issue({ terms, signingKey, ...draft }: Draft): Promise<Certificate> {
  if (!signingKey) throw new CommandError('There is no signing_private_key to sign with.');
  if (draft.notAfter < draft.notBefore) throw new CommandError('The certificate would end before it starts.');
  const extensions = encodeExtensions(draft.extensions);
  const bytes = signed(signingKey, terms.digest, (algorithm) =>
    der.sequence(
      der.explicit(0, der.integer(VERSION_3)),
      der.integer(draft.serial),
      algorithm,
      draft.issuer,
      der.sequence(der.time(draft.notBefore), der.time(draft.notAfter)),
      draft.subject,
      draft.publicKey,
      extensions && der.explicit(3, extensions),
    ),
  );
  if (terms.copypath) {
    const name = terms.prepend_cn ? fieldsOf(draft.subject).get('CN') : undefined;
    // Another minion may have chosen the CN, so it must not lead out of the folder.
    const lead = name ? `${str(name).replace(/[/\0]/g, '_')}-` : '';
    await writeOut(join(terms.copypath, `${lead}${draft.serial.toString(16)}.crt`), certificatePem(bytes));
  }
  return certificateIn(bytes);
}
