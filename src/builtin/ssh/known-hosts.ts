import { createHmac, randomBytes } from 'node:crypto';
import { isAbsolute, resolve } from 'node:path';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { requireUser } from '../../system/accounts/users.js';
import { option, safe, textWithout, tryTool } from '../../system/command/tool.js';
import { findUser } from '../../system/passwd.js';
import { type Dict, dict, type Value } from '../../value/value.js';
import { fingerprintOf, fullKeyType, keyParams } from './authorized-keys.js';
import { KeyFile } from './key-file.js';

const SSH_PORT = 22;

export const knownHostParams = {
  user: p.str("Whose list; by default the machine's").optional(),
  hostname: textWithout('The host', /^$|^[-#@|]|[\s,\0]/, 'be the name or address of one host'),
  fingerprint: p.str("What the host's key must hash to, as pairs of hex digits").optional(),
  key: safe.word("The host's key; by default the host is asked for it").optional(),
  port: p.int("The host's SSH port").optional(),
  enc: safe.word('The type of the key').optional(),
  config: safe.line('The file, from the home folder if there is a user').optional(),
  hash_known_hosts: p.bool("Write the host's name as a hash").default(true),
  timeout: p.int('Seconds to wait for the host').default(5),
  fingerprint_hash_type: keyParams.fingerprint_hash_type,
};
export type WantedHost = Args<typeof knownHostParams>;
type ListLocation = Pick<WantedHost, 'user' | 'config'>;
type Host = Pick<WantedHost, 'hostname' | 'port'>;

export interface HostKey {
  /** The file's own text for the host: a list of names, or a hash. */
  readonly hostname: string;
  readonly enc: string;
  readonly key: string;
}

export function configOf({ user, config }: ListLocation): string {
  return config || (user ? '.ssh/known_hosts' : '/etc/ssh/ssh_known_hosts');
}

/** The keys as Salt reports them, which is None for an empty list. */
export function describeHostKeys(keys: readonly HostKey[], hashType: string | null): Value {
  if (keys.length === 0) return null;
  return keys.map(({ hostname, key, enc }) => dict({ hostname, key, enc, fingerprint: fingerprintOf(key, hashType) }));
}

/** What setting a host changed. As in Salt, a key that the caller gave has no fingerprint, and its name no hash. */
export function describeChange(a: WantedHost, old: readonly HostKey[], written: readonly HostKey[]): Dict {
  const hash = a.fingerprint_hash_type;
  const given = { hostname: a.hostname, port: nameOf(a).startsWith('[') ? a.port : undefined };
  return dict({
    old: describeHostKeys(old, hash),
    new: a.key ? written.map((key) => dict({ ...key, ...given })) : describeHostKeys(written, hash),
  });
}

function nameOf({ hostname, port }: Host): string {
  return (port && port !== SSH_PORT ? `[${hostname}]:${port}` : hostname).toLowerCase();
}

function hashed(name: string, salt: string = randomBytes(20).toString('base64')): string {
  return `|1|${salt}|${createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64')}`;
}

function isNameOf(written: string, name: string): boolean {
  return written.startsWith('|1|') ? hashed(name, written.split('|')[2]) === written : written.toLowerCase() === name;
}

/** Comments, revocations and certificate authorities are no host's key. As in OpenSSH, a no-break space does not end a field. */
function parseLine(line: string): HostKey | undefined {
  const [hostname = '', enc = '', key = ''] = line.match(/[^ \t\r\ufeff]+/g) ?? [];
  return /^[#@]/.test(hostname) || key === '' ? undefined : { hostname, enc, key };
}

/** Asks the host for its keys. */
export async function scanHost(
  ctx: Context,
  a: Host & Pick<WantedHost, 'enc' | 'timeout' | 'hash_known_hosts'>,
): Promise<HostKey[]> {
  const options = [...option('-p', a.port), ...option('-t', a.enc && fullKeyType(a.enc)), ...option('-T', a.timeout)];
  const { stdout } = await tryTool(ctx, ['ssh-keyscan', ...options, '--', a.hostname]);
  return stdout
    .split('\n')
    .flatMap((line) => parseLine(line) ?? [])
    .map((found) => named(found, a));
}

function named({ enc, key }: Omit<HostKey, 'hostname'>, a: Host & { readonly hash_known_hosts: boolean }): HostKey {
  return { hostname: a.hash_known_hosts ? hashed(nameOf(a)) : nameOf(a), enc, key };
}

async function fileOf(location: ListLocation): Promise<KeyFile> {
  const [config, user] = [configOf(location), location.user ? await requireUser(location.user) : undefined];
  if (!user && !isAbsolute(config)) throw new CommandError('If not specifying a "user", specify an absolute "config".');
  return new KeyFile(resolve(user?.home ?? '/', config), user);
}

/** A list of known hosts. A user who does not exist yet knows none. */
export class KnownHosts {
  private constructor(
    private readonly location: ListLocation,
    private lines: readonly string[],
  ) {}

  static async of(location: ListLocation): Promise<KnownHosts> {
    const missing = location.user && !(await findUser(location.user));
    return new KnownHosts(location, (missing ? undefined : await (await fileOf(location)).read()) ?? []);
  }

  /** A host's keys. `enc` keeps only those of one type. */
  keysOf(host: Host, enc: string | null = null): HostKey[] {
    const type = enc && fullKeyType(enc);
    return this.lines
      .flatMap((line) => parseLine(line) ?? [])
      .filter(
        (found) =>
          (!type || found.enc === type) && found.hostname.split(',').some((name) => isNameOf(name, nameOf(host))),
      );
  }

  /** Whether the key or fingerprint that is asked for is here, or any key if neither is. */
  has(a: Omit<WantedHost, 'timeout' | 'hash_known_hosts'>): boolean {
    return this.keysOf(a, a.enc).some(({ key }) => isWanted(key, a));
  }

  /** Stores the host's wanted keys and returns them, or undefined if the list was already right. */
  async ensure(ctx: Context, a: WantedHost): Promise<HostKey[] | undefined> {
    if ((a.key || a.fingerprint) && this.has(a)) return undefined;
    const keys = await wantedKeys(ctx, a);
    const listed = (some: readonly HostKey[]): string => [...new Set(some.map(({ key }) => key))].sort().join();
    if (listed(keys) === listed(this.keysOf(a, a.enc))) return undefined;
    await this.replace(a, a.enc, keys);
    return keys;
  }

  /** Replaces a host's keys and returns the file's path. Other hosts that share a line with it keep that line. */
  async replace(host: Host, enc: string | null, keys: readonly HostKey[]): Promise<string> {
    const kept = this.lines.flatMap((line) => {
      const found = parseLine(line);
      if (!found || (enc && found.enc !== fullKeyType(enc))) return line;
      const others = found.hostname.split(',').filter((name) => name !== '' && !isNameOf(name, nameOf(host)));
      return others.length > 0 ? line.replace(found.hostname, () => others.join(',')) : [];
    });
    this.lines = [...kept, ...keys.map((key) => `${key.hostname} ${key.enc} ${key.key}`)];
    const file = await fileOf(this.location);
    await file.write(this.lines);
    return file.path;
  }
}

function isWanted(key: string, a: Pick<WantedHost, 'key' | 'fingerprint' | 'fingerprint_hash_type'>): boolean {
  if (a.key) return key === a.key;
  return !a.fingerprint || fingerprintOf(key, a.fingerprint_hash_type) === a.fingerprint.toLowerCase();
}

export function checkWantedHost({ key, enc }: WantedHost): void {
  if (key && !enc) throw new CommandError('Required argument "enc" if using "key" argument.');
}

async function wantedKeys(ctx: Context, a: WantedHost): Promise<HostKey[]> {
  checkWantedHost(a);
  if (a.key && a.enc) return [named({ enc: fullKeyType(a.enc), key: a.key }, a)];
  const offered = await scanHost(ctx, a);
  if (offered.length === 0) throw new CommandError('Unable to receive remote host keys');
  // A fingerprint vouches for one key. The others could be anybody's.
  const trusted = offered.filter(({ key }) => isWanted(key, a));
  if (trusted.length > 0) return trusted;
  throw new CommandError(
    'Remote host public keys found but none of their fingerprints match the one you have provided',
  );
}
