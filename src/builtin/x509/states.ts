import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, type StateTable } from '../../plugin/state.js';
import { fileParam } from '../../system/files/arguments.js';
import { type Dict, dict } from '../../value/value.js';
import {
  certificateEncoder,
  chainParams,
  findCertificate,
  isIssuedBy,
  loadCertificate,
  pkcs12Params,
  type StoredCertificate,
} from './certificates.js';
import { type Asn1, attempt, decode } from './der.js';
import { showName } from './distinguished-names.js';
import { type Extension, extensionChanges, findExtension, listChanges, REQUEST_EXTENSIONS } from './extensions.js';
import { certificateParams, type Draft, orderOf } from './issue.js';
import {
  encodePrivateKey,
  generateKey,
  MissingPassphrase,
  NeedlessPassphrase,
  NotAPrivateKey,
  parsePrivateKey,
  publicKeyOf,
  sameKey,
  sizeOfKey,
  wantedSize,
} from './keys.js';
import {
  fieldsAndExtensions,
  keyParams,
  olderKeyParams,
  olderSigningParams,
  pkcs12_encryption_compat,
  source,
  text,
} from './params.js';
import { encodingOf, pemEntry } from './pem.js';
import { WrongPassphrase } from './pkcs12.js';
import { draftRequest, encodeRequest, parseRequest, requestContentParams, requestParams } from './requests.js';
import { type Crl, crlParams, draftCrl, encodeCrl, parseCrl } from './revocation-lists.js';
import { algorithmOf, isSignedBy } from './signatures.js';
import { draftFor, prepareSigning, signerParams } from './signing.js';
import {
  type Difference,
  type FileArgs,
  fileParams,
  newFile,
  planFile,
  planStored,
  storedBytes,
} from './stored-file.js';
import { daysFromNow } from './values.js';
import { holdsPrivateKey, PRIVATE_MODE } from './write-out.js';

const name = fileParam.path('The file');
const KEY_MODE = 0o400;
const [CERTIFICATE_DAYS_REMAINING, CRL_DAYS_REMAINING] = [90, 30];

/** A value for `dict`, which leaves out what is undefined. */
function when<T>(differs: boolean, value: T): T | undefined {
  return differs ? value : undefined;
}

function nameChange(old: Asn1, wanted: Asn1): string | undefined {
  return when(showName(old) !== showName(wanted), showName(wanted));
}

function digestChange(bytes: Buffer, wanted: string): string | undefined {
  return when((algorithmOf(decode(bytes)).digest ?? wanted) !== wanted, wanted);
}

/** Whether the changes concern only how the thing is stored, so that it need not be made again. */
function onlyOf(changes: Dict, ...keys: string[]): boolean {
  return [...changes.keys()].every((key) => keys.includes(String(key)));
}

/** A file that gets its first private key is made private, unless the state gives a mode. */
function guardingKey<A extends FileArgs>(a: A, writesKey: boolean): A {
  if (!writesKey || a.mode !== null || holdsPrivateKey(storedBytes(a) ?? Buffer.of())) return a;
  return { ...a, mode: PRIVATE_MODE };
}

const keyStateParams = {
  name,
  ...keyParams,
  new: p.bool('Make a new key at every run, as when a certificate is its prereq').default(false),
  overwrite: p.bool('Replace a file that is no key, or that the passphrase does not open').default(false),
  pkcs12_encryption_compat,
  ...olderKeyParams,
  ...fileParams,
  mode: fileParam.mode('The mode of the file; by default 0400'),
};

function whyUnreadable(error: unknown): string {
  const advice = 'Pass overwrite: true to force regeneration';
  if (error instanceof WrongPassphrase) return `The provided passphrase cannot decrypt the private key. ${advice}`;
  if (error instanceof MissingPassphrase) return `The existing file is encrypted. ${advice} without passphrase`;
  if (!(error instanceof NotAPrivateKey)) throw error;
  return `The existing file does not seem to be a private key formatted as DER, PEM or embedded in PKCS12. ${advice}`;
}

function compareKey(a: Args<typeof keyStateParams>, stored: Buffer | undefined, keysize: number | null): Difference {
  const make = async (): Promise<Buffer> => encodePrivateKey(await generateKey(a.algo, keysize), a);
  if (!stored || a.new) return { changes: dict({ [stored ? 'replaced' : 'created']: a.name }), exists: !!stored, make };
  const changes = dict();
  let old: ReturnType<typeof parsePrivateKey>;
  try {
    old = parsePrivateKey(stored, a.passphrase);
  } catch (error) {
    if (!(error instanceof NotAPrivateKey)) changes.set('passphrase', true);
    if (!(error instanceof NeedlessPassphrase)) {
      const reason = whyUnreadable(error);
      if (!a.overwrite) throw new CommandError(reason);
      return { changes: changes.set('created', a.name), exists: true, make };
    }
    old = parsePrivateKey(stored, null);
  }
  const { key, encoding } = old;
  if (key.asymmetricKeyType !== a.algo) changes.set('algo', a.algo);
  else if (sizeOfKey(key) !== keysize) changes.set('keysize', keysize);
  if (encoding !== a.encoding) changes.set('encoding', a.encoding);
  return {
    changes,
    exists: true,
    make: onlyOf(changes, 'encoding', 'passphrase') ? () => encodePrivateKey(key, a) : make,
  };
}

const certificateStateParams = {
  name,
  days_remaining: p.number(`Renew it when fewer days are left; by default ${CERTIFICATE_DAYS_REMAINING}`).optional(),
  ...signerParams,
  ...chainParams,
  ...pkcs12Params,
  ...fileParams,
  managed_private_key: p.unsupported('Use x509.private_key_managed, with `new: True` and a prereq on this state.'),
  ...certificateParams,
};

type CertificateArgs = Args<typeof certificateStateParams>;

function certificateChanges(
  a: CertificateArgs,
  { certificate: old, ...stored }: StoredCertificate,
  draft: Draft,
): Dict {
  const chain = Buffer.concat(a.append_certs.map((one) => loadCertificate(one).bytes));
  const renamed =
    stored.encoding === 'pkcs12' && a.encoding === 'pkcs12' && stored.friendlyName !== (a.pkcs12_friendlyname || null);
  const signer = draft.signingCertificate;
  return dict({
    encoding: when(stored.encoding !== a.encoding, a.encoding),
    pkcs12_friendlyname: when(renamed, a.pkcs12_friendlyname),
    expiration: when(old.notAfter < daysFromNow(a.days_remaining ?? CERTIFICATE_DAYS_REMAINING), true),
    additional_certs: when(!chain.equals(Buffer.concat(stored.chain)), true),
    digest: digestChange(old.bytes, draft.terms.digest),
    serial_number: when(a.serial_number !== null && old.serial !== draft.serial, a.serial_number),
    private_key: when(!sameKey(old.publicKey, draft.publicKey), true),
    signing_private_key: when(!!signer && !isIssuedBy(old, publicKeyOf(signer.publicKey)), true),
    subject_name: nameChange(old.subject, draft.subject),
    issuer_name: nameChange(old.issuer, draft.issuer),
    extensions: extensionChanges(old.extensions, draft.extensions),
  });
}

async function compareCertificate(
  a: CertificateArgs,
  stored: Buffer | undefined,
  order: Dict,
  ctx: Context,
): Promise<Difference> {
  const make = async (): Promise<Buffer> => {
    const { privateKey, sign } = await prepareSigning(ctx, a, order);
    return certificateEncoder(a, privateKey)((await sign()).bytes);
  };
  let old: StoredCertificate | undefined;
  try {
    old = stored && findCertificate(stored, a.pkcs12_passphrase);
  } catch (error) {
    if (!(error instanceof WrongPassphrase)) throw error;
    return { changes: dict({ pkcs12_passphrase: true }), exists: false, make };
  }
  if (!old) return { changes: newFile(a, stored), exists: false, make };
  const [draft, { bytes }] = [await draftFor(ctx, a, order), old.certificate];
  const changes = certificateChanges(a, old, draft);
  const keeps = onlyOf(changes, 'additional_certs', 'encoding', 'pkcs12_friendlyname');
  return { changes, exists: true, make: keeps ? () => certificateEncoder(a, draft.privateKey)(bytes) : make };
}

const requestStateParams = { name, ...requestParams, ...fileParams, ...olderSigningParams, ...requestContentParams };

function compareRequest(a: Args<typeof requestStateParams>, stored: Buffer | undefined): Difference {
  const make = (): Buffer => encodeRequest(draftRequest(a).sign(), a.encoding);
  const old = stored && attempt(() => parseRequest(stored));
  if (!old) return { changes: newFile(a, stored), exists: false, make };
  if (old.version !== 0n) return { changes: dict({ invalid_version: true, replaced: a.name }), exists: false, make };
  const draft = draftRequest(a);
  const changes = dict({
    digest: digestChange(old.bytes, a.digest),
    encoding: when(encodingOf(stored) !== a.encoding, a.encoding),
    private_key: when(!sameKey(old.publicKey, draft.publicKey), true),
    subject_name: nameChange(old.subject, draft.subject),
    extensions: extensionChanges(old.extensions, draft.extensions),
  });
  return {
    changes,
    exists: true,
    make: onlyOf(changes, 'encoding') ? () => encodeRequest(old.bytes, a.encoding) : make,
  };
}

const crlStateParams = {
  name,
  ...crlParams,
  days_remaining: p
    .number(`Renew it when fewer days are left, or with 0 never; by default ${CRL_DAYS_REMAINING}`)
    .optional(),
  text,
  ...fileParams,
};

/** A number that counts by itself is no reason for a new list. */
function withNumberOf(old: Crl, extensions: readonly Extension[]): Extension[] {
  const number = findExtension(old.extensions, 'cRLNumber');
  return extensions.map((extension) => (extension.oid === number?.oid ? number : extension));
}

function compareCrl(
  a: Args<typeof crlStateParams>,
  stored: Buffer | undefined,
  warn: (text: string) => void,
): Difference {
  const old = stored && attempt(() => parseCrl(stored));
  const make = (): Buffer => encodeCrl(draftCrl(a, warn, old).sign(), a.encoding);
  if (!old) return { changes: newFile(a, stored), exists: false, make };
  const [draft, days] = [draftCrl(a, warn, old), a.days_remaining ?? CRL_DAYS_REMAINING];
  const wanted = a.extensions?.get('cRLNumber') === 'auto' ? withNumberOf(old, draft.extensions) : draft.extensions;
  const changes = dict({
    digest: digestChange(old.bytes, a.digest),
    encoding: when(encodingOf(stored) !== a.encoding, a.encoding),
    expiration: when(days > 0 && (old.nextUpdate ?? 0) < daysFromNow(days), true),
    issuer_name: nameChange(old.issuer, draft.issuer),
    public_key: when(!isSignedBy(decode(old.bytes), draft.key), true),
    revocations: listChanges(
      old.revoked,
      draft.revoked,
      (x, y) => +x.date === +y.date && !extensionChanges(x.extensions, y.extensions),
    ),
    extensions: extensionChanges(old.extensions, wanted),
  });
  return { changes, exists: true, make: onlyOf(changes, 'encoding') ? () => encodeCrl(old.bytes, a.encoding) : make };
}

export const states: StateTable = {
  private_key_managed: defineState({
    summary: 'Make sure that a file holds a private key of this kind.',
    params: keyStateParams,
    plan: (a, ctx, site) => {
      const keysize = wantedSize(a.algo, a.bits ?? a.keysize);
      return planStored('private key', { ...a, mode: a.mode ?? KEY_MODE }, ctx, site, (stored) =>
        compareKey(a, stored, keysize),
      );
    },
  }),
  certificate_managed: defineState({
    summary: 'Make sure that a file holds such a certificate, and renew it before it expires.',
    params: certificateStateParams,
    plan: (a, ctx, site) => {
      const [order, file] = [orderOf(a, site.warn), guardingKey(a, a.encoding === 'pkcs12')];
      return planStored('certificate', file, ctx, site, (stored) => compareCertificate(a, stored, order, ctx));
    },
  }),
  csr_managed: defineState({
    summary: 'Make sure that a file holds such a certificate signing request.',
    params: requestStateParams,
    plan: (given, ctx, site) => {
      const kwargs = fieldsAndExtensions(given.kwargs, REQUEST_EXTENSIONS, site.warn);
      const a = { ...given, digest: given.algorithm ?? given.digest, kwargs };
      return planStored('certificate signing request', a, ctx, site, (stored) => compareRequest(a, stored));
    },
  }),
  crl_managed: defineState({
    summary: 'Make sure that a file holds such a certificate revocation list, and renew it before it expires.',
    params: crlStateParams,
    plan: (a, ctx, site) =>
      planStored('certificate revocation list', a, ctx, site, (stored) => compareCrl(a, stored, site.warn)),
  }),
  pem_managed: defineState({
    summary: 'Make sure that a file holds the first PEM block of some text, with its line ends restored.',
    params: { name, text: source('Text with a PEM block'), ...fileParams },
    plan: (a, ctx, site) => {
      const entry = pemEntry(a.text, null);
      return planFile(guardingKey(a, holdsPrivateKey(entry)), entry, ctx, site);
    },
  }),
};
