import { join } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { impossible, type Plan, pending, type Report, settled, succeeded } from '../../plugin/state.js';
import { isDirectory, lstatOf, walk } from '../../system/files/inspect.js';
import { withoutTrailingSlashes } from '../../system/files/paths.js';
import { makeFolders, Permissions } from '../../system/files/permissions.js';
import { removeTree } from '../../system/files/trees.js';
import { Dict, dict } from '../../value/value.js';
import { chosenMembers, ExtractionRoot, extractArchive, type ListedArchive } from './formats/extract.js';
import type { Member, Sink } from './formats/member.js';
import { type Contents, contentsOf, foldersAbove, readArchive, trimmed } from './formats/read.js';
import type { ExtractedArgs } from './params.js';

const DISCARD: Sink = { write: (): void => {}, end: (): void => {} };

/** The `folder` has a slash at the end. */
interface Unpacking extends ListedArchive {
  readonly ownership: Permissions;
  /** Whether the archive differs from the one that was extracted last time. */
  readonly isUpdate: boolean;
}

/** What the state found on comparing the archive with the folder. */
interface Comparison extends Unpacking {
  readonly chosen: readonly Member[];
  readonly wrongType: readonly string[];
}

export function planUnpacking(a: ExtractedArgs, job: Unpacking): Plan {
  const { archive, folder } = job;
  const chosen = chosenMembers(job.members, job.options);
  const contents = contentsOf(chosen);
  if (chosen.length === 0) return impossible(`No files were extracted from ${archive.shown}`);
  if (a.enforce_toplevel && (contents.top_level_dirs.length > 1 || contents.top_level_files.length > 0)) {
    return impossible(
      `Archive does not have a single top-level directory. To allow this archive to be extracted, set 'enforce_toplevel' to False. To avoid a '${archive.format}-bomb' it may also be advisable to set a top-level directory by adding it to the 'name' value (for example, setting 'name' to ${folder}some_dir instead of ${folder}).`,
    );
  }
  const { missing, wrongType } = compareWithDisk(contents, new ExtractionRoot(folder));
  if (wrongType.length > 0 && !(a.force || a.clean || a.clean_parent)) {
    return impossible(
      `The below paths (relative to ${folder}) exist, but are the incorrect type (file instead of directory, symlink instead of file, etc.). To proceed with extraction, set 'force' to True. Note that this will remove these paths before extracting.\n\n${wrongType.map((name) => `- ${name}`).join('\n')}`,
    );
  }
  const isNeeded = missing || wrongType.length > 0 || a.overwrite;
  const found = { ...job, chosen, wrongType };
  if (!isNeeded && !job.isUpdate) return planOwnership(a, found);
  const absence = missing ? ', due to absence of one or more files/dirs' : '';
  const reason = isNeeded ? absence : ', due to source_hash update';
  const cleaning = a.clean ? ', after cleaning destination path(s)' : '';
  const comment = `Archive ${archive.shown} would be extracted to ${folder}${cleaning}${reason}`;
  return pending(comment, new Dict(), () => unpack(a, found, reason));
}

function compareWithDisk(contents: Contents, root: ExtractionRoot): { missing: boolean; wrongType: string[] } {
  const { dirs, files, links } = contents;
  // An archive need not list its folders, but a file in the place of one is still in the way.
  const listed = new Set(dirs);
  const implied = new Set([...dirs, ...files, ...links].flatMap(foldersAbove).filter((name) => !listed.has(name)));
  const wrongType = [...implied].filter((name) => lstatOf(root.pathOf(name))?.isFile());
  let missing = false;
  for (const [kind, names] of Object.entries({ dirs, files, links })) {
    for (const name of names) {
      const path = root.pathOf(name);
      const stats = lstatOf(path);
      if (!stats) missing ||= !wrongType.some((wrong) => name.startsWith(wrong));
      else if (kind !== (stats.isDirectory() ? 'dirs' : stats.isSymbolicLink() ? 'links' : 'files'))
        wrongType.push(name);
    }
  }
  return { missing, wrongType };
}

/** What the archive puts directly in the folder. A leading `./` does not count as a folder. */
function topLevel(chosen: readonly Member[]): string[] {
  const contents = contentsOf(chosen.map(({ name, kind }) => ({ name: name.replace(/^(\.?\/)+/, ''), kind })));
  return [...contents.top_level_dirs, ...contents.top_level_files, ...contents.top_level_links];
}

function pathsToOwn(a: ExtractedArgs, { folder, ownership, chosen }: Comparison): string[] {
  if (!ownership.user && !ownership.group) return [];
  const root = new ExtractionRoot(folder);
  const ownsFolder = chosen.some(({ name }) => name.startsWith('./'));
  const owned = a.enforce_ownership_on ? [a.enforce_ownership_on] : topLevel(chosen).map((name) => root.pathOf(name));
  const paths = owned.map(withoutTrailingSlashes).flatMap((top) => {
    const stats = lstatOf(top);
    if (!stats) throw new CommandError(`Unable to enforce user/group ownership: ${top} is missing`);
    return [{ path: top, stats }, ...(stats.isDirectory() ? walk(top) : [])];
  });
  const own = ownsFolder && !a.enforce_ownership_on ? lstatOf(root.path) : undefined;
  if (own) paths.push({ path: root.path, stats: own });
  return paths.filter(({ stats }) => ownership.drift(stats).size > 0).map(({ path }) => path);
}

function planOwnership(a: ExtractedArgs, job: Comparison): Plan {
  const present = 'All files in archive are already present';
  const paths = pathsToOwn(a, job);
  if (paths.length === 0) return settled(present);
  const changes = dict({ 'updated ownership': true });
  return pending(`${present}. Ownership would be updated on one or more files/directories.`, changes, () => {
    for (const path of paths) job.ownership.enforce(path);
    return succeeded(present, changes);
  });
}

function removeBeforeExtracting(a: ExtractedArgs, { folder, chosen, wrongType }: Comparison): Dict {
  if (a.clean_parent) {
    return dict(removeTree(folder) ? { removed: `Directory ${folder} was removed prior to the extraction` } : {});
  }
  const root = new ExtractionRoot(folder);
  const removed = (a.clean ? topLevel(chosen) : wrongType).filter((name) => removeTree(root.pathOf(name)));
  return dict(removed.length > 0 ? { removed: removed.map((name) => join(folder, name)) } : {});
}

async function unpack(a: ExtractedArgs, job: Comparison, reason: string): Promise<Report> {
  const { archive, members, options, folder, ownership, wrongType } = job;
  const limit = a.trim_output;
  ownership.access();
  // Listing a zip archive does not read its files, so damage or a wrong password would show only after the cleaning.
  if (archive.format === 'zip' && (a.password || a.clean || a.clean_parent || wrongType.length > 0)) {
    await readArchive(archive, () => DISCARD, job.signal);
  }
  const changes = removeBeforeExtracting(a, job);
  if (!isDirectory(folder)) changes.set('directories_created', [folder]);
  makeFolders(folder, new Permissions(ownership.user));
  await extractArchive(job);
  const unowned = pathsToOwn(a, job);
  for (const path of unowned) ownership.enforce(path);
  if (unowned.length > 0) changes.set('updated ownership', true);
  const names = members
    .filter((member) => options.select(member) && options.rename(member.name) !== '')
    .map(({ name }) => name);
  // Salt lists a tar archive's folders without their slash, unless it has run tar itself.
  const listed = archive.format === 'tar' && a.options === null ? names.map(withoutTrailingSlashes) : names;
  changes.set('extracted_files', archive.format === 'zip' ? trimmed(listed, limit) : listed.slice(0, limit));
  const note = limit === undefined ? '' : `. Output was trimmed to ${limit} number of lines`;
  return succeeded(`${archive.shown} extracted to ${folder}${reason}${note}`, changes);
}
