import { join } from 'node:path';
import type { Opts } from './opts.js';

/** Where the lock that admits one daemon to a folder is kept. The dot hides it from `rm -rf <cachedir>/*`. */
export function daemonLockFolder(opts: Opts, folder: string = opts.get('cachedir')): string {
  return join(folder, `.salt-${opts.role}.lock`);
}
