import { expect, test } from 'vitest';
import { compare } from '../../bench/chaos/audit.js';

const REFUSED = 'The job was not run: the minion has 1000 jobs running or not yet delivered.';
const INTERRUPTED = 'The job was interrupted: its process ended.';
const NONE = { lost: [], 'ran twice': [], 'false verdicts': [], 'out of order': [] };

const problemsOf = (stored: Record<string, string>, runs: string[], { promised = [], log = '', killedUpTo = 0 } = {}) =>
  compare({ stored: new Map(Object.entries(stored)), runs, promised, log, killedUpTo: new Map([['m0', killedUpTo]]) })
    .problems;

test('the audit accepts results, interruptions and true refusals', () => {
  const stored = { 'job0 m0': 'result', 'job1 m0': INTERRUPTED, 'job2 m0': REFUSED };
  expect(problemsOf(stored, ['job0 m0', 'job1 m0'], { promised: ['job0 m0', 'job1 m0'], killedUpTo: 2 })).toEqual(NONE);
});

test('the audit counts a run as lost if it is stored as interrupted and nothing killed it', () => {
  const stored = { 'job0 m0': INTERRUPTED, 'job1 m0': INTERRUPTED, 'job2 m0': INTERRUPTED };
  expect(problemsOf(stored, ['job0 m0', 'job1 m0'], { killedUpTo: 1 }).lost).toEqual([`job1 m0: ${INTERRUPTED}`]);
});

test('the audit finds a run with no result, a damaged result, and a kept job that never ran', () => {
  const stored = { 'job1 m0': 'done-', 'job2 m0': REFUSED };
  expect(problemsOf(stored, ['job0 m0', 'job1 m0'], { promised: ['job2 m0'] })).toEqual({
    ...NONE,
    lost: ['job0 m0: nothing stored', 'job1 m0: done-', `job2 m0: ${REFUSED}`],
  });
});

test('the audit finds a second run, and kept jobs out of order', () => {
  const stored = { 'job0 m0': 'result', 'job1 m0': 'result', 'job0 m1': 'result' };
  const runs = ['job0 m1', 'job1 m0', 'job0 m0', 'job0 m1'];
  expect(problemsOf(stored, runs, { promised: ['job0 m0', 'job1 m0'] })).toEqual({
    ...NONE,
    'ran twice': ['job0 m1'],
    'out of order': ['job0 m0'],
  });
});

test('the audit finds a false verdict, even one that the master has replaced', () => {
  const correction = "Job 20270101000000000000 was stored as refused on 'm0'. A later result replaces that";
  const stored = { 'job0 m0': REFUSED, 'job1 m0': 'result' };
  expect(problemsOf(stored, ['job0 m0', 'job1 m0'], { log: `[WARNING ] ${correction}.\n` })['false verdicts']).toEqual([
    `job0 m0: ${REFUSED}`,
    correction,
  ]);
});
