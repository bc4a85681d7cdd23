import { expect, test } from 'vitest';
import { readStateRun } from '../../../src/cli/output/state-result.js';
import { masterless } from '../../support/masterless.js';
import { applySls } from './support.js';

test.each([
  ['{% set port = 1 %}{{ prot }}', "Did you mean 'port'?"],
  ['a:\n  test.nop\n    - name: x\n', "is a ':' missing at the end of an earlier line?"],
  ['a:\n  cmd.run:\n    name: ls\n', "Start each argument with '- '."],
  ['a:\n  cmd.run:\n    - name:ls\n', "An argument needs a space after its ':'."],
  ['a: test.nop\nb:\n  test.nop:\n    - require:\n    - test: a\n', "indented further than '- require:'"],
  [
    'a:\n  test.nop:\n    - text: {{ "one\\ntwo\\n" }}\n    - mode: 600\n',
    'The value printed by salt://site.sls, line 3, has several lines.',
  ],
])('the slip in %j is explained', async (sls, advice) => {
  expect((await applySls(sls)).errors).toContain(advice);
});

test('a value of several lines is not blamed when it was indented', async () => {
  const { errors } = await applySls('a:\n  b: |\n    {{ "one\\ntwo" | indent(4) }}\n c: 1\n');
  expect(errors).toContain('Invalid YAML');
  expect(errors).not.toContain('several lines');
});

test('a shebang ends at a lone carriage return', async () => {
  expect((await applySls('#!jinja|yaml\ra: test.nop\r')).states.a.result).toBe(true);
});

test('the command of a no_log state is not shown', async () => {
  const { ctx } = await masterless({ states: { 'a.sls': 'a:\n  cmd.run: [name: echo hunter2, no_log: True]' } });
  const shown = readStateRun(await ctx.call('state.apply', ['a']));
  expect(shown).toMatchObject([{ id: 'a', name: '**********', result: true }]);
});

test('no keyword of the engine, nor a misspelling of one, passes as a variable for a template', async () => {
  const file = (id, argument) =>
    `${id}:\n  file.managed:\n    - name: @WORK@/${id}\n    - makedirs: True\n    - contents: x\n    - template: jinja\n    - ${argument}\n`;
  const { states } = await applySls(
    file('a', 'provider: other') +
      file('b', 'aggregate: True') +
      file('c', 'requires: [a]') +
      file('d', 'port: 80') +
      file('e', 'aggregate: False'),
  );
  expect(states.a).toMatchObject({ result: false, changes: {} });
  expect(states.a.comment).toMatch(/no provider 'other' for 'file'.*line 7/s);
  expect(states.b).toMatchObject({ result: true });
  expect(states.c.warnings).toEqual([expect.stringContaining("Did you mean 'require'?")]);
  expect([states.b.warnings, states.d.warnings, states.e.warnings]).toEqual([undefined, undefined, undefined]);
});

test.each([
  ['loops', '{% for a in range(99999) %}{% for b in range(99999) if b %}{% endfor %}{% endfor %}'],
  ['macros', '{% macro f(n) %}{% if n %}{% do f(n - 1), f(n - 1) %}{% endif %}{% endmacro %}{{ f(60) }}'],
])('a template that is busy with %s can be stopped', async (_, source) => {
  const { ctx } = await masterless();
  const request = { file: 'busy', saltenv: 'base', pipe: 'jinja' };
  await ctx.render({ ...request, source: '' });
  const stop = new AbortController();
  const log = { ...ctx.log, warn: () => void setImmediate(() => stop.abort('SIGINT')) };
  const rendering = ctx
    .derive({ signal: stop.signal, log })
    .render({ ...request, source: `{% do salt.log.warning('started') %}${source}` });
  await expect(rendering).rejects.toBe('SIGINT');
});
