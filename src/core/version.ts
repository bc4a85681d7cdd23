import { readFileSync } from 'node:fs';
import { packagePath } from './bundle.js';

export const SALTPAN_VERSION = '0.1.0';

/** Our version with the number of the build, such as `0.1.0-2`, where `npm run package` gave it one. */
export function saltpanRelease(): string {
  const manifest: { version: string } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
  return manifest.version;
}

/** The Salt release whose behaviour we match. Templates compare it, so it is what `saltversion` reports. */
export const SALT_VERSION_INFO: readonly [number, number] = [3008, 4];
export const SALT_VERSION: string = SALT_VERSION_INFO.join('.');
