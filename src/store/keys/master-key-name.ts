import { existsSync, lstatSync, readlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { Opts } from '../../config/opts.js';

/** This is in `pki_dir` while a rotation of the master's key is under way. */
export const NEXT_PUBLIC_KEY = 'master_next.pub';

/** Salt 3008 names the pair after the host, and leaves `master.pem` as an absolute link, which a move breaks. */
export function masterKeyName(opts: Opts): string {
  const folder = opts.get('pki_dir');
  const plain = join(folder, 'master.pem');
  const host = opts.get('id').replace(/_master$/, '');
  const linked = lstatSync(plain, { throwIfNoEntry: false })?.isSymbolicLink() && !existsSync(plain);
  const names = linked ? [host, basename(readlinkSync(plain), '.pem')] : [host];
  return names.find((name) => existsSync(join(folder, `${name}.pem`))) ?? 'master';
}
