import { CommandError, messageOf } from '../../../core/errors.js';
import { failed, type Report } from '../../../plugin/state.js';
import { PackageError } from '../../../system/packages/manager.js';

/** Turns a failure of the package manager into a report that keeps what did change. */
export async function reporting(doing: string, work: () => Promise<Report>): Promise<Report> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof PackageError) return failed(error.message, error.changes);
    if (error instanceof CommandError)
      return failed(`An error was encountered while ${doing} package(s): ${messageOf(error)}`);
    throw error;
  }
}
