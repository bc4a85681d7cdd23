import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { str } from '../../value/repr.js';
import { type Dict, numberOf, type Value } from '../../value/value.js';
import { groupId, groupName } from '../files/permissions.js';
import { findGroup, findUser, type Group, groupIdsOf, type User } from '../passwd.js';
import { OwnModule } from '../provider.js';
import { describeGroup } from './groups.js';
import { GROUP_PROVIDERS, SHADOW_PROVIDERS, USER_PROVIDERS } from './registry.js';
import { findShadow, type Shadow } from './shadow.js';
import { DETAILS, userInfo } from './users.js';

interface Membership {
  readonly name: string;
  readonly gid: number | undefined;
}

/** The accounts as a state reads them: through a tree's own `info` functions if it has them, or else from the system. */
export class Accounts {
  private constructor(
    readonly ctx: Context,
    readonly users: OwnModule,
    readonly groups: OwnModule,
    private readonly shadows: OwnModule,
  ) {}

  static async of(ctx: Context): Promise<Accounts> {
    const [users, groups] = [await OwnModule.of(USER_PROVIDERS, ctx), await OwnModule.of(GROUP_PROVIDERS, ctx)];
    return new Accounts(ctx, users, groups, await OwnModule.of(SHADOW_PROVIDERS, ctx));
  }

  /** What `user.info` gives. */
  async userInfo(name: string): Promise<Dict> {
    return this.users.has('info') ? mappingOf(await this.users.ask('info', [name])) : userInfo(name);
  }

  async user(name: string): Promise<User | undefined> {
    if (!this.users.has('info')) return findUser(name);
    const info = await this.userInfo(name);
    if (info.size === 0) return undefined;
    const [passwd = '', home = '', shell = '', ...details] = texts(info, 'passwd', 'home', 'shell', ...DETAILS);
    return { name, passwd, home, shell, uid: number(info, 'uid'), gid: number(info, 'gid'), gecos: details.join() };
  }

  async existingUser(name: string): Promise<User> {
    const user = await this.user(name);
    if (!user) throw new CommandError(`User '${name}' does not exist`);
    return user;
  }

  /** Every group that the user belongs to. */
  async groupsOf(user: User): Promise<Membership[]> {
    if (!this.users.has('info')) {
      return Promise.all((await groupIdsOf(user)).map(async (gid) => ({ gid, name: String(await groupName(gid)) })));
    }
    const memberships: Membership[] = [];
    for (const name of names((await this.userInfo(user.name)).get('groups'))) {
      memberships.push({ name, gid: await this.groupId(name) });
    }
    return memberships;
  }

  /** What `group.info` gives. */
  async groupInfo(name: string): Promise<Dict> {
    if (!this.groups.has('info')) return describeGroup(await findGroup(name));
    return mappingOf(await this.groups.ask('info', [name]));
  }

  async group(name: string): Promise<Group | undefined> {
    return this.groups.has('info') ? groupOf(await this.groupInfo(name)) : findGroup(name);
  }

  async groupWithId(gid: number): Promise<Group | undefined> {
    if (!this.groups.has('getent')) return findGroup(gid);
    const all = p.list('').coerce(await this.groups.ask('getent'));
    return all.map((info) => groupOf(mappingOf(info))).find((group) => group?.gid === gid);
  }

  async groupId(group: string | number): Promise<number | undefined> {
    const own = typeof group === 'string' && this.groups.has('info') ? await this.group(group) : undefined;
    return own?.gid ?? groupId(group);
  }

  async shadow(name: string): Promise<Shadow | undefined> {
    if (!this.shadows.has('info')) return findShadow(name);
    const info = mappingOf(await this.shadows.ask('info', [name]));
    const [passwd = ''] = texts(info, 'passwd');
    const age = (field: string): number => number(info, field);
    const limits = { min: age('min'), max: age('max'), warn: age('warn'), inact: age('inact'), expire: age('expire') };
    return { name, passwd, lstchg: age('lstchg'), ...limits };
  }
}

function groupOf(info: Dict): Group | undefined {
  const [name = '', passwd = ''] = texts(info, 'name', 'passwd');
  return info.size > 0 ? { name, passwd, gid: number(info, 'gid'), members: names(info.get('members')) } : undefined;
}

function texts(info: Dict, ...keys: readonly string[]): string[] {
  return keys.map((key) => str(info.get(key) ?? ''));
}

/** A number that is missing is -1, as an age is in /etc/shadow. */
function number(info: Dict, key: string): number {
  return Number(numberOf(info.get(key) ?? null) ?? -1);
}

function names(listed: Value = null): string[] {
  return p.strings('').coerce(listed);
}
