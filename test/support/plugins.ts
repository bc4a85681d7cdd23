import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** A tree with a returner, a beacon and an engine in Python. */
export const PLUGINS = fileURLToPath(new URL('../fixtures/daemon-plugins', import.meta.url));

export function hasPython() {
  return spawnSync('python3', ['--version']).status === 0;
}

/** The whole lines of JSON that a returner has written so far. */
export function linesOf(path: string) {
  const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line));
}
