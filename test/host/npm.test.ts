import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { tempFolder, writeTree } from '../support/folders.js';
import { serve } from '../support/http-servers.js';
import { stateRunner } from '../support/state-runner.js';
import { sh } from '../support/throwaway-host.js';

// `npm run` passes root's own settings, such as its cache, to whatever it starts.
beforeEach(() => {
  for (const name of Object.keys(process.env)) if (/^npm_/i.test(name)) vi.stubEnv(name, undefined);
  return () => void vi.unstubAllEnvs();
});

/** A registry that has one package, and wants a password for its description. */
async function registryOf(name: string, version: string) {
  const folder = tempFolder();
  writeTree(folder, { 'package/package.json': JSON.stringify({ name, version }) });
  sh(`tar -C ${folder} -czf ${folder}/it.tgz package`);
  const address: string = await serve(({ url, headers }, response) => {
    if (url === '/it.tgz') return void response.end(readFileSync(join(folder, 'it.tgz')));
    const isKnown = url === `/${name}` && headers.authorization === `Basic ${btoa('me:s3cret')}`;
    const versions = { [version]: { name, version, dist: { tarball: `http://${address}/it.tgz` } } };
    response.writeHead(isKnown ? 200 : 404).end(JSON.stringify({ name, 'dist-tags': { latest: version }, versions }));
  });
  return `http://me:s3cret@${address}/`;
}

test("a user's project gets a range once, and a failure gives npm's reason without the password", async () => {
  const { apply, converge } = await stateRunner();
  const dir = '/srv/npm-tests';
  const registry = await registryOf('left', '1.2.0');
  const args = { name: 'left@^1', dir, user: 'npm-tests', registry };
  expect(await apply('npm.installed', args, true)).toMatchObject({ result: null });
  sh(`useradd --create-home --home-dir ${dir} npm-tests; install -o npm-tests <(echo {}) ${dir}/package.json`);
  onTestFinished(() => void sh('userdel --remove npm-tests'));
  const env = { PATH: process.env.PATH };

  await converge('npm.installed', { ...args, env });
  expect(sh(`stat -c %U ${dir}/node_modules/left/package.json`)).toBe('npm-tests');
  const failed = await apply('npm.installed', { ...args, env, name: 'other' });
  expect(failed).toMatchObject({ result: false, comment: expect.stringContaining('404') });
  expect(failed.comment).not.toContain('s3cret');
  expect((await apply('npm.installed', { ...args, name: `${registry}it.tgz` })).comment).toContain('no password');
});

test("a dry run of npm.bootstrap runs none of the project's scripts, and the cache loses a package", async () => {
  const { apply, converge, work } = await stateRunner();
  const scripts = { postinstall: 'echo "{"; touch ran' };
  writeTree(work, { 'package.json': JSON.stringify({ scripts, dependencies: { left: '1.2.0' } }) });
  vi.stubEnv('npm_config_registry', await registryOf('left', '1.2.0'));
  vi.stubEnv('npm_config_cache', join(work, 'cache'));
  expect(await apply('npm.bootstrap', { name: work }, true)).toMatchObject({ result: null });
  expect(existsSync(join(work, 'ran'))).toBe(false);
  expect(await apply('npm.bootstrap', { name: work })).toMatchObject({ changes: { [work]: 'Bootstrapped' } });
  expect(existsSync(join(work, 'ran'))).toBe(true);
  expect((await converge('npm.cache_cleaned', { name: 'left' })).changes).toEqual({ left: 'Removed' });
});
