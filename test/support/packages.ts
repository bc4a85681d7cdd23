import { existsSync } from 'node:fs';
import { packagePath } from '../../src/core/bundle.js';
import { SALTPAN_VERSION } from '../../src/core/version.js';

/** Returns the path of a .deb that `scripts/test-packages` built. Build 2 upgrades build 1. */
export function testDeb(name: 'saltpan' | 'saltpan-master' | 'saltpan-minion', build: 1 | 2): string {
  const path = packagePath(`packages/test/${name}_${SALTPAN_VERSION}-${build}_amd64.deb`);
  if (!existsSync(path)) throw new Error(`${path} is missing. Run scripts/test-packages.`);
  return path;
}
