import { expect, onTestFinished, test } from 'vitest';
import type { KeyStore } from '../../src/store/key-store.js';

/** Collects what a store's watcher reports until the test ends. */
export async function watched(keys: KeyStore) {
  const [reports, stop]: [(string | undefined)[], AbortController] = [[], new AbortController()];
  const watching = keys.watchAccepted((id) => reports.push(id), stop.signal).catch(() => {});
  onTestFinished(() => {
    stop.abort();
    return watching;
  });
  await expect.poll(() => reports).toContain(undefined);
  return reports;
}

/** What every key store must do. `create` gives an empty one. */
export function keyStoreContract(create: () => Promise<KeyStore>) {
  test('a key is written, moved over another and removed', async () => {
    const keys = await create();
    expect(await keys.writeFirst('pending', "wéb'1", 'one')).toBe(true);
    await keys.write('denied', "wéb'1", 'two');
    expect([await keys.move("wéb'1", 'pending', 'accepted'), await keys.move('x', 'pending', 'accepted')]).toEqual([
      true,
      false,
    ]);
    expect([await keys.ids('pending'), await keys.read('accepted', "wéb'1")]).toEqual([[], 'one']);
    await keys.move("wéb'1", 'denied', 'accepted');
    await keys.move("wéb'1", 'accepted', 'accepted');
    expect(await keys.read('accepted', "wéb'1")).toBe('two');
    expect([await keys.remove('accepted', "wéb'1"), await keys.remove('accepted', "wéb'1")]).toEqual([true, false]);
    await expect(keys.write('accepted', '../up', 'key')).rejects.toThrow('is not a valid minion ID');
  });

  test('an accepted key is replaced only while it is the expected one', async () => {
    const keys = await create();
    await keys.write('accepted', 'web1', 'one\r\n');
    const tries = [await keys.replace('web1', 'other', 'x'), await keys.replace('web2', 'one', 'x')];
    expect([...tries, await keys.replace('web1', 'one', 'two')]).toEqual([false, false, true]);
    expect([await keys.ids('accepted'), await keys.read('accepted', 'web1')]).toEqual([['web1'], 'two']);
  });

  test('a change to an accepted key is reported', async () => {
    const keys = await create();
    for (const id of ['replaced', 'rejected']) await keys.write('accepted', id, 'one');
    const reports = await watched(keys);
    await keys.write('accepted', 'replaced', 'two');
    await keys.move('rejected', 'accepted', 'rejected');
    await expect.poll(() => reports).toEqual(expect.arrayContaining(['replaced', 'rejected']));
  });
}
