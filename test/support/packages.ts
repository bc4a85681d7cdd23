import { existsSync, mkdtempSync, symlinkSync } from 'node:fs';
import { packagePath } from '../../src/core/bundle.js';
import { SALTPAN_VERSION } from '../../src/core/version.js';

/** Returns the path of a .deb that `scripts/test-packages` built. Build 2 upgrades build 1. */
export function testDeb(name: 'saltpan' | 'saltpan-master' | 'saltpan-minion', build: 1 | 2): string {
  const path = packagePath(`packages/test/${name}_${SALTPAN_VERSION}-${build}_amd64.deb`);
  if (!existsSync(path)) throw new Error(`${path} is missing. Run scripts/test-packages.`);
  return path;
}

/** Returns a PATH with the system's programs but not Node, as on a server that has only our packages. */
export function pathWithoutNode(): string {
  const folders = ['/usr/sbin', '/usr/bin'];
  if (!folders.some((folder) => existsSync(`${folder}/node`))) return folders.join(':');
  // The folder comes first, so that anything which looks for Node fails.
  const decoy = mkdtempSync('/tmp/no-node-');
  symlinkSync('/bin/false', `${decoy}/node`);
  return [decoy, ...folders].join(':');
}
