import { ArgumentError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { defineState, type StateTable, settled } from '../../plugin/state.js';
import { switchParam } from '../../plugin/switch-param.js';
import { changeIf, existence, planChange, planObject } from '../../system/databases/objects.js';
import { str } from '../../value/repr.js';
import { dict, truthy } from '../../value/value.js';
import { account, connectionParams, literal, Mysql, type Row } from './client.js';
import { ALL, covers, GRANT_OPTION, type Grant, parsePrivileges, parseScope, parseShownGrant } from './grant-text.js';
import { findUser, host } from './users.js';

/** The column of `mysql.user` for each requirement that has a value. */
const TLS_COLUMNS: ReadonlyMap<string, string> = new Map([
  ['CIPHER', 'ssl_cipher'],
  ['ISSUER', 'x509_issuer'],
  ['SUBJECT', 'x509_subject'],
]);

const user = p.str('The user');
const grantParams = {
  grant: p.str('The privileges, with commas, or `ALL`'),
  database: p.str('`DATABASE.TABLE`, where either may be `*`'),
  user,
  host,
  grant_option: switchParam('Whether the user may pass them on').default(false),
  escape: p.bool('Take the names as plain text, and not as SQL').default(true),
};
const ssl_option = new Param(
  'What the user needs to connect: mappings of SSL, X509, CIPHER, ISSUER or SUBJECT',
  'list',
  (value) => {
    const entries = p
      .list('')
      .coerce(truthy(value) ? value : null)
      .flatMap((item) => [...p.dict('').coerce(item)]);
    const options = new Map(
      entries.filter(([, given]) => truthy(given)).map(([key, given]) => [str(key).trim().toUpperCase(), str(given)]),
    );
    const unknown = [...options.keys()].find((key) => !TLS_COLUMNS.has(key) && key !== 'SSL' && key !== 'X509');
    if (unknown) throw new ArgumentError(`must not have ${unknown}, which is no SSL option`);
    return options;
  },
).default(false);

type Request = Args<typeof grantParams> & { readonly ssl_option?: ReadonlyMap<string, string> };

/** A user's account, and its grants on one scope. */
interface Holding {
  readonly row: Row;
  readonly grants: readonly Grant[];
  readonly hasAll: boolean;
}

function wantedBy(a: Request): Grant {
  const option = a.grant_option ? [GRANT_OPTION] : [];
  return { privileges: [...parsePrivileges(a.grant), ...option], scope: parseScope(a.database, a.escape) };
}

function shownGrants(mysql: Mysql, a: { readonly user: string; readonly host: string }): Promise<string[]> {
  return mysql.column(`SHOW GRANTS FOR ${account(a.user, a.host)}`);
}

/** MySQL 8 shows ALL on the whole server as a list of every privilege. */
async function listsEveryPrivilege(mysql: Mysql, held: readonly string[]): Promise<boolean> {
  const every = (await mysql.column('SHOW PRIVILEGES')).map((name) => name.toUpperCase());
  return every.every((name) => held.includes(name) || ['USAGE', 'PROXY', GRANT_OPTION].includes(name));
}

/** The result is undefined if there is no such user. A grant counts whether or not its `_` is escaped. */
async function inspect(mysql: Mysql, a: Request): Promise<Holding | undefined> {
  const { privileges, scope } = wantedBy(a);
  const row = await findUser(mysql, a);
  if (!row) return undefined;
  const plain = (text: string): string => text.replaceAll('\\_', '_');
  const all = (await shownGrants(mysql, a)).flatMap((line) => parseShownGrant(line) ?? []);
  const grants = all.filter((grant) => plain(grant.scope) === plain(scope));
  const held = grants.flatMap((grant) => grant.privileges);
  if (scope === '*.*' && privileges.includes(ALL) && (await listsEveryPrivilege(mysql, held))) held.push(ALL);
  return {
    row,
    grants,
    hasAll: privileges.every((wanted) => wanted === 'USAGE' || held.some((each) => covers(each, wanted))),
  };
}

/** The REQUIRE clause, and whether the account has it. A named certificate or cipher implies SSL, as X509 does. */
function tlsRequirement({ ssl_option: options }: Request, row?: Row): { clause: string; holds: boolean } | undefined {
  if (!options?.size) return undefined;
  const named = [...options].filter(([key]) => TLS_COLUMNS.has(key));
  if (named.length > 0) {
    const holds = named.every(([key, value]) => row?.get(TLS_COLUMNS.get(key) ?? '') === value);
    return { clause: named.map(([key, value]) => `${key} ${literal(value)}`).join(' AND '), holds };
  }
  const [clause, type] = options.has('X509') ? ['X509', 'X509'] : ['SSL', 'ANY'];
  return { clause, holds: row?.get('ssl_type') === type };
}

/** The statements that revoke what `choose` picks of each grant that is held. */
function revocations(
  a: Request,
  holding: Holding | undefined,
  choose: (held: readonly string[]) => readonly string[],
): string[] {
  return (holding?.grants ?? []).flatMap(({ privileges, scope }) => {
    const chosen = choose(privileges.filter((each) => each !== 'USAGE'));
    // ALL may not share a statement with anything else.
    const lists = [chosen.filter((each) => each !== GRANT_OPTION), chosen.filter((each) => each === GRANT_OPTION)];
    return lists.flatMap((list) =>
      list.length > 0 ? [`REVOKE ${list.join(', ')} ON ${scope} FROM ${account(a.user, a.host)}`] : [],
    );
  });
}

function revocationsAsked(a: Request, holding: Holding | undefined): string[] {
  const { privileges } = wantedBy(a);
  return revocations(a, holding, (held) => [
    ...held.filter((each) => privileges.some((unwanted) => covers(unwanted, each))),
    ...(held.includes(ALL) && !privileges.includes(ALL)
      ? privileges.filter((each) => ![GRANT_OPTION, 'USAGE'].includes(each))
      : []),
  ]);
}

function additions(a: Request): string[] {
  const [{ privileges, scope }, who, tls] = [wantedBy(a), account(a.user, a.host), tlsRequirement(a)];
  const list = privileges.filter((each) => each !== GRANT_OPTION).join(', ') || 'USAGE';
  return [
    ...(tls ? [`ALTER USER ${who} REQUIRE ${tls.clause}`] : []),
    `GRANT ${list} ON ${scope} TO ${who}${privileges.includes(GRANT_OPTION) ? ' WITH GRANT OPTION' : ''}`,
  ];
}

export const grantFunctions: FunctionTable = {
  user_grants: defineFunction({
    summary: "List a user's grants, or give False if there is no such user.",
    params: { user, host, ...connectionParams },
    run: async (a, ctx) => {
      const mysql = new Mysql(ctx, a);
      if (!(await findUser(mysql, a))) return false;
      return (await shownGrants(mysql, a)).map((line) =>
        line.replace(/ IDENTIFIED (?:BY|VIA) .*?(?= WITH GRANT OPTION|$)/, ''),
      );
    },
  }),
  grant_exists: defineFunction({
    summary: 'Say whether a user has these privileges.',
    params: { ...grantParams, ...connectionParams },
    run: (a, ctx) =>
      existence(
        ctx,
        inspect(new Mysql(ctx, a), a).then((holding) => holding?.hasAll),
      ),
  }),
  grant_add: defineFunction({
    summary: 'Grant privileges to a user.',
    params: { ...grantParams, ssl_option, ...connectionParams },
    run: (a, ctx) => new Mysql(ctx, a).run(...additions(a)).then(() => true),
  }),
  grant_revoke: defineFunction({
    summary: 'Revoke privileges from a user.',
    params: { ...grantParams, ...connectionParams },
    run: async (a, ctx) => {
      const mysql = new Mysql(ctx, a);
      const statements = revocationsAsked(a, await inspect(mysql, a));
      return changeIf(statements.length, () => mysql.run(...statements));
    },
  }),
};

const name = p.str('A name for the grant');

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a user has privileges on a database or table.',
    toleratesUnknown: true,
    params: {
      name,
      ...grantParams,
      revoke_first: p.bool("Revoke the user's other privileges there").default(false),
      ssl_option,
      ...connectionParams,
    },
    plan: (a, ctx, site) => {
      const [mysql, grant] = [new Mysql(ctx, a), `${a.grant} on ${a.database} to ${a.user}@${a.host}`];
      return planObject(site, inspect(mysql, a), (holding) => {
        const isExtra = (held: string): boolean => !wantedBy(a).privileges.some((wanted) => covers(wanted, held));
        const extra = a.revoke_first ? revocations(a, holding, (held) => held.filter(isExtra)) : [];
        if (holding?.hasAll && extra.length === 0 && tlsRequirement(a, holding.row)?.holds !== false) {
          return settled(`Grant ${grant} is already present`);
        }
        return planChange({
          would: `MySQL grant ${a.name} is set to be created`,
          did: `Grant ${grant} has been added`,
          failure: `Failed to execute: "GRANT ${a.grant} ON ${a.database} TO ${a.user}@${a.host}"`,
          changes: dict().set(a.name, 'Present'),
          make: () => mysql.run(...extra, ...additions(a)),
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a user has none of these privileges on a database or table.',
    toleratesUnknown: true,
    params: { name, ...grantParams, ...connectionParams },
    plan: (a, ctx, site) => {
      const [mysql, grant, who] = [new Mysql(ctx, a), `${a.grant} on ${a.database}`, `${a.user}@${a.host}`];
      return planObject(site, inspect(mysql, a), (holding) => {
        const statements = revocationsAsked(a, holding);
        if (statements.length === 0) return settled(`Grant ${grant} to ${who} is not present, so it cannot be revoked`);
        return planChange({
          would: `MySQL grant ${a.name} is set to be revoked`,
          did: `Grant ${grant} for ${who} has been revoked`,
          failure: `Unable to revoke grant ${grant} for ${who}`,
          changes: dict().set(a.name, 'Absent'),
          make: () => mysql.run(...statements),
        });
      });
    },
  }),
};
