import { expect, test } from 'vitest';
import { loadConfig } from '../../../src/config/load.js';
import { silentLogger } from '../../../src/core/logger.js';
import { runnerContext } from '../../../src/runtime/local.js';
import { runFunction } from '../../../src/runtime/run-function.js';
import { Fleet } from '../../support/fleet.js';
import { toPlain } from '../../support/values.js';

test.each([
  ['wheel', 'config.values'],
  ['runners', 'test.get_opts'],
] as const)("%s: %s gives the master's settings, with the defaults", async (kind, fun) => {
  const master = await Fleet.forTest().master({ timeout: 7, shop: { port: 8080 } });
  const { opts } = await loadConfig('master', master.configDir);
  const ctx = await runnerContext({ opts, log: silentLogger, signal: new AbortController().signal });
  const { value } = await runFunction(ctx, fun, [], ctx.catalog[kind]);
  expect(toPlain(value)).toMatchObject({ timeout: 7, shop: { port: 8080 }, hash_type: 'sha256', file_recv: false });
});
