import type { Stats } from 'node:fs';
import { basename, join } from 'node:path';
import { p } from '../../../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type StateTable,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { holds } from '../../../system/files/content.js';
import { isDirectory, isFile, lstatOf, permissionBits, statOf } from '../../../system/files/inspect.js';
import { followLinks, normalise, parentOf, requireAbsolute } from '../../../system/files/paths.js';
import { makeFolders, Permissions } from '../../../system/files/permissions.js';
import { type FileAccess, replaceFile } from '../../../system/files/replace-file.js';
import { makeWayFor, moveTree, replaceWithCopy } from '../../../system/files/trees.js';
import { Dict } from '../../../value/value.js';
import { ownershipOrDefault } from './links.js';
import { makedirs, olderOwnerParam, ownerParams } from './shared-params.js';

const relocationParams = {
  name: fileParam.path('The new path'),
  source: fileParam.path('The file or folder on the minion'),
  force: p.bool('Replace what is already there').default(false),
  makedirs,
};

function occupied(name: string): Plan {
  return settled(`The target file "${name}" exists and will not be overwritten`);
}

/** Python's `os.path.expandvars`: a variable that is not set stays as written. */
function expandVariables(path: string): string {
  return path.replace(/\$(?:(\w+)|\{(\w+)\})/g, (written, bare, braced) => process.env[bare ?? braced] ?? written);
}

export const relocationStates: StateTable = {
  copy: defineState({
    summary: 'Copy a file or folder on the minion, unless the copy exists. With force, every run is a change.',
    params: {
      ...relocationParams,
      preserve: p.bool('Give the copy the owner, group and mode of the source').default(false),
      ...ownerParams,
      mode: fileParam.mode("The mode; by default, the source's"),
      dir_mode: fileParam.mode('The mode of new parent folders; by default it follows from mode'),
      subdir: p.bool('If name is a folder, copy into it').default(false),
      ...olderOwnerParam,
    },
    toleratesUnknown: true,
    async plan(a, ctx) {
      const { source } = a;
      requireAbsolute(a.name);
      const original = statOf(source);
      if (!original) return impossible(`Source file "${source}" is not present`);
      const name = a.subdir && isDirectory(a.name) ? join(a.name, basename(source)) : a.name;
      if (lstatOf(name) && !a.force) return occupied(name);
      const permissions = a.preserve
        ? await Permissions.of(original.uid, original.gid, permissionBits(original))
        : await ownershipOrDefault(ctx, a.user ?? a.owner, a.group, a.mode ?? permissionBits(original));
      return pending(`File "${source}" is set to be copied to "${name}"`, new Dict(), async () => {
        const access = permissions.access();
        const parent = parentOf(normalise(name));
        if (!a.makedirs && !isDirectory(parent)) return failed(`The target directory ${parent} is not present`);
        const isSame = original.isFile() && isFile(name) && holds(name, { path: source });
        makeFolders(parent, permissions.forParents(a.dir_mode));
        const changes = new Dict([[name, source]]);
        if (original.isDirectory()) {
          const inherited = ({ uid, gid }: Stats): FileAccess =>
            a.preserve ? { uid, gid } : { ...access, mode: undefined };
          await replaceWithCopy(followLinks(source), normalise(name), { access: inherited }, (draft) =>
            permissions.enforce(draft),
          );
        } else if (lstatOf(name)?.isDirectory()) {
          await replaceWithCopy(source, normalise(name), { access: () => access, followSymlinks: true });
        } else {
          makeWayFor(source, name);
          await replaceFile(name, { path: source }, access);
        }
        // Salt reports how the copy differs from one that the minion's user has just made.
        const fresh = { uid: process.geteuid?.() ?? 0, gid: process.getegid?.() ?? 0, mode: original.mode };
        if (!a.preserve) changes.update(permissions.drift(fresh));
        return succeeded(
          `Copied "${source}" to "${a.name}"${isSame ? ' - files are identical but force flag is set' : ''}`,
          changes,
        );
      });
    },
  }),

  rename: defineState({
    summary: 'Move a file or folder on the minion, if it is still there.',
    params: relocationParams,
    toleratesUnknown: true,
    plan(a) {
      const [name, source] = [expandVariables(a.name), expandVariables(a.source)];
      requireAbsolute(name);
      if (!lstatOf(source)) return settled(`Source file "${source}" has already been moved out of place`);
      if (lstatOf(name) && !a.force) return occupied(name);
      return pending(`File "${source}" is set to be moved to "${name}"`, new Dict(), async () => {
        const parent = parentOf(normalise(name));
        if (!a.makedirs && !isDirectory(parent)) return failed(`The target directory ${parent} is not present`);
        makeFolders(parent);
        await moveTree(source, name, true);
        return succeeded(`Moved "${source}" to "${name}"`, new Dict([[name, source]]));
      });
    },
  }),
};
