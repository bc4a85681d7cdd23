import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { functions as aliases } from '../../../src/builtin/aliases.js';
import { Crontab } from '../../../src/builtin/cron/crontab.js';
import { distributionGrains } from '../../../src/builtin/grains/core/distribution.js';
import { hardwareGrains } from '../../../src/builtin/grains/core/hardware.js';
import { HostsFile } from '../../../src/builtin/hosts/hosts-file.js';
import { IniFile } from '../../../src/builtin/ini/ini-file.js';
import { activeMounts, activeSwaps } from '../../../src/builtin/mount/active.js';
import { Fstab } from '../../../src/builtin/mount/fstab.js';
import { fingerprintOf, parseKeyLine } from '../../../src/builtin/ssh/authorized-keys.js';
import { KeyFile } from '../../../src/builtin/ssh/key-file.js';
import { KnownHosts } from '../../../src/builtin/ssh/known-hosts.js';
import { functions as status } from '../../../src/builtin/status.js';
import { settingsIn } from '../../../src/builtin/sysctl/settings.js';
import { Opts } from '../../../src/config/opts.js';
import { passwordFile } from '../../../src/master/operator/eauth/password-file.js';
import { bind } from '../../../src/plugin/bind.js';
import type { Context } from '../../../src/plugin/context.js';
import { pack } from '../../../src/protocol/codec.js';
import { readTextFile } from '../../../src/system/files/text-file.js';
import { HostFiles } from '../../../src/system/host-files.js';
import { readResolverSettings } from '../../../src/system/host-names.js';
import { readRoutes } from '../../../src/system/interfaces.js';
import { parseRows } from '../../../src/system/passwd.js';
import {
  type AptSource,
  formatLine,
  parseLine,
  parseSources,
  withSourceAdded,
} from '../../../src/system/repos/apt-sources.js';
import { repoSettingParams } from '../../../src/system/repos/store.js';
import { yumRepos } from '../../../src/system/repos/yum-repos.js';
import { utf8 } from '../../../src/value/encodings.js';
import { repr } from '../../../src/value/repr.js';
import { type Dict, dict } from '../../../src/value/value.js';
import { fixture, textsIn } from '../inputs.js';
import type { Grammar, Parser, Parsers } from '../parser.js';

const KEY = 'AAAAC3NzaC1lZDI1NTE5';
const NO_ARGUMENTS = { args: [], kwargs: dict() };
const NEW_SOURCE = parseLine('deb [arch=arm64] https://new.example/ new main') as AptSource;

/** A grammar of several lines, among which are comments and blank ones. */
function lines(line: string, rules: Readonly<Record<string, string>> = {}): Grammar {
  const start =
    '<line>\n ¦ <line> ¦ <line>\n<start> ¦ <line>\n<start> ¦ <line>\n<start> ¦ # <odd>\n<start> ¦ \n<start>';
  return { start, line, ...rules };
}

/** The input is saved as a file, with each lone surrogate from U+DC80 as a byte that is not UTF-8. */
function fileParser(
  grammar: Grammar,
  samples: Parser['samples'],
  run: (path: string, folder: string) => unknown,
): Parser {
  return {
    grammar,
    samples,
    share: 0.2,
    // The readers keep a line that they do not understand, so only the file as a whole can be refused.
    place: /fuzz\.repo/,
    run(input, folder) {
      const path = join(folder, 'fuzz.repo');
      writeFileSync(path, utf8.encode(input));
      return run(path, folder);
    },
  };
}

/** Saving may end the last line, and must change nothing else. */
async function assertUnchanged(path: string, save: () => Promise<void>): Promise<void> {
  const before = readFileSync(path, 'latin1');
  await save();
  const after = readFileSync(path, 'latin1');
  assert.equal(after.slice(0, before.length), before);
  assert.match(after.slice(before.length), /^[\0\r\n]{0,8}$/);
}

function contextWith(option: string, path: string): Context {
  return { opts: new Opts('minion', dict({ [option]: path })), grains: dict(), pillar: dict() } as Context;
}

/** While `read` runs, every file in /etc, /proc and /sys holds the input. */
async function withHostFiles(input: string, read: (host: HostFiles) => unknown): Promise<void> {
  const real = Object.getOwnPropertyDescriptors(HostFiles.prototype);
  Object.assign(HostFiles.prototype, { bytes: () => utf8.encode(input), exists: () => true, list: () => ['a'] });
  try {
    await read(new HostFiles());
  } finally {
    Object.defineProperties(HostFiles.prototype, real);
  }
}

function aptParser(path: string, grammar: Grammar, samples: Parser['samples']): Parser {
  const listed = (text: string): string[] => parseSources(path, text).map(formatLine).sort();
  return {
    grammar,
    samples,
    run(input) {
      const before = listed(input);
      assert.deepEqual(listed(withSourceAdded(path, input, NEW_SOURCE)), [...before, formatLine(NEW_SOURCE)].sort());
      const [first] = parseSources(path, input);
      if (!first) return;
      // A stanza may name one source twice.
      const distinct = (sources: string[]): Set<string> => new Set([...sources, formatLine(first)]);
      assert.deepEqual(distinct(listed(first.rewrite(first))), distinct(before));
      assert.deepEqual(distinct(listed(first.rewrite())), distinct(before));
    },
  };
}

export const SYSTEM_FILE_PARSERS: Parsers = {
  'text-file': fileParser(lines('a ¦ é\r ¦ <odd>'), undefined, (path) =>
    assertUnchanged(path, () => readTextFile(path).save(readTextFile(path).text)),
  ),
  fstab: fileParser(
    lines('<device> <point> ext4 ¦ <device>\t<point>\tnfs\tro,a=b <number> <number> ¦ <device> <point>', {
      device: '/dev/sda1 ¦ UUID=1-2 ¦ a:/b ¦ <odd>',
      point: '/ ¦ /mnt/a\\040b/ ¦ none ¦ /\\377\\',
      number: '0 ¦ 2 ¦ x ¦ 1.5',
    }),
    () => textsIn('cases/mount.json', /tmpfs.*\n/),
    async (path) => {
      const fstab = new Fstab(path);
      await assertUnchanged(path, () => fstab.save());
      const before = fstab.entries;
      for (const { dump, pass_num } of before) assert.ok(Number.isSafeInteger(dump) && Number.isSafeInteger(pass_num));
      const entry = { device: '#new one', name: '/new\\', fstype: 'xfs', opts: ['ro'], dump: 0, pass_num: 2 };
      fstab.set(entry, ['auto']);
      await fstab.save();
      assert.deepEqual(new Fstab(path).entries, [...before, entry]);
    },
  ),
  hosts: fileParser(
    lines('<ip> a ¦ <ip>\ta b # c # d ¦ <ip> ¦   <ip> <odd>', { ip: '127.0.0.1 ¦ ::1 ¦ 10.0.0.1 ¦ x' }),
    () => textsIn('cases/hosts.json', /\tlocalhost\n/),
    async (path) => {
      const open = (): HostsFile => new HostsFile(contextWith('hosts.file', path));
      const hosts = open();
      await assertUnchanged(path, () => hosts.save());
      const names = hosts.namesOf('10.0.0.1');
      hosts.add('10.0.0.1', 'new');
      await hosts.save();
      assert.deepEqual(open().namesOf('10.0.0.1').sort(), [...names, 'new'].sort());
    },
  ),
  ini: fileParser(
    lines('k = v ¦ [a] ¦ [b] ¦  [a]  ¦ j=<odd> ¦   more ¦ \tk = w ¦ #k = old ¦ ; c ¦ = ¦ bare'),
    () => textsIn('cases/ini.json', /\]\n/),
    async (path) => {
      const open = (): IniFile => new IniFile(path, { separator: '=', encoding: null });
      const ini = open();
      await assertUnchanged(path, () => ini.save());
      const sorted = (options: Dict): string[] => Array.from(options, (option) => repr(option)).sort();
      const wanted = sorted(ini.options('a').set('k', 'new'));
      ini.update(dict({ a: dict({ k: 'new' }) }));
      await ini.save();
      assert.deepEqual(sorted(open().options('a')), wanted);
    },
  ),
  aliases: fileParser(
    lines('root: a ¦ a: "|b #c", d # e ¦   more, ¦ \t# c ¦ <odd>: <odd> ¦ a:'),
    () => textsIn('cases/aliases.json', /: .*\n/),
    (path) => aliases.list_aliases.run(NO_ARGUMENTS, contextWith('aliases.file', path)),
  ),
  'authorized-keys': fileParser(
    lines('<key> ¦ <key> a comment ¦ <options> <key> <odd>', {
      key: `ssh-ed25519 ${KEY} ¦ sk-ssh-ed25519@openssh.com\t${KEY} ¦ ssh-rsa A===`,
      options: String.raw`no-pty ¦ command="a \"b\", c" ¦ from="<odd>" ¦ <options>,<options>`,
    }),
    () => [fixture('system-states/keys.pub').toString()],
    async (path) => {
      const file = new KeyFile(path, undefined);
      const read = (await file.read()) ?? [];
      for (const line of read) fingerprintOf(parseKeyLine(line)?.key ?? '', null);
      await assertUnchanged(path, () => file.write(read));
    },
  ),
  'known-hosts': fileParser(
    lines(`<hosts> ssh-ed25519 ${KEY} ¦ @revoked <hosts> ssh-rsa ${KEY} ¦ <hosts> ssh-rsa`, {
      hosts: 'a ¦ b ¦ A ¦ [a]:2222 ¦ |1|c2FsdA==|aGFzaA== ¦ |1| ¦ <odd> ¦ <hosts>,<hosts>',
    }),
    undefined,
    async (config) => {
      const open = (): Promise<KnownHosts> => KnownHosts.of({ user: null, config });
      const [a, b] = ['a', 'b'].map((hostname) => ({ hostname, port: null }));
      const [hosts, key] = [await open(), { hostname: 'a', enc: 'ssh-rsa', key: KEY }];
      const others = hosts.keysOf(b).length;
      await hosts.replace(a, null, [key]);
      assert.deepEqual((await open()).keysOf(a), [key]);
      assert.equal((await open()).keysOf(b).length, others);
    },
  ),
  'yum-repos': fileParser(
    lines('[a] ¦ [a]\nbaseurl=http://a ¦ [b] ¦ name = <odd> ¦ enabled=0 ¦ gpgkey=a\n  b ¦   more ¦ ; c ¦ priority='),
    () => textsIn('cases/pkg-dnf.json', /baseurl/),
    async (_path, folder) => {
      const kwargs = dict({ basedir: folder, baseurl: 'http://new', enabled: true });
      const warn = (): void => {};
      const request = { ...bind(repoSettingParams, { args: [], kwargs }, { warn }), saltenv: 'base', warn };
      const find = (id: string): Dict | undefined => yumRepos.find({} as Context, id, request);
      yumRepos.list(request);
      // A new repository would get a file of its own.
      if (!find('a')) return;
      const other = repr(find('b') ?? null);
      await yumRepos.planChange({} as Context, 'a', request)?.write();
      assert.equal(find('a')?.get('baseurl'), 'http://new');
      assert.equal(repr(find('b') ?? null), other);
    },
  ),
  htpasswd: {
    ...fileParser(
      lines('ann:<hash> ¦ bob:<hash> ¦ ann:realm:<hash> ¦ ann', {
        hash: `{SHA}<odd> ¦ $apr1$salt$hash ¦ $apr1$<odd>$ ¦ $2y$04$${'a'.repeat(53)} ¦ $2a$99$${'a'.repeat(53)} ¦ plain`,
      }),
      undefined,
      async (filename) => {
        // A file may ask bcrypt for days of work.
        if (/\$(0[6-9]|[12]\d|3[01])\$/.test(readFileSync(filename, 'utf8'))) return;
        for (const filetype of ['text', 'htdigest', 'htpasswd']) {
          assert.equal(await passwordFile(dict({ filename, filetype, realm: 'realm' }))('ann', 'secret'), undefined);
        }
      },
    ),
    share: 0.05,
    place: /line \d+/i,
  },
  crontab: {
    grammar: {
      ...lines(
        `<when> <command> ¦ #DISABLED#<when> <command> ¦ # note SALT_CRON_IDENTIFIER:<command> ¦ A = "b" ¦ <odd>=<odd> ¦
        <marker> ¦ 1 2`,
        { when: '* * * * * ¦ */5\t1-3 1,2 jan ~ ¦ @daily', command: 'a ¦ b % c ¦ <odd>' },
      ),
      marker: '# Lines below here are managed by Salt, do not edit',
      start: '<lines><marker>\n<lines>',
      lines: ' ¦ <line>\n<lines> ¦ <line>\n<lines> ¦ <line>\n<lines> ¦ \n<lines>',
    },
    samples: () => [fixture('system-states/crontab').toString(), ...textsIn('cases/cron.json', /Lines below/)],
    run(input) {
      const crontab = new Crontab(input);
      const { jobs, variables, text } = crontab;
      // As in Salt, a line loses the CR at its end, which cron would take for a part of the command.
      if (text.includes('\r\n')) return;
      assert.equal(new Crontab(text).text, text);
      const job = { schedule: ['@reboot'], cmd: 'new', identifier: 'new', comment: 'note', commented: false };
      crontab.setJob(job);
      crontab.setVariable('NEW', '1');
      const edited = new Crontab(crontab.text);
      assert.equal(
        edited.removeJob('new', 'new', () => true),
        'removed',
      );
      assert.equal(edited.removeVariable('NEW'), 'removed');
      assert.deepEqual([edited.jobs, edited.variables], [jobs, variables]);
    },
  },
  'apt-list': aptParser(
    'a.list',
    lines('deb <uri> stable main ¦ # deb-src [<option> <option>] <uri> ./ ¦ deb [ ] <uri> a b c # <odd> ¦ deb <uri>', {
      uri: 'http://a/b ¦ cdrom:[Debian 12]/ ¦ http://[::1]/',
      option: 'arch=amd64,i386 ¦ signed-by=/a.gpg ¦ lang+=de ¦ trusted',
    }),
    () =>
      fixture('packages/apt-repos.txt')
        .toString()
        .match(/deb .*/g) ?? [],
  ),
  'apt-deb822': aptParser(
    'a.sources',
    {
      start: '<stanza> ¦ <stanza>\n<start>',
      stanza: '<field>Types: <types>\n<field>URIs: <uris>\nSuites: <suites>\n<field><field>',
      types: 'deb ¦ deb deb-src',
      uris: 'http://a ¦ http://a\n http://b',
      suites: 'stable ¦ stable testing ¦ ./',
      field: ` ¦ Components: main contrib\n ¦ # <odd>\n ¦ Enabled: no\n ¦ Architectures-Add: i386\n ¦ X-Note: <odd>\n ¦
        Signed-By:\n a\n# c\n .\n b\n`,
    },
    undefined,
  ),
  passwd: {
    grammar: lines('root:x:<id>:<id>:<odd>:/root:/bin/sh ¦ adm:x:<id>:a,b ¦ a:x:<id>: ¦ +::::::', {
      id: '0 ¦ 1000 ¦  ¦ -1 ¦ x',
    }),
    run(input) {
      const ids = [
        ...parseRows('passwd', input).flatMap((row) => row.slice(2, 4)),
        ...parseRows('group', input).map((row) => row[2]),
      ];
      assert.ok(ids.every((id) => id !== '' && Number(id) >>> 0 === Number(id)));
    },
  },
  sysctl: {
    grammar: lines('vm.swappiness = 1 ¦ -a/b=1\t2 ¦ ; c = d ¦ <odd>=<odd> ¦ bare'),
    samples: () => textsIn('cases/sysctl.json', /=.*\n/),
    run: (input) => assert.equal(settingsIn(`${input}\nnew = 1\n`).get('new'), '1'),
  },
  'os-release': {
    grammar: lines('<key>=<value> ¦ <key>="<value>" ¦ <key>=\'<value>\'', {
      key: 'ID ¦ ID_LIKE ¦ NAME ¦ VERSION ¦ VERSION_ID ¦ VERSION_CODENAME ¦ PRETTY_NAME ¦ DISTRIB_ID ¦ DISTRIB_RELEASE',
      value: 'debian ¦ rhel fedora ¦ sles ¦ CentOS Linux ¦ 22.04 ¦ 9 (Plow) ¦ \\" ¦  ¦ <odd>',
    }),
    samples: () => textsIn('modules/distributions.json', /ID=/),
    run: (input) => withHostFiles(input, (host) => pack(distributionGrains(host))),
  },
  'resolv-conf': {
    grammar: lines('nameserver ::1 ¦ search a b ; c ¦ domain ¦ options ndots:1 ¦ sortlist <odd>'),
    run: (input) => withHostFiles(input, readResolverSettings),
  },
  'kernel-tables': {
    grammar: lines(
      `MemTotal:  <number> kB ¦ processor\t: <number> ¦ flags : a b ¦ cpu <number> <number> ¦ intr <number> <number> ¦
      eth0\t<four>\t<four>\t0003\t0\t0\t0\t<four>\t0\t0\t0 ¦ <six> 40 <six> 00 <six> 1 0 0 00000001 eth0 ¦
      22 1 8:1 / /a\\040b rw shared:1 - ext4 /dev/sda rw ¦ /swap file <number> 0 -2 ¦   eth0: <number> <number> ¦ <odd>`,
      { number: '1 ¦ 0 ¦ 18446744073709551615 ¦ x', four: '0100007F ¦ 00000000', six: '<four><four><four><four>' },
    ),
    share: 0.3,
    run: (input) =>
      withHostFiles(input, async (host) => {
        for (const name of ['meminfo', 'cpuinfo', 'cpustats', 'diskstats', 'netdev', 'netstats', 'vmstats']) {
          pack(await status[name].run(NO_ARGUMENTS, {} as Context));
        }
        pack([hardwareGrains(host), ...activeSwaps(host).values()]);
        return [activeMounts(), readRoutes(host, 4), readRoutes(host, 6)];
      }),
  },
};
