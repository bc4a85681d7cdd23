import { expect, onTestFinished, test } from 'vitest';
import { startMaster } from '../wire.js';

test("peer_run's rules for arguments bind a minion, however it gives them", async () => {
  const master = await startMaster({
    peer_run: { web1: [{ 'test.arg': { args: ['own$'], kwargs: { env: 'dev$' } } }] },
  });
  onTestFinished(() => master.close());
  const minion = await master.signedIn('web1');
  const run = (...arg: unknown[]) => minion.request('minion_runner', { fun: 'test.arg', arg });
  const env = (value: string) => ({ __kwarg__: true, env: value });
  expect(await run('own', env('dev'))).toEqual({ args: ['own'], kwargs: { env: 'dev' } });
  const refused = [
    [],
    ['own'],
    ['other', env('dev')],
    ['own', env('prod')],
    ['own', env('dev'), env('prod')],
    ['own', env('dev'), 'env=prod'],
  ];
  for (const arg of refused) expect(await run(...arg), JSON.stringify(arg)).toEqual({});
});
