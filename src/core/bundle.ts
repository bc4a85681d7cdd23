import { fileURLToPath } from 'node:url';

/**
 * The built file of the entry point `src/…/<name>.main.ts`, for starting a thread or a process.
 * This module is two folders below the package's root both as source and when built.
 */
export function bundlePath(name: string): string {
  return fileURLToPath(new URL(`../../dist/lib/${name}.js`, import.meta.url));
}
