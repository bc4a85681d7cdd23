import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SourceError } from '../../../src/core/source-error.js';
import { DICT_METHODS, LIST_METHODS, SET_METHODS } from '../../../src/languages/jinja/python/collection-methods.js';
import { STRING_METHODS } from '../../../src/languages/jinja/python/text-methods.js';
import { filterLibrary, testLibrary } from '../../../src/tree/render/filters/library.js';
import { masterless } from '../../support/masterless.js';
import { asSls } from './requests.js';

const SETTINGS = { seed: 20_260_101, numRuns: 1200 };

/** These would reach files, programs or the network with arbitrary arguments. */
const REACHES_OUT = /^(dns_check|http_query|file_hashsum|get_uid|is_bin_file|is_empty|is_text_file|list_files|which)$/;

const FRAGMENTS =
  `{{ }} {% %} {# #} {%- -%} if else endif for endfor in set endset macro endmacro call endcall raw endraw
  block endblock with filter break is not and x loop 1 1.5 'a' " ' \\ ( ) [ ] { } , : . | = * ** - ~ % é 😀 upper`.split(
    /\s+/,
  );

const VALUES = [
  ...`0 1 -1 3 2**70 -0.5 1e308*10 true none x [] [1,2] ['a',none] [[1],[2]] () (1,'a') {} {'a':1} {1:[]} [{'a':1}]
  range(3) range '' 'a' '%s' '{0}' '(' '12' 'a:b' '::1' 'é😀' 'a'.encode() 'a'|safe [1]|select {'a':1}.items()
  (1,)|unique namespace() 'constructor' '__proto__' 10**9`.split(/\s+/),
  "'a b\\n'",
].map((text) => `(${text})`);

async function holdsFor(templates: (filters: string[]) => fc.Arbitrary<string>, pipe = 'jinja') {
  const { ctx } = await masterless();
  const filters = [...filterLibrary({}, ctx).names()].filter((name) => !REACHES_OUT.test(name));
  const givesValueOrLocatedError = async (source: string) => {
    try {
      await ctx.render({ ...asSls(source, pipe), honourShebang: false });
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      expect(Math.min(error.place.line, error.place.column)).toBeGreaterThanOrEqual(1);
    }
  };
  await fc.assert(fc.asyncProperty(templates(filters), givesValueOrLocatedError), SETTINGS);
}

const value = fc.constantFrom(...VALUES);
const args = fc.array(value, { maxLength: 3 }).map((items) => `(${items.join()})`);
const printed = (...parts: (string | fc.Arbitrary<string>)[]) =>
  fc
    .tuple(...parts.map((part) => (typeof part === 'string' ? fc.constant(part) : part)))
    .map((texts) => `{{ ${texts.join('')} }}`);

test('any text gives a value or a located error', () =>
  holdsFor(
    () =>
      fc
        .array(fc.oneof(fc.constantFrom(...FRAGMENTS, ' ', '\n', '\r\n'), fc.string({ maxLength: 2 })), {
          maxLength: 20,
        })
        .map((parts) => parts.join(' ')),
    'jinja|yaml',
  ));

test('any run of tokens within a tag gives a value or a located error', () =>
  holdsFor(() =>
    fc
      .array(fc.constantFrom(...FRAGMENTS.slice(8)), { maxLength: 7 })
      .chain((words) => fc.constantFrom(`{% ${words.join(' ')} %}`, `{{ ${words.join(' ')} }}`)),
  ));

test('any filter or test on any values gives a value or a located error', () =>
  holdsFor((filters) =>
    fc.oneof(
      { weight: 6, arbitrary: printed(value, '|', fc.constantFrom(...filters), args, fc.constantFrom('', '|first')) },
      { weight: 1, arbitrary: printed(value, ' is ', fc.constantFrom(...testLibrary({}).names()), args) },
    ),
  ));

test('any method or operator on any values gives a value or a located error', () => {
  const methods = Object.keys({ ...STRING_METHODS, ...LIST_METHODS, ...DICT_METHODS, ...SET_METHODS });
  const owner = fc.constantFrom("'a b'", "'é'.encode()", "('a'|safe)", '[2,1]', "{'a':1}", '((1,)|unique)');
  const operator = fc.constantFrom(...'+ - * / // % ** ~ < == in'.split(' '));
  return holdsFor(() =>
    fc.oneof(
      printed(owner, '.', fc.constantFrom(...methods), args),
      printed(value, ' ', operator, ' ', value),
      printed(value, '[', value, fc.constantFrom('', ':', '::-1'), ']'),
    ),
  );
});

test('no property of a JavaScript object can be reached', async () => {
  const { ctx } = await masterless();
  const names =
    'constructor __proto__ prototype toString valueOf size call apply typeName text ctx body code fields owner n';
  const source = `{% macro m() %}{% endmacro %}{% for i in [1] %}
    {%- for owner in [${VALUES.filter((text) => text !== '(x)')}, m, loop, salt, salt.test, salt['test.ping'], cycler(1), ''.upper] %}
      {%- for name in '${names}'.split() if owner[name] is defined or owner | attr(name) is defined %}{{ name }}{% endfor %}
    {%- endfor %}{% endfor %}`;
  expect((await ctx.render(asSls(source, 'jinja'))).data).toBe('');
});

test('a filter takes more arguments than fit on the stack', async () => {
  const { ctx } = await masterless();
  const source = `{% set many = ['a'] * 150000 -%}
    {{ 'a' | zip(*many) | first | length }} {{ 'a' | zip_longest(*many) | first | length }} {{ 'a' | path_join(*many) | length }}`;
  expect((await ctx.render(asSls(source, 'jinja'))).data).toBe('150001 150001 300001');
});
