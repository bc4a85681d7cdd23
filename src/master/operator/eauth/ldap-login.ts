import type { Opts } from '../../../config/opts.js';
import { SaltError } from '../../../core/errors.js';
import type { Logger } from '../../../core/logger.js';
import { type LdapConnection, LdapRefusal, SCOPES, withLdap } from './ldap-connection.js';
import type { LdapSettings } from './ldap-settings.js';

/** The attribute list that asks for no attributes. */
const DN_ONLY = ['1.1'];

function hexEscape(character: string): string {
  return `\\${character.charCodeAt(0).toString(16).padStart(2, '0')}`;
}

function inFilter(text: string): string {
  return text.replace(/[*()\\\0]/g, hexEscape);
}

function inDn(text: string): string {
  return text.replace(/[,+"\\<>;=\0]|^[ #]| $/g, hexEscape);
}

/** The value of a DN's first part, such as `ann` of `uid=ann,ou=People`. Other text is given as it is. */
function firstValue(dn: string): string {
  const value = /^[\w.-]+=((?:\\.|[^,\\])*)/s.exec(dn)?.[1];
  const decode = (escapes: string): string => Buffer.from(escapes.replaceAll('\\', ''), 'hex').toString();
  return value?.replace(/((?:\\[\da-f]{2})+)|\\(.)/gis, (_, hex, plain) => plain ?? decode(hex)) ?? dn;
}

/** One check of a password against the directory. */
class LdapLogin {
  constructor(
    private readonly opts: Opts,
    private readonly settings: LdapSettings,
    private readonly connection: LdapConnection,
    private readonly username: string,
    private readonly log: Logger,
  ) {}

  async check(password: string): Promise<string[] | undefined> {
    const { lookup } = this.settings;
    if ('dn' in lookup) {
      return (await this.connection.bind(lookup.dn.join(inDn(this.username)), password)) ? this.#groups() : undefined;
    }
    await this.#bindAccount(lookup.account);
    const [base, scope] = [this.opts.get('auth.ldap.basedn'), SCOPES[this.opts.get('auth.ldap.scope')]];
    const found = await this.connection.search(base, lookup.filter.join(inFilter(this.username)), DN_ONLY, scope);
    if (found.length > 1) this.log.warn(`auth.ldap.filter finds ${found.length} entries for '${this.username}'.`);
    if (found.length !== 1 || !(await this.connection.bind(found[0]?.dn ?? '', password))) return undefined;
    // A user may not be allowed to read the groups.
    await this.#bindAccount(lookup.account);
    return this.#groups();
  }

  async #bindAccount(account: { readonly dn: string; readonly password: string } | undefined): Promise<void> {
    if (!account || (await this.connection.bind(account.dn, account.password))) return;
    throw new SaltError('the server does not accept auth.ldap.binddn and auth.ldap.bindpw');
  }

  /** Groups only add rights, so a directory that has none to show does not keep out a user who is listed by name. */
  async #groups(): Promise<string[]> {
    const { freeIpa } = this.settings;
    try {
      if (this.opts.get('auth.ldap.activedirectory')) return await this.#activeDirectoryGroups();
      return await (freeIpa ? this.#freeIpaGroups(freeIpa) : this.#posixGroups());
    } catch (error) {
      if (!(error instanceof LdapRefusal)) throw error;
      this.log.warn(`Cannot read the LDAP groups of '${this.username}'. ${error.message}`);
      return [];
    }
  }

  #accountFilter(objectClass: string): string {
    return `(&(${this.opts.get('auth.ldap.accountattributename')}=${inFilter(this.username)})(objectClass=${objectClass}))`;
  }

  async #activeDirectoryGroups(): Promise<string[]> {
    const base = this.opts.get('auth.ldap.basedn');
    const [user, other] = await this.connection.search(
      base,
      this.#accountFilter(this.opts.get('auth.ldap.persontype')),
      DN_ONLY,
    );
    if (!user || other)
      throw new LdapRefusal('auth.ldap.accountattributename does not find just one person of that name.');
    const filter = `(&(member=${inFilter(user.dn)})(objectClass=${this.opts.get('auth.ldap.groupclass')}))`;
    return (await this.connection.search(base, filter, ['cn'])).flatMap((group) => group.values('cn').slice(0, 1));
  }

  async #freeIpaGroups({ base, filter }: NonNullable<LdapSettings['freeIpa']>): Promise<string[]> {
    const attributes = [this.opts.get('auth.ldap.accountattributename'), this.opts.get('auth.ldap.groupattribute')];
    const groups = await this.connection.search(base, filter.join(inFilter(this.username)), attributes);
    return groups
      .filter((group) => attributes.flatMap(group.values).map(firstValue).includes(this.username))
      .map((group) => firstValue(group.dn));
  }

  /** The search finds either groups that list the user, or the user's own entry, which lists their groups. */
  async #posixGroups(): Promise<string[]> {
    const [member, memberOf] = [
      this.opts.get('auth.ldap.accountattributename'),
      this.opts.get('auth.ldap.groupattribute'),
    ];
    const unit = this.opts.get('auth.ldap.groupou');
    const base = `${unit ? `ou=${unit},` : ''}${this.opts.get('auth.ldap.basedn')}`;
    const filter = this.#accountFilter(this.opts.get('auth.ldap.groupclass'));
    return (await this.connection.search(base, filter, [member, 'cn', memberOf])).flatMap((entry) => [
      ...(entry.values(member).includes(this.username) ? entry.values('cn').slice(0, 1) : []),
      ...(firstValue(entry.dn) === this.username ? entry.values(memberOf).map(firstValue) : []),
    ]);
  }
}

/** Returns the user's groups, or undefined if the password is wrong. */
export function checkLdap(
  opts: Opts,
  settings: LdapSettings,
  log: Logger,
  username: string,
  password: string,
): Promise<string[] | undefined> {
  return withLdap(settings.servers, (connection) =>
    new LdapLogin(opts, settings, connection, username, log).check(password),
  );
}
