import { fileURLToPath } from 'node:url';

/** A file that ships in the package. This module is two folders below its root both as source and when built. */
export function packagePath(relative: string): string {
  return fileURLToPath(new URL(`../../${relative}`, import.meta.url));
}

/** The built file of the entry point `src/…/<name>.main.ts`, for starting a thread or a process. */
export function bundlePath(name: string): string {
  return packagePath(`dist/lib/${name}.js`);
}
