import { expect, test } from 'vitest';
import { caseFiles } from '../support/case-files.js';
import { replayCases } from '../support/recorded-cases.js';
import { sh } from '../support/throwaway-host.js';

test('the host runs systemd, and has no disk of the real machine', () => {
  expect(sh('systemctl is-active dbus.socket')).toBe('active');
  expect(sh('find /dev -type b ! -name "loop*" ! -name "md*" ! -name "dm-*" ! -path "/dev/mapper/*"')).toBe('');
});

for (const file of caseFiles()) if (file.mode === 'booted') replayCases(file);
