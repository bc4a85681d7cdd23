import { accessSync, constants } from 'node:fs';
import { expect, test } from 'vitest';
import { installPackages, sh } from '../support/throwaway-host.js';

test('the system folders are overlays', () => {
  for (const folder of ['/etc', '/usr', '/var', '/home']) expect(sh(`stat -f -c %T ${folder}`)).toBe('overlayfs');
});

test('the rest of the root folder cannot be written', () => {
  expect(() => accessSync('/', constants.W_OK)).toThrow(/EROFS/);
});

test("only a namespace's own kernel settings can be written", () => {
  expect(() => accessSync('/proc/sys/vm/swappiness', constants.W_OK)).toThrow(/EROFS|EACCES/);
  expect(() => accessSync('/proc/sys/net/ipv4/ip_forward', constants.W_OK)).not.toThrow();
  expect(sh('find /dev -type b')).toBe('');
});

test('a downloaded package installs without a network', () => {
  installPackages('hello');
  expect(sh('LC_ALL=C hello')).toBe('Hello, world!');
});
