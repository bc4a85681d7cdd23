// Reads grants as a state writes them and as SHOW GRANTS prints them, into one form that can be compared.
import { ArgumentError } from '../../core/errors.js';
import { identifier } from './client.js';

export const ALL = 'ALL PRIVILEGES';
export const GRANT_OPTION = 'GRANT OPTION';

const NAME = '`(?:[^`]|``)*`|"(?:[^"]|"")*"';
const PRIVILEGE = `\\s*([a-z][\\w ]*?)\\s*(?:\\(((?:${NAME}|[\\p{L}\\w$\\s,])+)\\))?\\s*(?:,|$)`;
const SCOPE = `(?:(FUNCTION|PROCEDURE) +)?(${NAME}|[^.]+)\\.(${NAME}|[^.]+?)`;

/** MariaDB reports these privileges by other names than it is given. */
const ALIASES: ReadonlyMap<string, string> = new Map([
  ['ALL', ALL],
  ['BINLOG MONITOR', 'REPLICATION CLIENT'],
  ['REPLICATION REPLICA', 'REPLICATION SLAVE'],
  ['REPLICA MONITOR', 'SLAVE MONITOR'],
]);

/** Both parts are SQL. A privilege is on at most one column, as in ``SELECT (`id`)``. */
export interface Grant {
  readonly privileges: readonly string[];
  readonly scope: string;
}

function unquoted(name: string): string {
  return new RegExp(`^(?:${NAME})$`).test(name)
    ? name.slice(1, -1).replaceAll(name.charAt(0).repeat(2), name.charAt(0))
    : name;
}

function quotedPart(name: string): string {
  return name === '*' ? name : identifier(name);
}

export function parsePrivileges(text: string): string[] {
  const found = [...text.matchAll(new RegExp(PRIVILEGE, 'giuy'))];
  if (found.length === 0 || found.map(([whole]) => whole).join('') !== text)
    throw new ArgumentError(`Invalid grant : '${text}'`);
  return found.flatMap(([, words = '', columns]) => {
    const written = words.toUpperCase().replace(/ +/g, ' ');
    const name = ALIASES.get(written) ?? written;
    const names = columns?.match(new RegExp(`${NAME}|[^\\s,]+`, 'g'));
    return names?.map((column) => `${name} (${identifier(unquoted(column).toLowerCase())})`) ?? [name];
  });
}

/** Under `escape` the names are plain text, and `_` is no wildcard. Otherwise they are read as SQL. */
export function parseScope(text: string, escapes: boolean): string {
  const [, kind, database, table] = new RegExp(escapes ? '^()(.+)\\.(.+)$' : `^${SCOPE}$`, 'is').exec(text) ?? [];
  if (!database || !table)
    throw new ArgumentError(`The argument 'database' must be DATABASE.TABLE, where either may be *.`);
  if (escapes)
    return `${quotedPart(table === '*' ? database.replace(/(?<!\\)_/g, '\\_') : database)}.${quotedPart(table)}`;
  return `${kind ? `${kind.toUpperCase()} ` : ''}${quotedPart(unquoted(database))}.${quotedPart(unquoted(table))}`;
}

/** The result is undefined for a line that grants a role or a proxy. */
export function parseShownGrant(line: string): Grant | undefined {
  const shape = new RegExp(
    `^GRANT (?<list>(?:${NAME}|[^\`"@])+?) ON (?<scope>(?:FUNCTION |PROCEDURE )?(?:${NAME}|\\w+|\\*)\\.(?:${NAME}|\\w+|\\*)) TO (?!PUBLIC\\b)`,
  );
  const { list, scope } = shape.exec(line)?.groups ?? {};
  if (!list || !scope) return undefined;
  const option = / WITH GRANT OPTION\b/.test(line) ? [GRANT_OPTION] : [];
  return { privileges: [...parsePrivileges(list), ...option], scope: parseScope(scope, false) };
}

/** Whether holding `held` gives `wanted` too. */
export function covers(held: string, wanted: string): boolean {
  return held === wanted || wanted.startsWith(`${held} (`) || (held === ALL && wanted !== GRANT_OPTION);
}
