import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type BatchEvent, type BatchSettings, runBatch } from '../../src/client/batch.js';
import { SaltError } from '../../src/core/errors.js';
import type { JobEvent, JobRequest } from '../../src/plugin/fleet.js';

type Fate = 'ok' | 'fails' | 'dies' | 'down' | 'deleted';

const JOB: JobRequest = { target: { expression: '*', type: 'glob' }, fun: 'deploy', arg: [], timeout: 1 };

/** A master whose minions take a number of turns over the job, and which notes who ran it and how many at once. */
function scripted(fates: Record<string, Fate>, turns: (id: string) => number = () => 1) {
  const seen = { sent: [] as string[], running: 0, mostAtOnce: 0 };
  const returned = (id: string, retcode = 0): JobEvent => ({
    type: 'return',
    id,
    value: id,
    retcode,
    success: !retcode,
  });
  async function* run({ fun, target }: JobRequest): AsyncGenerator<JobEvent> {
    if (fun === 'test.ping') {
      yield { type: 'published', jid: 'ping', minions: Object.keys(fates) };
      for (const [id, fate] of Object.entries(fates))
        yield fate === 'down' ? { type: 'silent', id, cause: 'not-connected' } : returned(id);
      return;
    }
    const wave = (target.expression as string[]).filter((id) => fates[id] !== 'deleted');
    seen.sent.push(...wave);
    seen.running += wave.length;
    seen.mostAtOnce = Math.max(seen.mostAtOnce, seen.running);
    yield { type: 'published', jid: wave.join(), minions: wave };
    for (let turn = 0, left = wave.length; left > 0; turn++) {
      await nextTurn();
      for (const id of wave.filter((each) => turns(each) === turn)) {
        [seen.running, left] = [seen.running - 1, left - 1];
        yield fates[id] === 'dies'
          ? { type: 'silent', id, cause: 'died' }
          : returned(id, Number(fates[id] === 'fails'));
      }
    }
  }
  return { run, seen };
}

async function endings(fleet: Parameters<typeof runBatch>[0], settings: BatchSettings) {
  const events: BatchEvent[] = [];
  for await (const event of runBatch(fleet, JOB, settings, new AbortController().signal)) events.push(event);
  return events.flatMap((event) => ('id' in event ? [`${event.id} ${event.type}`] : []));
}

test('whatever happens, the window holds, nobody gets the job twice and everybody is accounted for once', async () => {
  const minion = fc.tuple(fc.constantFrom<Fate>('ok', 'ok', 'ok', 'fails', 'dies', 'down', 'deleted'), fc.nat(4));
  await fc.assert(
    fc.asyncProperty(
      fc.array(minion),
      fc.integer({ min: 1, max: 4 }),
      fc.boolean(),
      async (minions, size, failhard) => {
        const fates = Object.fromEntries(minions.map(([fate], at) => [String(at), fate]));
        const fleet = scripted(fates, (id) => minions[Number(id)][1]);
        const ended = await endings(fleet, { size: String(size), failhard });
        expect(ended.map((line) => line.split(' ')[0]).sort()).toEqual(Object.keys(fates).sort());
        expect(fleet.seen.mostAtOnce).toBeLessThanOrEqual(size);
        expect(new Set(fleet.seen.sent).size).toBe(fleet.seen.sent.length);
        expect(fleet.seen.sent.filter((id) => fates[id] === 'down' || ended.includes(`${id} skipped`))).toEqual([]);
        expect(failhard || !ended.join().includes('skipped')).toBe(true);
      },
    ),
    { seed: 6, numRuns: 200 },
  );
});

test('the window slides past a slow minion', async () => {
  const fleet = scripted({ a: 'ok', b: 'ok', c: 'ok', d: 'ok' }, (id) => (id === 'a' ? 50 : 0));
  expect(await endings(fleet, { size: '2' })).toEqual(['b return', 'c return', 'd return', 'a return']);
});

test('failhard starts nobody else, and still hears those that are running', async () => {
  const fleet = scripted({ a: 'ok', b: 'fails', c: 'ok' }, (id) => (id === 'a' ? 50 : 0));
  expect(await endings(fleet, { size: '2', failhard: true })).toEqual(['b return', 'c skipped', 'a return']);
});

test.each([
  ['50%', 2],
  ['%50', 2],
  ['1%', 1],
  ['200%', 5],
])('%s of five minions that answer is %i', async (size, most) => {
  const fleet = scripted({ a: 'ok', b: 'ok', c: 'ok', d: 'ok', e: 'ok', f: 'down', g: 'down' });
  await endings(fleet, { size });
  expect(fleet.seen.mostAtOnce).toBe(most);
});

test('a ping that stays unanswered holds nobody up, and a late answer joins the line', async () => {
  const fleet = scripted({ a: 'ok', late: 'ok' });
  async function* run(request: JobRequest) {
    for await (const event of fleet.run(request)) {
      if (request.fun === 'test.ping' && 'id' in event && event.id === 'late')
        await expect.poll(() => fleet.seen.sent).toEqual(['a']);
      yield event;
    }
  }
  expect(await endings({ run }, { size: '1' })).toEqual(['a return', 'late return']);
});

test('a subset comes from those that answer, and names the absent only when it falls short', async () => {
  const fates: Record<string, Fate> = { a: 'ok', b: 'down', c: 'ok', d: 'ok' };
  expect((await endings(scripted(fates), { subset: 2 })).join()).toMatch(/^[ac] return,[cd] return$/);
  expect(await endings(scripted(fates), { subset: 4 })).toEqual(['b absent', 'a return', 'c return', 'd return']);
});

test('a place rests for the wait, and an interrupt during it starts nobody', async () => {
  const [fleet, stop] = [scripted({ a: 'ok', b: 'ok' }), new AbortController()];
  const follow = async () => {
    for await (const event of runBatch(fleet, JOB, { size: '1', wait: 3600 }, stop.signal)) {
      if (event.type === 'return') setTimeout(() => stop.abort(new Error('interrupted')), 20);
    }
  };
  await expect(follow()).rejects.toThrow('interrupted');
  expect(fleet.seen.sent).toEqual(['a']);
  expect(await endings(scripted({ a: 'ok', b: 'ok' }), { size: '1', wait: 0.01 })).toEqual(['a return', 'b return']);
});

test('a lost master ends the batch', async () => {
  const fleet = scripted({ a: 'ok', b: 'ok' });
  async function* run(request: JobRequest) {
    yield* fleet.run(request);
    if (request.fun === 'deploy') throw new SaltError('Lost the connection');
  }
  await expect(endings({ run }, { size: '1' })).rejects.toThrow('Lost the connection');
});

test.each(['0', '-1', '1.5', 'ten', '0%', ''])('the size %j is refused before anything is sent', (size) => {
  expect(() => runBatch(scripted({}), JOB, { size }, new AbortController().signal)).toThrow('such as 3 or 10%');
});
