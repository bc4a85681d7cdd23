import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { asSls } from '../../languages/jinja/requests.js';
import { tempFolder } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';
import { toDict, toPlain } from '../../support/values.js';

async function renderer(setup = {}) {
  const minion = await masterless(setup);
  const render = async (source: string | Uint8Array, pipe?: string) =>
    toPlain((await minion.ctx.render(asSls(source, pipe))).data);
  return { ...minion, render };
}

describe('a pipe', () => {
  test.each([
    ['a: {{ 1 + 1 }}', { a: 2 }],
    ['#!yaml\na: "{{ 1 }}"', { a: '{{ 1 }}' }],
    ['#! jinja | json \n{"a": {{ 1 }}}', { a: 1 }],
    ['#!yaml_jinja\na: {{ 1 }}', { a: 1 }],
    ['#!text\n{{ 1 }}', '#!text\n{{ 1 }}'],
    ['#!/bin/sh\na: {{ 1 }}', { a: 1 }],
    ['{# nothing #}\n', {}],
    ['#!json\n', {}],
    ["a: {{ ifelse('db*', 1, 'web*', 2, 3) }}", { a: 2 }],
  ])('reads %j', async (source, expected) => {
    expect(await (await renderer()).render(source)).toEqual(expected);
  });

  test('reads files with CRLF or a byte order mark as clean ones', async () => {
    const saved = (text: string, encoding: BufferEncoding) =>
      Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, encoding);
    for (const encoding of ['utf8', 'utf16le'] as const) {
      const { render } = await renderer({ states: { 'd.yaml': saved('word: |\n  größe\n  ✓\n', encoding) } });
      const source = "#!jinja|yaml\n{% import_yaml 'd.yaml' as d %}\na: {{ d.word | tojson }}\n";
      expect(await render(saved(source, encoding))).toEqual({ a: 'größe\n✓' });
    }
  });

  test('names a file that is not UTF-8', async () => {
    const { render } = await renderer({ states: { 'old.j2': Buffer.from('\ngr\xf6\xdfe', 'latin1') } });
    await expect(render("{% include 'old.j2' %}")).rejects.toThrow('salt://old.j2 is not UTF-8 text (see line 2)');
  });

  test('skips a renderer that the configuration denies', async () => {
    const { render, warnings } = await renderer({ config: { renderer_blacklist: ['jinja'] } });
    expect(await render('a: "{{ 1 }}"')).toEqual({ a: '{{ 1 }}' });
    expect(warnings).toContainEqual(expect.stringContaining('"jinja" is disallowed'));
  });

  test('finds the line of an entry without running the template again', async () => {
    const { ctx, work } = await renderer({ states: { 'part.j2': '\nincluded:\n  - x\n' } });
    const log = join(work, 'runs');
    const source = `{% do salt['file.write']('${log}', salt['file.file_exists']('${log}') | string) %}
{% for n in range(3) %}
site{{ n }}:
  - port: {{ n }}
{% endfor %}
{% include 'part.j2' %}`;
    const { locate } = await ctx.render(asSls(source));
    expect(locate(['site2', 0, 'port'])).toMatchObject({ line: 4, column: 5, text: '  - port: {{ n }}' });
    expect(locate(['site1', 'absent'])).toMatchObject({ line: 3 });
    expect(locate(['included'])).toMatchObject({ file: 'salt://part.j2', line: 2 });
    expect(readFileSync(log, 'utf8')).toBe('False\n');
  });
});

describe('a template', () => {
  test("of a managed file follows jinja_env, and takes its caller's variables", async () => {
    const { ctx, warnings } = await renderer({ config: { jinja_env: { trim_blocks: true, lstrip_block: true } } });
    const source = '{% if true %}\n{{ grains }} {{ sls is defined }}{% endif %}';
    const { data } = await ctx.render({
      source,
      file: 't',
      saltenv: 'base',
      pipe: 'jinja',
      variables: toDict({ grains: 1 }),
    });
    expect(data).toBe('1 False');
    expect(warnings).toContainEqual(expect.stringContaining("Did you mean 'lstrip_blocks'?"));
  });

  test('finds a relative import beside itself after importing from elsewhere', async () => {
    const { render } = await renderer({ states: { 'lib/a.j2': 'a', 'app/b.j2': 'b' } });
    expect(await render("{% include 'lib/a.j2' %}{% include './b.j2' %}", 'jinja')).toBe('ab');
  });

  test('shares no state with another render of the same text, even at the same time', async () => {
    const { render } = await renderer({ states: { 'l.j2': '{% set l = [] %}' } });
    const source = "{% from 'l.j2' import l %}{% do l.append(salt['cmd.run']('echo x')) %}{{ l }}";
    expect(await Promise.all([render(source, 'jinja'), render(source, 'jinja')])).toEqual(["['x']", "['x']"]);
  });

  test("cannot change the daemon's options", async () => {
    const { render, ctx } = await renderer();
    await render("{% do opts.update(renderer='text') %}{% do opts.file_roots.clear() %}");
    expect([ctx.opts.get('renderer'), ctx.opts.get('file_roots').size > 0]).toEqual(['jinja|yaml', true]);
  });

  test('looks at files through filters', async () => {
    const { render, work } = await renderer({
      files: { 'd/text': 'größe\n', empty: '', binary: Buffer.from([1, 0, 2]) },
    });
    const source = `{% for name in ['d/text', 'empty', 'binary', 'absent'] %}{% set path = '${work}' | path_join(name) %}
{{ name }}: {{ [path | is_text_file, path | is_bin_file, path | is_empty] }}{% endfor %}
listed: {{ '${work}/d' | list_files }}
digest: {{ '${work}/d/text' | file_hashsum }}
shell: {{ ('sh' | which).endswith('/sh') }}
address: {{ '127.0.0.1' | dns_check(4505) }}`;
    expect(await render(source)).toEqual({
      'd/text': [true, false, false],
      empty: [true, false, true],
      binary: [false, true, false],
      absent: [false, false, false],
      listed: [`${work}/d`, `${work}/d/text`],
      digest: createHash('sha256').update('größe\n').digest('hex'),
      shell: true,
      address: '127.0.0.1',
    });
  });
});

test.runIf(spawnSync('gpg', ['--version']).status === 0)('gpg decrypts messages anywhere in a document', async () => {
  const [keys, noKeys] = [tempFolder(), tempFolder()];
  for (const home of [keys, noKeys]) {
    chmodSync(home, 0o700);
    onTestFinished(() => void spawnSync('gpgconf', ['--homedir', home, '--kill', 'all']));
  }
  const gpg = (args: string[], input = '') =>
    execFileSync('gpg', ['--homedir', keys, '--batch', '--quiet', ...args], { input, stdio: 'pipe' }).toString();
  gpg(['--passphrase', '', '--quick-generate-key', 'pillar', 'future-default', 'default', 'never']);
  const message = gpg(['--armor', '--encrypt', '--recipient', 'pillar'], 'größe\n');
  const source = `#!yaml|gpg
block: ${JSON.stringify(message)}
list: [5, 'user:${message.trim().replaceAll('\n', '\\n')}']
plain: "kept\\n"`;

  const { render } = await renderer({ config: { gpg_keydir: keys } });
  expect(await render(source)).toEqual({ block: 'größe', list: [5, 'user:größe'], plain: 'kept\n' });

  const locked = await renderer({ config: { gpg_keydir: noKeys } });
  await expect(locked.render(source)).rejects.toThrow(`Could not decrypt a PGP message in salt://app/init.sls`);

  const lenient = await renderer({ config: { gpg_keydir: noKeys, gpg_decrypt_must_succeed: false } });
  expect((await lenient.render(source)).block).toBe(message.trim());
});
