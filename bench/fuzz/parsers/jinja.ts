import { Opts } from '../../../src/config/opts.js';
import { RefusedError, UnavailableError } from '../../../src/core/errors.js';
import { silentLogger } from '../../../src/core/logger.js';
import { SourceError } from '../../../src/core/source-error.js';
import { DICT_METHODS, LIST_METHODS, SET_METHODS } from '../../../src/languages/jinja/python/collection-methods.js';
import { STRING_METHODS } from '../../../src/languages/jinja/python/text-methods.js';
import type { Library } from '../../../src/languages/jinja/runtime/run.js';
import { DEFAULT_SYNTAX, type SyntaxOptions } from '../../../src/languages/jinja/syntax/options.js';
import { renderTemplate, TemplateCompiler } from '../../../src/languages/jinja/template.js';
import { loadYaml } from '../../../src/languages/yaml/load.js';
import { outline } from '../../../src/migrate/outline.js';
import { sketch } from '../../../src/migrate/sketch.js';
import { type Context, Memo } from '../../../src/plugin/context.js';
import { hostFilters } from '../../../src/tree/render/filters/host.js';
import { filterLibrary, testLibrary } from '../../../src/tree/render/filters/library.js';
import { print } from '../../../src/tree/render/print.js';
import { parseGenerated } from '../../../src/tree/render/rendered-data.js';
import { shebangOf, stepsOf } from '../../../src/tree/render/renderers/pipeline.js';
import { syntaxFor } from '../../../src/tree/render/renderers/syntax-options.js';
import { SALT_TAGS } from '../../../src/tree/render/renderers/tags.js';
import { templateVariables } from '../../../src/tree/render/renderers/variables.js';
import { DateTime } from '../../../src/value/datetime.js';
import { utcFields } from '../../../src/value/strftime.js';
import { dict, type Value } from '../../../src/value/value.js';
import { fixture, textsIn } from '../inputs.js';
import type { Grammar, Parsers } from '../parser.js';

const FILE = 'salt://app/init.sls';
/** The product lets a render take 20 million steps. A case is cancelled far sooner, as an operator could cancel it. */
const MOST_PAUSES = 50;
const IMPORTS: ReadonlyMap<string, string> = new Map(
  Object.entries(JSON.parse(String(fixture('jinja/probes.json'))).files),
);

/** A context with no way to the machine. Its only function, `test.echo`, makes the template wait. */
function isolatedContext(): Context {
  const functions = {
    modules: () => ['test'],
    members: async () => new Map(),
    find: (name: string) => name === 'test.echo' || undefined,
    get: (name: string) => Promise.reject(new UnavailableError(`'${name}' is not available.`)),
  };
  return {
    opts: new Opts('minion', dict()),
    grains: dict({ id: 'web1', os: 'Debian', roles: ['web'] }),
    pillar: dict({ app: dict({ port: 80 }), when: new DateTime(utcFields(new Date(0))) }),
    log: silentLogger,
    memo: new Memo(),
    caches: new Memo(),
    files: {},
    catalog: { functions },
    call: async (_name: string, args: readonly Value[]) => args[0] ?? null,
  } as unknown as Context;
}

function isolatedFilters(ctx: Context): Library {
  const [all, withheld] = [filterLibrary({}, ctx), ['dns_check', ...Object.keys(hostFilters(ctx))]];
  return {
    find: (name) => (withheld.includes(name) ? undefined : all.find(name)),
    has: (name) => !withheld.includes(name) && all.has(name),
    names: () => [...all.names()].filter((name) => !withheld.includes(name)),
  };
}

const compiler = new TemplateCompiler(SALT_TAGS);

function render(text: string, options: SyntaxOptions = DEFAULT_SYNTAX, headerLine = -1) {
  const ctx = isolatedContext();
  const request = { source: text, file: FILE, path: 'app/init.sls', sls: 'app', saltenv: 'base', pipe: 'jinja' };
  const globals = templateVariables({ ...request, honourShebang: true }, ctx);
  let pauses = 0;
  return renderTemplate(compiler.compile(FILE, text, options, headerLine), {
    filter: isolatedFilters(ctx),
    test: testLibrary({}),
    strict: text.length % 3 !== 0,
    globals: () => globals,
    load: (name) => (IMPORTS.has(name) ? compiler.compile(name, IMPORTS.get(name) ?? '', DEFAULT_SYNTAX) : undefined),
    explainMissing: () => '',
    print,
    async pause() {
      if (++pauses > MOST_PAUSES) throw new RefusedError('the render was cancelled');
    },
  });
}

const choices = (names: Iterable<string>): string => [...names].join(' ¦ ');

const JINJA: Grammar = {
  start: '{{ <expression> }} ¦ <body> ¦ {% set x = <value> %}{% set y = [] %}<body><body>',
  body: `{{ <expression> }} ¦ k: {{- <value> -}}\n ¦ <body>\n<body> ¦ {# c #} ¦ {% raw %}{{{% endraw %} ¦
    {% if <expression> %}<body>{% elif <value> %}b{% else %}c{% endif %} ¦ {% if 1 %}<body>{% endif %} ¦
    {% for x in <sequence> %}{{ loop.<loop> }}<body>{% else %}e{% endfor %} ¦
    {%- for x, y in <sequence> if <expression> recursive %}{{ loop(x) }}{% break %}{% endfor %} ¦
    {% for x in <sequence> %}{% if x %}{% continue %}{% endif %}<body>{% endfor +%} ¦
    {% set x = <expression> %} ¦ {% set x, y = <expression> %} ¦ {% set x | <call> %}<body>{% endset %} ¦
    {% set n = namespace(a=1) %}{% set n.a = <expression> %}{{ n }} ¦ {% do <expression> %} ¦
    {% macro m(x, y=<value>) %}<body>{{ varargs }}{{ kwargs }}{% endmacro %}{{ m<arguments> }} ¦
    {% macro c() %}{{ caller(1) }}{% endmacro %}{% call(x) c() %}<body>{% endcall %} ¦
    {% filter <call> %}<body>{% endfilter %} ¦ {% with x = <value> %}<body>{% endwith %} ¦
    {% block b scoped %}<body>{{ super() }}{% endblock b %} ¦ {% autoescape true %}<body>{% endautoescape %} ¦
    {% include <file> ignore missing %} ¦ {% import <file> as x with context %} ¦ {% extends <file> %} ¦
    {% from <file> import hello as m, items %} ¦ {% import_yaml <file> as x %} ¦
    {% load_yaml as x %}<body>{% endload %} ¦ {% profile as 'p' %}<body>{% endprofile %}`,
  file: `${choices([...IMPORTS.keys()].map((name) => `'${name}'`))} ¦ <value>`,
  loop: 'index ¦ revindex0 ¦ last ¦ length ¦ previtem ¦ nextitem ¦ depth ¦ cycle<arguments> ¦ changed<arguments>',
  expression: `<value> ¦ <value> ¦ <value>|<call> ¦ <expression>|<call> ¦ <value> <operator> <value> ¦ (<expression>) ¦
    <expression> <operator> <value> ¦ not <expression> ¦ -<expression> ¦ <value> if <value> else <expression> ¦
    <value> is <test><arguments> ¦ <value> is not <test> ¦ <expression>[<value>] ¦ <value>[<number>:<number>:<number>] ¦
    <expression>.a ¦ <method> ¦ <function><arguments> ¦ [<expression>] ¦ {<value>: <expression>} ¦ salt.test.echo(<expression>)`,
  operator: '+ ¦ - ¦ * ¦ / ¦ // ¦ % ¦ ** ¦ ~ ¦ < ¦ >= ¦ == ¦ != ¦ in ¦ not in ¦ and ¦ or',
  function: 'range ¦ dict ¦ odict ¦ namespace ¦ cycler ¦ joiner ¦ lipsum ¦ raise ¦ m ¦ show_full_context ¦ salt.get',
  call: '<filter> ¦ <filter>(<value>) ¦ <filter><arguments>',
  method: `<text>.<textmethod><arguments> ¦ <text>.encode().<textmethod><arguments> ¦ <value>.<othermethod><arguments> ¦
    (<text>|safe).<textmethod><arguments> ¦
    <list>.<listmethod><arguments> ¦ <mapping>.<dictmethod><arguments> ¦ ((1, 2)|unique).<setmethod><arguments>`,
  arguments: `() ¦ () ¦ (<text>, <text>) ¦ (<number>, <number>) ¦ (<value>) ¦ (<text>) ¦ (<number>) ¦ (<value>, <value>) ¦ (<text>, <value>) ¦ (<number>, <value>) ¦
    (<value>, <value>, <value>) ¦ (<keyword>=<value>) ¦ (<value>, <keyword>=<value>) ¦ (*<sequence>, **<mapping>)`,
  keyword:
    'attribute ¦ default ¦ indent ¦ width ¦ reverse ¦ start ¦ sort_keys ¦ flow_style ¦ seed ¦ ignorecase ¦ key ¦ y',
  value: `<number> ¦ <number> ¦ <text> ¦ <text> ¦ <text> ¦ <sequence> ¦ <sequence> ¦ <mapping> ¦ none ¦ true ¦ x ¦ y ¦ range ¦
    <text>.encode() ¦ (<text>|safe) ¦ namespace() ¦ salt ¦ pillar.when ¦ cycler(1, 2) ¦ range(<number>, <number>, 3)`,
  number: `1 ¦ 0 ¦ 2 ¦ 3 ¦ (-1) ¦ 40 ¦ 400 ¦ 0x1f ¦ 1_0 ¦ 0.5 ¦ (-2.5) ¦ 1e308 ¦ 5e-324 ¦ (1e308*10) ¦ (1e308*10*0) ¦ (10**9) ¦
    (2**53) ¦ (2**70) ¦ (-(10**400))`,
  text: String.raw`'a' ¦ '' ¦ 'a b\nc' ¦ '12' ¦ '1.5' ¦ 'é😀' ¦ '<odd>' ¦ '\ud800' ¦ '\x00\N{DASH}\777' ¦ '%s' ¦ '{0}' ¦ '(a)|b*' ¦ '\\1' ¦ 'a:b' ¦ '::1' ¦ '10.0.0.0/30' ¦ '0.0.0.0/0' ¦ '<b>&amp;&#x110000;' ¦ 'http://a.b/?c=%ff' ¦ 'utf-16' ¦ 'upper' ¦ 'odd' ¦ '2026-01-02' ¦ '{"a": [1]}' ¦ 'a[0].b' ¦ 'aGk=' ¦ '__proto__' ¦ 'constructor' ¦ '٣' ¦ '0x_1f' ¦ '-inf' ¦ 'a\tb' ¦ 'ceil' ¦ 'unicode_escape' ¦ '\\U00110000\\x' ¦ '(www.a.org).' ¦ 'a@b.co' ¦ 'fe80::1%a/127' ¦ '00:1a:2b:3c:4d:5e' ¦ 'md5' ¦ 'sort(@)' ¦ '[?a>1]|{b: a}' ¦ 'a=b'`,
  sequence:
    '<list> ¦ <list> ¦ () ¦ (<value>, <value>) ¦ range(3) ¦ <mapping>.items() ¦ (<list>|select) ¦ ((1,)|unique)',
  list: "[2, 1] ¦ [] ¦ [<value>] ¦ [<value>, <value>] ¦ ['b', 'a'] ¦ [[1, 2], [3, 4]] ¦ [{'a': 1}, {'a': <value>}]",
  mapping: "{'a': 1} ¦ {} ¦ {'a': <value>, 'b': <value>} ¦ {1: [], none: 2} ¦ grains ¦ pillar",
  othermethod:
    'decode ¦ hex ¦ strftime ¦ isoformat ¦ as_integer_ratio ¦ is_integer ¦ bit_length ¦ next ¦ count ¦ index',
  filter: choices(isolatedFilters(isolatedContext()).names()),
  test: choices(testLibrary({}).names()),
  textmethod: choices(Object.keys(STRING_METHODS)),
  listmethod: choices(Object.keys(LIST_METHODS)),
  dictmethod: choices(Object.keys(DICT_METHODS)),
  setmethod: choices(Object.keys(SET_METHODS)),
};

const USE_OF_X = `x|<filter> ¦ x|<call> ¦ x|<filter>(x) ¦ <value>|<filter>(x) ¦ x <operator> x ¦ x.<textmethod><arguments> ¦
  x.<listmethod>(x) ¦ <text>.<textmethod>(x) ¦ <function>(*x) ¦ <sequence>|<filter>(*x) ¦ x is <test>(x)`;

/** Python too runs out of stack on data that holds itself or nests deeply. Data that is only long is no excuse. */
function allowRecursionError(error: unknown): never {
  const isRecursion = error instanceof SourceError && error.reason.endsWith('maximum recursion depth exceeded');
  throw isRecursion ? new SourceError(error.reason, error.place) : error;
}

const probes = (): string[] => textsIn('jinja/probes.json', /\{[{%#]/);

export const JINJA_PARSERS: Parsers = {
  jinja: {
    grammar: JINJA,
    samples: probes,
    async run(input) {
      const output = await render(input).catch(allowRecursionError);
      // A fault in the YAML must be traced back to the template. A long text would only be the YAML parser's case.
      if (output.text.length < 10_000) parseGenerated(output, () => loadYaml(output.text, FILE));
    },
  },
  'jinja-library': {
    grammar: {
      ...JINJA,
      start: `{{ <value>|<call> }} ¦ {{ <text>|<call> }} ¦ {{ <sequence>|<call>|list }} ¦ {{ <method> }} ¦ {{ <method> }} ¦
        {{ <value> <operator> <value> }} ¦ {{ <number> <operator> <number> }} ¦ {{ <number>|<call> }} ¦ {{ <function><arguments> }}`,
    },
    share: 4,
    damage: 0.05,
    run: (input) => render(input).catch(allowRecursionError),
  },
  'jinja-large': {
    grammar: {
      ...JINJA,
      start: '{% set x = <large> %}{% set y = <use> %}{{ y|list|length if y is iterable else y }}',
      large: `[1] * 150000 ¦ ['a'] * 150000 ¦ [[1]] * 150000 ¦ 'a ' * 150000 ¦ 'a/\\n' * 150000 ¦ ('a' * 150000).encode() ¦
        range(99999)|list + range(99999)|list`,
      use: USE_OF_X,
    },
    share: 0.02,
    damage: 0,
    run: (input) => render(input),
  },
  'jinja-deep': {
    grammar: {
      ...JINJA,
      start: '<deep>{{ <use> }}',
      deep: `{% set x = [] %}{% do x.append(x) %} ¦ {% set x = {} %}{% do x.update(a=x) %} ¦
        {% set n = namespace(x=1) %}{% for _ in range(<levels>) %}{% set n.x = <level> %}{% endfor %}{% set x = n.x %}`,
      levels: '100 ¦ 600 ¦ 20000',
      level: "[n.x] ¦ (n.x,) ¦ {'a': n.x}",
      use: USE_OF_X,
    },
    share: 0.1,
    damage: 0,
    run: (input) => render(input).catch(allowRecursionError),
  },
  'jinja-formats': {
    grammar: {
      ...JINJA,
      start: `{{ '%<percent>' % <value> }} ¦ {{ '%<percent> %(a)<percent>' % <mapping> }} ¦ {{ '%<percent>' % (<number>, <number>) }} ¦
        {{ '{<field>:<spec>}'.format(<value>, <number>, a=<value>) }} ¦ {{ '{:<spec>}'.format(<number>) }} ¦
        {{ '<date>'|strftime('<time><time>') }} ¦ {{ <number>|strftime('<time>') }}`,
      percent: '<type> ¦ <flag><width><precision><type>',
      spec: '<type> ¦ <align><flag><width><group><precision><type> ¦ <width><precision> ¦ {1}',
      field: ' ¦ 0 ¦ a ¦ 0[0] ¦ a.b ¦ 0!r ¦ !a',
      align: ' ¦ < ¦ *^ ¦ 😀> ¦ 0=',
      flag: ' ¦  ¦ + ¦ - ¦ # ¦ 0 ¦ z',
      width: ' ¦  ¦ 8 ¦ 08 ¦ 200 ¦ * ¦ 99999999999',
      group: ' ¦  ¦ , ¦ _',
      precision: ' ¦  ¦ .0 ¦ .3 ¦ .101 ¦ .2000 ¦ .*',
      type: choices('sdrafFeEgGxXobcn%i'),
      date: `2026-01-02 ¦ 2026/1/2 3:04:05.6 +01:00 ¦ 20260102 ¦ Jan 2 2026 ¦ 1/2/2026 ¦ tomorrow ¦ @1 ¦ 1e18 ¦ 0001-01-01 ¦
        <date> +1 week ¦ <date> 999999 years ago`,
      time: choices(
        [...'aAbBcCdDefFgGhHIjklmMnpPrRsStTuUVwWxXyYzZ%', '-d', '_H', '^a', '0e'].map((code) => `%${code}`),
      ),
    },
    damage: 0.2,
    run: (input) => render(input),
  },
  'jinja-options': {
    grammar: {
      ...JINJA,
      start: '<shebang>#jinja2: {<option>, <option>}\n<line><line><body>',
      shebang: ' ¦ #!jinja|yaml\n ¦ #!yaml_jinja\n ¦ #!stateconf -o yaml . jinja\n ¦ #!<odd>\n',
      option: `"trim_blocks": true ¦ "lstrip_blocks": true ¦ "keep_trailing_newline": 1 ¦ "newline_sequence": "\\r\\n" ¦
        "line_statement_prefix": "<mark>" ¦ "line_comment_prefix": "<mark>" ¦ "<kind>_<side>_string": "<mark>"`,
      kind: 'block ¦ variable ¦ comment',
      side: 'start ¦ end',
      mark: '% ¦ ## ¦ [[ ¦ ]] ¦ { ¦ - ¦   ¦ \\n ¦ \\\\ ¦ a ¦ <odd>',
      line: '% if 1:\na\n% endif\n ¦ a ## c\n ¦ [[ 1 ]] ¦   {% if 1 %}\n  {%+ endif %}\n ¦ <mark>',
    },
    place: /the #jinja2: line of/,
    run(input) {
      stepsOf(shebangOf(input) ?? 'jinja');
      const { options, headerLine } = syntaxFor(input, FILE, true, isolatedContext());
      return render(input, options, headerLine).catch(allowRecursionError);
    },
  },
  outline: {
    grammar: {
      start:
        '<line>\n ¦ <line>\n<start> ¦ {% if a %}<start>{% else %}<start>{% endif %} ¦ {% for a in b %}<start>{% endfor %}',
      line: 'a: ¦   <line> ¦ - <line> ¦ <value>: <value> ¦ <value> ¦ a: |\n  b ¦ # c ¦ ---',
      value: `a ¦ {{ a.b['c'] }} ¦ {{ a|b(1) ~ 'c' }} ¦ "a" ¦ 'a ¦ [<value>,\n<value>] ¦ {a: <value>} ¦ &a <value> ¦ *a ¦ !!str a`,
    },
    samples: () => [...textsIn('cases/compiler.json', /:\n +\w/), ...probes()],
    run(input) {
      const source = { file: FILE, text: input.replace(/\r\n?/g, '\n') };
      outline(sketch(compiler.syntaxTree(source, DEFAULT_SYNTAX, -1).body));
    },
  },
};
