import { chmodSync, chownSync, lchownSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { COMMON_FLAGS } from '../../src/cli/command/command.js';
import { saltfileFlags } from '../../src/cli/flags/saltfile.js';
import { personalConfigFile } from '../../src/config/personal.js';
import { tempFolder } from '../support/folders.js';

const STRANGER = 54321;

test.runIf(process.geteuid?.() === 0)('a Saltfile that a stranger links to or can write is read only if named', () => {
  const folder = tempFolder({ Saltfile: 'salt: {config_dir: .}' });
  const [file, link] = [join(folder, 'Saltfile'), join(folder, 'link')];
  const isRead = (path: string, named = false) =>
    saltfileFlags({ path, named }, 'salt', COMMON_FLAGS, () => {}).has('config-dir');
  symlinkSync(file, link);
  chmodSync(file, 0o664);
  expect([isRead(file), isRead(link)]).toEqual([true, true]);
  lchownSync(link, STRANGER, STRANGER);
  expect([isRead(link), isRead(link, true)]).toEqual([false, true]);
  chownSync(file, 0, STRANGER);
  expect(isRead(file)).toBe(false);
  chmodSync(file, 0o644);
  expect(isRead(file)).toBe(true);
});

test('a home that cannot be entered has no .saltrc', () => {
  const home = tempFolder({ '.saltrc': '' });
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('XDG_CONFIG_HOME', '').stubEnv('SALT_CLIENT_CONFIG', '').stubEnv('HOME', home);
  expect(personalConfigFile()).toBe(join(home, '.saltrc'));
  vi.stubEnv('HOME', join(home, '.saltrc'));
  expect(personalConfigFile()).toBeUndefined();
});
