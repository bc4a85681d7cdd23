import { readFileSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { cacheSource, downloadPath, isHttpUrl } from '../../tree/fileserver/fetch.js';
import { str } from '../../value/repr.js';
import { dict, truthy, type Value } from '../../value/value.js';
import { tryTool } from '../command/tool.js';
import { expandHome, fileParam } from './arguments.js';
import { isFile } from './inspect.js';

function toSignature(value: Value): string[] | true | null {
  return value === true ? value : truthy(value) ? p.strings('').coerce(value) : null;
}

export const signatureParams = {
  signature: new Param(
    'The path or URL of a detached signature of the source, or True if that is clear-signed',
    'text | list | True',
    toSignature,
  ).optional(),
  source_hash_sig: new Param(
    'The same for the list of checksums in source_hash',
    'text | list | True',
    toSignature,
  ).optional(),
  signed_by_any: p.strings('Keys, of which one must have signed. For gpg, their fingerprints').default(null),
  signed_by_all: p.strings('Keys that must all have signed').default(null),
  keyring: fileParam.text('The only keyring to use'),
  gnupghome: fileParam.path("GnuPG's folder; by default, that of the minion's user").optional(),
  sig_backend: p.str('gpg, or another module with a `verify` function, such as asymmetric').default('gpg'),
};

export type SignatureArgs = Args<typeof signatureParams>;

/** Refuses arguments that ask for a check which would not be made. */
export function checkSignatureArguments(a: SignatureArgs, has: { source: boolean; checksumList: boolean }): void {
  if (a.signature !== null && !has.source) throw new ArgumentError("The argument 'signature' needs a source.");
  if (a.source_hash_sig !== null && !has.checksumList) {
    throw new ArgumentError(
      "The argument 'source_hash_sig' needs a source_hash that is the path or URL of a list, and that is not skipped.",
    );
  }
  if (a.signature === null && a.source_hash_sig === null && a.signed_by_any.length + a.signed_by_all.length > 0) {
    throw new ArgumentError('signed_by_any and signed_by_all need a signature or a source_hash_sig.');
  }
}

/** How to fetch the files that vouch for a source. */
export interface Retrieval {
  readonly saltenv: string;
  readonly verifySsl?: boolean;
}

interface Signed extends Retrieval {
  readonly path: string;
  readonly url: string;
  /** The URLs of detached signatures, or True for one within the file. */
  readonly signature: readonly string[] | true;
}

/**
 * Checks that the right keys signed the file. If the signature is within it, the result is the signed part. After a
 * failure no download of the file or its signatures is kept.
 */
export async function verifySignature(ctx: Context, file: Signed, a: SignatureArgs): Promise<Buffer | undefined> {
  try {
    return await (a.sig_backend === 'gpg' ? verifyWithGpg : verifyWithModule)(ctx, file, a);
  } catch (error) {
    const urls = [file.url, ...(file.signature === true ? [] : file.signature)];
    for (const url of urls.filter(isHttpUrl)) rmSync(downloadPath(ctx.opts, url), { force: true });
    throw error;
  }
}

async function verifyWithGpg(ctx: Context, file: Signed, a: SignatureArgs): Promise<Buffer | undefined> {
  const gpg = ['gpg', '--batch', '--no-tty', '--no-auto-key-retrieve', '--status-fd', '2', '--log-file', '/dev/null'];
  const [signature, ...surplus] = file.signature === true ? [] : file.signature;
  if (surplus.length > 0) throw new ArgumentError('gpg takes one file of signatures, not a list of them.');
  const check =
    signature === undefined ? ['--output', '-', '--verify'] : ['--verify', await fetch(ctx, signature, file)];
  const { stderr: status, bytes } = await withKeys(a, (keys) => tryTool(ctx, [...gpg, ...keys, ...check, file.path]));
  const fault = faultOf(signersIn(status), a);
  if (fault) throw unverified(fault);
  return signature === undefined ? bytes : undefined;
}

async function verifyWithModule(ctx: Context, file: Signed, a: SignatureArgs): Promise<undefined> {
  if (file.signature === true) throw new ArgumentError('Only gpg can verify a signature within a file.');
  const signature: string[] = [];
  // What is neither a path nor a URL may be the signature itself.
  for (const one of file.signature) signature.push(/^\w+:\/\//.test(one) ? await fetch(ctx, one, file) : one);
  const { keyring, gnupghome, signed_by_any, signed_by_all } = a;
  const kwargs = dict({ filename: file.path, signature, keyring, gnupghome, signed_by_any, signed_by_all });
  const answer = mappingOf(await ctx.call(`${a.sig_backend}.verify`, [], kwargs));
  if (answer.get('res') !== true) throw unverified(str(answer.get('message') ?? null));
}

const CLEAR_SIGNED =
  /^-----BEGIN PGP SIGNED MESSAGE-----\n(?:Hash: [\w, ]+\n)*\n(.*?)\n-----BEGIN PGP SIGNATURE-----\n\n[\w+/=\n]+-----END PGP SIGNATURE-----\n*$/s;

/** gpg passes over text around a clear-signed message, its comments and needless escapes, and all would be installed. */
export function requireWhollySigned(path: string, covered: Buffer): void {
  const plain = (bytes: Buffer): string => bytes.toString('latin1').replaceAll('\r\n', '\n');
  const lines = (text: string): string =>
    text
      .split('\n')
      .map((line) => line.trimEnd())
      .join('\n')
      .trimEnd();
  const [, message] = CLEAR_SIGNED.exec(plain(readFileSync(path))) ?? [];
  if (message !== undefined && lines(message) === lines(plain(covered).replace(/(?<=^|\n)(?=-|From )/g, '- '))) return;
  throw unverified('The file holds more than one clear-signed message and its signature.');
}

function unverified(reason: string): CommandError {
  return new CommandError(`The file's signature could not be verified: ${reason}`);
}

/** With these gpg neither makes nor updates its database of trust, which a dry run must not. */
export const WITHOUT_TRUST: readonly string[] = ['--trust-model', 'always'];

/** Whether one of GnuPG's folders has, or names, a keyring. In any other, gpg makes one even to read. */
export function hasKeyring(home: string): boolean {
  if (['pubring.kbx', 'pubring.gpg', 'public-keys.d/pubring.db'].some((name) => isFile(resolve(home, name))))
    return true;
  const config = resolve(home, 'gpg.conf');
  return isFile(config) && /^\s*(primary-)?keyring\s/m.test(readFileSync(config, 'utf8'));
}

/**
 * `use` gets the options that choose gpg's keys. A keyring gets an empty home: settings in the real one can add other
 * keyrings, and `use-keyboxd`, the default since GnuPG 2.4, makes gpg ignore this one and trust every key that it has.
 */
async function withKeys<T>({ keyring, gnupghome }: SignatureArgs, use: (options: string[]) => Promise<T>): Promise<T> {
  const usualHome = gnupghome ?? (process.env.GNUPGHOME || expandHome('~/.gnupg'));
  if (!keyring && hasKeyring(usualHome)) return use(['--homedir', resolve(usualHome), ...WITHOUT_TRUST]);
  if (!keyring) return withTemporaryFolder('gpg', (home) => use(['--homedir', home, '--no-autostart']));
  const path = keyring.includes('/') ? resolve(expandHome(keyring)) : resolve(usualHome, keyring);
  if (!isFile(path)) throw unverified(`There is no keyring ${path}`);
  return withTemporaryFolder('gpg', (home) =>
    use(['--homedir', home, '--no-autostart', '--no-default-keyring', '--keyring', path]),
  );
}

async function fetch(ctx: Context, url: string, { saltenv, verifySsl }: Retrieval): Promise<string> {
  const path = await cacheSource(ctx, url, saltenv, { verifySsl });
  if (path === undefined) throw new CommandError(`Detached signature file ${redactUrl(url)} not found`);
  return path;
}

/** The primary fingerprint of each key with a good signature, which one that has expired or been revoked is not. */
function signersIn(status: string): string[] {
  // Of two messages in one file, gpg prints both and checks the first.
  if (/^\[GNUPG:\] (BADSIG|ERROR|UNEXPECTED|NODATA) /m.test(status)) return [];
  const good = status.split(/^\[GNUPG:\] NEWSIG\b/m).filter((report) => /^\[GNUPG:\] GOODSIG /m.test(report));
  return good.flatMap((report) => /^\[GNUPG:\] VALIDSIG .* (\w+)$/m.exec(report)?.[1] ?? []);
}

function faultOf(signers: readonly string[], a: SignatureArgs): string {
  const normalised = (key: string): string => key.replaceAll(' ', '').toUpperCase();
  const [any, all] = [a.signed_by_any.map(normalised), a.signed_by_all.map(normalised)];
  if (any.length > 0 && !any.some((key) => signers.includes(key))) {
    return 'None of the public keys listed in signed_by_any provided a valid signature';
  }
  const absent = all.find((key) => !signers.includes(key));
  if (absent) return `Public key ${absent} has not provided a valid signature, but was listed in signed_by_all`;
  return signers.length > 0 ? '' : 'It does not match the file, or its key is unknown, expired or revoked.';
}
