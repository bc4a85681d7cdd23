import { readFileSync } from 'node:fs';
import { errorCode } from '../core/errors.js';
import { runProgram } from '../core/process.js';
import { which } from './which.js';

export interface User {
  readonly name: string;
  readonly passwd: string;
  readonly uid: number;
  readonly gid: number;
  readonly gecos: string;
  readonly home: string;
  readonly shell: string;
}

export interface Group {
  readonly name: string;
  readonly passwd: string;
  readonly gid: number;
  readonly members: readonly string[];
}

type Database = 'passwd' | 'group';
type Row = readonly string[];

/** A directory server that does not answer must not hold a job for ever. */
const DIRECTORY_TIMEOUT_MS = 30_000;

// Nothing here is cached, because an earlier state in the same run may have added the account.

/** Text is a name, and a number is a uid. */
export async function findUser(key: string | number): Promise<User | undefined> {
  const row = await findRow('passwd', key);
  return row && toUser(row);
}

/** Text is a name, and a number is a gid. */
export async function findGroup(key: string | number): Promise<Group | undefined> {
  const row = await findRow('group', key);
  return row && toGroup(row);
}

export async function allUsers(): Promise<User[]> {
  return (await allRows('passwd')).map(toUser);
}

export async function allGroups(): Promise<Group[]> {
  return (await allRows('group')).map(toGroup);
}

/** The gid of every group that the user belongs to, the primary one first. */
export async function groupIdsOf(user: User): Promise<number[]> {
  const local = localRows('group', user.name)
    .map(toGroup)
    .filter((group) => group.members.includes(user.name));
  const everywhere = (await getent('initgroups', user.name)).slice(user.name.length).match(/\d+/g) ?? [];
  return [...new Set([user.gid, ...local.map((group) => group.gid), ...everywhere.map(Number)])];
}

/** The name of a uid or gid in /etc alone, for callers that must start no program. */
export async function localName(database: Database, id: number): Promise<string | undefined> {
  return localRows(database, `:${id}:`).find((row) => matches(row, id))?.[0];
}

async function findRow(database: Database, key: string | number): Promise<Row | undefined> {
  const local = localRows(database, `${key}:`).find((row) => matches(row, key));
  if (local || key === '' || String(key).includes('\0')) return local;
  // A directory may spell the name differently, but getent also reads a name of digits as an ID.
  const [remote] = parseRows(database, await getent(database, String(key)));
  return remote && (matches(remote, key) || /\D/.test(String(key))) ? remote : undefined;
}

function matches(row: Row, key: string | number): boolean {
  return typeof key === 'number' ? row[2] === String(key) : row[0] === key;
}

async function allRows(database: Database): Promise<Row[]> {
  const rows = parseRows(database, await getent(database));
  return rows.length > 0 ? rows : localRows(database);
}

/**
 * Every file state with an owner comes here. So the read is synchronous, as the thread pool would cost far more, and
 * only the lines that hold `text` are parsed.
 */
function localRows(database: Database, text = ''): Row[] {
  try {
    const content = readFileSync(`/etc/${database}`, 'utf8');
    return parseRows(database, text === '' ? content : linesWith(text, content));
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return [];
    throw error;
  }
}

function linesWith(text: string, content: string): string {
  let lines = '';
  for (let at = content.indexOf(text); at !== -1; ) {
    const end = content.indexOf('\n', at) + 1 || content.length;
    lines += content.slice(content.lastIndexOf('\n', at - 1) + 1, end);
    at = content.indexOf(text, end);
  }
  return lines;
}

async function getent(database: Database | 'initgroups', ...keys: string[]): Promise<string> {
  const program = which('getent');
  if (program === undefined) return '';
  // musl's getent knows no `--`, so a key that looks like an option is not passed at all.
  if (keys.some((key) => key.startsWith('-'))) return '';
  const { retcode, stdout } = await runProgram([program, database, ...keys], { timeoutMs: DIRECTORY_TIMEOUT_MS });
  return retcode === 0 ? stdout.toString('utf8') : '';
}

/** As in the C library, a line whose uid or gid is not a 32-bit number is no account. */
export function parseRows(database: Database, text: string): Row[] {
  const isId = (field = ''): boolean => /^\d+$/.test(field) && Number(field) < 2 ** 32;
  return text
    .split('\n')
    .filter((line) => /^[^#+\-:][^:]*:[^:]*:\d+:/.test(line))
    .map((line) => line.split(':'))
    .filter(([, , id, gid]) => isId(id) && (database === 'group' || isId(gid)));
}

function toUser([name = '', passwd = '', uid, gid, gecos = '', home = '', shell = '']: Row): User {
  return { name, passwd, uid: Number(uid), gid: Number(gid), gecos, home, shell };
}

function toGroup([name = '', passwd = '', gid, members = '']: Row): Group {
  return { name, passwd, gid: Number(gid), members: members.split(',').filter(Boolean) };
}
