import { expect, test } from 'vitest';
import { busyPercent, swapMemory, virtualMemory } from '../../../src/builtin/ps/machine.js';
import { HostFiles } from '../../../src/system/host-files.js';
import { tempFolder } from '../../support/folders.js';
import { toPlain } from '../../support/values.js';

test("memory and swap come from the kernel's tables", () => {
  const meminfo = { MemTotal: 3000, MemAvailable: 1000, Cached: 5, SReclaimable: 2, SwapTotal: 800, SwapFree: 700 };
  const lines = Object.entries(meminfo).map(([name, size]) => `${name}:   ${size} kB\n`);
  const host = new HostFiles(tempFolder({ 'proc/meminfo': lines.join(''), 'proc/vmstat': 'pswpin 2\npswpout 3\n' }));
  expect(toPlain(virtualMemory(host))).toMatchObject({ total: 3072000, used: 2048000, percent: 66.7, cached: 7168 });
  expect(toPlain(swapMemory(host))).toEqual({
    total: 819200,
    used: 102400,
    free: 716800,
    percent: 12.5,
    sin: 8192,
    sout: 12288,
  });
});

test('a processor that waits for a disk is idle, and guests count once', () => {
  expect(busyPercent([10, 0, 0, 10, 0, 0, 0, 0, 0, 0], [30, 0, 5, 60, 25, 0, 0, 0, 20, 0]).n).toBe(25);
});
