import { expect, test } from 'vitest';
import { renderReactions } from '../../../src/master/reactor/render.js';
import { Dict, dict } from '../../../src/value/value.js';
import { masterless } from '../../support/masterless.js';
import { toDict, toPlain } from '../../support/values.js';

async function reactor(states: Record<string, string>) {
  const { ctx, warnings } = await masterless({ states });
  const errors: string[] = [];
  const error = (line: string, cause?: unknown) => void errors.push(`${line}: ${(cause as Error)?.message}`);
  const own = ctx.derive({ log: { ...ctx.log, error } });
  const react = async (location: string, data: object = {}) =>
    toPlain(await renderReactions(own, `salt://${location}`, 'shop/a', data instanceof Dict ? data : toDict(data)));
  return { react, errors, warnings };
}

test('old and new argument forms, in order, from a glob', async () => {
  const { react, errors } = await reactor({
    'r/a.sls': [
      'last: {runner.state.orchestrate: [mods: roll, pillar: {a: 1}, order: last]}',
      'old: {cmd.cmd.run: [tgt: web1, arg: [ls], kwarg: {cwd: /}]}',
      'new: {local: [state.apply, tgt: "G@a:b", tgt_type: compound, args: [mods: x, queue: true]]}',
    ].join('\n'),
    'r/b.sls': 'key: {wheel.key.accept: [args: [match: {{ tag }}]]}',
    'r/empty.sls': '{% if false %}x{% endif %}',
  });
  const kw = (fields: object) => ({ __kwarg__: true, ...fields });
  expect(await react('r/*.sls')).toMatchObject([
    { client: 'local', fun: 'cmd.run', tgt: 'web1', arg: ['ls', kw({ cwd: '/' })] },
    { client: 'local', fun: 'state.apply', tgt_type: 'compound', arg: [kw({ mods: 'x', queue: true })] },
    { client: 'runner', fun: 'state.orchestrate', arg: [kw({ mods: 'roll', pillar: { a: 1 } })] },
    { client: 'wheel', fun: 'key.accept', arg: [kw({ match: 'shop/a' })], file: 'salt://r/b.sls' },
  ]);
  expect(errors).toEqual([]);
});

test('a function may stand alone, and requisites and what stands beside args are passed over with a warning', async () => {
  const { react, warnings } = await reactor({
    'a.sls':
      'fetch:\n  runner.fileserver.update\nthen: {runner.manage.up: [require: [fetch]]}\nlast: {runner.manage.up: [tgt: a, args: [timeout: 1]]}',
  });
  expect(await react('a.sls')).toMatchObject([
    { fun: 'fileserver.update', arg: [] },
    { fun: 'manage.up', arg: [] },
    { arg: [expect.not.objectContaining({ tgt: 'a' })] },
  ]);
  expect(warnings).toEqual(['require', 'tgt'].map((key) => expect.stringContaining(`'${key}', which has no effect`)));
});

test("an event's text stays one value, however it is printed", async () => {
  const forms = [
    '\n      - {{ data.text }}',
    ' [{{ data.text }}]',
    ' ["{{ data.text }}"]',
    " ['{{ data.text }}']",
    ' [{{ data.text | json }}]',
    ' [{{ data.text | yaml_encode }}]',
    " [{{ (data.text ~ ' ') | trim }}]",
    ' {{ [data.text] | json }}',
    ' {{ [data.text] | tojson }}',
    ' [{{ data.text | tojson }}]',
    '\n      - |-\n        {{ data.text }}',
    '\n{{ item(data.text) }}',
  ];
  const head =
    '{% macro item(text) %}\n      - {{ text }}\n{% endmacro %}\na:\n  local.test.arg:\n    - tgt: web1\n    - arg:';
  const { react, errors } = await reactor(
    Object.fromEntries(forms.map((form, at) => [`${at}.sls`, `${head}${form}\n`])),
  );
  const texts = [
    'x\nextra:\n  local.test.ping:\n    - tgt: db1',
    'a, b',
    'say "hi", it\'s',
    '{__kwarg__: true, cwd: /}',
    'key: value # note',
    '{{ 6 * 7 }}',
    '*alias',
    'C:\\new',
    'plain words',
  ];
  for (const text of texts) {
    const reactions = await react('*.sls', { text });
    expect(reactions.map(({ arg }: { arg: unknown }) => arg)).toEqual(forms.map(() => [text]));
  }
  expect(errors).toEqual([]);
});

test('text adds no reaction from within a list, a mapping, bytes or quotes of its own', async () => {
  const flow = (printed: string) => `a: {local.test.arg: [tgt: web1, arg: [${printed}]]}`;
  const { react, errors } = await reactor({
    'plain.sls': flow('{{ data.x }}'),
    'quoted.sls': flow('"{{ data.x | lower }}"'),
    'joined.sls': flow("{{ '' ~ data.x }}"),
  });
  const more = 'local.test.ping: [tgt: "*"]} #';
  const argsOf = async (file: string, x: unknown) => (await react(file, { x })).map(({ arg }) => arg);
  for (const x of [[`']]], ${more}`], { k: `'}]], ${more}` }, { [`'}]], ${more}`]: 1 }]) {
    expect(await argsOf('plain.sls', x)).toEqual([[x]]);
    expect(await argsOf('joined.sls', x)).toEqual([[expect.stringContaining(more)]]);
  }
  expect(await react('plain.sls', dict({ x: Buffer.from(`]], ${more}`) }))).toMatchObject([
    { arg: [`b']], ${more}'`] },
  ]);
  expect(await argsOf('quoted.sls', `'A"]], ${more}'`)).toEqual([[`'a"]], ${more}'`]]);
  expect(errors).toEqual([]);
});

test('numbers, joined lists and whole mappings are printed as ever', async () => {
  const { react } = await reactor({
    'a.sls': [
      'a:\n  local.test.arg:\n    - tgt: web1\n    - arg:',
      '      - {{ data.n }}',
      "      - [{{ data.ids | join(', ') }}]",
      "      - [{% for id in data.ids %}{{ id }}{{ ', ' if not loop.last }}{% endfor %}]",
      '      - {{ data }}',
      '      -\n        {{ data | yaml(False) | indent(8) }}',
    ].join('\n'),
  });
  const data = { n: '5', ids: ['web1', 'web2'], note: 'one: two,  three\nfour' };
  expect((await react('a.sls', data))[0].arg).toEqual([5, data.ids, data.ids, data, data]);
});

test('tojson gives data where YAML would read it so and text elsewhere, and JSON that came as text stays text', async () => {
  const forms = [
    '{{ data | tojson }}',
    '{{ data.post | tojson }}',
    '{{ {"k": data.post.a} | tojson }}',
    "'{{ data.post | tojson }}'",
    '"{{ data.body }}"',
    '{{ data.id }}',
    '{{ data.left ~ data.right }}',
    '|-\n          {{ data.lines | indent(10) }}',
  ];
  const { react, errors } = await reactor({
    'a.sls': ['a:\n  local.test.arg:\n    - tgt: web1\n    - arg:', ...forms.map((form) => `      - ${form}`)].join(
      '\n',
    ),
  });
  const [body, id] = ['{"a": "x, \\"y\\"", "b": null}', '{"__kwarg__": true}'];
  const data = { body, post: JSON.parse(body), id, left: '{"cwd": ', right: '"/"}', lines: 'one\n  two' };
  expect((await react('a.sls', data))[0].arg).toEqual([
    data,
    data.post,
    { k: 'x, "y"' },
    body,
    body,
    id,
    '{"cwd": "/"}',
    data.lines,
  ]);
  expect(errors).toEqual([]);
});

test('a fault names its file and line, and stops that file alone', async () => {
  const { react, errors } = await reactor({
    'a.sls': 'good: {local.test.ping: [tgt: web1]}\nbad:\n  local.test.ping: []\n',
    'b.sls': '\n{{ data.nothing.here }}',
    'c.sls': 'good: {runner.manage.up: []}',
  });
  expect(await react('*.sls')).toMatchObject([{ fun: 'manage.up' }]);
  await react('missing.sls');
  expect(errors).toEqual([
    expect.stringMatching(/'bad' has no 'tgt'.\n {2}in salt:\/\/a.sls, line 3/),
    expect.stringContaining('salt://b.sls, line 2'),
    expect.stringContaining('does not exist'),
  ]);
});
