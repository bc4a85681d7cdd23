import { constants, type KeyObject, sign, verify } from 'node:crypto';
import { ArgumentError, CommandError } from '../core/errors.js';
import { redactUrl } from '../core/redact.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable } from '../plugin/function.js';
import { type Args, p } from '../plugin/params.js';
import { fileParam } from '../system/files/arguments.js';
import { readWhole } from '../system/files/content.js';
import { isFile } from '../system/files/inspect.js';
import { cacheSource } from '../tree/fileserver/fetch.js';
import { defaultSaltenv } from '../tree/render/templates.js';
import { str } from '../value/repr.js';
import { type Dict, dict, sequenceOf, truthy, type Value } from '../value/value.js';
import { loadPrivateKey, parsePublicKey } from './x509/keys.js';
import { sourceBytes } from './x509/pem.js';
import { writeOut } from './x509/write-out.js';

const DIGESTS = ['sha1', 'sha224', 'sha256', 'sha384', 'sha512', 'sha3_224', 'sha3_256', 'sha3_384', 'sha3_512'];

const text = p.any('The data').default(null);
const filename = fileParam.path('The file that holds the data').optional();
const digest = p.oneOf('The hash for an RSA or EC key; sha256 by default', DIGESTS).optional();

const verifyParams = {
  text,
  filename,
  pubkey: p.any('The one key that must have signed: a path, a URL or the key itself').default(null),
  signature: p.any('A path, a URL or the signature itself. With signed_by_any or signed_by_all, a list').default(null),
  digest,
  signed_by_any: p.list('Keys, of which one must have signed').default(null),
  signed_by_all: p.list('Keys that must all have signed').default(null),
  keyring: p.ignored('It is for gpg.'),
  gnupghome: p.ignored('It is for gpg.'),
};

type DataArgs = Args<{ text: typeof text; filename: typeof filename }>;

function dataOf(a: DataArgs): Uint8Array {
  if (a.text !== null && a.filename !== null)
    throw new ArgumentError('`text` and `filename` arguments are mutually exclusive');
  if (a.text !== null) return a.text instanceof Uint8Array ? a.text : Buffer.from(str(a.text));
  if (a.filename === null) throw new ArgumentError('Either `text` or `filename` is required');
  if (!isFile(a.filename)) throw new CommandError(`Path '${a.filename}' does not exist`);
  return readWhole({ path: a.filename });
}

/** Edwards curves bring their own hash. RSA signs with PSS, and with the longest salt, which is Node's default. */
function schemeFor(key: KeyObject, hash: string | null): [hash: string | null, { key: KeyObject; padding?: number }] {
  if (key.asymmetricKeyType?.startsWith('ed')) return [null, { key }];
  const padding = key.asymmetricKeyType === 'rsa' ? constants.RSA_PKCS1_PSS_PADDING : undefined;
  return [hash?.replace('_', '-') ?? 'sha256', { key, padding }];
}

async function bytesAt(ctx: Context, source: Value): Promise<Buffer> {
  if (typeof source !== 'string' || !/^\w+:\/\//.test(source)) return sourceBytes(source);
  const path = await cacheSource(ctx, source, defaultSaltenv(ctx));
  if (path === undefined) throw new CommandError(`Failed fetching '${redactUrl(source)}'`);
  return readWhole({ path });
}

/** A signature is raw or in Base64, and that may start with a slash without being a path. */
async function signatureAt(ctx: Context, source: Value): Promise<Buffer> {
  const isInline = typeof source === 'string' && /^[A-Za-z\d+/=\s]{40,}$/.test(source) && !isFile(source);
  const bytes = isInline ? Buffer.from(source) : await bytesAt(ctx, source);
  const written = bytes.toString('latin1');
  return /^[A-Za-z\d+/=\s]+$/.test(written) ? Buffer.from(written, 'base64') : bytes;
}

async function verifyData(a: Args<typeof verifyParams>, ctx: Context): Promise<Dict> {
  const isSingle = truthy(a.pubkey);
  if (!truthy(a.signature)) throw new ArgumentError('Missing `signature` parameter');
  if (isSingle === a.signed_by_any.length + a.signed_by_all.length > 0) {
    throw new ArgumentError('Either specify pubkey + signature or signed_by_(any|all)');
  }
  const data = dataOf(a);
  const signatures = await Promise.all((sequenceOf(a.signature) ?? [a.signature]).map((one) => signatureAt(ctx, one)));
  const hasSigned = async (source: Value): Promise<boolean> => {
    const [hash, key] = schemeFor(parsePublicKey(await bytesAt(ctx, source)), a.digest);
    return signatures.some((signature) => verify(hash, data, key, signature));
  };
  const any = await Promise.all(a.signed_by_any.map(hasSigned));
  const all = await Promise.all((isSingle ? [a.pubkey] : a.signed_by_all).map(hasSigned));
  if (any.length > 0 && !any.includes(true)) {
    return dict({ res: false, message: 'None of the public keys listed in signed_by_any provided a valid signature' });
  }
  if (!all.includes(false)) {
    return dict({
      res: true,
      message: isSingle ? 'The signature is valid' : 'All required keys have provided a signature',
    });
  }
  const message = isSingle
    ? 'Failed checking signature: Invalid signature for the key'
    : `Failed while checking \`signed_by_all\`: Invalid signature for key number ${all.indexOf(false) + 1}`;
  return dict({ res: false, message });
}

export const functions: FunctionTable = {
  sign: defineFunction({
    summary: 'Sign data with an RSA, EC, Ed25519 or Ed448 key.',
    params: {
      privkey: p.any('The private key, or its path'),
      passphrase: p.str("The key's passphrase").optional(),
      text,
      filename,
      digest,
      raw: p.bool('Give bytes instead of Base64; by default only in a file').optional(),
      path: fileParam.path('Write the signature to this file').optional(),
    },
    examples: ["salt '*' asymmetric.sign /root/release.key filename=/srv/app.tgz path=/srv/app.tgz.sig"],
    async run(a) {
      const [hash, key] = schemeFor(loadPrivateKey(a.privkey, a.passphrase), a.digest);
      const bytes = sign(hash, dataOf(a), key);
      const signature = (a.raw ?? a.path !== null) ? bytes : bytes.toString('base64');
      if (a.path === null) return signature;
      await writeOut(a.path, Buffer.from(signature), false);
      return `Signature written to '${a.path}'`;
    },
  }),
  verify: defineFunction({
    summary: 'Check signatures of data against public keys. Gives `res` and `message`.',
    params: verifyParams,
    run: verifyData,
  }),
};
