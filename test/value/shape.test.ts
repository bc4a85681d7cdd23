import { expect, test } from 'vitest';
import {
  byName,
  inline,
  list,
  number,
  optional,
  pair,
  record,
  storedAs,
  text,
  withDefault,
} from '../../src/value/shape.js';
import { Float } from '../../src/value/value.js';
import { toDict, toPlain } from '../support/values.js';

const place = record({ host: text, port: withDefault(number, 22) });
const job = record({
  place: inline(place),
  lastSeen: storedAs('last_seen', optional(number)),
  tags: list(pair(text)),
  sizes: byName(number),
});

test('a record is written under its keys, and reads back as it was', () => {
  const given = { place: { host: 'a', port: 1 }, lastSeen: 5, tags: [['k', 'v']], sizes: new Map([['x', 2]]) };
  expect(toPlain(job.write(given))).toEqual({ host: 'a', port: 1, last_seen: 5, tags: [['k', 'v']], sizes: { x: 2 } });
  expect(job.read(job.write(given), 'The job')).toEqual(given);
});

test('an absent field is left out, None reads as absent, and an unknown field is ignored', () => {
  const read = job.read(toDict({ host: 'a', port: null, last_seen: null, tags: [], sizes: {}, later: 1 }), 'The job');
  expect(read).toEqual({ place: { host: 'a', port: 22 }, tags: [], sizes: new Map() });
  expect([...job.write(read).keys()]).toEqual(['host', 'port', 'tags', 'sizes']);
});

test('a number that is not whole is carried as a float', () => {
  expect([2, 0.5, Infinity].map(number.write)).toEqual([2, new Float(0.5), new Float(Infinity)]);
});

test.each([
  [[], 'The job is not a mapping.'],
  [toDict({}), "The field 'host' is missing."],
  [toDict({ host: 'a', last_seen: 'now' }), "The field 'last_seen' is not a number."],
  [toDict({ host: 'a', tags: [[1, 'v']] }), "The field 'tags' has an item that is not a name and a value."],
])('bad input is named: %#', (value, message) => {
  expect(() => job.read(value, 'The job')).toThrow(message);
});
