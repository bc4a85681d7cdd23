import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { credentials, SECRET } from '../../api/support.js';
import { tempFolder } from '../../support/folders.js';
import { openLogins as open } from './logins.js';

const PASSWORD = 'pässword, and a long one';
const FAILURE = 'Authentication failure of type "eauth" occurred';

function withFile(text: string, settings: object = {}) {
  return open({ file: { '^filename': join(tempFolder({ users: text }), 'users'), ...settings, '*': ['test.*'] } });
}

// The hashes are from openssl, coreutils and the system's crypt().
test.each([
  [`\ufeffann:${PASSWORD}\r\n\r\nbob:other\r\n`, {}],
  [`1|${PASSWORD}|ann`, { '^field_separator': '|', '^username_field': '3' }],
  ['ann:44a5126138601874417520dc7862005af1d3c56111b4f12d7ba6d08d0df7c10d', { '^hashtype': 'sha256' }],
  ['ann:$apr1$Zx9.aB3/$Y1VrULUj937LFYUoRaJ691', { '^filetype': 'htpasswd' }],
  ['ann:$2y$04$abcdefghijklmnopqrstuuUPoby8E5RClp8PuJk8q4zcpqw7UZTBu', { '^filetype': 'htpasswd' }],
  ['ann:{SHA}/DsVu5T2wT6GNOaj7OojZx3MUzk=', { '^filetype': 'htpasswd' }],
  ['ann:other:00\nann:salt:e338792985ba759a298545f3d16e55cb', { '^filetype': 'htdigest', '^realm': 'salt' }],
])('the password file %j', async (text, settings) => {
  const { logins } = withFile(text, settings);
  expect(await logins.check(credentials('ann', PASSWORD, 'file'))).toEqual({ eauth: 'file', name: 'ann', groups: [] });
  const stored = text.slice(4);
  for (const [name, password] of [
    ['ann', `${PASSWORD}!`],
    ['ann', ''],
    ['ann', stored],
    ['eve', PASSWORD],
  ]) {
    await expect(logins.check(credentials(name, password, 'file'))).rejects.toThrow(FAILURE);
  }
});

test('a backend that cannot work admits nobody, and the log says why', async () => {
  const cases = [
    ['file', open({ file: { '^filename': '/no/such', ann: ['.*'] } }), 'ENOENT'],
    ['file', withFile('ann:plain', { '^filetype': 'htpasswd' }), 'htpasswd -B'],
    ['file', withFile(`# Users\nann:$2y$99$${'a'.repeat(53)}`, { '^filetype': 'htpasswd' }), 'line 2, is not a bcrypt'],
    ['file', withFile(`ann:$2y$05$${'!'.repeat(53)}`, { '^filetype': 'htpasswd' }), 'line 1, is not a bcrypt'],
    ['pam', open({ pam: { ann: ['.*'] } }, { 'auth.pam.python': '/no/python3' }), 'set auth.pam.python'],
  ] as const;
  for (const [eauth, { logins, logged }, cause] of cases) {
    await expect(logins.check(credentials('ann', 'plain', eauth))).rejects.toThrow(`cannot check ${eauth} passwords`);
    expect(logged.join()).toContain(cause);
  }
});

test('other backends, such as pki (CVE-2024-38825), are named at the start and admit nobody', async () => {
  const { logins, logged } = open({ pki: { '*': ['.*'] } });
  expect(logged.join()).toContain("Nobody can log in with 'pki'");
  for (const eauth of ['pki', 'sharedsecret']) {
    await expect(logins.check(credentials('ann', SECRET, eauth))).rejects.toThrow('does not offer');
  }
});

test('a faulty external_auth stops the master', () => {
  expect(() => open({ sharedsecret: { ci: ['.*'] } }, { sharedsecret: '' })).toThrow("needs the option 'sharedsecret'");
  expect(() => open({ file: { ann: ['.*'] } })).toThrow("'filename'");
  expect(() => withFile('', { '^hash_type': 'sha256' })).toThrow("Did you mean 'hashtype'");
  expect(() => open({ pam: ['ann'] })).toThrow('must be a mapping');
  expect(() => open({ pam: { ann: ['('] } })).toThrow("external_auth:pam for 'ann'");
});

test("names, globs and groups add up; '*' is for those whom nothing names", () => {
  const pam = { '*': ['any'], ann: ['own'], 'a*': ['glob'], 'ops%': ['group'], 'j.doe': ['dotted'] };
  const entries = (name: string, groups: string[] = [], config = {}) =>
    open({ pam }, config)
      .grants.of({ eauth: 'pam', name, groups })
      .flatMap((grant) => grant.entries);
  expect(entries('ann', ['ops'])).toEqual(['own', 'glob', 'group']);
  expect(entries('bob', ['ops'])).toEqual(['any', 'group']);
  expect(entries('ann', [], { permissive_acl: true })).toEqual(['any', 'own', 'glob']);
  for (const name of ['ops%', 'ops', 'jxdoe', '.*', '*']) expect(entries(name)).toEqual(['any']);
});

test('a user without rights, or with a name that could forge a log line, cannot log in', async () => {
  const { logins } = open({ sharedsecret: { 'c*': ['test.*'], idle: [] } });
  for (const name of ['idle', 'ann', 'c\nroot']) await expect(logins.check(credentials(name))).rejects.toThrow(FAILURE);
});

test('one source cannot lock a user out, many sources share a limit, and both limits lift', async () => {
  const clock = vi.spyOn(performance, 'now').mockReturnValue(1000);
  onTestFinished(() => clock.mockRestore());
  const { logins } = open({ sharedsecret: { '*': ['test.*'] } });
  const attempt = (n: number, password: string) =>
    logins.check({ ...credentials(`user${n}`, password), source: `192.0.2.${n}` }).then(
      () => 'in',
      (error) => error.name,
    );
  for (let n = 0; n < 50; n++) await attempt(1, 'guess');
  expect([await attempt(1, SECRET), await attempt(2, SECRET)]).toEqual(['ThrottledError', 'in']);
  for (let n = 2; n < 22; n++) expect(await attempt(n, 'guess')).toBe('DeniedError');
  expect(await attempt(99, SECRET)).toBe('ThrottledError');
  clock.mockReturnValue(7000);
  expect(await attempt(1, SECRET)).toBe('in');
});
