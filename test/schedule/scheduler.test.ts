import { describe, expect, test } from 'vitest';
import { silentLogger } from '../../src/core/logger.js';
import { readMoment } from '../../src/schedule/moments.js';
import { Scheduler } from '../../src/schedule/scheduler.js';
import { toDict } from '../support/values.js';

const HOUR = 3600;
/** A Monday, at noon. */
const START = new Date(2026, 0, 5, 12).getTime();

/** A scheduler on a clock that the test moves. `runs` holds the seconds from the start at which jobs began. */
function bench(schedule: object, { whens = {}, lasts = 0, start = START } = {}) {
  const state = { now: start, timer: undefined as { at: number; call: () => void } | undefined };
  const [runs, slots, logged, endings]: [number[], number[], string[], [number, () => void][]] = [[], [], [], []];
  const note = (line: string) => void logged.push(line);
  const scheduler = new Scheduler(
    {
      log: { ...silentLogger, warn: note, error: note },
      run: (_, slot) => {
        runs.push((state.now - START) / 1000);
        slots.push(slot);
        return new Promise((end) => endings.push([state.now + lasts * 1000, end]));
      },
    },
    {
      now: () => state.now,
      random: () => 0.5,
      after: (ms, call) => {
        state.timer = { at: state.now + ms, call };
        return () => (state.timer = undefined);
      },
    },
  );
  scheduler.configure(toDict(schedule), toDict(whens));
  async function pass(seconds: number) {
    const end = state.now + seconds * 1000;
    while (state.timer && state.timer.at <= end) {
      state.now = state.timer.at;
      for (const [at, finish] of endings) if (lasts === 0 || at <= state.now) finish();
      for (let turn = 0; turn < 4; turn++) await null;
      state.timer.call();
    }
    state.now = end;
    return runs;
  }
  function setClock(bySeconds: number) {
    state.now += bySeconds * 1000;
    if (state.timer) state.timer.at += bySeconds * 1000;
  }
  return { scheduler, pass, setClock, logged, slots };
}

const job = (settings: object) => ({ job: { function: 'test.ping', ...settings } });

describe('when a job runs', () => {
  const hourly = { hours: 1, run_on_start: false };
  test.each<[object, number, number[]]>([
    [{ seconds: 30, minutes: 1 }, 200, [0, 90, 180]],
    [{ minutes: 1, run_on_start: false }, 130, [60, 120]],
    [{ minutes: 1, splay: 20 }, 150, [0, 70, 140]],
    [{ minutes: 1, enabled: false }, 130, []],
    [{ cron: '*/20 * * * *' }, HOUR, [1200, 2400, 3600]],
    [{ cron: '* * * * * 15' }, 80, [15, 75]],
    [{ cron: '0 13 * * *', splay: { start: 10, end: 30 }, run_on_start: true }, 2 * HOUR, [0, HOUR + 20]],
    [{ when: '1:00pm' }, 26 * HOUR, [HOUR, 25 * HOUR]],
    [
      { when: ['Monday 11:00', 'Tuesday 1am', 'tea'] },
      168 * HOUR,
      [4 * HOUR, 13 * HOUR, 28 * HOUR, 52 * HOUR, 76 * HOUR, 100 * HOUR, 124 * HOUR, 148 * HOUR, 167 * HOUR],
    ],
    [{ once: '2026-01-05T12:00:10' }, 25 * HOUR, [10]],
    [{ once: '2026-01-05T11:00:00' }, 25 * HOUR, []],
    [{ once: '05.01.2026 14h', once_fmt: '%d.%m.%Y %Hh' }, 3 * HOUR, [2 * HOUR]],
    [{ hours: 1, range: { start: '1:30pm', end: '3:30pm' } }, 5 * HOUR, [2 * HOUR, 3 * HOUR]],
    [{ ...hourly, range: { start: '1:30pm', end: '3:30pm', invert: true } }, 4 * HOUR, [HOUR, 4 * HOUR]],
    [{ hours: 6, range: { start: '10pm', end: '2am' } }, 24 * HOUR, [12 * HOUR]],
    [{ ...hourly, skip_during_range: { start: '12:30', end: '13:30' } }, 2 * HOUR, [2 * HOUR]],
    [{ ...hourly, after: '1/5/2026 1:30pm', until: '2026-01-05 15:30' }, 9 * HOUR, [2 * HOUR, 3 * HOUR]],
    [
      { ...hourly, skip_during_range: { start: '12:30', end: '14:30' }, run_after_skip_range: true },
      3 * HOUR,
      [2.5 * HOUR + 1, 3 * HOUR],
    ],
    [
      {
        cron: '0 * * * *',
        splay: 20,
        skip_explicit: [{ time: '2026-01-05T13:00:00' }, { time: '2026-01-05T14:00:10' }],
      },
      4 * HOUR,
      [3 * HOUR + 10],
    ],
    [
      {
        ...hourly,
        run_explicit: ['11:00', '12:30', '13:00'].map((time) => ({
          time: `${time} 2026-01-05`,
          time_fmt: '%H:%M %Y-%m-%d',
        })),
      },
      2 * HOUR,
      [HOUR / 2, HOUR, 2 * HOUR],
    ],
  ])('%j', async (settings, seconds, expected) => {
    const { pass, logged } = bench(job(settings), { whens: { tea: '4pm' } });
    expect(await pass(seconds)).toEqual(expected);
    expect(logged).toEqual([]);
  });
});

test('maxrunning skips turns while earlier runs last', async () => {
  expect(await bench(job({ seconds: 10 }), { lasts: 25 }).pass(60)).toEqual([0, 30, 60]);
  expect(await bench(job({ seconds: 10, maxrunning: 2 }), { lasts: 25 }).pass(40)).toEqual([0, 10, 30, 40]);
});

test('a job that is unchanged keeps its turn, and a disabled schedule runs nothing', async () => {
  const { scheduler, pass } = bench(job({ minutes: 1 }));
  await pass(30);
  scheduler.configure(toDict(job({ minutes: 1 })));
  expect(await pass(30)).toEqual([0, 60]);
  scheduler.configure(toDict({ ...job({ minutes: 1 }), enabled: false }));
  expect(await pass(300)).toEqual([0, 60]);
});

test('postponing a turn keeps the rhythm of an interval', async () => {
  const { scheduler, pass } = bench(job({ minutes: 1 }));
  await pass(30);
  const [skip_explicit, run_explicit] = [[{ time: '2026-01-05T12:01:00' }], [{ time: '2026-01-05T12:01:45' }]];
  scheduler.configure(toDict(job({ minutes: 1, skip_explicit, run_explicit })));
  expect(await pass(100)).toEqual([0, 105, 120]);
  expect(scheduler.timesOf('job')).toEqual({ last: START + 120_000, next: START + 180_000 });
});

test('a clock that jumps neither stalls an interval nor runs it in a burst', async () => {
  const { pass, setClock } = bench(job({ minutes: 1 }));
  setClock(HOUR);
  expect(await pass(100)).toEqual([0, HOUR + 30, HOUR + 90]);
  setClock(-2 * HOUR);
  expect(await pass(100)).toHaveLength(4);
});

test('masters that start at different times name the turns of a job alike', async () => {
  const [first, second] = [bench(job({ minutes: 1 })), bench(job({ minutes: 1 }), { start: START + 17_000 })];
  await Promise.all([first.pass(130), second.pass(130)]);
  expect(first.slots).toEqual(second.slots);
  expect(new Set(first.slots).size).toBe(3);
});

test.each([
  [{ cron: '61 * * * *' }, 'not a cron expression'],
  [{ when: 'teatime' }, "'teatime' is not a time"],
  [{ when: 1020 }, 'put it in quotes'],
  [{ once: '2026-02-30T10:00:00' }, 'is not a time'],
  [{ once: '2026 2026', once_fmt: '%Y %Y' }, 'has %Y twice'],
  [{ once: '2026', once_fmt: '%Y'.padEnd(257, '-') }, 'at most 256 characters'],
  [{ seconds: 5, cron: '* * * * *' }, 'cannot be used together'],
  [{ seconds: 0 }, 'a second or more'],
  [{ seconds: 5, args: 'x' }, "'args' must be a list"],
  [{ minuts: 5 }, "Did you mean 'minutes'"],
])('%j is named in the log, and other jobs still run', async (settings, message) => {
  const { pass, logged } = bench({ ...job(settings), good: { function: 'test.ping', hours: 1 } });
  expect(await pass(100)).toEqual([0]);
  expect(logged).toEqual([expect.stringContaining(message)]);
});

test.each(['March 16, 2026 7pm', '16 Mar 2026 19:00', '3/16/2026 7:00 PM', '2026-03-16T19:00:00'])('%s', (text) => {
  expect(readMoment(text)(START)).toBe(new Date(2026, 2, 16, 19).getTime());
});
