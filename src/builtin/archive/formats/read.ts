import { CommandError, isExplained, messageOf } from '../../../core/errors.js';
import { Param, p } from '../../../plugin/params.js';
import { compareText } from '../../../value/compare.js';
import { truthy, type Value } from '../../../value/value.js';
import type { Archive, Member, Visitor } from './member.js';

/** The libraries that read archives say what is wrong, but not with what. */
async function namingArchive<T>(archive: Archive, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    if (isExplained(error)) throw error;
    const reason = messageOf(error).replace(/^TAR_\w+: /, '');
    throw new CommandError(`Unable to read ${archive.shown} as a ${archive.format} archive: ${reason}`, {
      cause: error,
    });
  }
}

export function readArchive(archive: Archive, visit: Visitor, signal: AbortSignal): Promise<void> {
  return namingArchive(archive, async () => {
    if (archive.format === 'zip') await (await import('./read-zip.js')).readZip(archive, visit, signal);
    else await (await import('./read-tar.js')).readTar(archive.path, visit, signal);
  });
}

export function isEncrypted(zip: Archive): Promise<boolean> {
  return namingArchive(zip, async () => (await import('./read-zip.js')).isEncryptedZip(zip.path));
}

export async function listMembers(archive: Archive, signal: AbortSignal): Promise<Member[]> {
  const members: Member[] = [];
  await readArchive(archive, (member) => void members.push(member), signal);
  return members;
}

/** A name without its first parts, or '' if nothing is left. */
export function stripped(name: string, count: number): string {
  return count === 0 ? name : name.replace(/^\/+/, '').split(/\/+/).slice(count).join('/');
}

/** The folders above `a/b/c` are `a/` and `a/b/`. */
export function foldersAbove(name: string): string[] {
  return Array.from(name.matchAll(/[^/]\/(?!$)/g), ({ index }) => name.slice(0, index + 2));
}

/** The names in an archive by kind, each list sorted. */
export type Contents = Readonly<Record<NameKind | `top_level_${NameKind}`, string[]>>;
type NameKind = 'dirs' | 'files' | 'links';

export function contentsOf(members: readonly Pick<Member, 'name' | 'kind'>[]): Contents {
  const named = (...kinds: Member['kind'][]): string[] =>
    sortedOnce(members.filter(({ name, kind }) => name !== '' && kinds.includes(kind)).map(({ name }) => name));
  const [dirs, files, links] = [named('folder'), named('file', 'hardlink'), named('symlink')];
  const atTop = (names: readonly string[]): string[] => names.filter((name) => !name.includes('/'));
  return {
    dirs,
    files,
    links,
    top_level_dirs: sortedOnce(members.flatMap(({ name }) => /^[^/]+\//.exec(name)?.[0] ?? [])),
    top_level_files: atTop(files),
    top_level_links: atTop(links),
  };
}

export function sortedOnce(names: readonly string[]): string[] {
  return [...new Set(names)].sort(compareText);
}

function toLimit(value: Value): number | undefined {
  if (value === true) return 100;
  return truthy(value) ? p.int('').coerce(value) : undefined;
}

export const trimParam: Param<number | undefined> = new Param(
  'List only this many files; True is 100',
  'boolean | integer',
  toLimit,
).default(false);

export function trimmed(names: string[], limit: number | undefined): string[] {
  if (limit === undefined || names.length <= limit) return names;
  return [...names.slice(0, limit), `List trimmed after ${limit} files.`];
}
