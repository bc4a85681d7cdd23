import { join } from 'node:path';
import type { Opts } from './opts.js';

/** Where a minion keeps its journal, outbox and running jobs. It is in `cachedir`, but it is not a cache. */
export function jobFolder(opts: Opts): string {
  return join(opts.get('cachedir'), 'saltpan-jobs');
}
