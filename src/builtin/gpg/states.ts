import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { whyFailed } from '../../plugin/perform.js';
import { defineState, impossible, type Report, type StateTable } from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { readWhole } from '../../system/files/content.js';
import { isFile } from '../../system/files/inspect.js';
import { type Dict, dict } from '../../value/value.js';
import { gnupghome, gpg, keyring, keyringPath, removeKeyring, user } from './gnupg.js';
import {
  askKeyserver,
  deleteKey,
  findKey,
  hasTrust,
  importsOf,
  inspectKeys,
  isExpired,
  type Key,
  keysIn,
  listKeys,
  selectKeys,
  setTrust,
  showDate,
  TRUST_LEVELS,
} from './keys.js';

const DAY_MS = 86_400_000;

const name = safe.operand("The key's ID or fingerprint");
const keys = safe.list(safe.operand('Several keys, in place of name')).default(null);

const presentParams = {
  name,
  keys,
  user,
  keyserver: safe.word('The keyserver; by default keys.openpgp.org').optional(),
  gnupghome,
  trust: p.oneOf("How far the key's owner is trusted", TRUST_LEVELS).optional(),
  keyring,
  source: p.strings('Files or URLs to try in turn if the keyserver lacks the key').default(null),
  skip_keyserver: p.bool('Use only source').default(false),
  text: p.str('The key itself, in place of a keyserver and source').optional(),
  subkey_maxage: p.int('Fetch the key again for this many days after a subkey expires').optional(100),
};

type PresentArgs = Args<typeof presentParams> & { readonly saltenv: string };

/** What happened, or would happen, to one key. */
interface KeyReport {
  readonly id: string;
  readonly lines: string[];
  readonly changes: Dict;
  failed?: boolean;
}

function expiredSubkeys(key: Key | undefined, { subkey_maxage: days }: PresentArgs): Key[] {
  const recent = ({ expires }: Key): boolean => Math.floor((Date.now() - Number(expires)) / DAY_MS) <= Number(days);
  return key && days ? key.subkeys.filter((subkey) => isExpired(subkey) && recent(subkey)) : [];
}

function needsFetching(old: Key | undefined, a: PresentArgs): boolean {
  return !old || isExpired(old) || expiredSubkeys(old, a).length > 0;
}

/** Imports that one key from the data. The result says why not, if the data lacks it. */
async function importFrom(
  ctx: Context,
  a: PresentArgs,
  id: string,
  data: Buffer,
  renewing: boolean,
): Promise<string | undefined> {
  const key = findKey(await keysIn(ctx, data), id);
  if (!key) return `Passed text did not contain the requested key ${id}`;
  if (renewing && isExpired(key)) return `Passed text contained the key ${id}, but it's expired`;
  const result = await gpg(ctx, a, ['--import'], { stdin: await selectKeys(ctx, data, [key.fingerprint ?? id]) });
  if (importsOf(result).length === 0) throw new CommandError(`Unable to import key.\n${result.messages}`);
  return undefined;
}

async function fetchKey(ctx: Context, a: PresentArgs, id: string, renewing: boolean): Promise<void> {
  if (a.text) {
    const lack = await importFrom(ctx, a, id, Buffer.from(a.text), renewing);
    if (lack) throw new CommandError(lack);
    return;
  }
  const faults: string[] = [];
  if (!a.skip_keyserver) {
    const got = await askKeyserver(ctx, a, a.keyserver, ['--recv-keys', '--', id]);
    const [taken] = importsOf(got);
    if (taken && (taken.news !== 0 || a.source.length === 0)) return;
    faults.push(
      taken ? `Key ${taken.fingerprint} already exists in keychain` : `GPG reported failure: ${got.messages}`,
    );
  }
  for (const source of a.source) {
    let found = false;
    const fault = await whyFailed(async () => {
      const path = await ctx.call('cp.cache_file', [source, a.saltenv]);
      found = typeof path === 'string' && path !== '' && !(await importFrom(ctx, a, id, readWhole({ path }), renewing));
    });
    if (found) return;
    if (fault) faults.push(fault);
  }
  if (a.source.length > 0)
    faults.push(`none of the specified sources were found or contained the (unexpired) key ${id}.`);
  throw new CommandError(faults.join('\n'));
}

function predictKey(a: PresentArgs, id: string, old: Key | undefined): KeyReport {
  const [lines, changes, subkeys] = [[] as string[], dict(), expiredSubkeys(old, a)];
  if (needsFetching(old, a)) changes.set(old ? 'refresh' : 'added', true);
  if (!old) lines.push(`Would have added ${id} to GPG keychain`);
  else if (isExpired(old)) lines.push(`Would have attempted to update ${id} because it is expired`);
  else if (subkeys.length > 0) {
    lines.push(`Would have attempted to update ${id} because it has expired subkeys:`);
    lines.push(...subkeys.map(({ keyid, expires }) => `  - ${keyid} (expired on ${showDate(expires)})`));
  } else lines.push(`GPG Public Key ${id} already in keychain`);
  if (a.trust && old && hasTrust(old, a.trust)) lines.push(`GPG Public Key ${id} already in correct trust state`);
  else if (a.trust) {
    lines.push(`Would have set trust level for ${id} to ${a.trust}`);
    changes.set('trust', a.trust);
  }
  return { id, lines, changes };
}

function noteRenewal(a: PresentArgs, { id, lines, changes }: KeyReport, old: Key, key: Key): void {
  const others = (among: Key[], known: Key[]): string[] =>
    among.map(({ keyid }) => keyid).filter((one) => !findKey(known, one));
  const [added, extended] = [others(key.subkeys, old.subkeys), others(expiredSubkeys(old, a), expiredSubkeys(key, a))];
  if (isExpired(old)) {
    lines.push(`Updated ${id} because it was expired`);
    changes.set('refresh', true);
  } else if (added.length + extended.length > 0) {
    lines.push(`Updated ${id} because it had expired subkeys.`);
    const subkeys = dict({
      added: added.length > 0 ? added : undefined,
      extended: extended.length > 0 ? extended : undefined,
    });
    changes.set('refresh', true).set('subkeys', subkeys);
  } else
    lines.push(`Attempted to update ${id} because it has expired subkeys, but no new signatures or keys were found`);
}

async function obtainKey(ctx: Context, a: PresentArgs, report: KeyReport, old: Key | undefined): Promise<Key> {
  const { id, lines, changes } = report;
  if (old && !needsFetching(old, a)) {
    lines.push(`GPG Public Key ${id} already in keychain`);
    return old;
  }
  await fetchKey(ctx, a, id, old !== undefined);
  const key = findKey(await listKeys(ctx, a), id);
  if (!key) throw new CommandError(`The new key ${id} could not be retrieved.`);
  if (!old) changes.set('added', true);
  if (isExpired(key)) throw new CommandError(`The new key ${id} is expired.`);
  if (old) noteRenewal(a, report, old, key);
  else lines.push(`Added ${id} to GPG keychain`);
  return key;
}

async function applyKey(ctx: Context, a: PresentArgs, id: string, old: Key | undefined): Promise<KeyReport> {
  const report: KeyReport = { id, lines: [], changes: dict() };
  const fault = await whyFailed(async () => {
    const key = await obtainKey(ctx, a, report, old);
    if (!a.trust) return;
    if (hasTrust(key, a.trust)) return void report.lines.push(`GPG Public Key ${id} already in correct trust state`);
    await setTrust(ctx, a, key, a.trust);
    report.lines.push(`Set trust level for ${id} to ${a.trust}`);
    report.changes.set('trust', a.trust);
  });
  if (fault === undefined) return report;
  if (old && isExpired(old)) report.lines.push('Existing key is expired, tried to fetch updated one');
  else if (old && needsFetching(old, a)) report.lines.push('Existing key has expired subkeys, tried to refresh');
  return { ...report, lines: [...report.lines, ...fault.split('\n')], failed: true };
}

function joined(reports: readonly KeyReport[], dryRun: boolean): Report {
  const changes = dict().update(reports.filter((one) => one.changes.size > 0).map((one) => [one.id, one.changes]));
  const comment = reports.map(({ id, lines }) => [`Key ${id}:`, ...lines].join('\n  * ')).join('\n');
  return { result: dryRun && changes.size > 0 ? null : !reports.some((one) => one.failed), comment, changes };
}

function idsOf(a: { name: string; keys: string[] }): string[] {
  return a.keys.length > 0 ? [...new Set(a.keys)] : [a.name];
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a public key is in a keychain and has not expired.',
    toleratesUnknown: true,
    params: presentParams,
    plan: async (given, ctx, { saltenv }) => {
      const a = { ...given, saltenv };
      if (!a.text && a.skip_keyserver && a.source.length === 0) {
        return impossible('When skipping keyservers, you must provide at least one source');
      }
      const held = await inspectKeys(ctx, a);
      const apply = async (): Promise<Report> => {
        const reports: KeyReport[] = [];
        for (const id of idsOf(a)) reports.push(await applyKey(ctx, a, id, findKey(held, id)));
        return joined(reports, false);
      };
      return {
        predicted: joined(
          idsOf(a).map((id) => predictKey(a, id, findKey(held, id))),
          true,
        ),
        apply,
      };
    },
  }),
  absent: defineState({
    summary: 'Make sure that a public key is not in a keychain.',
    toleratesUnknown: true,
    params: {
      name,
      keys,
      user,
      gnupghome,
      keyring,
      keyring_absent_if_empty: p.bool('Remove the keyring if no key is left in it').default(false),
    },
    plan: async (a, ctx) => {
      const [held, ring] = [await inspectKeys(ctx, a), await keyringPath(ctx, a)];
      const found = new Map(idsOf(a).map((id) => [id, findKey(held, id)]));
      const empties = a.keyring_absent_if_empty && held.every((key) => [...found.values()].includes(key));
      const report = async (dryRun: boolean): Promise<Report> => {
        const [lines, deleted]: [string[], string[]] = [[], []];
        let ok = true;
        for (const [id, key] of found) {
          const fault = key && !dryRun ? await whyFailed(() => deleteKey(ctx, a, key, false)) : undefined;
          const done = `${dryRun ? 'Would have deleted' : 'Deleted'} ${id} from GPG keychain`;
          lines.push(key ? (fault ?? done) : `${id} not found in GPG keychain`);
          if (fault) ok = false;
          else if (key) deleted.push(id);
        }
        const removes = ok && empties && ring !== undefined && isFile(ring);
        if (removes && !dryRun) await removeKeyring(ctx, a, ring);
        if (removes) lines.push(`${dryRun ? 'Would have removed' : 'Removed'} empty keyring file ${a.keyring}`);
        const changes = dict({
          deleted: deleted.length > 0 ? deleted : undefined,
          removed: removes ? a.keyring : undefined,
        });
        return { result: dryRun && changes.size > 0 ? null : ok, comment: lines.join('\n'), changes };
      };
      return { predicted: await report(true), apply: () => report(false) };
    },
  }),
};
