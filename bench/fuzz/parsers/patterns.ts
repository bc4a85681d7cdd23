import assert from 'node:assert/strict';
import { compileTarget } from '../../../src/languages/target/match.js';
import { loadYaml } from '../../../src/languages/yaml/load.js';
import { fnmatch } from '../../../src/value/glob.js';
import { traverse } from '../../../src/value/lookup.js';
import { compileRegex, escapeRegex } from '../../../src/value/regex.js';
import { translateRegex } from '../../../src/value/regex-syntax.js';
import type { Dict } from '../../../src/value/value.js';
import { recordedRows, twoParts } from '../inputs.js';
import { type Parsers, WHOLE_INPUT } from '../parser.js';

/** Searching is V8's work, and a pattern may be slow by its nature. So only short patterns search, and in short text. */
const [LONGEST_SEARCHER, SEARCHED] = [60, 'aB é\n😀1'];

const DATA = loadYaml(
  "{os: Debian, roles: [web, {a: b}], a: {b: {c: 1}, 80: x, 'd:e': [1.5]}, ipv4: [10.0.0.1, x], ipv6: ['::1']}",
  'data',
) as Dict;
const NODEGROUPS = loadYaml(
  "{web: 'web* or N@ids', ids: [a, b], loop: 'N@loop', re: 'a[0-9]', none: }",
  'groups',
) as Dict;

const REGEX = {
  start: '<pattern> ¦ (?<flags>)<pattern>',
  pattern: `<atom> ¦ <atom><repeat> ¦ <atom><pattern> ¦ <pattern>|<pattern> ¦ (<pattern>)<pattern> ¦ (<group><pattern>) ¦
    (<group><pattern>)<repeat> ¦ (a)<pattern>\\1 ¦ (?P<N>a)<pattern>(?P=N)`,
  group: '?: ¦ ?P<G> ¦ ?= ¦ ?! ¦ ?<= ¦ ?<! ¦ ?> ¦ ?<flags>: ¦ ?-i: ¦ ?# ¦ ?(1)',
  flags: 'i ¦ m ¦ s ¦ x ¦ a ¦ u ¦ ia',
  repeat: '* ¦ + ¦ ? ¦ *? ¦ ++ ¦ {2} ¦ {,2} ¦ {1,}? ¦ {2,1} ¦ {,} ¦ {02}',
  atom: String.raw`a ¦ . ¦ ^ ¦ $ ¦ \A ¦ \Z ¦ \b ¦ \B ¦ { ¦ } ¦ ] ¦ <member> ¦ <member> ¦ [<members>] ¦ [^<members>]`,
  members: '<member> ¦ <member><members> ¦ <member>-<member>',
  member: String.raw`B ¦ é ¦ 😀 ¦ - ¦ \d ¦ \W ¦ \s ¦ \n ¦ \x41 ¦ \u00e9 ¦ \ud83d ¦ \U0001F600 ¦ \0 ¦ \101 ¦ \. ¦ \N{DASH} ¦ # ¦ <odd>`,
};

export const PATTERN_PARSERS: Parsers = {
  regex: {
    grammar: REGEX,
    samples: () => recordedRows('regex').map(([pattern]) => pattern),
    place: /at position \d+/,
    run(input) {
      const { source, jsFlags } = translateRegex(input, 0);
      if (input.length > 2000) return;
      // Only our own matcher knows a conditional's `\K`, so V8 checks a backreference in its place.
      assert.doesNotThrow(() => new RegExp(source.replaceAll('\\K<', '\\k<'), jsFlags));
      if (input.length > LONGEST_SEARCHER || /\d{3}\}|\{\d{3}/.test(input)) return;
      const regex = compileRegex(input);
      assert.equal(regex.sub('\\g<0>', SEARCHED), SEARCHED);
      assert.ok(compileRegex(escapeRegex(input)).fullmatch(input));
    },
  },
  replacement: {
    grammar: {
      start: '<piece> ¦ <piece><start>',
      piece: String.raw`a ¦ \1 ¦ \2 ¦ \10 ¦ \0 ¦ \101 ¦ \777 ¦ \g<N> ¦ \g<0> ¦ \g< ¦ \n ¦ \\ ¦ \q ¦ \<odd> ¦ $1`,
    },
    place: WHOLE_INPUT,
    run: (input) => compileRegex('(?P<N>a)|(B)').sub(input, SEARCHED),
  },
  glob: {
    grammar: {
      start: '<pattern>\n<pattern> ¦ <pattern>\nab-😀',
      pattern: 'a ¦ * ¦ ? ¦ [a-c] ¦ [!a] ¦ []] ¦ [ ¦ [c-a] ¦ <odd> ¦ <pattern><pattern> ¦ *<pattern>',
    },
    samples: () => recordedRows('glob').map(([name, pattern]) => `${pattern}\n${name}`),
    run(input) {
      const [pattern, name] = twoParts(input);
      fnmatch(name.slice(0, 255), pattern);
      assert.ok(fnmatch(name, name.replace(/[*?[]/g, '[$&]')));
    },
  },
  target: {
    grammar: {
      start: `compound\n<compound> ¦ compound\n<compound> ¦ compound_pillar_exact\n<compound> ¦ nodegroup\n<group> ¦ glob\n<id> ¦
        list\n<id>,<id> ¦ pcre\n<id> ¦ ipcidr\n<network> ¦ grain\n<path> ¦ grain_pcre\n<path> ¦ pillar_exact\n<path>`,
      compound: '<word> ¦ <word> ¦ not <compound> ¦ ( <compound> ) ¦ <word> and <compound> ¦ <compound> or <word>',
      word: '<id> ¦ G@<path> ¦ P@<path> ¦ I@<path> ¦ J@<path> ¦ G|@a|b|* ¦ L@<id>,b ¦ E@<id> ¦ S@<network> ¦ N@<group> ¦ R@a',
      id: 'web1 ¦ web* ¦ w[a-z]b? ¦ (web|db)\\d+ ¦ * ¦ <odd>',
      group: 'web ¦ ids ¦ loop ¦ re ¦ none ¦ wbe',
      path: '<key>:<id> ¦ <key>:<path> ¦ <key>:<key>',
      key: 'a ¦ b ¦ os ¦ roles ¦ * ¦ 0 ¦ -1 ¦ 80 ¦ d:e',
      network: `10.0.0.0/8 ¦ 10.0.0.1 ¦ 10.0.0.0/255.0.0.0 ¦ 10.0.0.0/0.0.0.255 ¦ ::1 ¦ fe80::1%eth0/64 ¦ ::ffff:1.2.3.4/120 ¦
        ::/129`,
    },
    samples: () => recordedRows('data-target').map(([, expression, type]) => `${type}\n${expression}`),
    // A target is one line, so its error quotes the word at fault or gives its number.
    place: /'.*'|word \d+|contain each other/s,
    run(input) {
      const [type, expression] = twoParts(input);
      const matches = compileTarget(expression, type, { nodegroups: NODEGROUPS });
      const [known, unknown] = [matches({ id: 'web1', grains: DATA, pillar: DATA }), matches({ id: 'web1' })];
      assert.equal(typeof known, 'boolean');
      assert.ok(unknown === undefined || unknown === known);
      traverse(DATA, expression);
    },
  },
};
