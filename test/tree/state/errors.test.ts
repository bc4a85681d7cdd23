import { expect, test } from 'vitest';
import { masterless } from '../../support/masterless.js';
import { applySls } from './support.js';

test('a misspelt requisite is shown on its template line, with the nearest ID', async () => {
  const { errors, retcode } = await applySls(
    '{% for n in [1, 2] %}\nconf{{ n }}: test.nop\n{% endfor %}\napp:\n  test.nop:\n    - require:\n      - test: cnof2\n',
  );
  expect(retcode).toBe(1);
  expect(errors).toContain('Referenced state does not exist for requisite [require: (test: cnof2)] in state [app]');
  expect(errors).toContain("Did you mean 'conf2'?");
  expect(errors).toMatch(/salt:\/\/site.sls, line 7, column \d+\n +\| +- test: cnof2/);
});

test('a requisite with the wrong module names the right one', async () => {
  const { errors } = await applySls('a: test.nop\nb:\n  test.nop:\n    - watch_in: [{file: a}]\n');
  expect(errors).toMatch(/Cannot extend ID 'a'.*Did you mean 'test: a'\?.*line 4/s);
});

test('a requisite that extend added is located in the extending file', async () => {
  const { errors } = await applySls('include: [lib]\nextend:\n  a:\n    test:\n      - require: [ghost]\n', {
    'lib.sls': 'a: test.nop\n',
  });
  expect(errors).toContain('salt://site.sls, line 5');
});

test('a cycle is reported as its path, without the states that merely wait for it', async () => {
  const needs = (id, other) => `${id}:\n  test.nop:\n    - require: [${other}]\n`;
  const { errors } = await applySls(needs('outside', 'a') + needs('a', 'b') + needs('b', 'c') + needs('c', 'a'));
  expect(errors).toContain("Recursive requisites were found: ({'SLS': 'site', 'ID': 'a'}, 'require', {'SLS'");
  expect(errors).toContain('a -> b -> c -> a');
  expect(errors).toMatch(/'c' waits for 'a'\n +in salt:\/\/site.sls, line 12/);
  expect(errors).not.toContain('outside');
});

test('conflicting IDs show both declarations', async () => {
  const { errors } = await applySls('include: [lib]\nsame: test.nop\n', { 'lib.sls': '\n\nsame: test.nop\n' });
  expect(errors).toMatch(/conflicting ID is 'same'.*site.sls, line 2.*lib.sls, line 3/s);
});

test('a missing include suggests a file', async () => {
  const { errors } = await applySls('include:\n  - ngnix\n', { 'nginx/init.sls': '' });
  expect(errors).toMatch(/Specified SLS ngnix in saltenv base is not available.*Did you mean 'nginx'\?.*line 2/s);
});

test('unknown functions and arguments fail or warn for their own state only', async () => {
  const { states, retcode } = await applySls(
    [
      'function: test.nopp',
      'strict:\n  test.configurable_test_state:\n    - coment: x',
      'lenient:\n  test.nop:\n    - requires: [function]',
      'missing:\n  test.show_notification:\n    - txet: hello',
      'mistyped:\n  cmd.run:\n    - name: "true"\n    - timeout: soon\n',
    ].join('\n'),
  );
  expect(retcode).toBe(2);
  expect(states.function.comment).toMatch(/State 'test.nopp' was not found in SLS 'site'.*'test.nop'\?.*line 1/s);
  expect(states.strict.comment).toMatch(/'coment' is an invalid keyword argument.*'comment'\?.*line 4/s);
  expect(states.lenient).toMatchObject({ result: true, warnings: [expect.stringMatching(/'require'\?.*line 7/s)] });
  expect(states.missing.comment).toMatch(/Missing parameter text for state test.show_notification.*'txet'.*line 10/s);
  expect(states.mistyped.comment).toMatch(/'timeout' must be a number.*line 14/s);
});

test('a broken top file is reported, and a senseless target is only skipped', async () => {
  const broken = await masterless({ states: { 'top.sls': "base:\n  '*': site\n" } });
  expect(await broken.call('state.apply')).toEqual([expect.stringMatching(/Malformed topfile.*line 2/s)]);
  const odd = await masterless({ states: { 'top.sls': "base:\n  'N@gone': [a]\n  '*': [b]\n" } });
  expect(await odd.call('state.show_top')).toEqual({ base: ['b'] });
  expect(odd.warnings).toEqual([expect.stringMatching(/no nodegroup 'gone'.*line 2/s)]);
});

test('a misspelt test=True stops the run instead of applying it', async () => {
  await expect(applySls('a: test.nop\n', {}, { tets: true })).rejects.toThrow("Did you mean 'test'?");
  const { retcode, warnings } = await applySls('a: test.nop\n', {}, { state_output: 'changes' });
  expect([retcode, warnings]).toEqual([0, ["The argument 'state_output' is unknown and has no effect."]]);
});
