import { join, relative, sep } from 'node:path';
import { AuditLog, actorOf } from '../../client/audit.js';
import {
  changeKey,
  DONE,
  describeAllKeys,
  describeKeys,
  type KeyChange,
  type KeyGroup,
  keepOnly,
  keyEvent,
  keysInState,
  localKeyNames,
} from '../../client/keys.js';
import { isPathComponent, isWithin } from '../../core/confine.js';
import { ArgumentError, CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { Param, p } from '../../plugin/params.js';
import {
  ensureKeyPair,
  fingerprint,
  newPrivatePem,
  parseKeyPair,
  readKeyFile,
  readKeyPair,
} from '../../protocol/crypto/keys.js';
import type { BusEvent } from '../../protocol/events/bus.js';
import { fireOnMaster } from '../../protocol/events/fire.js';
import { ALL_STATES, matching, matchKeys } from '../../store/key-match.js';
import { isMinionId, KEY_FOLDERS, type KeyState } from '../../store/key-store.js';
import { masterKeyName } from '../../store/keys/master-key-name.js';
import { type OpenKeyStore, openKeyStore } from '../../store/keys/open.js';
import { followLinks } from '../../system/files/paths.js';
import { repr } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';

type Ids = ReadonlyMap<KeyState, readonly string[]>;

const texts = p.strings('');
const globs = new Param('Globs for the IDs, as a list or with commas.', 'list', (value) => texts.coerce(value).join());
const idsByState = new Param<Ids>(
  'Exact IDs under the state that they are in, as `key.list` gives them.',
  'mapping',
  (value) => {
    const groups = Array.from(p.dict('').coerce(value), ([folder, ids]): [KeyState, string[]] => {
      const state = ALL_STATES.find((each) => KEY_FOLDERS[each] === folder);
      if (state) return [state, texts.coerce(ids)];
      throw new ArgumentError(`takes the keys ${Object.values(KEY_FOLDERS).join(', ')}; not ${repr(folder)}`);
    });
    return new Map(groups);
  },
);
const include_accepted = p.bool('Accepted keys too.').default(false);
const include_rejected = p.bool('Rejected keys too.').default(false);
const include_denied = p.bool('Denied keys too.').default(false);
const hash_type = p
  .oneOf("The hash; the default is the master's `hash_type`.", ['md5', 'sha1', 'sha224', 'sha256', 'sha384', 'sha512'])
  .optional();
const keysize = p.int('Bits, from 2048 to 16384.').default(2048);

function openedKeys(): { store?: OpenKeyStore } {
  return {};
}

/** The key store is opened once for each job. */
async function keysOf({ opts, memo }: Context): Promise<OpenKeyStore> {
  const opened = memo.of(openedKeys);
  if (opened.store) return opened.store;
  const store = await openKeyStore(opts);
  memo.onRelease(() => store.close());
  opened.store = store;
  return store;
}

function byFolder(report: Iterable<readonly [KeyGroup, string[] | Map<string, string>]>): Dict {
  return new Dict(
    Array.from(report, ([group, keys]) => [
      group === 'local' ? group : KEY_FOLDERS[group],
      Array.isArray(keys) ? keys : new Dict(keys),
    ]),
  );
}

async function list(word: string, ctx: Context): Promise<Dict> {
  const report = await keysInState(await keysOf(ctx), word);
  if (!report) throw new ArgumentError(`The state is accepted, unaccepted, rejected, denied or all; not '${word}'.`);
  if (report.size > 1) report.set('local', await localKeyNames(ctx.opts.get('pki_dir')));
  return byFolder(report);
}

/** The keys that the globs match, or those with the given IDs, in whatever state they are now. */
async function find(match: string | Ids, ctx: Context): Promise<Map<KeyState, string[]>> {
  if (typeof match === 'string') return matchKeys(await keysOf(ctx), ALL_STATES, match);
  const named = new Set([...match.values()].flat());
  const found = new Map<KeyState, string[]>();
  for (const state of ALL_STATES) {
    const ids = matching((await (await keysOf(ctx)).ids(state)).filter((id) => named.has(id)));
    if (ids.length > 0) found.set(state, ids);
  }
  return found;
}

interface Choice {
  readonly match: string | Ids;
  readonly include_accepted?: boolean;
  readonly include_rejected?: boolean;
  readonly include_denied?: boolean;
}

/** As in Salt, the result lists the matching keys as they stand afterwards. */
async function change(kind: KeyChange, { match, ...included }: Choice, ctx: Context): Promise<Dict> {
  const store = await keysOf(ctx);
  const [events, faults]: [BusEvent[], string[]] = [[], []];
  const [audit, actor] = [new AuditLog(ctx.opts, ctx.log), await actorOf(ctx)];
  await store.prepare();
  for (const [state, ids] of await find(match, ctx)) {
    if (kind !== 'delete' && state !== 'pending' && !included[`include_${state}`]) continue;
    for (const id of ids.filter((each) => typeof match === 'string' || match.get(state)?.includes(each))) {
      const fault = await changeKey(store, kind, state, id, (pem) =>
        audit.key(actor, kind, id, pem, dict({ was: state, jid: ctx.job.jid })),
      );
      if (fault) faults.push(`The key for minion ${id} was not ${DONE[kind]}: ${fault}.`);
      else events.push(keyEvent(kind, id));
    }
  }
  await fireOnMaster(ctx.opts.get('sock_dir'), events);
  if (faults.length > 0) throw new CommandError(faults.join('\n'));
  return byFolder(await find(match, ctx));
}

function changing(kind: KeyChange, summary: string, match: Param<string> | Param<Ids>): FunctionSpec {
  const others = {
    accept: { include_rejected, include_denied },
    reject: { include_accepted, include_denied },
    delete: {},
  };
  return defineFunction({ summary, params: { match, ...others[kind] }, run: (a, ctx) => change(kind, a, ctx) });
}

async function generate(bits: number): Promise<{ priv: string; pub: string }> {
  const priv = await newPrivatePem(bits);
  return { priv, pub: `${parseKeyPair(priv, 'The new key').publicPem}\n` };
}

async function masterKey({ opts }: Context): Promise<{ name: string; pem: string }> {
  const name = `${masterKeyName(opts)}.pub`;
  const pem = await readKeyFile(join(opts.get('pki_dir'), name));
  if (pem === undefined) throw new CommandError(`There is no ${name} in ${opts.get('pki_dir')}.`);
  return { name, pem };
}

/** A file in a folder of minions' keys would pass for a minion's key, and `key.print` would show a private one. */
function folderInPki(keydir: string, { opts }: Context): string {
  const [pki, folder] = [followLinks(opts.get('pki_dir')), followLinks(keydir)];
  if (!isWithin(pki, folder)) throw new ArgumentError(`keydir '${keydir}' is outside the master pki_dir`);
  const [top = ''] = relative(pki, folder).split(sep);
  if ([...Object.values(KEY_FOLDERS), 'minions_autosign'].includes(top)) {
    throw new ArgumentError(`keydir '${keydir}' is for minions' keys. Use key.gen_accept to make one.`);
  }
  return folder;
}

const globMatch: FunctionSpec = defineFunction({
  summary: 'List the keys that match, by state.',
  params: { match: globs },
  run: async ({ match }, ctx) => byFolder(await find(match, ctx)),
});

export const wheel: FunctionTable = {
  list: defineFunction({
    summary: 'List the keys in one state.',
    params: { match: p.str('accepted, unaccepted, rejected, denied or all.') },
    run: ({ match }, ctx) => list(match, ctx),
  }),
  list_all: defineFunction({
    summary: "List all keys by state, and the names of the master's own key files.",
    params: {},
    run: (_, ctx) => list('all', ctx),
  }),
  glob_match: globMatch,
  name_match: globMatch,
  accept: changing('accept', 'Accept the pending keys that match.', globs),
  accept_dict: changing('accept', 'Accept the named pending keys.', idsByState),
  reject: changing('reject', 'Reject the pending keys that match.', globs),
  reject_dict: changing('reject', 'Reject the named pending keys.', idsByState),
  delete: changing('delete', 'Delete the keys that match, in any state.', globs),
  delete_dict: changing('delete', 'Delete the named keys.', idsByState),
  print: defineFunction({
    summary: 'Show the public keys that match.',
    params: { match: globs },
    run: async ({ match }, ctx) => byFolder(await describeKeys(await keysOf(ctx), match, (pem) => pem)),
  }),
  finger: defineFunction({
    summary: 'Show the fingerprints of the keys that match.',
    params: { match: globs, hash_type },
    run: async (a, ctx) => {
      const print = (pem: string): string => fingerprint(pem, a.hash_type ?? ctx.opts.get('hash_type'));
      return byFolder(await describeAllKeys(await keysOf(ctx), ctx.opts.get('pki_dir'), a.match, print));
    },
  }),
  finger_master: defineFunction({
    summary: "Show the fingerprint of the master's public key.",
    params: { hash_type },
    run: async (a, ctx) => {
      const finger = fingerprint((await masterKey(ctx)).pem, a.hash_type ?? ctx.opts.get('hash_type'));
      return dict({ local: dict({ 'master.pub': finger }) });
    },
  }),
  master_key_str: defineFunction({
    summary: "Show the master's public key.",
    params: {},
    run: async (_, ctx) => {
      const { name, pem } = await masterKey(ctx);
      return dict({ local: new Dict([[name, pem]]) });
    },
  }),
  gen: defineFunction({
    summary: 'Make a key pair, and keep neither half.',
    params: { id_: p.any('Has no effect, as in Salt.').default(null), keysize },
    run: async (a) => dict(await generate(a.keysize)),
  }),
  gen_keys: defineFunction({
    summary: 'Write a key pair to `<keyname>.pem` and `.pub`, and give its fingerprint. A pair that exists is kept.',
    params: {
      keydir: p
        .str("The folder; the default is the master's `pki_dir`, which a caller under an ACL cannot leave.")
        .optional(),
      keyname: p.str('The name of the files.').default('minion'),
      keysize: p.int("Bits; the default is the master's `keysize`.").optional(),
      user: p.unsupported("The files belong to the master's user."),
    },
    run: async ({ keydir, keyname, keysize: bits }, ctx) => {
      const { opts, job } = ctx;
      if (!isPathComponent(keyname)) throw new ArgumentError("'keyname' is a name. Give its folder as 'keydir'.");
      const given = keydir ?? opts.get('pki_dir');
      const folder = job.underAcl ? folderInPki(given, ctx) : given;
      await ensureKeyPair(folder, keyname, bits ?? opts.get('keysize'));
      return fingerprint(readKeyPair(join(folder, `${keyname}.pem`)).publicPem, opts.get('hash_type'));
    },
  }),
  gen_accept: defineFunction({
    summary: 'Make a key pair and accept its public half. Gives an empty mapping if the ID already has a key.',
    params: { id_: p.str("The minion's ID."), keysize, force: p.bool('Replace the key that it has.').default(false) },
    run: async ({ id_: id, keysize: bits, force }, ctx) => {
      if (!isMinionId(id)) throw new ArgumentError(`${repr(id)} is not a valid minion ID.`);
      const [store, pair] = [await keysOf(ctx), await generate(bits)];
      const states = await find(new Map([['accepted', [id]]]), ctx);
      states.delete('denied');
      if (states.size > 0 && !force) return new Dict();
      await store.prepare();
      await store.write('accepted', id, pair.pub);
      new AuditLog(ctx.opts, ctx.log).key(await actorOf(ctx), 'accept', id, pair.pub, dict({ jid: ctx.job.jid }));
      await keepOnly(store, 'accepted', id);
      await fireOnMaster(ctx.opts.get('sock_dir'), [keyEvent('accept', id)]);
      return dict(pair);
    },
  }),
};
