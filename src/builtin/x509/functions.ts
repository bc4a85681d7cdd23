import { createPublicKey, type KeyObject } from 'node:crypto';
import { expandGlob } from '../../config/expand-glob.js';
import { CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { isFile } from '../../system/files/inspect.js';
import { type Dict, dict, type Value } from '../../value/value.js';
import {
  certificateEncoder,
  chainParams,
  describeCertificate,
  findCertificate,
  isIssuedBy,
  loadCertificate,
  pkcs12Params,
} from './certificates.js';
import { attempt, decode } from './der.js';
import { fieldsOf } from './distinguished-names.js';
import { REQUEST_EXTENSIONS } from './extensions.js';
import { certificateParams, orderOf } from './issue.js';
import {
  encodePrivateKey,
  generateKey,
  loadPrivateKey,
  NotAPrivateKey,
  parsePrivateKey,
  parsePublicKey,
  publicInfo,
  publicKeyOf,
  sameKey,
  sizeOfKey,
} from './keys.js';
import {
  fieldsAndExtensions,
  keyParams,
  olderKeyParams,
  olderSigningParams,
  passphrase,
  pkcs12_encryption_compat,
  private_key_passphrase,
  source,
  text,
} from './params.js';
import { findPem, isPath, isPem, isPrivateKeyLabel, pemEntry, sourceBytes } from './pem.js';
import {
  describeRequest,
  draftRequest,
  encodeRequest,
  parseRequest,
  requestContentParams,
  requestParams,
} from './requests.js';
import { crlParams, describeCrl, draftCrl, encodeCrl, parseCrl } from './revocation-lists.js';
import { isSignedBy } from './signatures.js';
import { answerPeer, prepareSigning, signerParams, signingPolicy } from './signing.js';
import { daysFromNow } from './values.js';
import { writeOut } from './write-out.js';

const certificate = source('The certificate');
const crl = source('The revocation list');
const csr = source('The signing request');
const private_key = source('The private key');
const path = p.str('Write it to this file instead of returning it').optional();
const raw = p.bool('Return bytes, instead of PEM or base64 text').default(false);
const glob_path = p.str('A glob of files');
const pem_type = p.str('A regular expression for its label, such as CERTIFICATE').optional();
const pemText = source('Text with a PEM block');
const days = p.number('Days from now');

function returned(bytes: Buffer, asBytes: boolean): Value {
  return asBytes ? bytes : bytes.toString(isPem(bytes) ? 'ascii' : 'base64');
}

/** Returns what was made, or writes it and says so. */
async function deliver(
  what: string,
  bytes: Buffer,
  a: { path: string | null; raw: boolean; encoding: string },
): Promise<Value> {
  if (!a.path) return returned(bytes, a.raw);
  await writeOut(a.path, bytes);
  return `${a.encoding === 'pem' ? 'PEM' : what} written to ${a.path}`;
}

/** The public key of a key, certificate or request. */
function anyPublicKey(given: Value, secret: string | null = null): KeyObject {
  const bytes = sourceBytes(given);
  const info = findCertificate(bytes, secret)?.certificate.publicKey ?? attempt(() => parseRequest(bytes).publicKey);
  try {
    return info
      ? publicKeyOf(info)
      : (attempt(() => parsePublicKey(bytes)) ?? createPublicKey(parsePrivateKey(bytes, secret).key));
  } catch (error) {
    if (!(error instanceof NotAPrivateKey)) throw error;
    throw new CommandError('Could not load key as certificate, public key, private key or CSR');
  }
}

/** Files in which `read` finds nothing are left out. */
function readEach(pattern: string, read: (bytes: Buffer) => Value | undefined): Dict {
  const files = expandGlob(pattern).filter(isFile);
  return dict(Object.fromEntries(files.map((file) => [file, read(sourceBytes(file))])));
}

function expiry(given: Value, key: string, within: number): Dict {
  const { subject, notAfter } = loadCertificate(given);
  return dict({
    path: isPath(given) ? given : undefined,
    cn: fieldsOf(subject).get('CN'),
    [key]: notAfter <= daysFromNow(within),
  });
}

export const functions: FunctionTable = {
  create_private_key: defineFunction({
    summary: 'Make a private key.',
    params: { ...keyParams, pkcs12_encryption_compat, path, raw, ...olderKeyParams },
    examples: ['salt-call x509.create_private_key algo=ec path=/etc/pki/web.key'],
    run: async (a) => {
      const bytes = encodePrivateKey(await generateKey(a.algo, a.bits ?? a.keysize), a);
      if (!a.path) return returned(bytes, a.raw);
      await writeOut(a.path, bytes, true);
      return a.encoding === 'pem' ? `PEM written to ${a.path}` : null;
    },
  }),
  encode_private_key: defineFunction({
    summary: 'Give a private key in another format, or with another passphrase.',
    params: {
      private_key,
      encoding: keyParams.encoding,
      passphrase: keyParams.passphrase,
      private_key_passphrase,
      pkcs12_encryption_compat,
      raw,
    },
    run: (a) => returned(encodePrivateKey(loadPrivateKey(a.private_key, a.private_key_passphrase), a), a.raw),
  }),
  get_private_key_size: defineFunction({
    summary: "Give a key's size in bits, or None for Ed25519 and Ed448.",
    params: { private_key, passphrase: private_key_passphrase },
    run: (a) => sizeOfKey(loadPrivateKey(a.private_key, a.passphrase)),
  }),
  get_public_key: defineFunction({
    summary: 'Give the public key of a key, certificate or signing request, as PEM.',
    params: { key: source('What holds it'), passphrase: passphrase('Its passphrase'), asObj: text },
    run: (a) => anyPublicKey(a.key, a.passphrase).export({ type: 'spki', format: 'pem' }),
  }),
  verify_private_key: defineFunction({
    summary: 'Say whether a private key belongs to a public key, certificate or signing request.',
    params: { private_key, public_key: source('What holds the public key'), passphrase: private_key_passphrase },
    run: (a) =>
      sameKey(publicInfo(loadPrivateKey(a.private_key, a.passphrase)), publicInfo(anyPublicKey(a.public_key))),
  }),
  create_certificate: defineFunction({
    summary: 'Make a certificate, which this minion or a CA minion signs.',
    params: {
      ...signerParams,
      ...chainParams,
      ...pkcs12Params,
      path,
      overwrite: p.bool('Replace the file if it exists').default(true),
      raw,
      ...certificateParams,
    },
    examples: ['salt-call x509.create_certificate signing_private_key=/etc/pki/web.key CN=web.example.com'],
    run: async (a, ctx) => {
      const order = orderOf(a, (warning) => ctx.log.warn(warning));
      if (a.path && !a.overwrite && isFile(a.path))
        return `The file at ${a.path} exists and overwrite was set to false`;
      const { privateKey, sign } = await prepareSigning(ctx, a, order);
      const encode = certificateEncoder(a, privateKey);
      return deliver('Certificate', encode((await sign()).bytes), a);
    },
  }),
  encode_certificate: defineFunction({
    summary: 'Give a certificate in another format.',
    params: {
      certificate,
      ...chainParams,
      private_key: source('Its key, for pkcs12').default(null),
      private_key_passphrase,
      ...pkcs12Params,
      raw,
    },
    run: (a) => {
      if (a.private_key && a.encoding !== 'pkcs12')
        throw new CommandError('Embedding private keys is only supported for pkcs12 encoding');
      const key = a.private_key ? loadPrivateKey(a.private_key, a.private_key_passphrase) : undefined;
      const { bytes, publicKey } = loadCertificate(a.certificate);
      if (key && !sameKey(publicKey, publicInfo(key)))
        throw new CommandError('The private key does not match the certificate.');
      return returned(certificateEncoder(a, key)(bytes), a.raw);
    },
  }),
  read_certificate: defineFunction({
    summary: 'Describe a certificate.',
    params: { certificate },
    examples: ["salt '*' x509.read_certificate /etc/pki/web.crt"],
    run: (a) => describeCertificate(loadCertificate(a.certificate)),
  }),
  read_certificates: defineFunction({
    summary: 'Describe the certificate in each of several files.',
    params: { glob_path },
    run: (a) =>
      readEach(a.glob_path, (bytes) => {
        const found = attempt(() => findCertificate(bytes));
        return found && describeCertificate(found.certificate);
      }),
  }),
  verify_signature: defineFunction({
    summary: 'Say whether a key signed a certificate.',
    params: {
      certificate,
      signing_pub_key: source("The signer's key or certificate, if it is not self-signed").default(null),
      signing_pub_key_passphrase: passphrase('Its passphrase'),
    },
    run: (a) =>
      isIssuedBy(
        loadCertificate(a.certificate),
        anyPublicKey(a.signing_pub_key || a.certificate, a.signing_pub_key_passphrase),
      ),
  }),
  expires: defineFunction({
    summary: 'Say whether a certificate will have expired after some days.',
    params: { certificate, days: days.default(0) },
    run: (a) => loadCertificate(a.certificate).notAfter <= daysFromNow(a.days),
  }),
  expired: defineFunction({
    summary: 'Say whether a certificate has expired, with its CN.',
    params: { certificate },
    run: (a) => expiry(a.certificate, 'expired', 0),
  }),
  will_expire: defineFunction({
    summary: 'Say whether a certificate will have expired after some days, with its CN.',
    params: { certificate, days: p.int(days.doc) },
    examples: ["salt '*' x509.will_expire /etc/pki/web.crt days=30"],
    run: (a) => dict({ check_days: a.days }).update(expiry(a.certificate, 'will_expire', a.days)),
  }),
  get_signing_policy: defineFunction({
    summary: "Give a signing policy of this minion, or a CA minion's without its key.",
    params: { signing_policy: p.any('Its name'), ca_server: p.str('The minion that has it').optional() },
    run: (a, ctx) => signingPolicy(ctx, { ...a, signing_policy: signerParams.signing_policy.coerce(a.signing_policy) }),
  }),
  sign_remote_certificate: defineFunction({
    summary: "Sign a certificate for another minion, which calls this under the master's `peer`.",
    params: {
      signing_policy: p.str('The policy to sign under'),
      kwargs: p.dict('The arguments of x509.create_certificate'),
      get_signing_policy_only: p.bool('Give the policy, without its key, instead').default(false),
    },
    run: (a, ctx) => answerPeer(ctx, a.signing_policy, a.get_signing_policy_only ? null : a.kwargs),
  }),
  create_csr: defineFunction({
    summary: 'Make a certificate signing request.',
    params: { ...requestParams, path, raw, ...olderSigningParams, ...requestContentParams },
    run: (a, ctx) => {
      const kwargs = fieldsAndExtensions(a.kwargs, REQUEST_EXTENSIONS, (warning) => ctx.log.warn(warning));
      const request = draftRequest({ ...a, digest: a.algorithm ?? a.digest, kwargs });
      return deliver('CSR', encodeRequest(request.sign(), a.encoding), a);
    },
  }),
  encode_csr: defineFunction({
    summary: 'Give a signing request in another format.',
    params: { csr, encoding: requestParams.encoding, raw },
    run: (a) => returned(encodeRequest(parseRequest(sourceBytes(a.csr)).bytes, a.encoding), a.raw),
  }),
  read_csr: defineFunction({
    summary: 'Describe a signing request.',
    params: { csr },
    run: (a) => describeRequest(parseRequest(sourceBytes(a.csr))),
  }),
  create_crl: defineFunction({
    summary: 'Make a certificate revocation list.',
    params: { ...crlParams, path, raw, text },
    run: (a, ctx) => deliver('CRL', encodeCrl(draftCrl(a, (warning) => ctx.log.warn(warning)).sign(), a.encoding), a),
  }),
  encode_crl: defineFunction({
    summary: 'Give a revocation list in another format.',
    params: { crl, encoding: crlParams.encoding, raw },
    run: (a) => returned(encodeCrl(parseCrl(sourceBytes(a.crl)).bytes, a.encoding), a.raw),
  }),
  read_crl: defineFunction({
    summary: 'Describe a revocation list.',
    params: { crl },
    run: (a) => describeCrl(parseCrl(sourceBytes(a.crl))),
  }),
  verify_crl: defineFunction({
    summary: 'Say whether a key signed a revocation list.',
    params: { crl, cert: source("The signer's certificate or key") },
    run: (a) => isSignedBy(decode(parseCrl(sourceBytes(a.crl)).bytes), anyPublicKey(a.cert)),
  }),
  get_pem_entry: defineFunction({
    summary: 'Give the first PEM block of some text, with its line ends restored.',
    params: { text: pemText, pem_type },
    run: (a) => pemEntry(a.text, a.pem_type),
  }),
  get_pem_entries: defineFunction({
    summary: "Give the first PEM block of each of several files, as for sharing a CA's certificate in the mine.",
    params: { glob_path },
    run: (a) => readEach(a.glob_path, (bytes) => findPem(bytes, () => true)),
  }),
  write_pem: defineFunction({
    summary: 'Write the first PEM block of some text to a file.',
    params: {
      text: pemText,
      path: p.str('The file'),
      overwrite: p
        .bool("With False and the type CERTIFICATE, the file's private key and DH parameters stay")
        .default(true),
      pem_type,
    },
    run: async (a) => {
      const old = !a.overwrite && a.pem_type === 'CERTIFICATE' && isFile(a.path) ? sourceBytes(a.path) : Buffer.of();
      const blocks = [
        findPem(old, isPrivateKeyLabel),
        pemEntry(a.text, a.pem_type),
        findPem(old, (label) => label === 'DH PARAMETERS'),
      ];
      await writeOut(a.path, Buffer.from(blocks.join('')));
      return `PEM written to ${a.path}`;
    },
  }),
};
