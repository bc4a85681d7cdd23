import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { writeTree } from '../support/folders.js';
import { stateRunner } from '../support/state-runner.js';

async function textOf(...config: object[]) {
  const { call } = await stateRunner();
  return call('apache.config', ['unused', config], { edit: false });
}

test('numbers, booleans and sections of one name are all written', async () => {
  const Directory = [
    { this: '/a', Require: 'all denied' },
    { this: '/b', Require: 'all granted' },
  ];
  expect(await textOf({ Listen: 80, SSLEngine: true }, { Directory })).toBe(
    'Listen 80\nSSLEngine On\n<Directory /a>\nRequire all denied\n</Directory>\n\n<Directory /b>\nRequire all granted\n</Directory>\n\n',
  );
});

test('a value cannot start another directive, and a section needs `this`', async () => {
  await expect(textOf({ ServerName: 'a\nInclude /x' })).rejects.toThrow("line break in the directive 'ServerName'");
  expect(await textOf({ ServerAlias: 'a \\\n b' })).toBe('ServerAlias a \\\n b');
  await expect(textOf({ Location: { Require: 'x' } })).rejects.toThrow(
    "needs the key 'this' in the section <Location>",
  );
});

test("on SUSE, a2enmod's own list says which modules are enabled", async () => {
  const { converge, work } = await stateRunner({ grains: { os_family: 'Suse' } });
  writeTree(work, {
    list: 'alias ',
    a2enmod: `#!/bin/sh\nif [ "$1" = -l ]; then cat ${work}/list; else printf '%s ' "$1" >>${work}/list; fi\n`,
  });
  chmodSync(join(work, 'a2enmod'), 0o755);
  vi.stubEnv('PATH', `${work}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect((await converge('apache_module.enabled', { name: 'ssl' })).changes).toEqual({ old: null, new: 'ssl' });
});
