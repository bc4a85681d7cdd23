import { expect, test } from 'vitest';
import { repr } from '../../../src/value/repr.js';
import { masterless } from '../../support/masterless.js';

async function render(source: string) {
  const { ctx } = await masterless();
  return (await ctx.render({ source, file: 'a.sls', saltenv: 'base', pipe: 'yaml', honourShebang: true })).data;
}

test('TOML keeps integers apart from floats, and gives dates as text', async () => {
  const source = `#!jinja|toml
n = [1, 1.0, 9007199254740993, {{ 2 * 3 }}]
when = [1979-05-27, 1979-05-27T07:32:00Z]
__proto__ = { a = true }
[[site."a.b"]]
name = 'é'
`;
  expect(repr(await render(source))).toBe(
    "{'n': [1, 1.0, 9007199254740993, 6], 'when': ['1979-05-27', '1979-05-27T07:32:00Z'], '__proto__': {'a': True}, 'site': {'a.b': [{'name': 'é'}]}}",
  );
});

test("a fault is shown at the template's line", async () => {
  await expect(render('#!jinja|toml\n{% for n in [1, 2] %}\na = {{ n }}\n{% endfor %}')).rejects.toThrow(
    /^Invalid TOML: .*already defined.*\n {2}in a\.sls, line 3/,
  );
});

test('a state file in TOML is applied', async () => {
  const { call } = await masterless({ states: { 'a.sls': '#!toml\n[[a."test.nop"]]\nname = "b"\n' } });
  expect(await call('state.apply', ['a'])).toMatchObject({ 'test_|-a_|-b_|-nop': { result: true } });
});
