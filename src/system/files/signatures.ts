import { resolve } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { cacheSource } from '../../tree/fileserver/fetch.js';
import { str } from '../../value/repr.js';
import { truthy, type Value } from '../../value/value.js';
import { option, tryTool } from '../command/tool.js';
import { expandHome, fileParam } from './arguments.js';
import { isFile } from './inspect.js';

function toSignature(value: Value): string | true | null {
  return value === true ? value : truthy(value) ? p.str('').coerce(value) : null;
}

function toDetached(value: Value): string | null {
  const signature = toSignature(value);
  if (signature !== true) return signature;
  throw new ArgumentError(
    'is not supported as True: a signature within a file need not cover all of it. Name a detached one',
  );
}

function fingerprints(doc: string): Param<string[]> {
  const normalised = (one: Value): string => str(one).replaceAll(' ', '').toUpperCase();
  return new Param(doc, 'list', (value) => p.list('').coerce(value).map(normalised)).default(null);
}

export const signatureParams = {
  signature: new Param('The path or URL of a detached GPG signature of the source', 'text', toDetached).optional(),
  source_hash_sig: new Param(
    'The same for the list of checksums in source_hash, or True if that is signed within',
    'text | True',
    toSignature,
  ).optional(),
  signed_by_any: fingerprints('Fingerprints of keys, of which one must have signed'),
  signed_by_all: fingerprints('Fingerprints of keys that must all have signed'),
  keyring: fileParam.text('The only keyring to use'),
  gnupghome: fileParam.path("GnuPG's folder; by default, that of the minion's user").optional(),
  sig_backend: p.unsupported('Signatures are verified with gpg.', 'gpg'),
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
  /** The URL of a detached signature, or True for one within the file. */
  readonly signature: string | true;
}

/** Checks that the right keys signed the file. If the signature is within it, the result is the signed part. */
export async function verifySignature(ctx: Context, file: Signed, a: SignatureArgs): Promise<Buffer | undefined> {
  const gpg = ['gpg', '--batch', '--no-tty', '--no-auto-key-retrieve', '--status-fd', '2', '--log-file', '/dev/null'];
  const { signature } = file;
  const check = signature === true ? ['--output', '-', '--verify'] : ['--verify', await fetch(ctx, signature, file)];
  const { stderr: status, bytes } = await withKeys(a, (keys) => tryTool(ctx, [...gpg, ...keys, ...check, file.path]));
  const fault = faultOf(signersIn(status), a);
  if (fault) throw unverified(fault);
  return signature === true ? bytes : undefined;
}

function unverified(reason: string): CommandError {
  return new CommandError(`The file's signature could not be verified: ${reason}`);
}

/**
 * `use` gets the options that choose gpg's keys. A keyring gets an empty home: settings in the real one can add other
 * keyrings, and `use-keyboxd`, the default since GnuPG 2.4, makes gpg ignore this one and trust every key that it has.
 */
async function withKeys<T>({ keyring, gnupghome }: SignatureArgs, use: (options: string[]) => Promise<T>): Promise<T> {
  if (!keyring) return use(option('--homedir', gnupghome));
  const usualHome = gnupghome ?? (process.env.GNUPGHOME || expandHome('~/.gnupg'));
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

function faultOf(signers: readonly string[], { signed_by_any: any, signed_by_all: all }: SignatureArgs): string {
  if (any.length > 0 && !any.some((key) => signers.includes(key))) {
    return 'None of the public keys listed in signed_by_any provided a valid signature';
  }
  const absent = all.find((key) => !signers.includes(key));
  if (absent) return `Public key ${absent} has not provided a valid signature, but was listed in signed_by_all`;
  return signers.length > 0 ? '' : 'It does not match the file, or its key is unknown, expired or revoked.';
}
