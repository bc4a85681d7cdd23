import { join } from 'node:path';
import { filesOf, readSource, run, writeFiles } from './project.js';
import { COMMANDS } from './release.js';

const nodeFlags = (command) => /exec node (.*)"\$0"/.exec(readSource(`bin/${command}`))?.[1] ?? '';

/** The folder may be anywhere, and may be reached through a link that an upgrade changes. */
const launcher = (command) => `#!/bin/sh
self=$(command -p readlink -f "$0")
exec "\${self%/bin/*}/lib/node" ${nodeFlags(command)}"\${self%/bin/*}/lib/bin/${command}" "$@"
`;

function make({ arch, version, build, quick, out, work, release }) {
  const name = `saltpan-${version}-${build}-linux-${arch.name}`;
  writeFiles(
    join(work, name),
    filesOf(COMMANDS, (command) => ({ [`bin/${command}`]: { script: launcher(command) } })),
  );
  run('cp', ['-al', release, join(work, name, 'lib')]);
  const path = join(out, `${name}.tar${quick ? '' : '.gz'}`);
  run('tar', [
    '--create',
    '--auto-compress',
    '--file',
    path,
    '--owner=0',
    '--group=0',
    '--sort=name',
    '-C',
    work,
    name,
  ]);
  return [path];
}

export const tarball = { needs: [{ program: 'gzip', debian: 'gzip', redHat: 'gzip' }], make };
