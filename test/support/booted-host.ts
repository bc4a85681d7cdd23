import { existsSync, readFileSync } from 'node:fs';

// This file is the booted project's setup file, so no test of it can reach a real machine's kernel.
if (!existsSync('/run/booted-host') || !readFileSync('/proc/cpuinfo', 'utf8').includes('User Mode Linux')) {
  throw new Error('These tests load kernel modules, format disks and reboot. Run them with `npm run test:booted`.');
}
