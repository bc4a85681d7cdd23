import { join } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { loginOf, option, type ToolOptions, tryTool, type UserLogin } from '../../system/command/tool.js';
import { clientSetting, MissingContainer, Unreachable } from '../../system/databases/objects.js';
import { findUser } from '../../system/passwd.js';
import { which } from '../../system/which.js';
import { Dict } from '../../value/value.js';

const user = p.str('The role to connect as; by default `postgres.user`').optional();
const host = p.str("The server, or its socket's folder; by default `postgres.host`").optional();
const port = p.str('Its port; by default `postgres.port`').optional();
const maintenance_db = p.str('The database to connect to; by default `postgres.maintenance_db`').optional();
const password = p.str('The password to connect with; by default `postgres.pass`').optional();
export const runas = p.str('The system user who runs the client; `postgres` for a local server').optional();

/** Most functions take these first, then their own parameters, and `runas` last. */
export const serverParams = { user, host, port, maintenance_db, password };
export const connectionParams = { ...serverParams, runas };
/** These are for functions that name the database in another parameter. */
export const loginParams = { user, host, port, password, runas };
/** States have other names for the same things. */
export const stateLoginParams = { user: runas, db_user: user, db_password: password, db_host: host, db_port: port };
export const stateParams = { ...stateLoginParams, maintenance_db };

export type Row = Readonly<Record<string, string>>;

const CONNECT_TIMEOUT_S = 30;
const PSQL_CANNOT_CONNECT = 2;

/** PostgreSQL would cut a longer name short, and a state would then never find it. */
export function objectName(doc: string): Param<string> {
  return new Param(doc, 'text', (value) => {
    const name = p.str(doc).coerce(value);
    if (name === '' || Buffer.byteLength(name) > 63) throw new ArgumentError('must be 1 to 63 bytes long');
    return name;
  });
}

export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** The `E` form reads the same whatever `standard_conforming_strings` is. */
export function literal(text: string): string {
  if (text.includes('\0')) throw new CommandError('PostgreSQL cannot take text that holds a NUL character');
  return `E'${text.replace(/['\\]/g, '$&$&')}'`;
}

/** A keyword and its quoted value, or nothing if there is no value. */
export function clause(keyword: string, value: string | null, quote: (text: string) => string): string {
  return value ? ` ${keyword} ${quote(value)}` : '';
}

export function rowDict(row: Row): Dict {
  return new Dict(Object.entries(row));
}

/** Rows by their column `key`, which is left out of them unless `keepsKey`. */
export function rowsBy(key: string, rows: readonly Row[], keepsKey = false): Dict {
  const fields = (row: Row): Dict => new Dict(Object.entries(row).filter(([name]) => keepsKey || name !== key));
  return new Dict(rows.map((row) => [row[key] ?? '', fields(row)]));
}

function logins(): Map<string, UserLogin | undefined> {
  return new Map();
}

/** Finds one of PostgreSQL's programs, and says how to run it as this system user. */
export async function programAs(
  ctx: Context,
  name: string,
  account: string | undefined,
): Promise<{ readonly program: string } & ToolOptions> {
  const folder = await clientSetting(ctx, 'postgres.bins_dir');
  const program = (folder && which(join(folder, name))) || which(name);
  if (!program) throw new Unreachable(`${name} was not found. Install it, or set postgres.bins_dir to its folder`);
  const known = ctx.memo.of(logins);
  if (account && !known.has(account)) {
    if (!(await findUser(account))) throw new Unreachable(`User '${account}' is not available`);
    const login = await loginOf(ctx, account);
    // Debian puts postgres in ssl-cert for the server's sake, and further groups cost a start of Node for each command.
    known.set(
      account,
      login && account === 'postgres' ? { ...login, identity: { ...login.identity, groups: [] } } : login,
    );
  }
  const timeoutMs = Number(await clientSetting(ctx, 'postgres.timeout')) * 1000 || undefined;
  return { program, login: account ? known.get(account) : undefined, timeoutMs };
}

function parseCsv(text: string): string[][] {
  const lines: string[][] = [];
  let cells: string[] = [];
  for (const [, quoted, bare = '', end] of text.matchAll(/(?:"([^"]*(?:""[^"]*)*)"|([^,\n]*))([,\n])/gy)) {
    cells.push(quoted?.replaceAll('""', '"') ?? bare);
    if (end === ',') continue;
    lines.push(cells);
    cells = [];
  }
  return lines;
}

function copyOf(query: string): string {
  return `COPY (${query.trim().replace(/;+$/, '')}\n) TO STDOUT WITH CSV HEADER`;
}

function rowsIn(csv: string): Row[] {
  const [names = [], ...lines] = parseCsv(csv);
  return lines.map((cells) => Object.fromEntries(names.map((name, at) => [name, cells[at] ?? ''])));
}

/** One database of a server, reached through `psql`. */
export class Psql {
  constructor(
    private readonly ctx: Context,
    private readonly given: Partial<Args<typeof connectionParams>>,
    private readonly holdsObjects = true,
  ) {}

  static forState(ctx: Context, a: Args<typeof stateLoginParams> & { readonly maintenance_db?: string | null }): Psql {
    const { user: runas, db_user: user, db_password: password, db_host: host, db_port: port, maintenance_db } = a;
    return new Psql(ctx, { runas, user, password, host, port, maintenance_db });
  }

  in(database: string): Psql {
    return new Psql(this.ctx, { ...this.given, maintenance_db: database });
  }

  /** Roles, databases and tablespaces belong to the whole server, so a missing database does not show that they are gone. */
  get serverWide(): Psql {
    return new Psql(this.ctx, this.given, false);
  }

  /**
   * Runs each text as one transaction, stops at the first that fails, and gives what they printed. Only the catalog is
   * searched for names, or a user of the database could have their own function or operator run with our rights.
   */
  run(...texts: readonly string[]): Promise<string> {
    return this.runOnUsersPath('SET search_path TO pg_catalog, pg_temp', ...texts);
  }

  /** As `run`, with the `search_path` that the role and database have. */
  async runOnUsersPath(...texts: readonly string[]): Promise<string> {
    const { ctx, given } = this;
    const setting = async (name: keyof typeof serverParams, key: string = name): Promise<string | undefined> =>
      given[name] || clientSetting(ctx, `postgres.${key}`);
    const [host, password] = [await setting('host'), await setting('password', 'pass')];
    const account = given.runas || (!host || host.startsWith('/') ? 'postgres' : ctx.runas);
    const { program, ...options } = await programAs(ctx, 'psql', account);
    const words = [
      // A terse error does not quote the statement, which may hold a password.
      ...[program, '--no-psqlrc', '--no-password', '--quiet', '--set=ON_ERROR_STOP=1', '--set=VERBOSITY=terse'],
      ...option('--username', await setting('user')),
      ...option('--host', host),
      ...option('--port', await setting('port')),
    ];
    const env = {
      // `--dbname` would take a name that holds `=` for a connection string.
      PGDATABASE: (await setting('maintenance_db')) ?? 'postgres',
      PGCLIENTENCODING: 'UTF8',
      PGDATESTYLE: 'ISO, MDY',
      PGCONNECT_TIMEOUT: String(CONNECT_TIMEOUT_S),
      ...(password && { PGPASSWORD: password }),
    };
    // `\gexec` hands the text to the server as it is, so psql finds no commands or variables of its own in it.
    const stdin = texts.map((text) => `SELECT ${literal(text)} \\gexec\n`).join('');
    const result = await tryTool(ctx, words, { ...options, env, stdin });
    if (result.retcode === 0) return result.bytes.toString();
    const reason = result.stderr.replace(/^psql: error: /, '') || `psql failed with exit status ${result.retcode}`;
    if (result.retcode !== PSQL_CANNOT_CONNECT) throw new CommandError(reason);
    const isMissing = this.holdsObjects && /database ".*" does not exist/.test(reason);
    throw isMissing ? new MissingContainer(reason) : new Unreachable(reason);
  }

  /** The rows of a query, as text. NULL is empty, and a boolean is `t` or `f`. */
  async rows(query: string): Promise<Row[]> {
    return rowsIn(await this.run(copyOf(query)));
  }

  /** As `rows`, for a query that the user wrote. */
  async usersRows(query: string, write: boolean): Promise<Row[]> {
    return rowsIn(await this.runOnUsersPath(write ? `BEGIN READ WRITE; ${copyOf(query)}; COMMIT` : copyOf(query)));
  }

  /** The row of a listing whose column `key` is `name`. */
  async find(listing: string, key: string, name: string): Promise<Row | undefined> {
    return (await this.rows(`SELECT * FROM (${listing}) listed WHERE ${identifier(key)} = ${literal(name)}`))[0];
  }

  async value(expression: string): Promise<string> {
    return (await this.rows(`SELECT ${expression} AS value`))[0]?.value ?? '';
  }
}
