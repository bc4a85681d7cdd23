import { afterEach, expect, test, vi } from 'vitest';
import { DATE_FILTERS } from '../../../src/tree/render/filters/dates.js';

afterEach(() => void vi.useRealTimers());

function read(text: string) {
  // A Wednesday.
  vi.setSystemTime('2021-01-06T10:20:30Z');
  return DATE_FILTERS.strftime(undefined, [text, '%F %T']);
}

test.each([
  ['30 days', '2021-02-05 10:20:30'],
  ['tomorrow +1 week', '2021-01-14 00:00:00'],
  ['2002-12-25 10:00 -2 hours', '2002-12-25 08:00:00'],
  ['monday', '2021-01-11 00:00:00'],
  ['next thursday', '2021-01-07 00:00:00'],
  ['last wednesday', '2020-12-30 00:00:00'],
  ['Jan  4 10:00:00 2021 GMT', '2021-01-04 10:00:00'],
  ['2002-12-25 10:11:12-05:00', '2002-12-25 10:11:12'],
])('%s is %s', (text, moment) => {
  expect(read(text)).toBe(moment);
});

test.each(['not today', 'second friday of May', '2002-02-30', 'monday to friday'])('%s is refused', (text) => {
  expect(() => read(text)).toThrow('Unable to parse the date');
});
