import type { Opts } from '../../../config/opts.js';
import { ConfigError } from '../../../core/errors.js';

const USERNAME_MARK = /\{\{\s*username\s*\}\}/;

export interface LdapServers {
  /** These are tried in order. */
  readonly urls: readonly string[];
  readonly startTls: boolean;
  readonly verify: boolean;
}

/** Text of the config, split where the username goes. */
type UsernameTemplate = readonly string[];

/** The user's DN is either found by a search, or written from their name. */
type UserLookup =
  | { readonly filter: UsernameTemplate; readonly account?: { readonly dn: string; readonly password: string } }
  | { readonly dn: UsernameTemplate };

export interface LdapSettings {
  readonly servers: LdapServers;
  readonly lookup: UserLookup;
  /** FreeIPA's groups are found with a base and a filter of their own. */
  readonly freeIpa?: { readonly base: string; readonly filter: UsernameTemplate };
}

/** Reads `auth.ldap.*`. Throws a ConfigError for settings under which a password would not prove who the user is. */
export function ldapSettings(opts: Opts): LdapSettings {
  if (opts.get('auth.ldap.anonymous') && opts.get('auth.ldap.auth_by_group_membership_only')) {
    throw new ConfigError('auth.ldap.auth_by_group_membership_only is not supported, as it would accept any password.');
  }
  if (opts.get('auth.ldap.scope') > 2) throw new ConfigError('auth.ldap.scope must be 0, 1 or 2.');
  const usesFreeIpa = opts.get('auth.ldap.freeipa') && !opts.get('auth.ldap.activedirectory');
  const base = opts.get('auth.ldap.group_basedn') ?? opts.get('auth.ldap.basedn');
  return {
    servers: serversOf(opts),
    lookup: lookupOf(opts),
    freeIpa: usesFreeIpa ? { base, filter: templateOf(opts, 'auth.ldap.group_filter', false) } : undefined,
  };
}

function serversOf(opts: Opts): LdapServers {
  const [tls, startTls] = [opts.get('auth.ldap.tls'), opts.get('auth.ldap.starttls')];
  const single = `${tls ? 'ldaps' : 'ldap'}://${opts.get('auth.ldap.server')}:${opts.get('auth.ldap.port')}`;
  const urls = (opts.get('auth.ldap.uri')?.trim() || single).split(/[\s,]+(?=\w+:\/\/)/);
  for (const url of urls) {
    if (!/^ldaps?:\/\//.test(url) || !URL.canParse(url)) throw new ConfigError(`'${url}' is not an ldap or ldaps URL.`);
    const secure = url.startsWith('ldaps:');
    if (secure && startTls)
      throw new ConfigError(`auth.ldap.starttls cannot be used with ${url}, which has TLS already.`);
    if (tls && !secure)
      throw new ConfigError(`auth.ldap.tls is set, but auth.ldap.uri names ${url}, which has no TLS.`);
  }
  return { urls, startTls, verify: !opts.get('auth.ldap.no_verify') };
}

function lookupOf(opts: Opts): UserLookup {
  const [dn, password] = [opts.get('auth.ldap.binddn'), opts.get('auth.ldap.bindpw')];
  if (dn && password) return { filter: templateOf(opts, 'auth.ldap.filter'), account: { dn, password } };
  if (!dn && opts.get('auth.ldap.anonymous')) return { filter: templateOf(opts, 'auth.ldap.filter') };
  return { dn: templateOf(opts, 'auth.ldap.binddn') };
}

function templateOf(
  opts: Opts,
  name: 'auth.ldap.filter' | 'auth.ldap.binddn' | 'auth.ldap.group_filter',
  needsUsername = true,
): UsernameTemplate {
  const written = opts.get(name);
  if (!written) throw new ConfigError(`${name} is not set.`);
  const parts = written.split(USERNAME_MARK);
  if (parts.some((part) => /\{[{%#]/.test(part)))
    throw new ConfigError(`${name} may hold no Jinja but {{ username }}.`);
  // One password would otherwise do for every name.
  if (needsUsername && parts.length === 1) throw new ConfigError(`${name} must hold {{ username }}.`);
  return parts;
}
