import { join } from 'node:path';
import type { Opts } from '../../config/opts.js';

/** Where the master meets its operators. Only the master's own user can write to the folder. */
export interface OperatorFiles {
  readonly folder: string;
  readonly socket: string;
  /** The secret of the master's own user, which root can read too. */
  readonly adminSecret: string;
  secretOf(uid: number): string;
}

export function operatorFiles(opts: Opts): OperatorFiles {
  const folder = join(opts.get('sock_dir'), 'operator');
  return {
    folder,
    socket: join(folder, 'master.sock'),
    adminSecret: join(folder, 'admin.secret'),
    secretOf: (uid) => join(folder, `${uid}.secret`),
  };
}
