import { readFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { isExplained } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { namesIn } from '../../system/files/inspect.js';
import { allUsers, findUser } from '../../system/passwd.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import {
  AuthorizedKeys,
  fingerprintOf,
  fullKeyType,
  isKeyData,
  keyParams,
  keysFromSource,
  type PublicKey,
} from './authorized-keys.js';
import { KeyFile } from './key-file.js';
import { describeChange, describeHostKeys, KnownHosts, knownHostParams, scanHost } from './known-hosts.js';

const { user, enc, comment, options, config, fingerprint_hash_type } = keyParams;
const key = p.str('The key alone');
const users = p.any('A user or a list of users; by default all').default(null);
const cache_keys = p.ignored('Nothing is cached.');
const oneKey = { user, key, enc, comment, options, config, cache_keys, fingerprint_hash_type };
const fromFile = {
  user,
  source: p.str('A file of keys'),
  config,
  saltenv: p.str('The environment of a `salt://` source').default('base'),
  fingerprint_hash_type,
};
const { user: listOwner, hostname, config: listFile, port, fingerprint, ...host } = knownHostParams;
const { hash_known_hosts, timeout } = host;
const oneHost = { user: listOwner, hostname, config: listFile, port };

const USUAL_KEYS = ['id_rsa', 'id_dsa', 'id_ecdsa', 'id_ed25519'];

type KeysLocation = { readonly user: string; readonly config: string };

async function namesOf(given: Value): Promise<string[]> {
  return truthy(given) ? p.strings('').coerce(given) : (await allUsers()).map(({ name }) => name).sort();
}

/** What one user has put in their home must not spoil the listing of everyone's keys. */
async function unlessRefused<T>(ctx: Context, reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (!isExplained(error)) throw error;
    ctx.log.warn(error.message);
    return undefined;
  }
}

function keyOf(a: Omit<PublicKey, 'comment'> & { readonly comment: string | null }): PublicKey {
  return { ...a, enc: fullKeyType(a.enc), comment: a.comment ?? '' };
}

async function setKeys(a: KeysLocation, keys: readonly PublicKey[]): Promise<string> {
  const file = await AuthorizedKeys.of(a.user, a.config);
  const statuses = keys.map((each) => file.set(each));
  if (statuses.every((status) => status === 'exists')) return 'no change';
  await file.save();
  return statuses.includes('update') ? 'replace' : 'new';
}

async function removeKeys(a: KeysLocation, keys: readonly { readonly key: string }[]): Promise<string> {
  const file = await AuthorizedKeys.of(a.user, a.config);
  if (keys.filter((each) => file.remove(each.key)).length === 0) return 'Key not present';
  await file.save();
  return 'Key removed';
}

const authorizedKeyFunctions: FunctionTable = {
  auth_keys: defineFunction({
    summary: "Give a user's authorized keys, or those of each user in a list.",
    params: { user: users, config, fingerprint_hash_type },
    run: async (a, ctx) => {
      const found = new Dict();
      for (const name of await namesOf(a.user)) {
        const reading = AuthorizedKeys.of(name, a.config);
        const file = await (truthy(a.user) ? reading : unlessRefused(ctx, reading));
        if (!file?.exists) continue;
        const described = file.keys.map(({ key, enc, comment, options }): [Value, Value] => [
          key,
          dict({ enc, comment, options: [...options], fingerprint: fingerprintOf(key, a.fingerprint_hash_type) }),
        ]);
        found.set(name, new Dict(described));
      }
      return truthy(a.user) && !sequenceOf(a.user) ? (found.get(str(a.user)) ?? dict()) : found;
    },
  }),
  check_key: defineFunction({
    summary: 'Tell what setting a key would do: `add`, `update` or `exists`.',
    params: oneKey,
    run: async (a) => (await AuthorizedKeys.of(a.user, a.config)).set(keyOf(a)),
  }),
  check_key_file: defineFunction({
    summary: 'Tell what setting each key of a file would do.',
    params: fromFile,
    run: async (a, ctx) => {
      const file = await AuthorizedKeys.of(a.user, a.config);
      return new Dict((await keysFromSource(ctx, a.source, a.saltenv)).map((each) => [each.key, file.set(each)]));
    },
  }),
  set_auth_key: defineFunction({
    summary: "Add a key to a user's authorized keys. Gives `new`, `replace` or `no change`.",
    params: oneKey,
    examples: ["salt '*' ssh.set_auth_key deploy AAAAC3Nz... enc=ed25519 comment=laptop"],
    run: (a) =>
      isKeyData(a.key)
        ? setKeys(a, [keyOf(a)])
        : new Outcome(/\S\s+\S/.test(a.key) ? 'invalid' : 'Invalid public key', 1),
  }),
  set_auth_key_from_file: defineFunction({
    summary: "Add every key of a file to a user's authorized keys.",
    params: { ...fromFile, options },
    run: async (a, ctx) => setKeys(a, await keysFromSource(ctx, a.source, a.saltenv, a.options)),
  }),
  rm_auth_key: defineFunction({
    summary: "Remove one of a user's authorized keys.",
    params: { user, key, config, fingerprint_hash_type },
    run: (a) => removeKeys(a, [a]),
  }),
  rm_auth_key_from_file: defineFunction({
    summary: "Remove every key of a file from a user's authorized keys.",
    params: fromFile,
    run: async (a, ctx) => removeKeys(a, await keysFromSource(ctx, a.source, a.saltenv)),
  }),
};

const knownHostFunctions: FunctionTable = {
  get_known_host_entries: defineFunction({
    summary: "List a host's keys in a list of known hosts, or give None.",
    params: { ...oneHost, fingerprint_hash_type },
    run: async (a) => describeHostKeys((await KnownHosts.of(a)).keysOf(a), a.fingerprint_hash_type),
  }),
  recv_known_host_entries: defineFunction({
    summary: 'Ask a host for its keys.',
    params: { hostname, enc: host.enc, port, hash_known_hosts, timeout, fingerprint_hash_type },
    run: async (a, ctx) => describeHostKeys(await scanHost(ctx, a), a.fingerprint_hash_type),
  }),
  check_known_host: defineFunction({
    summary: 'Tell what setting a known host would do: `add`, `update` or `exists`.',
    params: { user: listOwner, hostname, key: host.key, fingerprint, config: listFile, port, fingerprint_hash_type },
    run: async (a) => {
      const hosts = await KnownHosts.of(a);
      if (hosts.has({ ...a, enc: null })) return 'exists';
      return hosts.keysOf(a).length > 0 ? 'update' : 'add';
    },
  }),
  set_known_host: defineFunction({
    summary: "Put a host's key in a list of known hosts.",
    params: knownHostParams,
    run: async (a, ctx) => {
      const hosts = await KnownHosts.of(a);
      const old = hosts.keysOf(a);
      const keys = await hosts.ensure(ctx, a);
      if (!keys) return dict({ status: 'exists', keys: hosts.keysOf(a, a.enc).map((each) => each.key) });
      return dict({ status: 'updated' }).update(describeChange(a, old, keys));
    },
  }),
  rm_known_host: defineFunction({
    summary: 'Take a host out of a list of known hosts.',
    params: oneHost,
    run: async (a) => {
      const hosts = await KnownHosts.of(a);
      const known = hosts.keysOf(a).length > 0;
      return dict({
        status: 'removed',
        comment: known ? `${await hosts.replace(a, null, [])} updated.` : 'Host is already absent',
      });
    },
  }),
};

export const functions: FunctionTable = {
  ...authorizedKeyFunctions,
  ...knownHostFunctions,
  host_keys: defineFunction({
    summary: "Give this machine's own host keys.",
    params: {
      keydir: p.str('Where they are').optional(),
      private: p.bool('Include the private keys').default(true),
      certs: p.bool('Include the certificates').default(true),
    },
    run: (a) => {
      const [folder, keys] = [a.keydir || '/etc/ssh', new Dict()];
      for (const file of namesIn(folder)) {
        const [, type, suffix = ''] = /^ssh_host_(.+)_key((?:-cert)?\.pub)?$/.exec(file) ?? [];
        if (!type || (suffix === '' && !a.private) || (suffix.startsWith('-cert') && !a.certs)) continue;
        keys.set(type + suffix, readFileSync(join(folder, file), 'utf8').trim());
      }
      return keys;
    },
  }),
  user_keys: defineFunction({
    summary: "Give users' own key pairs.",
    params: {
      user: users,
      pubfile: p.any('The public key, in `~/.ssh`; by default the usual ones, and False for none').default(null),
      prvfile: p.any('The same for the private key').default(null),
    },
    run: async (a, ctx) => {
      const chosen = (given: Value, suffix: string): string[] =>
        truthy(given) ? [str(given)] : USUAL_KEYS.filter(() => given !== false).map((name) => name + suffix);
      const found = new Dict();
      for (const name of await namesOf(a.user)) {
        const [owner, keys] = [await findUser(name), new Dict()];
        for (const file of [...chosen(a.pubfile, '.pub'), ...chosen(a.prvfile, '')]) {
          const lines =
            owner && (await unlessRefused(ctx, new KeyFile(resolve(owner.home, '.ssh', file), owner).read()));
          if (lines) keys.set(basename(file), lines.join('\n').trim());
        }
        if (keys.size > 0) found.set(name, keys);
      }
      return found;
    },
  }),
};
