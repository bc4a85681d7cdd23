import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SourceError } from '../../../src/core/source-error.js';
import { parseArgument } from '../../../src/languages/yaml/argument.js';
import { dumpYaml } from '../../../src/languages/yaml/dump.js';
import { EventCache } from '../../../src/languages/yaml/events.js';
import { loadYaml, locateInYaml } from '../../../src/languages/yaml/load.js';
import { readArgument } from '../../../src/languages/yaml/simple-argument.js';
import { repr } from '../../../src/value/repr.js';
import { ValueSet } from '../../../src/value/set.js';
import { Dict, deepCopy, dict, Float, integer, Tuple } from '../../../src/value/value.js';
import { expectRecorded } from '../../value/recorded.js';

const load = (text) => loadYaml(text, 'f.sls');

function faultOf(text) {
  try {
    load(text);
    return undefined;
  } catch (error) {
    expect(error).toBeInstanceOf(SourceError);
    return error;
  }
}

describe('reading', () => {
  test('what is kept of a text is reused, and no reader can change it', () => {
    const [cache, text] = [new EventCache(), 'a: &list [1]\nb: *list'];
    for (let reading = 0; reading < 4; reading++) {
      const value = loadYaml(text, 'f.sls', { cache }) as Dict;
      (value.get('a') as number[]).push(2);
      expect(repr(value)).toBe("{'a': [1, 2], 'b': [1, 2]}");
    }
    expect(cache.read(text)).toBe(cache.read(text));
    expect(repr(loadYaml(text.replace('1', '7'), 'f.sls', { cache }))).toBe("{'a': [7], 'b': [7]}");
  });

  test('agrees with Salt', () => expectRecorded('yaml-load', load));

  test.each([
    ['[0644, -010, 089, 0o7, 22:22, 80:80, 1e3, 1.0e+3]', "[644, -8, '089', '0o7', 1342, '80:80', '1e3', 1000.0]"],
    [
      '{on: y, 80: None, "80": ~, __proto__: 2024-02-29}',
      "{True: 'y', 80: 'None', '80': None, '__proto__': '2024-02-29'}",
    ],
    ['- &m {a: 1, b: 2}\n- {c: 3, <<: *m, a: 4}', "[{'a': 1, 'b': 2}, {'b': 2, 'c': 3, 'a': 4}]"],
    ['<<: [{a: 1}, {b: 2}]', "{'b': 2, 'a': 1}"],
    ['a:\n  b: [1, two\nwords, # c\n{c: d}\n]', "{'a': {'b': [1, 'two words', {'c': 'd'}]}}"],
    ['a:\n  b: "one\ntwo\n\nthree"#c', "{'a': {'b': 'one two\\nthree'}}"],
    ['a: |\n  no line end', "{'a': 'no line end'}"],
    ["a: |\n  it's [\n  # \"\nb: it's [", `{'a': 'it\\'s [\\n# "\\n', 'b': "it's ["}`],
    ['a: # c\n|\n  text\nb: 1', "{'a': 'text\\n', 'b': 1}"],
    ['lets:\n  &width: 80', "{'lets': {None: 80}}"],
    ['- &k key\n- *k: 1', "['key', {'key': 1}]"],
    ['a:\t[-,\tb]', "{'a': ['-', 'b']}"],
    ['[!!binary /w, !!str 1, !!python/unicode 2, !!float 3, !!set {a}]', "[b'\\xff', '1', '2', 3.0, {'a'}]"],
    ['# nothing\n', 'None'],
  ])('%j', (text, expected) => {
    expect(repr(load(text))).toBe(expected);
    expect(repr(load(`\ufeff${text.replaceAll('\n', '\r\n')}`))).toBe(expected);
  });

  test.each([
    ['a: 1\nb: 2\na: 3', "conflicting ID 'a'", 3, 1],
    ['x: 0\n<<: [{a: 1}, {a: 2}]', "conflicting ID 'a'", 2, 1],
    ['a:\n\t- b', 'Illegal tab character', 2, 1],
    ['a: echo: hi', 'quote a value', 1, 8],
    ['a: "open\nb: 1\nc: 2', 'quote is never closed', 1, 4],
    ['a: [1, 2\nb: 1', "Expected a ','", 2, 2],
    ['a: {b: [1}', "'[' is never closed", 1, 8],
    ['a: [one # c\n  two]', "Expected a ','", 2, 3],
    ['a: {{ x }}', 'Jinja did not render', 1, 5],
    ['a: 1\n:\n  b: 1', 'no key', 2, 1],
    ['a: *.conf', 'Quote the value', 1, 4],
    ['a: &pass!word', 'Quote the value', 1, 4],
    ['a:\xa01\nb: 2', 'Line 1 has a no-break space', 2, 2],
    ['a: %d', 'cannot start a value', 1, 4],
    ['a: &base 1\nb: *bsae', "Did you mean 'base'?", 2, 4],
    ['a: &x 1\nb: &x 2', 'duplicate anchor', 2, 4],
    ['a: &x [*x]', 'inside the value', 1, 8],
    ['a: "C:\\path"', 'single quotes', 1, 8],
    ['a: !!python/object:os.system x', 'is unknown', 1, 4],
    ['a: \x1b[0m', '\\u001b', 1, 4],
    ['a:\n    b: 1\n  c: 2', 'indentation', 3, 3],
    ['a: 1\n---\nb: 2', 'single document', 2, 1],
  ])('explains %j', (text, reason, line, column) => {
    const fault = faultOf(text);
    expect(fault.reason).toContain(reason);
    expect(fault.place).toMatchObject({ file: 'f.sls', line, column });
  });

  test('limits what aliases expand to', () => {
    const levels = (count, body) =>
      Array.from({ length: count }, (_, n) => `- &a${n + 1} ${body(`*a${n}`)}\n`).join('');
    expect(faultOf(`- &a0 x\n${levels(9, (alias) => `[${Array(10).fill(alias)}]`)}`).reason).toContain(
      'aliases expand',
    );
    expect(faultOf(`- &a ${'x'.repeat(100_000)}\n${'- *a\n'.repeat(1000)}`).reason).toContain('aliases expand');
    expect(faultOf(`- &a0 x\n${levels(300, (alias) => `[${alias}]`)}`).reason).toContain('nested more than 200');
  });

  test('limits depth', () => {
    const nested = (depth) => `${'['.repeat(depth)}1${']'.repeat(depth)}`;
    expect(repr(load(nested(200)))).toBe(nested(200));
    for (const depth of [201, 50_000]) expect(faultOf(nested(depth)).reason).toContain('nested more than 200');
  });

  test('any text gives a value or a located error', () => {
    const marks = [
      ...'\n\n  \t\r[]{},\'"#|>&*!%?:-\\a1é\ufeff\0',
      ': ',
      '- ',
      '---',
      '...',
      '<<: ',
      '&a ',
      '*a',
      '!!set ',
    ];
    const isHandled = (text) => {
      const fault = faultOf(text);
      return !fault || (fault.place.column >= 1 && fault.place.line <= text.split('\n').length);
    };
    fc.assert(fc.property(fc.string({ unit: fc.constantFrom(...marks), maxLength: 14, size: 'max' }), isHandled), {
      seed: 1,
      numRuns: 3000,
    });
  });

  test('finds the place of a path, or of its nearest parent', () => {
    const text = 'web:\n  pkg.installed:\n    - name: x\n    - require: [a, b]\n';
    expect(locateInYaml(text, ['web', 'pkg.installed', 1, 'require', 1])).toBe(text.indexOf('b]'));
    expect(locateInYaml(text, ['web', 'pkg.installed', 7])).toBe(text.indexOf('pkg'));
    expect(locateInYaml('[', [0])).toBeUndefined();
  });
});

describe('writing', () => {
  test('agrees with Salt byte for byte', () => {
    expectRecorded('yaml-dump', (text, options) =>
      dumpYaml(load(text), {
        flowStyle: options.default_flow_style,
        indent: options.indent,
        width: options.width,
        sortKeys: options.sort_keys,
        allowUnicode: options.allow_unicode,
        scalarStyle: options.default_style,
        explicitStart: options.explicit_start,
        explicitEnd: options.explicit_end,
      }),
    );
  });

  test("sorts keys, except the renderer's", () => {
    const rendered = deepCopy(loadYaml('{z: 1, a: 2}', 'f.sls', { ordered: true }));
    expect(dumpYaml(dict({ z: rendered, a: 1 }))).toBe('a: 1\nz: {z: 1, a: 2}\n');
    expect(dumpYaml(rendered, { sortKeys: true })).toBe('{a: 2, z: 1}\n');
  });

  test('tuples, sets and repeated objects', () => {
    const pair = new Tuple([1, 2]);
    expect(dumpYaml([pair, pair, new ValueSet(['a'])])).toBe('- &id001 [1, 2]\n- *id001\n- !!set {a: null}\n');
    expect(dumpYaml([pair, pair], { aliases: false })).toBe('- [1, 2]\n- [1, 2]\n');
  });

  test('what is written reads back the same', () => {
    const scalar = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.string({ unit: fc.constantFrom(...' \n\n\'"#:-[,0.1', 'several words ', 'no', '\u2028'), maxLength: 30 }),
      fc.constantFrom(null, true, false),
      fc.bigInt().map(integer),
      fc.double({ noNaN: true }).map((n) => new Float(n)),
      fc.uint8Array(),
    );
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        scalar,
        fc.array(tie('value'), { maxLength: 3 }),
        fc.array(fc.tuple(scalar, tie('value')), { maxLength: 3 }).map((entries) => new Dict(entries)),
      ),
    }));
    const layout = fc.record({ flowStyle: fc.constantFrom(true, false, null), width: fc.constantFrom(12, 80) });
    fc.assert(
      fc.property(value, layout, (original, options) => {
        expect(repr(load(dumpYaml(original, { ...options, sortKeys: false })))).toBe(repr(original));
      }),
      { seed: 1, numRuns: 1000 },
    );
  });
});

describe('command-line arguments', () => {
  test('agree with Salt', () => expectRecorded('yaml-argument', parseArgument));

  test.each([
    ['0644', '644'],
    ['None', 'None'],
    ['2024_01', "'2024_01'"],
    ['echo a: b', "'echo a: b'"],
    ['echo a # b', "'echo a # b'"],
    ['[::1]', "'[::1]'"],
    ['*.conf', "'*.conf'"],
    ['"1"', "'1'"],
    ['{a: [1, yes]}', "{'a': [1, True]}"],
  ])('%s', async (text, expected) => {
    expect(repr(await readArgument(text))).toBe(expected);
  });
});
