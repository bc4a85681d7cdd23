import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { writeTree } from '../../support/folders.js';
import { keyPair, serveSite, startMaster } from '../wire.js';
import { runner } from './key-bench.js';

test('a denial stands from the sign-in until the accepted key is heard from or changed, across a restart', async () => {
  const files = { 'pki/minions/stale': keyPair('a').publicPem, 'pki/minions_denied/stale': keyPair('b').publicPem };
  let master = await startMaster({}, files);
  onTestFinished(() => master.close());
  const denied = async () => Object.keys(await runner(master, 'manage.denied'));
  const ids = ['healthy', 'mended', 'off', 'reinstalled'];
  const [healthy] = await Promise.all(ids.map((id) => master.signedIn(id)));
  await healthy.request('ping');
  for (const id of ids) await (await master.minion(id, 'b')).signIn();
  expect(await denied()).toEqual(ids);
  await healthy.request('ping');
  await expect.poll(denied).toEqual(ids.slice(1));

  await master.stop();
  master = await serveSite(master);
  writeTree(master.path('pki'), { 'minions/mended': keyPair('b').publicPem });
  // Anyone can sign in with a public key, so that alone shows nothing.
  await master.signedIn('reinstalled');
  await (await master.signedIn('off')).request('ping');
  await expect.poll(denied).toEqual(['reinstalled']);
  rmSync(master.path('pki/minions_denied/reinstalled'));
  expect(await denied()).toEqual([]);
});
