import assert from 'node:assert/strict';
import { negotiate, readBody } from '../../../src/api/media.js';
import { parseOptions } from '../../../src/builtin/archive/formats/options.js';
import { interpretOutput } from '../../../src/builtin/cmd/stateful.js';
import { isMet, parseRequirement } from '../../../src/builtin/pip/requirement.js';
import { quoteFor, readTyped } from '../../../src/cli/command/typed-line.js';
import { wireArguments } from '../../../src/cli/flags/arguments.js';
import { parseCommandLine } from '../../../src/cli/flags/parse.js';
import { SALT_FLAGS } from '../../../src/cli/salt/flags.js';
import { Opts } from '../../../src/config/opts.js';
import { silentLogger } from '../../../src/core/logger.js';
import { splitWords } from '../../../src/core/shell-words.js';
import { parseSyslogAddress } from '../../../src/core/syslog-address.js';
import { TimeLimit } from '../../../src/core/time-limit.js';
import { parseArgument } from '../../../src/languages/yaml/argument.js';
import { parseRules } from '../../../src/master/operator/acl/rules.js';
import { configuredMasters } from '../../../src/minion/link/masters.js';
import type { Context } from '../../../src/plugin/context.js';
import { readEntry } from '../../../src/schedule/entry.js';
import { formatReader, readMoment } from '../../../src/schedule/moments.js';
import { parseMode } from '../../../src/system/files/arguments.js';
import { findChecksum, parseChecksum } from '../../../src/system/files/checksums.js';
import {
  compareApkVersions,
  compareDebianVersions,
  comparePacmanVersions,
  compareRpmVersions,
  meeting,
} from '../../../src/system/packages/versions.js';
import { parseSaltUrl } from '../../../src/tree/fileserver/url.js';
import { IpNetwork } from '../../../src/tree/render/ip.js';
import { fillSlots } from '../../../src/tree/state/slots.js';
import { dict } from '../../../src/value/value.js';
import { twoParts } from '../inputs.js';
import { type Parsers, WHOLE_INPUT } from '../parser.js';

const NOW = Date.UTC(2026, 2, 16, 12);
const BODY_LIMIT = new TimeLimit(60_000, 'The body took too long to read.');

const TIMES = {
  moment: '<time> ¦ <day> <time> ¦ <date> at <time> ¦ <date> ¦ 2026-03-16T19:00:00+01:00',
  time: '17:00 ¦ 5pm ¦ 12:00:30.5 AM ¦ 25:61',
  day: 'Monday ¦ tue, ¦ sunday',
  date: '2026-03-16 ¦ 12/31/2026 ¦ 16 March 2026 ¦ Feb 30th 2026 ¦ 1/1/275761',
};

export const SETTING_PARSERS: Parsers = {
  'shell-words': {
    grammar: {
      start: '<word> ¦ <word> <start> ¦ <word><start>',
      word: String.raw`a ¦ 'b c' ¦ "d \" \\ \e" ¦ \  ¦ '' ¦ $x ¦ k=v ¦ ! ¦ <odd>`,
    },
    place: WHOLE_INPUT,
    run(input) {
      for (const quote of ['', "'", '"'] as const) {
        assert.equal(readTyped(quote + quoteFor(quote, input)).current, input);
      }
      readTyped(input);
      const words = splitWords(input);
      assert.deepEqual(splitWords(words.map((word) => `'${quoteFor("'", word)}'`).join(' ')), words);
    },
  },
  'command-line': {
    grammar: {
      start: '<word> ¦ <word> <start> ¦ <word> <start>',
      word: `web* ¦ --<flag> ¦ --<flag>=<value> ¦ --<flag> <value> ¦ -<letter> ¦ -<letter><letter><value> ¦ -- ¦ - ¦ k=<value> ¦
        <value> ¦ --su ¦ --no-parse=k`,
      flag: Object.keys(SALT_FLAGS).join(' ¦ '),
      letter: Object.values(SALT_FLAGS)
        .flatMap((flag) => ('short' in flag ? flag.short : []))
        .join(' ¦ '),
      value: '1 ¦  ¦ -1 ¦ [a,{b:1}] ¦ "a" ¦ a=b ¦ 20261225101908042000 ¦ <odd>',
    },
    share: 0.3,
    place: /-[^ ]|--|No such option/,
    async run(input) {
      const line = parseCommandLine(SALT_FLAGS, input.split(' ', 200));
      await wireArguments(line.words, line);
    },
  },
  'request-body': {
    grammar: {
      start: '<type>\n<fields> ¦ <type>;q=0.5, */*;q=<odd>\n{"a": [1]}',
      type: 'application/x-www-form-urlencoded ¦ application/json ¦ text/yaml; charset=utf-8 ¦ text/plain',
      fields: 'fun=test.ping ¦ arg=%5B1%2C+a%5D ¦ kwarg={a:+1} ¦ a=%ff% ¦ <odd>=<odd> ¦ <fields>&<fields>',
    },
    share: 0.3,
    place: /line \d+|^Content type/,
    run(input) {
      const [type, body] = twoParts(input);
      negotiate(type);
      readBody(Buffer.from(body), type, BODY_LIMIT);
    },
  },
  times: {
    grammar: {
      ...TIMES,
      start: '<moment> ¦ 2026-03-16T19:00:00\n%Y-%m-%dT%H:%M:%S ¦ 16 Mar 2026 7PM\n%d %b %Y %I%p ¦ <moment>\n<format>',
      format: '%Y ¦ %m ¦ %B ¦ %H:%M ¦ %% ¦ <odd> ¦ <format><format> ¦ <format> <format>',
    },
    place: WHOLE_INPUT,
    run(input) {
      const [text, format] = twoParts(input);
      assert.ok(Number.isFinite((format ? formatReader(format)(text) : readMoment(text))(NOW)));
    },
  },
  schedule: {
    grammar: {
      ...TIMES,
      start: '{function: a.b, <timing>} ¦ {function: a.b, <timing>, <setting>}',
      timing: `seconds: <value> ¦ days: 1, hours: <value> ¦ when: '<moment>' ¦ when: ['<moment>', <value>] ¦
        once: '2026-03-16', once_fmt: '%Y-%m-%d' ¦ cron: '<field> <field> <field> <field> <field>' ¦ cron: <value>`,
      field: '* ¦ * ¦ 1 ¦ */5 ¦ 1-3,7 ¦ mon ¦ L ¦ 31',
      setting: `splay: <value> ¦ splay: {start: 1, end: <value>} ¦ range: <range> ¦ after: '<moment>' ¦ args: <value> ¦
        skip_during_range: <range>, run_after_skip_range: true ¦ run_explicit: [{time: <value>}] ¦ maxrunning: <value>`,
      range: "{start: '<moment>', end: '<moment>'} ¦ <value>",
      value: "5 ¦ -1 ¦ 1.5 ¦ .inf ¦ null ¦ '<moment>' ¦ '@daily' ¦ [<value>] ¦ {a: <value>}",
    },
    share: 0.3,
    place: WHOLE_INPUT,
    run(input) {
      const job = readEntry('job', parseArgument(input));
      assert.ok((job.next(NOW) ?? Number.POSITIVE_INFINITY) > NOW);
      job.permits(NOW);
      job.madeUpAt(NOW);
    },
  },
  acl: {
    grammar: {
      start: '[<rule>, <rule>]',
      rule: "<name> ¦ {'web*': [<function>]} ¦ {'@runner': <function>} ¦ {<name>: <rule>} ¦ [<rule>]",
      function: '<name> ¦ {<name>: {args: [<name>, null], kwargs: {a: <name>}}} ¦ {<name>: [{kwargs: <name>}]}',
      name: "test.ping ¦ '.*' ¦ '@wheel' ¦ '(' ¦ 1 ¦ null",
    },
    place: /^publisher_acl/,
    run: (input) => parseRules(parseArgument(input), 'publisher_acl'),
  },
  versions: {
    grammar: {
      start: '<version>\n<version> ¦ <version>\n<operator><version>,<operator><version>',
      version:
        '1 ¦ 1.02 ¦ 2:<version> ¦ <version>-<version> ¦ <version>~rc1 ¦ <version>^git ¦ <version>+b ¦ 1.* ¦ <odd>',
      operator: '>= ¦ < ¦ != ¦ == ¦ = ¦ <>',
    },
    place: WHOLE_INPUT,
    async run(input) {
      const [a, b] = twoParts(input);
      for (const order of [compareDebianVersions, compareRpmVersions, comparePacmanVersions, compareApkVersions]) {
        assert.equal(order(a, a), 0);
        assert.equal(Math.sign(order(a, b)) + Math.sign(order(b, a)), 0);
        await meeting([a.slice(0, 255)], b, order, { allow_updates: input.length % 2 === 0 });
      }
    },
  },
  requirement: {
    grammar: {
      start:
        '<name> ¦ <name><range> ¦ <name>[a,b] <range> ¦ <name> @ https://a/b ¦ git+https://a#egg=<name> ¦ /a/<name>-1.0-py3.whl',
      name: 'pkg ¦ A_b.c ¦ a.tar.gz',
      range: '>=1 ¦ ==1.* ¦ ~=1.0 ¦ ===x ¦ =1 ¦ !=1!2.0rc1+l ¦ <range>, <range> ¦ <range>; os_name=="a"',
    },
    place: WHOLE_INPUT,
    run: (input) => isMet(parseRequirement(input), new Map([['pkg', '1.0']])),
  },
  addresses: {
    grammar: {
      start:
        '<host> ¦ <host>:<port> ¦ <host>/<mask> ¦ udp://<host>:<port>/LOG_DAEMON ¦ file:///dev/log ¦ salt://|a?saltenv=<host>',
      host: 'salt ¦ 10.1.2.3 ¦ ::1 ¦ [::1] ¦ ::ffff:1.2.3.4 ¦ ::1.2.3.4 ¦ fe80::1%eth0 ¦ 1:2:3:4:5:6:7:8',
      port: '4506 ¦ 0',
      mask: '24 ¦ 0 ¦ 128 ¦ 255.255.0.0 ¦ 255.0.255.0',
    },
    place: WHOLE_INPUT,
    run(input) {
      parseSyslogAddress(input);
      parseSaltUrl(input, 'base');
      const network = IpNetwork.parse(input);
      if (network) assert.ok(IpNetwork.of(network.cidr).contains(IpNetwork.of(network.broadcast)));
      configuredMasters(new Opts('minion', dict({ master: [input] })));
    },
  },
  'archive-options': {
    grammar: {
      start: '<option> ¦ <option> <start>',
      option: `xzf ¦ -o ¦ -jn ¦ -I zstd ¦ --strip-components 1 ¦ --exclude=*.c ¦ --one-top-level=a/ ¦ --no-anchored ¦ a/b ¦
        --no-same-permissions ¦ --transform='s,<search>,<replacement>,<flag>' ¦ --xform 's/<search>/b/;s/a/b/'`,
      search: String.raw`a ¦ ^\(a\)/ ¦ (b|c)+ ¦ [[:alpha:]]\{2\} ¦ \, ¦ .*`,
      replacement: String.raw`b ¦ & ¦ \1 ¦ \U ¦  ¦ <odd>`,
      flag: ' ¦ g ¦ x ¦ i ¦ S ¦ 2',
    },
    place: WHOLE_INPUT,
    run(input) {
      const { rename, retarget, select } = parseOptions(input, input.length % 4 ? 'tar' : 'zip');
      // Each transform may multiply the length of a name.
      if (input.length < 200) retarget(rename('a/b/c.c'));
      select({ name: 'a/b/c.c' });
    },
  },
  slots: {
    grammar: {
      start: '__slot__:salt:test.arg(<arguments>) ¦ __slot__:salt:test.arg(<arguments>).0 ~ "<odd>"',
      arguments: String.raw`a ¦ k=<arguments> ¦ 'b, \' c' ¦ "d" ¦ [<arguments>] ¦ <arguments>, <arguments> ¦ \) ¦ <odd>`,
    },
    run(input) {
      const ctx = {
        log: silentLogger,
        catalog: { functions: { find: () => true } },
        call: (_: string, args: string[]) => args,
      };
      return fillSlots(dict({ name: input }), ctx as unknown as Context);
    },
  },
  'stateful-output': {
    grammar: {
      start: 'text\n<pairs> ¦ <pairs>\n ¦ {"changed": true, "comment": [1]} ¦ [1]',
      pairs: "changed=yes ¦ changed=<odd> ¦ comment='a b' ¦ a=b=c ¦ <pairs> <pairs>",
    },
    place: WHOLE_INPUT,
    run: (stdout) => interpretOutput({ result: true, comment: '', changes: dict({ stdout }) }),
  },
  checksums: {
    grammar: {
      start: '<digest> ¦ <type>=<digest> ¦ <digest> *a/f.tgz\n<start> ¦ SHA256 (f.tgz) = <digest>\n ¦ f.tgz <digest>',
      digest: `${'0f'.repeat(16)} ¦ ${'A1'.repeat(32)} ¦ abc`,
      type: 'md5 ¦ sha256 ¦ crc',
    },
    place: WHOLE_INPUT,
    run(input) {
      findChecksum(input, { hashName: 'a/f.tgz', source: 'https://a/f.tgz?b' });
      parseChecksum(input);
    },
  },
  'file-mode': {
    grammar: { start: "644 ¦ 0<start> ¦ 0o755 ¦ '<start>' ¦ 7777 ¦ 8" },
    share: 0.1,
    place: WHOLE_INPUT,
    run: (input) => assert.ok(parseMode(input) <= 0o7777),
  },
};
