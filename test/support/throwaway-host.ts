import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';

// This file is the system project's setup file, so no test of it can start anywhere else.
const isolated = Object.keys(networkInterfaces()).every((name) => name === 'lo');
if (!['/run/throwaway-host/layers', '/run/booted-host'].some(existsSync) || !isolated) {
  throw new Error('System tests install packages and add users. Run them with `npm run test:system`.');
}

/** What a shell script prints, trimmed. Throws if any command of it fails. `under` is a command to run it with. */
export function sh(script: string, under: string[] = []) {
  const [program, ...words] = [...under, 'bash', '-ec', script];
  return execFileSync(program, words, { encoding: 'utf8', stdio: 'pipe' }).trim();
}

/** Installs packages of test/host/packages.txt. They stay for the test files that follow. */
export function installPackages(...names: string[]) {
  execFileSync('apt-get', ['-qq', 'install', '--no-install-recommends', '--no-upgrade', ...names], { stdio: 'pipe' });
}
