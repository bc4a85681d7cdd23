import { beforeEach, expect, test } from 'vitest';
import type { JobQuery, StoredJob } from '../../src/store/tables/jobs.js';
import type { Store } from '../../src/store/tables/store.js';
import { Dict, dict, Float } from '../../src/value/value.js';

export const jid = (n: number) => `2026010100000000${String(n).padStart(4, '0')}`;
const HOUR = 3_600_000;
const NO_LIMITS = { keepSeconds: 0, maxBytes: 0 };

export function job(n: number, fields: Partial<StoredJob> = {}): StoredJob {
  const load = dict({ jid: jid(n) });
  return { jid: jid(n), fun: 'test.ping', user: 'root', load, minions: ['a', 'b'], openEnded: false, ...fields };
}

export function result(n: number, id: string, value: string | boolean = true) {
  return { jid: jid(n), id, failed: value === false, load: dict({ return: value }) };
}

export function place(n: number, id: string, expires = Date.now() + HOUR) {
  return { jid: jid(n), id, expires, caller: dict({ user: 'root' }), delivered: false };
}

async function all<T>(items: AsyncIterable<T>) {
  const gathered: T[] = [];
  for await (const item of items) gathered.push(item);
  return gathered;
}

/** What every store must do. `create` makes an empty place, and gives the function that opens a store there. */
export function storeContract(create: () => Promise<() => Promise<Store>>) {
  let open: () => Promise<Store>;
  let store: Store;
  const found = async (query: JobQuery = {}) => (await all(store.jobs.find(query))).map((one) => +one.jid.slice(-4));

  beforeEach(async () => {
    open = await create();
    store = await open();
    return () => store.close();
  });

  test('jobs and results keep their exact values after the store is opened again', async () => {
    const arg = [new Float(1), new Dict([[80, 'http']]), 2n ** 60n, 'naïve\0✓', Buffer.of(0xff, 0)];
    const stored = job(1, { load: dict({ arg }), minions: ['wéb "1"'], openEnded: true });
    await store.jobs.add(stored, [place(1, 'b', 5)]);
    await store.jobs.addReturn({ ...result(1, 'a'), load: dict({ return: arg }) });
    await store.close();
    store = await open();
    const again = await store.jobs.get(jid(1));
    expect({ ...again, load: [...(again?.load ?? [])] }).toEqual({ ...stored, load: [['arg', arg]] });
    expect((await store.jobs.getReturn(jid(1), 'a'))?.load.get('return')).toEqual(arg);
    expect(await store.waiting.list({})).toMatchObject([{ jid: jid(1), id: 'b', expires: 5, delivered: false }]);
  });

  test('a job ID is taken once', async () => {
    expect(await store.jobs.add(job(1))).toBe(true);
    expect(await store.jobs.add(job(1, { user: 'other' }), [place(1, 'a')])).toBe(false);
    expect((await store.jobs.get(jid(1)))?.user).toBe('root');
    expect(await store.waiting.list({})).toEqual([]);
  });

  test('of repeated returns, even simultaneous ones, the first is kept', async () => {
    await store.jobs.add(job(1));
    const firsts = await Promise.all(['one', 'two'].map((value) => store.jobs.addReturn(result(1, 'a', value))));
    expect([...firsts, await store.jobs.addReturn(result(1, 'a', 'three'))]).toEqual([true, false, false]);
    expect((await all(store.jobs.returns(jid(1)))).map(({ load }) => load.get('return'))).toEqual(['one']);
  });

  test('long lists come back whole and in order', async () => {
    const numbers = Array.from({ length: 250 }, (_, n) => n);
    const ids = numbers.map((n) => `m${n}`);
    await Promise.all(numbers.map((n) => store.jobs.add(job(n))));
    await Promise.all(ids.map((id) => store.jobs.addReturn(result(7, id))));
    await Promise.all(ids.map((id) => store.minions.saveData(id, { grains: dict({ id }) })));
    expect(await found()).toEqual(numbers.toReversed());
    expect((await all(store.jobs.returns(jid(7)))).map(({ id }) => id)).toEqual(ids.toSorted());
    expect((await all(store.minions.allData(['grains']))).map(({ id }) => id)).toEqual(ids.toSorted());
  });

  test('jobs are found by minion, user, failure and time', async () => {
    await store.jobs.add(job(1));
    await store.jobs.add(job(2, { user: 'ann', minions: ['b'] }));
    await store.jobs.add(job(3, { minions: [] }));
    for (const one of [result(1, 'a'), result(1, 'b', false), result(3, 'a', false)]) await store.jobs.addReturn(one);
    expect(await found({ minion: 'a' })).toEqual([3, 1]);
    expect(await found({ minion: 'b' })).toEqual([2, 1]);
    expect(await found({ user: 'ann' })).toEqual([2]);
    expect(await found({ failed: true })).toEqual([3, 1]);
    expect(await found({ failed: false })).toEqual([2]);
    expect(await found({ failed: true, minion: 'a' })).toEqual([3]);
    expect(await found({ fromJid: jid(2), toJid: jid(2) })).toEqual([2]);
    expect(await found({ user: "' OR 1=1 --" })).toEqual([]);
  });

  test('a waiting job is delivered once, cancelled only before that, and ended by its return', async () => {
    for (const n of [2, 1]) await store.jobs.add(job(n), [place(n, 'a'), place(n, 'b')]);
    expect((await store.waiting.list({ id: 'a' })).map((one) => one.jid)).toEqual([jid(2), jid(1)]);
    expect(await Promise.all([1, 1].map((n) => store.waiting.markDelivered(jid(n), 'a')))).toEqual([true, false]);
    await store.waiting.markDelivered(jid(1), 'b');
    await store.waiting.putBack(jid(1), 'b');
    expect(await store.waiting.cancel({ jid: jid(1) })).toMatchObject([{ id: 'b' }]);
    expect(await store.waiting.markDelivered(jid(1), 'b')).toBe(false);
    await store.jobs.addReturn(result(1, 'a'));
    await store.waiting.remove(jid(2), 'b');
    expect(await store.waiting.list({})).toMatchObject([{ jid: jid(2), id: 'a' }]);
  });

  test('jobs wait in the order in which they were stored, whatever their IDs', async () => {
    for (const n of [5, 9, 3]) await store.jobs.add(job(n), [place(n, 'b'), place(n, 'a')]);
    await store.waiting.cancel({ jid: jid(9) });
    await store.close();
    store = await open();
    for (const n of [4, 1]) await store.jobs.add(job(n), [place(n, 'a')]);
    await store.waiting.markDelivered(jid(5), 'a');
    await store.waiting.putBack(jid(5), 'a');
    const listed = async (filter) => (await store.waiting.list(filter)).map((one) => `${+one.jid.slice(-4)}${one.id}`);
    expect(await listed({ id: 'a' })).toEqual(['5a', '3a', '4a', '1a']);
    expect(await listed({})).toEqual(['5a', '5b', '3a', '3b', '4a', '1a']);
    expect([await store.waiting.hasAny('b'), await store.waiting.hasAny('c')]).toEqual([true, false]);
  });

  test('a result replaces only the one that it names', async () => {
    await store.jobs.addReturn(result(1, 'a', 'verdict'));
    const replace = (value) =>
      store.jobs.addReturn({ ...result(1, 'a', value), replaces: dict({ return: 'verdict' }) });
    expect([await replace('first'), await replace('second')]).toEqual([true, false]);
    expect((await store.jobs.getReturn(jid(1), 'a'))?.load.get('return')).toBe('first');
  });

  test('old jobs are pruned, but not while they wait', async () => {
    const later = Date.now() + 2 * HOUR;
    await store.jobs.add(job(1), [place(1, 'a', later + HOUR)]);
    await store.jobs.add(job(2), [place(2, 'a', later - 1)]);
    await store.jobs.addReturn(result(2, 'b'));
    await store.prune({ ...NO_LIMITS, keepSeconds: 3600 }, Date.now());
    expect(await found()).toEqual([2, 1]);
    expect([...(await store.waiting.removeExpired(later))]).toEqual([[jid(2), ['a']]]);
    await store.prune(NO_LIMITS, later);
    expect(await found()).toEqual([2, 1]);
    expect(await store.waiting.list({})).toMatchObject([{ jid: jid(1) }]);
    await store.prune({ ...NO_LIMITS, keepSeconds: 3600 }, later);
    expect(await found()).toEqual([1]);
    expect(await all(store.jobs.returns(jid(2)))).toEqual([]);
  });

  test('a job is kept for the whole time after its last return', async () => {
    for (const n of [1, 2]) await store.jobs.add(job(n));
    const added = Date.now();
    await expect.poll(Date.now, { interval: 1 }).toBeGreaterThan(added);
    await store.jobs.addReturn(result(1, 'a'));
    await store.prune({ ...NO_LIMITS, keepSeconds: 3600 }, added + 1 + HOUR);
    expect(await found()).toEqual([1]);
  });

  test('a job that arrives late under an early ID does not shield the others', async () => {
    await store.jobs.add(job(2));
    const added = Date.now();
    await expect.poll(Date.now, { interval: 1 }).toBeGreaterThan(added);
    await store.jobs.add(job(1));
    await store.prune({ ...NO_LIMITS, keepSeconds: 3600 }, added + 1 + HOUR);
    expect(await found()).toEqual([1]);
  });

  test('past the size cap the oldest jobs go, and no more than must', async () => {
    for (const n of [1, 2, 3, 4]) {
      await store.jobs.add(job(n));
      await store.jobs.addReturn(result(n, 'a', 'x'.repeat(100_000)));
    }
    await store.prune({ ...NO_LIMITS, maxBytes: 250_000 }, Date.now());
    expect(await found()).toEqual([4, 3]);
  });

  test('grains and pillar are replaced and cleared separately', async () => {
    await store.minions.saveData('a', { grains: dict({ os: 'Debian' }), pillar: dict({ key: 1 }) });
    await store.minions.saveData('a', { pillar: Uint8Array.of(0x81, 0xa1, 0x6b, 2) });
    const { grains, pillar } = await store.minions.data('a');
    expect([grains?.get('os'), [...(pillar ?? [])]]).toEqual(['Debian', [['k', 2]]]);
    expect(await all(store.minions.allData(['pillar']))).toMatchObject([{ id: 'a', grains: undefined }]);
    await store.minions.clearData('a', 'pillar');
    expect(await all(store.minions.allData(['pillar']))).toEqual([]);
  });

  test('the mine is updated, replaced and removed by minion', async () => {
    for (const id of ['b', 'a']) await store.mine.update(id, dict({ ip: id, os: null }), { replace: false });
    await store.mine.update('a', dict({ disk: 1 }), { replace: false });
    expect([...(await store.mine.byFunction('ip')).keys()]).toEqual(['a', 'b']);
    await store.mine.remove('a', 'ip');
    expect([...(await store.mine.byMinion('a')).keys()]).toEqual(['disk', 'os']);
    await store.mine.update('a', dict({ ip: 'new' }), { replace: true });
    await store.mine.remove('b');
    expect([...(await store.mine.byFunction('ip'))]).toEqual([['a', 'new']]);
    expect((await store.mine.byFunction('os')).size).toBe(0);
  });

  test("another master's data replaces the kinds that it has, and moves the sighting only forward", async () => {
    await store.minions.saveData('a', { grains: dict({ old: 1 }), pillar: dict({ kept: 1 }) });
    await store.mine.update('a', dict({ old: 1 }), { replace: false });
    await store.minions.saveSightings([{ id: 'a', lastSeen: 9, extended: true }]);
    await store.minions.adopt({ id: 'a', grains: dict({ os: 'new' }), mine: dict({ ip: 1 }) }, 5);
    for (const time of [1e12, 2e12]) await store.minions.adopt({ id: 'b', mine: dict({ ip: 2 }) }, time);
    expect(await store.minions.data('a')).toEqual({ id: 'a', grains: dict({ os: 'new' }), pillar: dict({ kept: 1 }) });
    expect(await store.mine.byMinion('a')).toEqual(dict({ ip: 1 }));
    expect(await store.minions.withData()).toEqual(new Set(['a', 'b']));
    expect(await store.minions.sightings()).toEqual([
      { id: 'a', lastSeen: 9, extended: true },
      { id: 'b', lastSeen: 2e12, extended: false },
    ]);
  });

  test('forgetting a minion drops all but its results', async () => {
    await store.jobs.add(job(1), [place(1, 'a'), place(1, 'b')]);
    await store.jobs.addReturn(result(2, 'a'));
    await store.minions.saveData('a', { pillar: dict({ secret: 1 }) });
    await store.mine.update('a', dict({ ip: 1 }), { replace: false });
    await store.minions.saveSightings(['a', 'b'].map((id) => ({ id, lastSeen: 9, extended: true })));
    await store.minions.forget('a', { keepData: true });
    expect(await store.waiting.list({})).toMatchObject([{ id: 'b' }]);
    expect((await store.minions.data('a')).pillar).toBeDefined();
    await store.jobs.add(job(3), [place(3, 'a')]);
    await store.minions.forget('a');
    expect(await store.minions.data('a')).toEqual({ id: 'a' });
    expect((await store.mine.byMinion('a')).size).toBe(0);
    expect(await store.minions.sightings()).toEqual([{ id: 'b', lastSeen: 9, extended: true }]);
    expect(await store.waiting.list({})).toMatchObject([{ id: 'b' }]);
    expect(await store.jobs.getReturn(jid(2), 'a')).toBeDefined();
  });

  test('names sort by code point, and odd ones are stored', async () => {
    for (const id of ['é', 'b', '_', 'C']) await store.jobs.addReturn(result(1, id, 'x'.repeat(70_000)));
    expect((await all(store.jobs.returns(jid(1)))).map(({ id }) => id)).toEqual(['C', '_', 'b', 'é']);
    expect(await store.jobs.add(job(1, { fun: 'a\0b' }))).toBe(true);
    await store.mine.update('a', new Dict([['a\0b', 1]]), { replace: false });
    expect([...(await store.mine.byFunction('a\0b'))]).toEqual([['a', 1]]);
  });

  test('a token works until it expires or is removed', async () => {
    for (const token of ['one', 'two']) await store.tokens.add(token, dict({ name: token }), 1000);
    await store.tokens.remove('two');
    expect((await store.tokens.get('one', 999))?.get('name')).toBe('one');
    expect([await store.tokens.get('one', 1000), await store.tokens.get('two', 0)]).toEqual([undefined, undefined]);
  });

  test("a join token's uses are taken once each, and it is dropped a week after it expires", async () => {
    const { joinTokens } = store;
    const token = { id: 'j1', publicKey: 'key', match: 'web*', uses: 2, created: 1, expires: 1000, user: 'ann' };
    await joinTokens.add(token);
    const taken = await Promise.all(['a', 'a', 'b', 'c'].map((id) => joinTokens.take(['j1', id, 'digest'])));
    expect(taken).toEqual(['begun', 'begun', 'begun', undefined]);
    await joinTokens.finish(['j1', 'a', 'digest']);
    expect(await joinTokens.take(['j1', 'a', 'digest'])).toBe('finished');
    expect([await joinTokens.revoke('j1'), await joinTokens.revoke('j2')]).toEqual([true, false]);
    await store.prune(NO_LIMITS, HOUR);
    expect(await joinTokens.list()).toEqual([{ ...token, revoked: true, minions: ['a', 'b'] }]);
    await store.prune(NO_LIMITS, 8 * 24 * HOUR);
    expect(await joinTokens.get('j1')).toBeUndefined();
  });

  test("a minion's rotations lead from each former key to the present one", async () => {
    await store.keyHistory.addRotation('a', 'one', 'two');
    await store.keyHistory.addRotation('a', 'two', 'three');
    const asked = [
      ['a', 'one', 'three'],
      ['a', 'two', 'three'],
      ['a', 'three', 'one'],
      ['b', 'two', 'three'],
    ];
    expect(await Promise.all(asked.map((one) => store.keyHistory.wasRotated(...one)))).toEqual([
      true,
      true,
      false,
      false,
    ]);
  });

  test('a closed store refuses to be used', async () => {
    await store.close();
    await expect(store.jobs.add(job(1))).rejects.toThrow(/closed/);
    await expect(store.jobs.get(jid(1))).rejects.toThrow(/closed/);
  });
}
