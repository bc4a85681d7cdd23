import { readdirSync, readFileSync } from 'node:fs';
import { defineConfig } from 'vitest/config';

// Timeouts only end a hung test. They are generous because tests start real daemons on small machines.
const patient = { testTimeout: 120_000, hookTimeout: 120_000, expect: { poll: { timeout: 45_000, interval: 50 } } };

// The other files share the modules that they load, so a mock would miss a module that is loaded already, or outlast its file.
const mocking = readdirSync('test', { recursive: true, encoding: 'utf8' })
  .map((name) => `test/${name}`)
  .filter((path) => path.endsWith('.test.ts') && readFileSync(path, 'utf8').includes('vi.mock('));
const otherSuites = ['test/interop/**', 'test/host/**', 'test/booted/**', 'test/cluster/**'];

// That kernel has one processor, and starting a program takes ten times as long under it.
const booted = {
  ...patient,
  testTimeout: 600_000,
  setupFiles: ['test/support/booted-host.ts'],
  fileParallelism: false,
  isolate: false,
};
const rebooting = 'test/booted/reboot.test.ts';

export default defineConfig({
  test: {
    maxWorkers: 3,
    projects: [
      {
        test: {
          ...patient,
          name: 'default',
          include: ['test/**/*.test.ts'],
          exclude: [...otherSuites, ...mocking],
          isolate: false,
        },
      },
      { test: { ...patient, name: 'mocking', include: mocking, exclude: otherSuites } },
      { test: { ...patient, name: 'cluster', include: ['test/cluster/*.test.ts'] } },
      { test: { ...patient, name: 'interop', include: ['test/interop/**/*.test.ts'] } },
      {
        test: {
          ...patient,
          name: 'system',
          include: ['test/host/*.test.ts'],
          setupFiles: ['test/support/throwaway-host.ts'],
          // RabbitMQ's cases run dozens of commands that each start Erlang.
          testTimeout: 600_000,
          // The files share one host, with one package database.
          fileParallelism: false,
          sequence: { groupOrder: 1 },
        },
      },
      // The run starts again after the reboot, so nothing comes before it.
      { test: { ...booted, name: 'booted-first', include: [rebooting], sequence: { groupOrder: 2 } } },
      {
        test: {
          ...booted,
          name: 'booted',
          include: ['test/booted/*.test.ts'],
          exclude: [rebooting],
          sequence: { groupOrder: 3 },
        },
      },
      {
        test: {
          ...patient,
          name: 'record',
          include: ['test/cases/record.ts'],
          setupFiles: ['test/support/throwaway-host.ts'],
          testTimeout: 900_000,
        },
      },
    ],
  },
});
