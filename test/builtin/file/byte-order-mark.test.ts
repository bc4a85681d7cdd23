import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { minion } from './support.js';

const MARK = '\xef\xbb\xbf';
const states = {
  'tree/marked': '\ufeffa{{ 1 }}\r\nb\r\n',
  macros: '\ufeff{% set v = 2 %}\n',
  trimmed: '\ufeff{%- set v = 2 -%}\n  z\n',
  importing: "{% from 'macros' import v %}{{ v }}\n",
  extending: "{% extends 'tree/marked' %}\n",
  'including-first': "{% include 'tree/marked' %}y\n",
  'including-later': "x{% include 'tree/marked' %}y\n",
  script: '\ufeff#!/bin/sh\necho {{ 1 }}\n',
};

test.each([
  ['tree/marked', `${MARK}a1\nb\n`],
  ['trimmed', `${MARK}z\n`],
  ['importing', '2\n'],
  ['extending', `${MARK}a1\nb\n`],
  ['including-first', `${MARK}a1\nby\n`],
  // Salt leaves the mark in the middle of this one.
  ['including-later', 'xa1\nby\n'],
])('the template %s gives %j, once', async (name, expected) => {
  const { state, read } = await minion({ states });
  const apply = () => state('file.managed', 'f', { source: `salt://${name}`, template: 'jinja' });
  await apply();
  expect([read('f'), (await apply()).changes]).toEqual([expected, {}]);
});

test('every way to write a whole template keeps its mark', async () => {
  const { state, call, read, path } = await minion({ states });
  await state('file.recurse', 'out', { source: 'salt://tree', template: 'jinja' });
  await state('file.managed', 'inline', { contents: '\ufeffa{{ 1 }}\nb', template: 'jinja' });
  await call('cp.get_template', ['salt://tree/marked', path('fetched')]);
  expect(['out/marked', 'inline', 'fetched'].map(read)).toEqual(Array(3).fill(`${MARK}a1\nb\n`));
});

test('no mark gets into an edited file or a script', async () => {
  const { state, call, read, path } = await minion({ states });
  writeFileSync(path('f'), 'old\n');
  await state('file.append', 'f', { source: 'salt://tree/marked' });
  await state('file.blockreplace', 'f', {
    source: 'salt://trimmed',
    marker_start: 'S',
    marker_end: 'E',
    append_if_not_found: true,
  });
  expect(read('f')).toBe('old\na1\nb\nS\nz\nE\n');
  expect(await call('cmd.script', ['salt://script'], { template: 'jinja' })).toMatchObject({ stdout: '1' });
});
