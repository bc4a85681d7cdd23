import { basename, dirname, join, resolve } from 'node:path';
import { isWithin } from '../core/confine.js';
import { ConfigError, messageOf } from '../core/errors.js';
import { isLogUrl } from '../core/syslog-address.js';
import { isGlob } from '../value/glob.js';
import { str } from '../value/repr.js';
import { Dict, sequenceOf } from '../value/value.js';
import { expandGlob } from './expand-glob.js';
import type { Opts } from './opts.js';

const UNDER_ROOT_DIR = [
  'pki_dir',
  'cachedir',
  'sock_dir',
  'pidfile',
  'log_file',
  'key_logfile',
  'extension_modules',
  'autosign_file',
  'autoreject_file',
  'autosign_grains_dir',
];

/** Salt moves `sock_dir` into `cachedir` when it is this much longer, since a socket's path must be short. */
const LONGEST_SOCK_DIR_EXCESS = 10;

/** The final value of each option that is a path. `given` holds what the user set. */
export function resolvePaths(opts: Opts, given: Dict): Dict {
  const root = resolve(opts.get('root_dir'));
  const moved = opts.with(relocations(opts, given));
  const paths = new Dict().set('root_dir', root);
  for (const name of UNDER_ROOT_DIR) {
    const path = moved.data.get(name);
    if (typeof path !== 'string' || path === '') continue;
    paths.set(name, name === 'log_file' && isLogUrl(path) ? path : underRoot(root, path));
  }
  for (const name of ['file_roots', 'pillar_roots'] as const) {
    const environments = Array.from(opts.get(name), ([saltenv, folders]) => {
      return [saltenv, (sequenceOf(folders) ?? []).flatMap((folder) => expandRoot(str(folder), name))] as const;
    });
    paths.set(name, new Dict(environments));
  }
  return paths;
}

export function underRoot(root: string, path: string): string {
  return join(isWithin(root, path) ? '/' : root, path).replace(/(?<=.)\/$/, '');
}

/** Returns undefined if there is to be no audit log. */
export function auditLogPath(opts: Opts): string | undefined {
  if (opts.role !== 'master') return undefined;
  const path = opts.get('audit_log');
  return path ? underRoot(opts.get('root_dir'), resolve('/', opts.get('log_dir') || '/var/log/salt', path)) : undefined;
}

function relocations(opts: Opts, given: Dict): Dict {
  const moved = new Dict();
  const id = opts.get('id');
  for (const name of opts.get('append_minionid_config_dirs')) {
    if (name === 'pki_dir' || name === 'cachedir' || name === 'extension_modules')
      moved.set(name, join(opts.get(name), id));
    if (name === 'pidfile') moved.set(name, join(dirname(opts.get(name)), 'salt', id, basename(opts.get(name))));
  }
  const cachedir = str(moved.get('cachedir') ?? opts.value('cachedir'));
  if (opts.get('sock_dir').length > cachedir.length + LONGEST_SOCK_DIR_EXCESS) {
    moved.set('sock_dir', join(cachedir, '.salt-unix'));
  }
  const [logDir, logFile] = [opts.get('log_dir'), opts.get('log_file')];
  if (logDir && logFile && !isLogUrl(logFile)) {
    if (!given.has('log_file')) moved.set('log_file', join(logDir, basename(logFile)));
    else if (!logFile.startsWith('/')) moved.set('log_file', join(logDir, logFile));
  }
  return moved;
}

function expandRoot(folder: string, option: string): string[] {
  try {
    return isGlob(folder) ? expandGlob(folder) : [folder];
  } catch (error) {
    throw new ConfigError(`Cannot expand '${folder}' in '${option}': ${messageOf(error)}`, { cause: error });
  }
}
