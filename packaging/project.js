// What the other files share: the project's own files, and the ways to run a program and to fill a folder.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const readSource = (path) => readFileSync(join(ROOT, path), 'utf8');
export const manifest = JSON.parse(readSource('package.json'));

/** A failure that its message explains. */
export class PackagingError extends Error {}

export function run(program, args, options) {
  const { status, error, stdout, stderr } = spawnSync(program, args, { encoding: 'utf8', ...options });
  if (status !== 0) throw new PackagingError(`${program} failed: ${error?.message ?? stderr}`);
  return stdout;
}

export function requireProgram({ program, debian, redHat }) {
  if (!spawnSync(program, ['--version']).error) return;
  throw new PackagingError(
    `${program} is not installed. Run 'apt install ${debian}' or 'dnf install ${redHat}', or choose others with --format.`,
  );
}

/** Writes files below a folder. Each is its text, `{ script }` if it can be run, or `{ link }`. */
export function writeFiles(folder, files) {
  for (const [name, file] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    if (file.script) writeFileSync(path, file.script, { mode: 0o755 });
    else if (typeof file.link === 'string') symlinkSync(file.link, path);
    else writeFileSync(path, file);
  }
}

/** Joins the files that each name gives into one table for `writeFiles`. */
export const filesOf = (names, files) => Object.assign({}, ...names.map(files));
