// The binaries that the packages carry, which come from npm and are checked against pinned digests.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { PackagingError, readSource, run } from './project.js';

// Node 25 and later need libatomic, which small installations lack.
const NODE_VERSION = '24.24.0';
const NODE_INTEGRITY = {
  x64: 'sha512-xYN4A7XAcYxmqIBttSk7fqc+bJzsZoID7vOkRt0Q15P21Sjc9NdoOQWk94YYs8LQNaCUhN7P0Kz0quC7Q6+/TA==',
  arm64: 'sha512-pxQg6NSyNSbDkc/kp1M+AiVWL5piml+GwA7qVlho/cwdJ/7EHbxWGlyM4rnaDtsSN6opRIRQb3mt0tzoslDotQ==',
};

function arch(name, deb, rpm) {
  const libsql = `@libsql/linux-${name}-gnu`;
  const { version, integrity } = JSON.parse(readSource('package-lock.json')).packages[`node_modules/${libsql}`];
  return {
    name,
    deb,
    rpm,
    node: { name: `node-linux-${name}`, version: NODE_VERSION, integrity: NODE_INTEGRITY[name] },
    libsql: { name: libsql, version, integrity },
  };
}

export const ARCHES = { x64: arch('x64', 'amd64', 'x86_64'), arm64: arch('arm64', 'arm64', 'aarch64') };

/** Returns the path of an npm package's archive, which is downloaded once. */
function download({ name, version, integrity }) {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'saltpan/downloads');
  const path = join(cache, `${name.replace('/', '-')}-${version}.tgz`);
  if (!existsSync(path)) {
    mkdirSync(cache, { recursive: true });
    const partial = mkdtempSync(`${path}.`);
    try {
      const file = run('npm', ['pack', '--loglevel=error', `${name}@${version}`], { cwd: partial });
      renameSync(join(partial, file.trim()), path);
    } finally {
      rmSync(partial, { recursive: true });
    }
  }
  if (`sha512-${createHash('sha512').update(readFileSync(path)).digest('base64')}` === integrity) return path;
  throw new PackagingError(`${path} does not have the digest that is pinned for it. Delete it to download it again.`);
}

/** Unpacks some files of an npm package, or all of them. */
export function unpack(archive, folder, files = []) {
  mkdirSync(folder, { recursive: true });
  const members = files.map((file) => `package/${file}`);
  const plain = ['--no-same-owner', '--no-same-permissions', '--touch'];
  run('tar', ['-xzf', download(archive), '-C', folder, '--strip-components=1', ...plain, ...members]);
}
