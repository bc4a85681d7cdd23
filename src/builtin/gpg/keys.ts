import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { toolFailure } from '../../system/command/tool.js';
import { localFields, strftime } from '../../value/strftime.js';
import { type Dict, dict } from '../../value/value.js';
import { type GpgResult, gpg, type Keychain, readWithGpg, statusesOf, withScratchHome } from './gnupg.js';

const DEFAULT_KEYSERVER = 'keys.openpgp.org';
const KEYSERVER_TIMEOUT_MS = 120_000;
const LISTING = ['--with-colons', '--fixed-list-mode', '--with-fingerprint', '--with-fingerprint'];

const TRUST_NAMES: Readonly<Record<string, string>> = {
  e: 'Expired',
  n: 'Not Trusted',
  m: 'Marginally Trusted',
  f: 'Fully Trusted',
  u: 'Ultimately Trusted',
  r: 'Revoked',
};

/** In the order of gpg's numbers for them, from 1. */
export const TRUST_LEVELS = ['expired', 'unknown', 'not_trusted', 'marginally', 'fully', 'ultimately'] as const;
export type TrustLevel = (typeof TRUST_LEVELS)[number];
const TRUST_LETTERS = 'eqnmfu';

/** A key or subkey, with gpg's fields as it lists them. */
export interface Key {
  readonly keyid: string;
  fingerprint?: string;
  readonly length: string;
  readonly created: Date | undefined;
  readonly expires: Date | undefined;
  readonly validity: string;
  readonly ownerTrust: string;
  readonly uids: string[] | undefined;
  readonly subkeys: Key[];
}

export function dateOf(seconds: string | undefined): Date | undefined {
  return seconds ? new Date(Number(seconds) * 1000) : undefined;
}

function parseListing(listing: string): Key[] {
  const keys: Key[] = [];
  let last: Key | undefined;
  for (const line of listing.split('\n')) {
    const [type = '', validity = '', length = '', , keyid = '', created, expires, , ownerTrust = '', text = ''] =
      line.split(':');
    const isPrimary = type === 'pub' || type === 'sec';
    if (isPrimary || type === 'sub' || type === 'ssb') {
      const times = { created: dateOf(created), expires: dateOf(expires) };
      last = { keyid, length, validity, ownerTrust, ...times, uids: isPrimary ? [] : undefined, subkeys: [] };
      (isPrimary ? keys : keys.at(-1)?.subkeys)?.push(last);
    } else if (type === 'fpr' && last) last.fingerprint = text;
    else if (type === 'uid') {
      keys
        .at(-1)
        ?.uids?.push(text.replace(/\\x([\da-f]{2})/g, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))));
    }
  }
  return keys;
}

export async function listKeys(ctx: Context, chain: Keychain, secret = false): Promise<Key[]> {
  return keysListed(await readWithGpg(ctx, chain, [...LISTING, secret ? '--list-secret-keys' : '--list-keys']));
}

/** The public keys for a plan, which writes nothing and so does not bring their validity up to date. */
export async function inspectKeys(ctx: Context, chain: Keychain): Promise<Key[]> {
  return keysListed(await readWithGpg(ctx, chain, [...LISTING, '--list-keys'], { keepsTrust: true }));
}

function keysListed(listed: GpgResult | undefined): Key[] {
  if (listed && listed.retcode !== 0) throw toolFailure('gpg', { ...listed, stderr: listed.messages });
  return parseListing(listed?.stdout ?? '');
}

export function keysIn(ctx: Context, data: Uint8Array): Promise<Key[]> {
  return withScratchHome(ctx, async (run) =>
    parseListing((await run([...LISTING, '--import-options', 'show-only', '--dry-run', '--import'], data)).stdout),
  );
}

/** `id` is a fingerprint, or its last 16 or 8 digits. */
export function findKey(keys: readonly Key[], id: string): Key | undefined {
  const digits = id.replace(/^0x|\s/g, '').toUpperCase();
  return keys.find(({ keyid, fingerprint }) => [fingerprint, keyid, keyid.slice(8)].includes(digits));
}

export function isExpired({ expires }: Key): boolean {
  return expires !== undefined && expires <= new Date();
}

export function showDate(date: Date | undefined): string | undefined {
  return date && strftime(localFields(date), '%Y-%m-%d');
}

export function describeKey(key: Key): Dict {
  const trustName = (letter: string): string | undefined => (letter ? (TRUST_NAMES[letter] ?? 'Unknown') : undefined);
  return dict({
    keyid: key.keyid,
    uids: key.uids,
    fingerprint: key.fingerprint,
    expires: showDate(key.expires),
    expired: key.expires && isExpired(key),
    created: showDate(key.created),
    keyLength: key.length || undefined,
    ownerTrust: trustName(key.ownerTrust),
    trust: trustName(key.validity),
    subkeys: key.subkeys.length > 0 ? key.subkeys.map(describeKey) : undefined,
  });
}

export function hasTrust({ ownerTrust }: Key, level: TrustLevel): boolean {
  return ownerTrust.replace(/^-?$/, 'q') === TRUST_LETTERS[TRUST_LEVELS.indexOf(level)];
}

function requireSuccess(result: GpgResult, lead: string): void {
  if (result.retcode !== 0) throw new CommandError(`${lead}: ${result.messages}`);
}

export async function setTrust(ctx: Context, chain: Keychain, key: Key, level: TrustLevel): Promise<void> {
  const stdin = `${key.fingerprint}:${TRUST_LEVELS.indexOf(level) + 1}:\n`;
  requireSuccess(await gpg(ctx, chain, ['--import-ownertrust'], { stdin }), `Failed to set the trust of ${key.keyid}`);
}

/** Deletes the public key, and the secret one first if there is one and that is allowed. Says what it deleted. */
export async function deleteKey(
  ctx: Context,
  chain: Keychain,
  { fingerprint = '' }: Key,
  withSecret: boolean,
): Promise<string> {
  const hasSecret = findKey(await listKeys(ctx, chain, true), fingerprint) !== undefined;
  if (hasSecret && !withSecret) throw new CommandError('Secret key exists, delete first or pass delete_secret=True.');
  if (hasSecret) {
    requireSuccess(
      await gpg(ctx, chain, ['--yes', '--delete-secret-keys', fingerprint]),
      `Failed to delete secret key for ${fingerprint}`,
    );
  }
  requireSuccess(
    await gpg(ctx, chain, ['--yes', '--delete-keys', fingerprint]),
    `Failed to delete public key for ${fingerprint}`,
  );
  return `${hasSecret ? `Secret key for ${fingerprint} deleted\n` : ''}Public key for ${fingerprint} deleted`;
}

/** What gpg did with each key that it took: its fingerprint, and bits for what was new. */
export function importsOf(result: GpgResult): { fingerprint: string; news: number }[] {
  return statusesOf(result, 'IMPORT_OK').map(([news, fingerprint = '']) => ({ fingerprint, news: Number(news) }));
}

/** The public keys with these IDs among `data`, without any others that came with them. */
export function selectKeys(ctx: Context, data: Uint8Array, ids: readonly string[]): Promise<Buffer> {
  return withScratchHome(ctx, async (run) => {
    if (importsOf(await run(['--import'], data)).length === 0) throw new CommandError('Unable to import key.');
    return (await run(['--export', '--', ...ids])).bytes;
  });
}

export function askKeyserver(
  ctx: Context,
  chain: Keychain,
  keyserver: string | null,
  words: readonly string[],
): Promise<GpgResult> {
  return gpg(ctx, chain, ['--keyserver', keyserver || DEFAULT_KEYSERVER, ...words], {
    timeoutMs: KEYSERVER_TIMEOUT_MS,
  });
}
