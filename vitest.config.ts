import { defineConfig } from 'vitest/config';

// Timeouts only end a hung test. They are generous because tests start real daemons on small machines.
const patient = { testTimeout: 120_000, hookTimeout: 120_000, expect: { poll: { timeout: 45_000, interval: 50 } } };

export default defineConfig({
  test: {
    maxWorkers: 3,
    projects: [
      {
        test: {
          ...patient,
          name: 'default',
          include: ['test/**/*.test.ts'],
          exclude: ['test/interop/**', 'test/host/**', 'test/cluster/**'],
          isolate: false,
        },
      },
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
