// Makes a fresh clone runnable: installs the dependencies if they are missing, then builds.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const root = new URL('..', import.meta.url);
if (!existsSync(new URL('node_modules/esbuild', root))) {
  const { status } = spawnSync('npm', ['ci', '--ignore-scripts', '--include=dev'], { cwd: root, stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}
await import('./build.js');
