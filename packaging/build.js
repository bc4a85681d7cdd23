// Builds the .deb, .rpm and tarball from dist/. `npm run package` builds that first.
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { deb } from './deb.js';
import { ARCHES } from './downloads.js';
import { manifest, PackagingError, ROOT, requireProgram } from './project.js';
import { stageRelease } from './release.js';
import { rpm } from './rpm.js';
import { tarball } from './tarball.js';

const FORMATS = { deb, rpm, tar: tarball };
const USAGE = `Usage: npm run package -- [options]
  --format LIST  Some of ${Object.keys(FORMATS)}. Default: all.
  --arch LIST    Some of ${Object.keys(ARCHES)}. Default: all.
  --build N      The build number. A higher one upgrades a lower. Default: 1.
  --out DIR      Where to put the packages. Default: packages.
  --quick        Do not compress, for tests.`;

function readArguments() {
  const text = (value) => ({ type: 'string', default: value });
  const options = {
    format: text(Object.keys(FORMATS).join()),
    arch: text(Object.keys(ARCHES).join()),
    build: text('1'),
    out: text(join(ROOT, 'packages')),
    quick: { type: 'boolean' },
    help: { type: 'boolean', short: 'h' },
  };
  try {
    return parseArgs({ options }).values;
  } catch (error) {
    throw new PackagingError(`${error.message}\n${USAGE}`);
  }
}

function chosen(flag, list, table) {
  const names = [...new Set(list.split(','))];
  const unknown = names.find((name) => !Object.hasOwn(table, name));
  if (unknown === undefined) return names;
  throw new PackagingError(`--${flag} takes some of ${Object.keys(table).join(', ')}; not '${unknown}'.`);
}

function writeChecksum(path) {
  const digest = createHash('sha256').update(readFileSync(path)).digest('hex');
  writeFileSync(`${path}.sha256`, `${digest}  ${basename(path)}\n`);
}

function main() {
  const { format, arch, build, out, quick, help } = readArguments();
  if (help) return console.log(USAGE);
  const formats = chosen('format', format, FORMATS).map((name) => FORMATS[name]);
  const arches = chosen('arch', arch, ARCHES).map((name) => ARCHES[name]);
  if (!/^[1-9]\d*$/.test(build)) throw new PackagingError(`--build takes a whole number from 1, not '${build}'.`);
  for (const { needs } of formats) needs.forEach(requireProgram);

  // The packages' files must be readable by all, whatever the builder's own habit.
  process.umask(0o022);
  mkdirSync(out, { recursive: true });
  const work = mkdtempSync(join(tmpdir(), 'saltpan-package-'));
  try {
    for (const arch of arches) {
      const job = { arch, version: manifest.version, build, quick, out: resolve(out), work: join(work, arch.name) };
      const release = stageRelease(job);
      for (const { make } of formats) {
        for (const path of make({ ...job, release })) {
          writeChecksum(path);
          console.log(path);
        }
      }
    }
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}

try {
  main();
} catch (error) {
  console.error(error instanceof PackagingError ? error.message : error);
  process.exitCode = 1;
}
