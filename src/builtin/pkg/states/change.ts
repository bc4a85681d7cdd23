import { CommandError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { keywordsFor, performForDict } from '../../../plugin/perform.js';
import { failed, type Report } from '../../../plugin/state.js';
import type { InstallRequest } from '../../../system/packages/install.js';
import { PackageError } from '../../../system/packages/packages.js';
import { installParams, keywordsNaming, type Target } from '../../../system/packages/params.js';
import type { Dict } from '../../../value/value.js';

/** Gives the changes. The lists have been refreshed by now, if they were to be. */
export function install(ctx: Context, targets: readonly Target[], request: InstallRequest): Promise<Dict> {
  const kwargs = keywordsFor(installParams, request).update(keywordsNaming(targets));
  return performForDict(ctx, 'pkg.install', [], kwargs.set('refresh', false).set('saltenv', request.saltenv));
}

/** Turns a failure of the package manager into a report that keeps what did change. */
export async function reporting(doing: string, work: () => Promise<Report>): Promise<Report> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof PackageError) return failed(error.message, error.changes);
    if (error instanceof CommandError)
      return failed(`An error was encountered while ${doing} package(s): ${error.message}`);
    throw error;
  }
}
