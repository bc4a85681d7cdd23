import { rmSync, type Stats } from 'node:fs';
import { basename } from 'node:path';
import { expandGlob } from '../../../config/expand-glob.js';
import { ArgumentError } from '../../../core/errors.js';
import { type Args, p } from '../../../plugin/params.js';
import { hashOf } from '../../../system/files/content.js';
import { isDirectory, lstatOf, statOf, systemPath, walk } from '../../../system/files/inspect.js';
import { withoutEnding } from '../../../system/files/lines.js';
import { groupId, groupName, userId, userName } from '../../../system/files/permissions.js';
import { compileGlob } from '../../../value/glob.js';
import { compileRegex, RegexFlag } from '../../../value/regex.js';
import type { Value } from '../../../value/value.js';
import { anyLineMatches } from './search.js';

export const findParams = {
  name: p.str('A glob for the name').optional(),
  iname: p.str('The same, in any case').optional(),
  regex: p.str('A regular expression that the name starts with').optional(),
  iregex: p.str('The same, in any case').optional(),
  type: p.str('Letters for the kinds wanted: f, d, l, b, c, p, s, or a for all').optional(),
  owner: p.str('Owners, by name or number').optional(),
  user: p.str('Another name for owner').optional(),
  group: p.str('Groups, by name or number').optional(),
  size: p.str('A size such as 10k; +10k is at least that, and -10k at most').optional(),
  mtime: p.str('An age such as 1w3d or 5h: older than that, or with a leading minus, newer').optional(),
  grep: p.str('A regular expression for a line of the content').optional(),
  mindepth: p.int('The least depth; the path itself is at 0').default(0),
  maxdepth: p.int('The greatest depth').optional(),
  print: p.str('What to give: path, name, size, type, mode, mtime, user, group or md5').optional(),
  delete: p.str('Remove what is found, if it is of these kinds').optional(),
  test: p.bool('With delete, only list').default(false),
  exec: p.unsupported('Run the command on the result with cmd.run.'),
};

type FindArgs = Args<typeof findParams>;
type Criterion = (path: string, stats: Stats) => boolean;

/** Each kind of file, by the top bits of its mode. */
const KINDS: ReadonlyMap<number, { readonly letter: string; readonly name: string }> = new Map([
  [0o01, { letter: 'p', name: 'pipe' }],
  [0o02, { letter: 'c', name: 'char' }],
  [0o04, { letter: 'd', name: 'dir' }],
  [0o06, { letter: 'b', name: 'block' }],
  [0o10, { letter: 'f', name: 'file' }],
  [0o12, { letter: 'l', name: 'link' }],
  [0o14, { letter: 's', name: 'socket' }],
]);

const SECONDS_IN: Readonly<Record<string, number>> = { w: 604_800, d: 86_400, '': 86_400, h: 3600, m: 60, s: 1 };

/** The letter that `find` has for a kind of file. */
export function kindLetter(stats: Stats): string {
  return KINDS.get(stats.mode >> 12)?.letter ?? '?';
}

export function kindName(stats: Stats): string | undefined {
  return KINDS.get(stats.mode >> 12)?.name;
}

/** What matches every criterion at or below the paths that a glob matches. */
export async function findFiles(pattern: string, a: FindArgs): Promise<Value[]> {
  const criteria = [...nameCriteria(a), ...(await statCriteria(a))];
  if (a.delete !== null) criteria.push(kindCriterion(a.delete));
  if (a.grep !== null) criteria.push(contentCriterion(a.grep));
  const results: Value[] = [];
  for (const root of expandGlob(pattern)) {
    const below = isDirectory(root) ? walk(root, a.maxdepth ?? undefined) : [];
    for (const { path, depth } of [{ path: root, depth: 0 }, ...below]) {
      const stats = depth < a.mindepth ? undefined : (statOf(path) ?? lstatOf(path));
      if (!stats || !criteria.every((holds) => holds(path, stats))) continue;
      results.push(await show(path, stats, wordsOf(a.print ?? 'path')));
      if (a.delete !== null && !a.test) rmSync(systemPath(path), { recursive: true, force: true });
    }
  }
  return results;
}

function wordsOf(text: string): string[] {
  return text.split(/[\s,]+/).filter(Boolean);
}

function nameCriteria(a: FindArgs): Criterion[] {
  const tests: ((name: string) => unknown)[] = [];
  if (a.name !== null) tests.push(compileGlob(a.name));
  if (a.iname !== null) {
    const matches = compileGlob(a.iname.toLowerCase());
    tests.push((name) => matches(name.toLowerCase()));
  }
  for (const [pattern, flags] of [[a.regex, 0] as const, [a.iregex, RegexFlag.IGNORECASE] as const]) {
    const regex = pattern === null ? undefined : compileRegex(pattern, flags);
    if (regex) tests.push((name) => regex.match(name));
  }
  return tests.map((test) => (path) => Boolean(test(basename(path))));
}

async function statCriteria(a: FindArgs): Promise<Criterion[]> {
  const criteria: Criterion[] = [];
  const owner = a.owner ?? a.user;
  if (a.type !== null) criteria.push(kindCriterion(a.type));
  if (a.size !== null) criteria.push(sizeCriterion(a.size));
  if (a.mtime !== null) criteria.push(ageCriterion(a.mtime));
  if (owner !== null) {
    const uids = await idsOf(owner, userId, 'user');
    criteria.push((_, { uid }) => uids.includes(uid));
  }
  if (a.group !== null) {
    const gids = await idsOf(a.group, groupId, 'group');
    criteria.push((_, { gid }) => gids.includes(gid));
  }
  return criteria;
}

function idsOf(names: string, find: typeof userId, kind: string): Promise<number[]> {
  return Promise.all(
    wordsOf(names).map(async (name) => {
      const id = await find(name);
      if (id === undefined) throw new ArgumentError(`no such ${kind} "${name}"`);
      return id;
    }),
  );
}

function kindCriterion(letters: string): Criterion {
  const [unknown] = letters.match(/[^abcdflps,\s]/) ?? [];
  if (unknown) throw new ArgumentError(`invalid file type "${unknown}"`);
  return (path, stats) =>
    letters.includes('a') ||
    letters.includes(kindLetter(stats)) ||
    letters.includes(kindLetter(lstatOf(path) ?? stats));
}

function sizeCriterion(text: string): Criterion {
  const [, sign, amount, unit = ''] = /^([+-]?)(\d+(?:\.\d+)?)\s*([bkmgt]?)$/.exec(text.trim().toLowerCase()) ?? [];
  if (amount === undefined) throw new ArgumentError(`invalid size: "${text}"`);
  const scale = 1024 ** 'bkmgt'.indexOf(unit);
  const bytes = Math.floor(Number(amount) * scale);
  if (sign === '-') return (_, { size }) => size <= bytes;
  return (_, { size }) => size >= bytes && (sign === '+' || size < bytes + scale);
}

function ageCriterion(text: string): Criterion {
  if (!/^[+-]?(\d+(\.\d+)?[wdhms]\s*)*(\d+(\.\d+)?)?$/i.test(text) || !/\d/.test(text)) {
    throw new ArgumentError(`invalid time interval: '${text}'`);
  }
  let cutoff = Date.now();
  for (const [, amount, unit = ''] of text.toLowerCase().matchAll(/([\d.]+)([wdhms]?)/g)) {
    cutoff -= Number(amount) * (SECONDS_IN[unit] ?? 0) * 1000;
  }
  return (_, { mtimeMs }) => (text.startsWith('-') ? mtimeMs >= cutoff : mtimeMs <= cutoff);
}

function contentCriterion(pattern: string): Criterion {
  const regex = compileRegex(pattern);
  return (path, stats) => stats.isFile() && anyLineMatches(path, regex, withoutEnding);
}

async function show(path: string, stats: Stats, fields: readonly string[]): Promise<Value> {
  const readers: ReadonlyMap<string, () => Value | Promise<Value>> = new Map(
    Object.entries({
      path: () => path,
      name: () => basename(path),
      size: () => stats.size,
      type: () => kindLetter(stats),
      mode: () => stats.mode & 0o777,
      mtime: () => Math.floor(stats.mtimeMs / 1000),
      user: () => userName(stats.uid),
      group: () => groupName(stats.gid),
      md5: () => (stats.isFile() ? hashOf({ path }, 'md5') : ''),
    }),
  );
  const values: Value[] = [];
  for (const field of fields) {
    const read = readers.get(field);
    if (!read) throw new ArgumentError(`invalid print option "${field}"`);
    values.push(await read());
  }
  return values.length === 1 ? (values[0] ?? null) : values;
}
