import assert from 'node:assert/strict';
import { decodeSource } from '../../../src/core/text.js';
import { parseArgument } from '../../../src/languages/yaml/argument.js';
import { type DumpOptions, dumpYaml } from '../../../src/languages/yaml/dump.js';
import { loadYaml, locateInYaml } from '../../../src/languages/yaml/load.js';
import { relax } from '../../../src/languages/yaml/relax.js';
import { deserialize, serialize } from '../../../src/tree/render/serializers.js';
import { decodeText, encodeText, encodingOf } from '../../../src/value/encodings.js';
import { dumpJson, parseJson } from '../../../src/value/json.js';
import { repr } from '../../../src/value/repr.js';
import { recordedRows, textsIn, twoParts } from '../inputs.js';
import { type Parsers, WHOLE_INPUT } from '../parser.js';

const JSON_GRAMMAR = {
  start: '<value>',
  value:
    '<scalar> ¦ <scalar> ¦ [] ¦ {} ¦ [<value>] ¦ [<value>, <value>] ¦ {"<text>": <value>} ¦ {"a":<value>,\n"<text>":<value>}',
  scalar: `1 ¦ -0 ¦ 1.0 ¦ -2.5e-7 ¦ 1E400 ¦ 1e22 ¦ 12345678901234567890 ¦ true ¦ false ¦ null ¦ NaN ¦ -Infinity ¦ "<text>" ¦
    "<text>" ¦ "<text>" ¦ "<text>"`,
  text: '<piece> ¦ <piece><text> ¦ <piece> <text>',
  piece: String.raw`a ¦  ¦ lorem ipsum dolor sit amet ¦ \n ¦ \r ¦ \t ¦ \" ¦ \\ ¦ \u0000 ¦ \u0085 ¦ \u2028 ¦ \ufeff ¦ \u00a0 ¦ é ¦ 😀 ¦ ' ¦ : ¦ # ¦ - ¦ --- ¦ ... ¦ ? ¦ , ¦ [ ¦ } ¦ * ¦ & ¦ ! ¦ | ¦ % ¦ ~ ¦ << ¦ = ¦ yes ¦ 010 ¦ 0x_ ¦ 1_0 ¦ 1:30 ¦ 1e3 ¦ .5 ¦ 2026-01-02`,
};

const YAML_GRAMMAR = {
  start: '<top> ¦ <top><top> ¦ <top><top><top> ¦ <flow> ¦ <item> ¦ ---\n<top>...\n ¦ %YAML 1.1\n--- <block>',
  top: `<key>: <flow>\n ¦ <key>:\n  <key>: <flow>\n  <key>: <flow> # c\n ¦ <key>:\n- <item>\n- <item>\n ¦ <key>: <block> ¦
    ? <flow>\n: <flow>\n ¦ a: &x {b: 1}\nc:\n  <<: <merged>\n  d: *x\n ¦ # comment\n ¦ <key>: <tag>\n  - <flow>\n`,
  item: '<flow> ¦ - <item> ¦ <key>: <flow> ¦ ? <item> ¦ <block>',
  merged: '*x ¦ [*x, {e: 2}] ¦ <flow>',
  block:
    '<header>\n    text\n ¦ <header>\n    a\n\n     b\n    <plain>\n\n ¦ <header> # c\n\t\n   a ¦ \n  <header>\n   a\n',
  header: '| ¦ > ¦ |- ¦ >+ ¦ |2 ¦ >-1 ¦ |9',
  key: 'k ¦ id ¦ name ¦ file.managed ¦ <scalar> ¦ &k ¦ *x',
  flow: `<scalar> ¦ <scalar> ¦ <scalar> ¦ [<flow>] ¦ [<flow>,\n<flow>,] ¦ {<key>: <flow>} ¦ {<key>, ? <flow> : <flow>} ¦
    [<key>: <flow>] ¦ <tag> <flow> ¦ &y <flow> ¦ *y ¦ {} ¦ []`,
  scalar: String.raw`<plain> ¦ <plain> ¦ '<plain>' ¦ "<plain>" ¦ 'it''s' ¦ "\x41\u00e9\U0001F600\N\e\ " ¦ "\U00110000" ¦ "\ud800"`,
  plain: `a ¦ two words ¦ a\n   b ¦ a:b ¦ a#b ¦ yes ¦ ~ ¦ 0644 ¦ -010 ¦ 0x1F ¦ 0b1 ¦ 1_000 ¦ 1:30 ¦ 1:30.5 ¦ 1.5e+3 ¦ .inf ¦
    .NaN ¦ 2026-01-02 ¦ aGk= ¦ = ¦ << ¦ <odd> ¦ salt://a?b=c`,
  tag: `! ¦ !!str ¦ !!int ¦ !!float ¦ !!bool ¦ !!null ¦ !!binary ¦ !!set ¦ !!omap ¦ !!pairs ¦ !!seq ¦ !!map ¦ !own ¦
    !<tag:yaml.org,2002:str> ¦ !%ff`,
};

const DUMP_STYLES: readonly DumpOptions[] = [
  {},
  { flowStyle: false },
  { flowStyle: true, width: 20 },
  { flowStyle: false, allowUnicode: false, indent: 4, explicitStart: true, explicitEnd: true },
  { scalarStyle: '|' },
  { scalarStyle: '>', width: 20 },
  { scalarStyle: '"', width: 20 },
];

const firstColumn = (name: string) => (): string[] => recordedRows(name).map(([text]) => text);

export const DATA_PARSERS: Parsers = {
  json: {
    grammar: JSON_GRAMMAR,
    samples: firstColumn('json-parse'),
    run(input) {
      const value = parseJson(input);
      for (const style of [{}, { indent: 1, ensureAscii: false }]) {
        assert.equal(repr(parseJson(dumpJson(value, style))), repr(value));
      }
    },
  },
  yaml: {
    grammar: YAML_GRAMMAR,
    samples: () => [...firstColumn('yaml-load')(), ...textsIn('cases/compiler.json', /:\n +\w/)],
    run(input) {
      repr(loadYaml(input, 'fuzz.sls', { ordered: true }));
      assert.equal(relax(input).length, input.length);
      assert.ok((locateInYaml(input, ['k', 0]) ?? 0) <= input.length);
    },
  },
  'yaml-dump': {
    grammar: JSON_GRAMMAR,
    samples: firstColumn('json-parse'),
    run(input) {
      const value = parseJson(input);
      const sorted = dumpJson(value, { sortKeys: true });
      for (const style of DUMP_STYLES) {
        const text = dumpYaml(value, style);
        // YAML's limit on nesting is lower than JSON's.
        if (input.split(/[[{]/).length > 200) continue;
        assert.doesNotThrow(() => loadYaml(text, 'dumped'));
        assert.equal(dumpJson(loadYaml(text, 'dumped'), { sortKeys: true }), sorted);
      }
    },
    place: WHOLE_INPUT,
  },
  argument: {
    grammar: { ...YAML_GRAMMAR, start: '<flow> ¦ <scalar> ¦ <top>' },
    samples: firstColumn('yaml-argument'),
    run: (input) => assert.doesNotThrow(() => repr(parseArgument(input))),
  },
  configparser: {
    grammar: {
      start: '[a]\n<lines>',
      lines: '<line>\n ¦ <line>\n<lines> ¦ <line>\n<lines>',
      line: 'k = v ¦ K: <odd> ¦ [b] ¦ [DEFAULT] ¦   more ¦ # c ¦ ; c ¦  ¦ e = ¦ <odd> = %(k)s',
    },
    place: /^Line \d+ of/,
    run: (input) => serialize('configparser', deserialize('configparser', input, 'fuzz.ini')),
  },
  encodings: {
    grammar: {
      start: '<name>\n<mark><bytes>',
      name: 'utf-8 ¦ utf-8-sig ¦ utf-16 ¦ utf-16be ¦ utf-32 ¦ latin-1 ¦ ascii ¦ cp1252 ¦ shift_jis ¦ gbk ¦ utf-7 ¦ hex',
      mark: ' ¦  ¦ \xef\xbb\xbf ¦ \xff\xfe ¦ \xfe\xff ¦ \xff\xfe\0\0',
      bytes:
        'ab ¦ <bytes><bytes> ¦ \xc3\xa9 ¦ \xed\xa0\x80 ¦ \xf0\x9f\x98\x80 ¦ a\0 ¦ \0\xd8 ¦ \x81\x40 ¦ \r\n ¦ <odd>',
    },
    place: WHOLE_INPUT,
    run(input) {
      const [name, text] = twoParts(input);
      const bytes = Buffer.from(text, 'latin1');
      const { mark, decode, encode } = encodingOf(bytes, name);
      // An empty file gains the mark that its encoding writes.
      const written = bytes.length > 0 ? bytes : encodeText('', name);
      assert.deepEqual(Buffer.concat([mark, encode(decode(bytes.subarray(mark.length)))]), written);
      for (const errors of ['replace', 'ignore', 'strict']) decodeText(encodeText(text, name, errors), name, errors);
      decodeText(bytes, name);
      decodeSource(bytes, 'fuzz.sls');
    },
  },
};
