import { execFileSync } from 'node:child_process';
import { chmodSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { type Tree, writeTree } from '../../../../support/folders.js';

/** A repository for a test to commit to, whatever this machine's git config says. */
export function repositoryAt(path: string) {
  const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
  const git = (...args: string[]) =>
    execFileSync('git', [...author, ...args], { cwd: path, env, encoding: 'utf8', stdio: 'pipe' }).trim();
  writeTree(path, {});
  git('init', '-q', '-b', 'master', '--template=');
  const commit = (files: Tree, links: Record<string, string> = {}) => {
    writeTree(path, files);
    for (const name of Object.keys(files)) if (name.endsWith('.sh')) chmodSync(join(path, name), 0o755);
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(path, name));
    git('add', '-A');
    git('commit', '-qm', 'change');
  };
  const branch = (name: string, files: Tree) => {
    git('checkout', '-qb', name);
    commit(files);
    git('checkout', '-q', 'master');
  };
  return { path, url: `file://${path}`, git, commit, branch };
}
