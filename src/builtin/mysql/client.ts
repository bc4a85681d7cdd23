import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { flag, safe, tryTool } from '../../system/command/tool.js';
import { clientSetting, Unreachable } from '../../system/databases/objects.js';
import { which } from '../../system/which.js';
import { Dict } from '../../value/value.js';

export const connectionParams = {
  connection_host: p.str('The server; by default `mysql.host`').optional(),
  connection_port: p.str('Its port; by default `mysql.port`').optional(),
  connection_unix_socket: p.str('Its socket; by default `mysql.unix_socket`').optional(),
  connection_user: p.str('The user to connect as; by default `mysql.user`').optional(),
  connection_pass: p.str('The password to connect with; by default `mysql.pass`').optional(),
  connection_db: p.str('The database to connect to; by default `mysql.db`').optional(),
  connection_default_file: safe.line('An option file to read instead of the `mysql.*` settings').optional(),
  connection_default_group: p.str('Another group of that file, whose name starts with `client`').optional(),
  connection_charset: p.oneOf('Text is always sent as UTF-8', ['utf8', 'utf8mb3', 'utf8mb4']).optional(),
  client_flags: safe
    .list(p.oneOf('Only `local_files` is off by default', ['local_files', 'multi_statements', 'multi_results']))
    .default(null),
};

export type Connection = Args<typeof connectionParams>;
export type Row = ReadonlyMap<string, string | null>;

/** What some SQL gave: the rows of each statement that reads, and the number of rows that the others changed. */
export interface Answer {
  readonly tables: readonly (readonly (readonly [string, string | null])[])[][];
  readonly affected: number;
}

/** The server refused the user or the password. */
export class AccessDenied extends Unreachable {}

const CONNECT_TIMEOUT_S = 30;
const ACCESS_DENIED = new Set(['1045', '1698']);
const ENTITIES: Readonly<Record<string, string>> = { '&lt;': '<', '&gt;': '>', '&amp;': '&', '&quot;': '"' };

export function identifier(name: string): string {
  return `\`${name.replaceAll('`', '``')}\``;
}

export function literal(text: string): string {
  return `'${text.replace(/['\\]/g, '$&$&')}'`;
}

export function account(user: string, host: string): string {
  return `${literal(user)}@${literal(host)}`;
}

/** The client prints only text. Columns that hold names stay text even where a name is all digits. */
export function typedRow(row: Row): Dict {
  const isName = /user$|host$|^db$|_db$|info|password|string|file|gtid|role/i;
  const isNumber = (column: string, text: string | null): boolean =>
    /^\d{1,15}$/.test(text ?? '') && !isName.test(column);
  return new Dict(Array.from(row, ([column, text]) => [column, isNumber(column, text) ? Number(text) : text]));
}

/** Reads the client's XML. It echoes each statement between lines of dashes, which are passed over. */
function parseAnswer(output: string): Answer {
  const plain = (text: string): string => text.replace(/&\w+;/g, (entity) => ENTITIES[entity] ?? entity);
  const fields = (row: string): (readonly [string, string | null])[] =>
    Array.from(row.matchAll(/<field name="([^"]*)"(?:>([^<]*)<| xsi:nil)/g), ([, name = '', text]) => [
      plain(name),
      text === undefined ? null : plain(text),
    ]);
  const parts = [...output.matchAll(/^-{14}\n.*?\n-{14}\n\n|^<resultset (.*?)<\/resultset>|^Query OK, (\d+)/gms)];
  return {
    tables: parts.flatMap(([, table]) => (table === undefined ? [] : [table.split('<row>').slice(1).map(fields)])),
    affected: parts.reduce((sum, [, , count = 0]) => sum + Number(count), 0),
  };
}

function failureOf(stderr: string, retcode: number): CommandError {
  // MariaDB's client prints the statement first, and it may hold a password.
  const [, code, message] = /^(?:.*\n)?ERROR (?:(\d+) \(\w+\) ?)?(?:at line \d+)?: (.*)/s.exec(stderr) ?? [];
  if (code === undefined) return new CommandError(message ?? (stderr || `mysql failed with exit status ${retcode}`));
  const reason = `MySQL Error ${code}: ${message}`;
  if (ACCESS_DENIED.has(code)) return new AccessDenied(reason);
  return /^200[2-5]$|^1049$/.test(code) ? new Unreachable(reason) : new CommandError(reason);
}

/** A MySQL or MariaDB server, reached through its command-line client. */
export class Mysql {
  constructor(
    private readonly ctx: Context,
    private readonly given: Connection,
  ) {}

  with(changes: Partial<Connection>): Mysql {
    return new Mysql(this.ctx, { ...this.given, ...changes });
  }

  /** The `mysql.*` settings do not count where the caller names an option file. */
  async #setting(
    name: 'host' | 'port' | 'unix_socket' | 'user' | 'pass' | 'db' | 'default_file' | 'default_group',
  ): Promise<string | undefined> {
    const given = this.given[`connection_${name}`];
    if (given !== null || this.given.connection_default_file) return given || undefined;
    return clientSetting(this.ctx, `mysql.${name}`);
  }

  async #optionFile(): Promise<string> {
    const [included, port, socket] = await Promise.all([
      this.#setting('default_file'),
      this.#setting('port'),
      this.#setting('unix_socket'),
    ]);
    if (included && !existsSync(included)) throw new Unreachable(`The option file ${included} does not exist`);
    const options = {
      host: await this.#setting('host'),
      port,
      socket,
      // For localhost the client would use the usual socket, which belongs to the server on the usual port.
      protocol: port && port !== '3306' && !socket ? 'tcp' : undefined,
      user: await this.#setting('user'),
      password: await this.#setting('pass'),
      database: await this.#setting('db'),
    };
    const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
    const lines = Object.entries(options).flatMap(([key, value]) => (value ? [`${key}=${quoted(value)}`] : []));
    return [...(included ? [`!include ${included}`] : []), '[mysql]', ...lines, ''].join('\n');
  }

  async #send(stdin: string | Uint8Array, options: readonly string[]): Promise<Answer> {
    const program = which('mariadb') ?? which('mysql');
    if (!program) throw new Unreachable('Neither mariadb nor mysql was found. Install one of these clients');
    const group = (await this.#setting('default_group')) ?? 'client';
    if (!group.startsWith('client'))
      throw new ArgumentError("The argument 'connection_default_group' must start with client.");
    const result = await withTemporaryFolder('mysql', async (folder) => {
      const file = join(folder, 'client.cnf');
      await writeFile(file, await this.#optionFile(), { mode: 0o600 });
      const words = [
        ...[program, `--defaults-file=${file}`, ...flag(`--defaults-group-suffix=${group.slice(6)}`, group.slice(6))],
        // Binary mode turns off the client's own commands, such as the one that starts a shell.
        ...['--batch', '--binary-mode', '--xml', '-vv', '--skip-force', '--default-character-set=utf8mb4'],
        `--connect-timeout=${CONNECT_TIMEOUT_S}`,
        `--local-infile=${Number(this.given.client_flags.includes('local_files'))}`,
        ...options,
      ];
      return tryTool(this.ctx, words, { stdin });
    });
    if (result.retcode !== 0) throw failureOf(result.stderr, result.retcode);
    return parseAnswer(result.bytes.toString());
  }

  /** A user's script, which the client divides into statements. */
  script(text: Uint8Array): Promise<Answer> {
    return this.#send(text, ['--binary-as-hex']);
  }

  /** A user's query. It reaches the server whole, so a procedure's body may hold semicolons. */
  query(text: string): Promise<Answer> {
    return this.#send(text, ['--binary-as-hex', `--delimiter=${randomBytes(7).toString('hex')}`]);
  }

  /** Runs statements that were built with `literal`, and gives the rows of the last one that reads. */
  async run(...statements: readonly string[]): Promise<Row[]> {
    const escapes = "SET sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', '')";
    const { tables } = await this.#send([escapes, ...statements].join(';\n'), []);
    return (tables.at(-1) ?? []).map((fields) => new Map(fields));
  }

  /** The first value of each row. */
  async column(query: string): Promise<string[]> {
    return (await this.run(query)).map((row) => [...row.values()][0] ?? '');
  }

  async version(): Promise<string> {
    return (await this.column('SELECT VERSION()')).join();
  }

  async isMariaDb(): Promise<boolean> {
    return (await this.version()).includes('MariaDB');
  }

  /** The result is empty for a plugin that is not installed. */
  async pluginStatus(name: string): Promise<string> {
    return (
      await this.column(`SELECT PLUGIN_STATUS FROM information_schema.PLUGINS WHERE PLUGIN_NAME = ${literal(name)}`)
    ).join();
  }
}
