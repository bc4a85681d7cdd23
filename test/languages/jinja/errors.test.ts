import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Opts } from '../../../src/config/opts.js';
import { SourceError } from '../../../src/core/source-error.js';
import { type Tree, writeTree } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';
import { asSls } from './requests.js';

async function failure(source: string, states: Tree = {}): Promise<SourceError> {
  const { ctx } = await masterless({ states, grains: { shade: 'red' } });
  const error = await ctx.render(asSls(source)).catch((caught) => caught);
  expect(error).toBeInstanceOf(SourceError);
  return error;
}

const where = ({ file, line, column }) => `${file}:${line}:${column}`;

describe('an error', () => {
  test('shows the line, the chain of imports and calls, and the nearest name', async () => {
    const error = await failure("a: 1\n{% include 'app/part.j2' %}", {
      'app/part.j2': "{% from 'app/map.j2' import port %}\n\nb: {{ port({'listen': 80}) }}",
      'app/map.j2': '{% macro port(site) %}\n  {{ site.lisen }}\n{% endmacro %}',
    });
    expect(error.message).toBe(
      [
        "Jinja variable 'dict object' has no attribute 'lisen'. Did you mean 'listen'?",
        '  in salt://app/map.j2, line 2, column 11',
        '    |   {{ site.lisen }}',
        '    |           ^',
        '  reached from salt://app/part.j2, line 3, column 7',
        '  reached from salt://app/init.sls, line 2, column 4',
      ].join('\n'),
    );
  });

  test.each([
    ['{{ grain.os }}', "'grain' is undefined. Did you mean 'grains'?", 1, 4],
    ['\n{{ 1 | tojsno }}', "No filter named 'tojsno'. Did you mean 'tojson'?", 2, 8],
    ["{{ 'a' | base64_encod }}", "Did you mean 'base64_encode'?", 1, 10],
    ["{{ {} | json_query('a = b') }}", "Invalid JMESPath query 'a = b': it is not well formed", 1, 9],
    ['{{ 1 is defind }}', "No test named 'defind'. Did you mean 'defined'?", 1, 9],
    ['{{ [].apend(1) }}', "'list object' has no attribute 'apend'. Did you mean 'append'?", 1, 7],
    [
      "{{ 'a' | indent(widht=2) }}",
      "indent() got an unexpected keyword argument 'widht'. Did you mean 'width'?",
      1,
      10,
    ],
    ["{{ salt['grains.gett']('os') }}", "Did you mean 'grains.get'?", 1, 9],
    ["{{ salt.grain.get('os') }}", "Did you mean 'grains'?", 1, 9],
    ["{{ salt['grains.get']() }}", "grains.get() missing 1 required positional argument: 'key'", 1, 9],
    ['{% if 1 %}\n{% endfi %}', "unknown tag 'endfi'. Did you mean 'endif'?", 2, 4],
    ['a\n{% for x in [] %}\n\n', "needs to be closed is 'for', with 'endfor'", 2, 4],
    ['{{ [1,\n 2) }}', "unexpected ')', expected ']'", 2, 3],
    ["{% include 'app/mpa.j2' %}", "Did you mean 'app/map.j2'?", 1, 4],
    ["{% from 'app/map.j2' import prot %}{{ prot }}", "name 'prot'. Did you mean 'port'?", 1, 29],
    ["{% set x = grains.shde %}\n{{ 'a' ~ x }}", 'looked up in salt://app/init.sls, line 1', 2, 8],
    ["{{ salt['cmd.run']('true') }}\r\n{{ 1 + 'a' }}", "'int' and 'str'. To join them as text, use ~", 2, 6],
    ["{{ raise('no such site') }}", 'no such site', 1, 4],
    ['#jinja2: {"trim_blocks": true}\n\n{{ nope }}', "'nope' is undefined", 3, 4],
    ['#!jinja|yml\na: 1', "The renderer 'yml' is not available", 1, 9],
    ['#!mako\na: b', "The renderer 'mako' is not available. It is not built in", 1, 3],
  ])('explains %j', async (source, reason, line, column) => {
    const error = await failure(source, { 'app/map.j2': '{% set port = 1 %}' });
    expect(error.reason).toContain(reason);
    expect(error.place).toMatchObject({ file: 'salt://app/init.sls', line, column });
  });

  test('says how Jinja spells a habit from another language', async () => {
    const { ctx } = await masterless();
    const advice = {
      '{% if 1 %}{% else if 2 %}{% endif %}': "Write 'elif'.",
      '{{ 1 && 2 }}': "Write 'and'.",
      '{{ 1 || 2 }}': "Write 'or'.",
      '{{ !1 }}': "Write 'not'.",
      '{% if a = 1 %}{% endif %}': "write '=='.",
      "{% if {{ grains.os }} == 'x' %}{% endif %}": 'without {{ }}.',
      'echo $\x7b#list[@]}': '{% endraw %}.',
      "docker ps --format '{{.Names}}'": '{% endraw %}.',
      "{% set d['a'] = 1 %}": 'mapping.update({key: value}) %}.',
      '{% set d = {} %}{% set d.a = 1 %}': 'use its update()',
      '{% set n += 1 %}': 'n = n + 1 %}.',
      '{{ [x for x in y] }}': "'map' and 'select'.",
      '{{ ‘a’ }}': 'straight quotes.',
      '{{ len([]) }}': "'value | length'.",
      '{{ null }}': "Write 'none'.",
      '{{ grains.iteritems() }}': 'write items().',
      "{{ pillar['a:b'] }}": "follow a path with ':'.",
      "{{ pillar.get['a'] }}": 'with ( ).',
      '{% for k, v in grains.items %}{% endfor %}': 'with ( )',
      "{% for k, v in {'key': 1} %}{% endfor %}": 'use .items()',
      "{{ salt['pillar.get']('nothing').items() }}": 'the default {}.',
      '{% load_json as d %}[1, ]{% endload %}': 'no comma before a closing bracket.',
      '{% load_json as d %}// note{% endload %}': 'JSON has no comments.',
      "{% load_json as d %}{{ {'a': 1} }}{% endload %}": "use the filter 'json'.",
      '{% load_json as d %}[1{% endload %}': 'The text ends here.',
      '{{ 1 }} {{ 1 + }}': "got 'end of print statement'",
    };
    for (const [source, ending] of Object.entries(advice)) {
      const { reason } = await ctx.render(asSls(source)).catch((caught) => caught);
      expect(reason.slice(-ending.length), source).toBe(ending);
    }
  });

  test("in an imported file's syntax names that file and its importer", async () => {
    const error = await failure("\n{% import 'bad.j2' as bad %}", { 'bad.j2': '\n\n{{ 1 + }}' });
    expect([error.place, ...error.details.chain].map(where)).toEqual(['salt://bad.j2:3:8', 'salt://app/init.sls:2:4']);
  });
});

describe('a fault in generated YAML', () => {
  test("points at the template's line and shows what it rendered to", async () => {
    const error = await failure("{% for n in range(30) %}\nk{{ n }}: 1\n{% endfor %}\nmotd: {{ 'a: b' }}\n");
    expect(error.place).toMatchObject({ line: 4, text: "motd: {{ 'a: b' }}" });
    expect(error.message).toContain('which rendered to\n    | motd: a: b');
  });

  test('is traced into the macro that wrote it', async () => {
    const error = await failure("{% from 'm.j2' import entry %}\n{{ entry('a') }}\n{{ entry('a') }}", {
      'm.j2': '{% macro entry(id) %}\n{{ id }}: 1\n{% endmacro %}',
    });
    expect([error.place, ...error.details.chain].map(where)).toEqual(['salt://m.j2:2:1', 'salt://app/init.sls:3:4']);
  });

  test.each([
    ["\n{% import_yaml 'd.yaml' as d %}", 'salt://d.yaml', 4],
    ["\n{% import_json 'd.json' as d %}", 'salt://d.json', 2],
    ['\n{% load_yaml as d %}\na: 1\na: 2\n{% endload %}', 'salt://app/init.sls', 4],
  ])('is traced through %j', async (source, file, line) => {
    const error = await failure(source, { 'd.yaml': '{# two\nlines #}\na: 1\na: {{ 2 }}\n', 'd.json': '{\n"a" 1}' });
    expect(error.place).toMatchObject({ file, line });
    expect(error.details.chain.map(({ file, line }) => [file, line])).toEqual([['salt://app/init.sls', 2]]);
  });
});

describe('a runaway template', () => {
  const doubled = (start: string, next: string, use = 'n.v') =>
    `{% set n = namespace(v=${start}) %}{% for _ in range(99) %}{% set n.v = ${next} %}{% endfor %}{{ ${use} }}`;

  test.each([
    ['{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}', 'maximum recursion depth'],
    ["{% macro m() %}{{ salt['test.echo']('') }}{{ m() }}{% endmacro %}{{ m() }}", 'maximum recursion depth'],
    ["{% include 'app/init.sls' %}", 'maximum recursion depth'],
    ["{% extends 'app/init.sls' %}", 'maximum recursion depth'],
    ["{% import 'app/init.sls' as me %}", 'maximum recursion depth'],
    ["{{ salt['slsutil.renderer']('salt://app/init.sls') }}", 'maximum recursion depth'],
    ['{% set l = [] %}{% do l.append(l) %}{{ l }}', 'recursion depth'],
    ['{% for a in range(10 ** 5) %}{% for b in range(10 ** 5) %}{% endfor %}{% endfor %}', 'loop turns'],
    [
      "{{ ('a' * 60 ~ '!') | regex_replace('^(a+)+$', '') }}",
      "regular expression '^(a+)+$' took longer than the limit",
    ],
    ['{{ range(10 ** 12) }}', 'Range too big'],
    ["{{ 'x' * 10 ** 12 }}", 'longer than the limit'],
    ["{{ '%9999999999s' % 1 }}", 'longer than the limit'],
    ["{{ '{:9999999999}'.format(1) }}", 'longer than the limit'],
    ["{{ 'a\nb' | indent(10 ** 10) }}", 'longer than the limit'],
    ['{{ [0] * 10 ** 10 }}', 'longer than the limit'],
    ["{{ range(10 ** 5) | zip_longest(*'a' * 10 ** 5) }}", 'longer than the limit'],
    ['{{ [0] | slice(10 ** 9) | first }}', 'longer than the limit'],
    ["{% set s = 'x' * 10 ** 6 %}{% for _ in range(100) %}{{ s }}{% endfor %}", 'longer than the limit'],
    [doubled("'x'", 'n.v ~ n.v'), 'longer than the limit'],
    ...['n.v', 'n.v | json', "n.v ~ ''", "'%s' % [n.v]"].map((use) => [
      doubled('1', '[n.v, n.v]', use),
      'longer than the limit',
    ]),
    [doubled('3', 'n.v * n.v'), 'larger than the limit'],
    ['{{ 9 ** (9 ** 9) }}', 'larger than the limit'],
    ["{{ '10.0.0.0/8' | network_hosts }}", 'more than the limit'],
    [`{{ ${'('.repeat(500)}1${')'.repeat(500)} }}`, 'nested more deeply'],
    [`{{ 1${'+1'.repeat(50_000)} }}`, 'too long'],
  ])('ends in an error: %#', async (source, reason) => {
    expect((await failure(source, { 'app/init.sls': source })).message).toContain(reason);
  });
});

test("a template imports from outside the roots only on a minion and by an absolute path, as Salt's does", async () => {
  const { ctx, fleet } = await masterless();
  const [absolute, relative] = [
    join(fleet.dir, 'outside.txt'),
    ['../outside.txt', '../../outside.txt', 'a/../../outside.txt'],
  ];
  const onMaster = ctx.derive({ opts: new Opts('master', ctx.opts.data) });
  const include = (name: string, where: typeof ctx) => where.render(asSls(`{% include '${name}' %}`));
  writeTree(fleet.dir, { 'outside.txt': 'hidden' });
  expect(await include(absolute, ctx)).toMatchObject({ data: 'hidden' });
  for (const name of relative) await expect(include(name, ctx)).rejects.toThrow('TemplateNotFound');
  for (const name of [absolute, ...relative]) await expect(include(name, onMaster)).rejects.toThrow('TemplateNotFound');
});
