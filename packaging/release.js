// A release is one folder that holds all that Saltpan needs to run, including Node.
import { existsSync, readdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { unpack } from './downloads.js';
import { filesOf, manifest, PackagingError, ROOT, readSource, run, writeFiles } from './project.js';

export const HOME = '/opt/saltpan';
export const COMMANDS = Object.keys(manifest.bin);

/** The files to take from each folder of the project. */
const COPIED = {
  conf: /./,
  dist: /^(?!.*\.cache)/,
  docs: /./,
  python: /\.py$/,
  'node_modules/zeromq': /^(package\.json|LICENSE.*|lib\/.*\.js)$/,
  'node_modules/cmake-ts': /^(package\.json|README\.md|build\/loader\.js)$/,
  'node_modules/libsql': /^(package\.json|LICENSE|[^/]*\.js)$/,
  'node_modules/detect-libc': /^(package\.json|LICENSE|lib\/.*\.js)$/,
  'node_modules/@neon-rs/load': /^(package\.json|LICENSE|dist\/.*\.js)$/,
};

function copiedFiles() {
  const paths = Object.entries(COPIED).flatMap(([folder, wanted]) =>
    readdirSync(join(ROOT, folder), { recursive: true })
      .filter((name) => wanted.test(name) && statSync(join(ROOT, folder, name)).isFile())
      .map((name) => join(folder, name)),
  );
  return Object.fromEntries(paths.map((path) => [path, readFileSync(join(ROOT, path))]));
}

/** zeromq has several binaries that suit any Node. This one needs glibc 2.25, and others need up to 2.38. */
function zeromqFiles(arch) {
  const build = 'node_modules/zeromq/build';
  const addon = `linux/${arch.name}/node/glibc-127-Release/addon.node`;
  const entries = Object.entries(JSON.parse(readSource(`${build}/manifest.json`))).filter(([, path]) => path === addon);
  return {
    [`${build}/manifest.json`]: JSON.stringify(Object.fromEntries(entries)),
    [`${build}/${addon}`]: readFileSync(join(ROOT, build, addon)),
  };
}

/** Returns the folder. */
export function stageRelease({ arch, version, build, work }) {
  if (!existsSync(join(ROOT, 'dist/lib'))) throw new PackagingError("dist/ is missing. Run 'npm run build'.");
  const folder = join(work, 'release');
  unpack(arch.libsql, join(folder, 'node_modules', arch.libsql.name));
  unpack(arch.node, join(work, 'node'), ['bin/node', 'LICENSE']);
  renameSync(join(work, 'node/bin/node'), join(folder, 'node'));
  renameSync(join(work, 'node/LICENSE'), join(folder, 'LICENSE.node'));
  const { name, type, exports, dependencies } = manifest;
  writeFiles(folder, {
    ...copiedFiles(),
    ...zeromqFiles(arch),
    'package.json': `${JSON.stringify({ name, version: `${version}-${build}`, type, exports, dependencies }, null, 2)}\n`,
    'README.md': readSource('README.md'),
    'bin/package.json': readSource('bin/package.json'),
    ...filesOf(COMMANDS, (command) => ({
      [`bin/${command}`]: {
        script: readSource(`bin/${command}`).replace(/\/usr\/bin\/env node|(?<=exec )node/, `${HOME}/current/node`),
      },
      [`man/man1/${command}.1.gz`]: gzipSync(run(process.execPath, [join(ROOT, 'bin', command), '--man-page'])),
    })),
  });
  return folder;
}
