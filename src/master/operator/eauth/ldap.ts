import type { Opts } from '../../../config/opts.js';
import { ConfigError } from '../../../core/errors.js';
import type { Logger } from '../../../core/logger.js';
import { fnmatch } from '../../../value/glob.js';
import { str } from '../../../value/repr.js';
import { Dict } from '../../../value/value.js';
import { matchesName } from '../../auth/autosign.js';
import { listOf } from '../../jobs/calls.js';
import { eauthSections } from '../acl/grants.js';
import type { Backend } from './backend.js';
import { ldapSettings } from './ldap-settings.js';

/** A directory takes these spellings of a name as one, whatever their case and spaces. */
export function foldedName(name: string): string {
  const visible = name.replace(/\p{Default_Ignorable_Code_Point}/gu, '');
  return visible.normalize('NFKC').toLowerCase().replace(/\s+/g, ' ').trim();
}

/** Faulty settings stop LDAP logins and not the master, which has other work and perhaps other backends. */
export function ldap(opts: Opts, log: Logger): Backend {
  const holders = eauthSections(opts).find(({ eauth }) => eauth === 'ldap')?.holders ?? [];
  const targets = holders
    .flatMap(([, rules]) => listOf(rules))
    .flatMap((rule) => (rule instanceof Dict ? [...rule.keys()] : []));
  for (const target of new Set(targets.map(str).filter((each) => each.startsWith('ldap(')))) {
    log.warn(`external_auth:ldap has the target '${target}', which is not supported and matches no minion.`);
  }
  try {
    ldapSettings(opts);
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    log.warn(`Nobody can log in with 'ldap': ${error.message}`);
  }
  const users = holders.map(([holder]) => holder).filter((holder) => holder !== '*' && !holder.endsWith('%'));
  const banned = listOf(opts.get('publisher_acl_blacklist').get('users') ?? null).map(str);
  return async (username, password) => {
    const settings = ldapSettings(opts);
    if (evades(username, users, fnmatch) || evades(username, banned, matchesName) || isPadded(username)) {
      log.warn(`The LDAP user '${username}' must write their name as the master's config does, without extra spaces.`);
      return undefined;
    }
    return (await import('./ldap-login.js')).checkLdap(opts, settings, log, username, password);
  };
}

function isPadded(name: string): boolean {
  return foldedName(name) !== name.toLowerCase();
}

/** `Ann` has the password of `ann`, and must not use it to get round an entry for `ann`. */
function evades(name: string, entries: readonly string[], matches: (name: string, entry: string) => boolean): boolean {
  const folded = foldedName(name);
  return (
    !entries.some((entry) => matches(name, entry)) &&
    entries.some((entry) => matches(folded, entry) || matches(folded, foldedName(entry)))
  );
}
