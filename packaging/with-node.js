// Runs a command with the Node that the packages carry first on PATH.
import { spawnSync } from 'node:child_process';
import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ARCHES, unpack } from './downloads.js';

const [program, ...args] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), 'saltpan-node-'));
try {
  // Some tests run it as another user.
  chmodSync(folder, 0o755);
  unpack(ARCHES[process.arch].node, folder, ['bin/node']);
  const env = { ...process.env, PATH: `${join(folder, 'bin')}:${process.env.PATH}` };
  const { status, error } = spawnSync(program, args, { env, stdio: 'inherit' });
  if (error) throw error;
  process.exitCode = status ?? 1;
} finally {
  rmSync(folder, { recursive: true });
}
