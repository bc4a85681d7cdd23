import { resolve } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { decodeSource } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { requireUser } from '../../system/accounts/users.js';
import { safe } from '../../system/command/tool.js';
import { hashOf, readWhole } from '../../system/files/content.js';
import { bareLines } from '../../system/files/lines.js';
import { Source } from '../../system/files/sources.js';
import { findUser } from '../../system/passwd.js';
import { KeyFile } from './key-file.js';

export interface PublicKey {
  readonly enc: string;
  readonly key: string;
  readonly comment: string;
  readonly options: readonly string[];
}

type KeyStatus = 'add' | 'update' | 'exists';

export const keyParams = {
  user: p.str('Whose keys'),
  enc: safe.word('The type of the key').default('ssh-rsa'),
  comment: safe.line("The key's comment").optional(''),
  options: safe.list(safe.line('Options for the key, such as `no-pty`')).default(null),
  config: safe
    .line('The file, from the home folder; `%u` is the user and `%h` the home')
    .default('.ssh/authorized_keys'),
  fingerprint_hash_type: p.str('The hash for fingerprints; by default sha256').optional(),
};

const SHORT_TYPES: readonly (readonly [RegExp, string])[] = [
  [/^r(sa)?$/, 'ssh-rsa'],
  [/^d(sa|ss)?$/, 'ssh-dss'],
  [/^e(cdsa)?$/, 'ecdsa-sha2-nistp256'],
  [/^ed25519$/, 'ssh-ed25519'],
];

const TYPE = String.raw`(?:sk|ssh|ecdsa|rsa-sha2)-[\w@.-]+`;
const QUOTED = String.raw`"(?:\\.|[^"\\])*"`;
const KEY_LINE = new RegExp(String.raw`^(?!#)(?:((?:[^\s"]|${QUOTED})+)\s+)??(${TYPE})\s+(\S+)\s*(.*)$`, 's');

export function fullKeyType(enc: string): string {
  const type = SHORT_TYPES.find(([short]) => short.test(enc))?.[1] ?? enc;
  if (!new RegExp(`^${TYPE}$`).test(type)) throw new CommandError(`Incorrect encryption key type '${enc}'.`);
  return type;
}

export function isKeyData(key: string): boolean {
  return key.length % 4 === 0 && /^[A-Za-z\d+/]+={0,2}$/.test(key);
}

/** Salt writes a fingerprint as pairs of hex digits. */
export function fingerprintOf(key: string, hashType: string | null): string {
  return hashOf(Buffer.from(key, 'base64'), hashType?.toLowerCase() || 'sha256').replace(/..(?!$)/g, '$&:');
}

export function parseKeyLine(line: string): PublicKey | undefined {
  const [, options = '', enc, key = '', comment = ''] = KEY_LINE.exec(line.trim()) ?? [];
  if (enc === undefined || !isKeyData(key)) return undefined;
  return { enc, key, comment, options: options.match(new RegExp(`(?:[^,"]|${QUOTED})+`, 'g')) ?? [] };
}

function keysIn(lines: readonly string[]): PublicKey[] {
  return lines.flatMap((line) => parseKeyLine(line) ?? []);
}

function lineOf({ options, enc, key, comment }: PublicKey): string {
  return `${options.length > 0 ? `${options.join(',')} ` : ''}${enc} ${key} ${comment}`;
}

/** The keys in a file from the master, the web or this machine. Options that are given replace their own. */
export async function keysFromSource(
  ctx: Context,
  url: string,
  saltenv: string,
  options: readonly string[] = [],
): Promise<PublicKey[]> {
  const source = new Source(ctx, url, saltenv);
  const keys = keysIn(bareLines(decodeSource(readWhole(await source.read()), source.shown)));
  if (keys.length === 0) throw new CommandError(`No keys detected in ${source.shown}. Is file properly formatted?`);
  const distinct = [...new Map(keys.map((key) => [key.key, key])).values()];
  return options.length > 0 ? distinct.map((key) => ({ ...key, options })) : distinct;
}

async function fileOf(name: string, config: string): Promise<KeyFile> {
  const user = await requireUser(name);
  const tokens: Readonly<Record<string, string>> = { '%%': '%', '%u': name, '%h': user.home };
  const path = config.replace(/%.?/g, (token) => {
    const text = tokens[token];
    if (text === undefined) throw new CommandError(`AuthorizedKeysFile path: unknown token character "${token}"`);
    return text;
  });
  return new KeyFile(resolve(user.home, path), user);
}

/** A user's authorized keys, edited in memory. A user who does not exist yet has none. */
export class AuthorizedKeys {
  /** A line that has been removed is null, so that the others keep their places. */
  readonly #lines: (string | null)[];
  readonly #places = new Map<string, number[]>();

  private constructor(
    private readonly user: string,
    private readonly config: string,
    readonly exists: boolean,
    lines: readonly string[],
  ) {
    this.#lines = [...lines];
    for (const [at, line] of lines.entries()) {
      const key = parseKeyLine(line)?.key;
      if (key !== undefined) this.#places.set(key, [...(this.#places.get(key) ?? []), at]);
    }
  }

  static async of(user: string, config: string): Promise<AuthorizedKeys> {
    const lines = (await findUser(user)) && (await (await fileOf(user, config)).read());
    return new AuthorizedKeys(user, config, lines !== undefined, lines ?? []);
  }

  get keys(): PublicKey[] {
    return keysIn(this.#lines.filter((line) => line !== null));
  }

  set(wanted: PublicKey): KeyStatus {
    const line = lineOf(wanted);
    if (parseKeyLine(line)?.key !== wanted.key) {
      throw new CommandError("A key's options may hold white space only between double quotes");
    }
    const plain = (text: string): string => text.trim().replace(/\s+/g, ' ');
    const places = this.#places.get(wanted.key);
    if (!places) {
      this.#places.set(wanted.key, [this.#lines.push(line) - 1]);
      return 'add';
    }
    if (places.every((at) => plain(this.#lines[at] ?? '') === plain(line))) return 'exists';
    for (const at of places) this.#lines[at] = line;
    return 'update';
  }

  /** Removes a key, and tells whether the file had it. */
  remove(key: string): boolean {
    for (const at of this.#places.get(key) ?? []) this.#lines[at] = null;
    return this.#places.delete(key);
  }

  async save(): Promise<void> {
    await (await fileOf(this.user, this.config)).write(this.#lines.filter((line) => line !== null));
  }
}
