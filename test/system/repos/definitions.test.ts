import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { targetsOf } from '../../../src/system/packages/params.js';
import { compareDebianVersions, meeting } from '../../../src/system/packages/versions.js';
import { formatLine, parseLine, parseSources } from '../../../src/system/repos/apt-sources.js';
import { masterless } from '../../support/masterless.js';

test.each([
  ['1:1.2-3', '1.2-3', true],
  ['1:1.2-3', '2:1.2-3', false],
  ['1:1.2-3', '1.2*', true],
  ['1.20-1', '1.2.*', false],
  ['1:1.2-3', '<2', false],
  ['1.5', '>= 1.2, <2, !=1.4', true],
  ['1.4', '>=1.2,!=1.4', false],
])('whether %s meets %s is %s', async (version, wanted, met) => {
  expect(await meeting([version], wanted, compareDebianVersions, {})).toEqual(met ? [version] : []);
});

test.each(['--purge', 'nginx-', '?installed', '~i', 'a b', 'a;b', 'a\nb', ''])('%j is no package name', (name) => {
  expect(() => targetsOf({ name })).toThrow('is not a package name');
});

test.each(['g++', 'libc6:i386', 'perl(Foo::Bar)', 'python3.11'])('%s is a package name', (name) => {
  expect(targetsOf({ name: `${name}=1.0` })).toEqual([{ name, version: '1.0' }]);
});

test.each(['--now', '../../bin/sh', 'a b'])('%j is no service name', async (name) => {
  const { call } = await masterless();
  await expect(call('service.status', [name])).rejects.toThrow('must be one word');
});

describe('apt sources', () => {
  const STANZA = `# Debian
Types: deb deb-src
URIs: http://deb.example/debian
Suites: stable updates
Components: main
Signed-By:
 -----BEGIN PGP PUBLIC KEY BLOCK-----
 .
 abc
`;
  const lines = (text: string) =>
    parseSources('a.sources', text).map((source) => formatLine({ ...source, options: new Map() }));

  test.each([
    'deb [arch=amd64,arm64 signed-by=/k.gpg] https://example.com/apt stable main extra #why',
    '# deb-src file:/srv/debs ./',
    'deb cdrom:[Debian 12]/ bookworm main',
  ])('%s is written as it was read', (line) => {
    expect(parseSources('a.list', `${line}\n`).map(formatLine)).toEqual([line]);
  });

  test('prose in a comment is no source', () => {
    expect(parseLine('# deb lines go below this one')).toBeUndefined();
  });

  test('changing one combination of a stanza leaves the others and their key', () => {
    const [first] = parseSources('a.sources', STANZA);
    const edited = first.rewrite({ ...first, comps: ['main', 'contrib'] });
    const [changed, ...others] = lines(STANZA);
    expect(lines(edited).sort()).toEqual([`${changed} contrib`, ...others].sort());
    expect([edited.match(/^ abc$/gm)?.length, edited.match(/^# Debian$/gm)?.length]).toEqual([3, 1]);
    expect(lines(first.rewrite()).sort()).toEqual(others.sort());
  });
});

test('a .repo file keeps what is not managed, and a value cannot add an option', async () => {
  const other = '# Debug\n[debug]\nbaseurl = http://b\n';
  const files = { 'a.repo': `# Ours\n[base]\nname = Base\nmirrorlist=http://m\ngpgcheck=True\n\n${other}` };
  const { call, work } = await masterless({ files, grains: { os_family: 'RedHat' } });
  await call('pkg.mod_repo', ['base'], { basedir: work, baseurl: 'http://a\ngpgcheck=0', gpgcheck: 1 });
  const text = () => readFileSync(`${work}/a.repo`, 'utf8');
  expect(text()).toMatch(/^# Ours\n\[base\]\nname = Base\ngpgcheck=True\n.*baseurl=http:\/\/a\n gpgcheck=0\n/s);
  expect(text()).toContain(other);
  await call('pkg.del_repo', ['base'], { basedir: work });
  expect(text()).toBe(`# Ours\n${other}`);
});

test('a line with many brackets is read at once, even if it is no source', () => {
  const uri = `cdrom:${'[a b]/'.repeat(60)}`;
  expect(parseLine(`deb ${uri} stable main`)).toMatchObject({ uri, dist: 'stable' });
  expect(parseLine(`deb http://${'[::1]/'.repeat(60)}`)).toBeUndefined();
});
