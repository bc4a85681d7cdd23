import {
  defineState,
  failed,
  impossible,
  pending,
  type StateTable,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { isDirectory, lstatOf, statOf } from '../../../system/files/inspect.js';
import { normalise, parentOf, requireAbsolute, withoutTrailingSlashes } from '../../../system/files/paths.js';
import { makeFolders } from '../../../system/files/permissions.js';
import { removeTree, touchFile } from '../../../system/files/trees.js';
import { dict } from '../../../value/value.js';
import { makedirs } from './shared-params.js';

const name = fileParam.path('The path');

function isAt(seconds: number | null, milliseconds: number): boolean {
  return seconds === null || Math.abs(seconds * 1000 - milliseconds) < 1;
}

export const presenceStates: StateTable = {
  exists: defineState({
    summary: 'Fail unless a path exists. It changes nothing.',
    params: { name },
    toleratesUnknown: true,
    plan: (a) =>
      statOf(a.name) ? settled(`Path ${a.name} exists`) : impossible(`Specified path ${a.name} does not exist`),
  }),

  missing: defineState({
    summary: 'Fail if a path exists. It changes nothing.',
    params: { name },
    toleratesUnknown: true,
    plan: (a) =>
      statOf(a.name) ? impossible(`Specified path ${a.name} exists`) : settled(`Path ${a.name} is missing`),
  }),

  absent: defineState({
    summary: 'Remove a file, a link or a whole folder.',
    params: { name },
    toleratesUnknown: true,
    plan(a) {
      if (a.name === '') return impossible('Must provide name to file.absent');
      requireAbsolute(a.name);
      if (withoutTrailingSlashes(normalise(a.name)) === '') return impossible('Refusing to make "/" absent');
      const stats = lstatOf(withoutTrailingSlashes(a.name));
      if (!stats) return settled(`File ${a.name} is not present`);
      const kind = stats.isDirectory() ? 'Directory' : 'File';
      const changes = dict({ removed: a.name });
      return pending(`${kind} ${a.name} is set for removal`, changes, () => {
        removeTree(a.name);
        return succeeded(`Removed ${kind.toLowerCase()} ${a.name}`, changes);
      });
    },
  }),

  touch: defineState({
    summary: "Set a file's times, creating it if it is missing. With no times given, every run is a change.",
    params: {
      name,
      atime: fileParam.time('The time of last access'),
      mtime: fileParam.time('The time of last change'),
      makedirs,
    },
    plan(a) {
      requireAbsolute(a.name);
      const stats = statOf(a.name);
      if (stats && (a.atime ?? a.mtime) !== null && isAt(a.atime, stats.atimeMs) && isAt(a.mtime, stats.mtimeMs)) {
        return settled(`File ${a.name} exists and has the correct times`);
      }
      const changes = stats ? dict({ touched: a.name }) : dict({ new: a.name });
      const comment = stats ? `Times set to be updated on file ${a.name}` : `File ${a.name} is set to be created`;
      return pending(comment, changes, () => {
        if (a.makedirs) makeFolders(parentOf(a.name));
        if (!isDirectory(parentOf(a.name))) return failed(`Directory not present to touch file ${a.name}`);
        touchFile(a.name, a.atime, a.mtime);
        const done = stats ? `Updated times on ${stats.isDirectory() ? 'directory' : 'file'}` : 'Created empty file';
        return succeeded(`${done} ${a.name}`, changes);
      });
    },
  }),
};
