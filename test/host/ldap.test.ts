import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { credentials } from '../api/support.js';
import { openLogins } from '../master/operator/logins.js';
import { Fleet, freePort, until } from '../support/fleet.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const HOME = '/srv/test-ldap';
const BASE = 'dc=example,dc=org';
const PASSWORD = 'pä$$ "word"';
const ODD = 'o, (d)*+d\\';
const FAILURE = 'Authentication failure of type "eauth"';
const dnOf = (user: string) => `uid=${user.replace(/[,+\\]/g, '\\$&')},ou=People,${BASE}`;
const person = (user: string, dn = dnOf(user)) =>
  `dn: ${dn}\nobjectClass: inetOrgPerson\nuid: ${user}\ncn: x\nsn: x\nuserPassword:: ${Buffer.from(PASSWORD).toString('base64')}`;
const unit = (name: string) => `dn: ou=${name},${BASE}\nobjectClass: organizationalUnit\nou: ${name}`;
const ENTRIES = [
  `dn: ${BASE}\nobjectClass: domain\ndc: example`,
  unit('People'),
  unit('Groups'),
  `${person('ann')}\nseeAlso: cn=listed,ou=Groups,${BASE}`,
  ...['bob', ODD, 'twin'].map((user) => person(user)),
  person('twin', `uid=twin,${BASE}`),
  `dn: cn=salt,${BASE}\nobjectClass: person\ncn: salt\nsn: x\nuserPassword: s3cret`,
  `dn: cn=ops,ou=Groups,${BASE}\nobjectClass: posixGroup\ncn: ops\ngidNumber: 1\nmemberUid: ann\nmemberUid: ${ODD}`,
  `dn: cn=admins,ou=Groups,${BASE}\nobjectClass: groupOfNames\ncn: admins\nmember: ${dnOf('ann')}\nmember: ${dnOf(ODD)}`,
];
const SEARCH = { binddn: `cn=salt,${BASE}`, bindpw: 's3cret', filter: 'uid={{ username }}' };
const DIRECT = { binddn: `uid={{username}},ou=People,${BASE}` };
let server: ChildProcess;
let port: number;
let tlsPort: number;

function options(settings: object) {
  const all = { server: '127.0.0.1', port, basedn: BASE, ...settings };
  return Object.fromEntries(Object.entries(all).map(([name, value]) => [`auth.ldap.${name}`, value]));
}

function open(settings: object) {
  const { logins, logged } = openLogins({ ldap: { '*': ['test.*'] } }, options(settings));
  const groups = async (user: string, password = PASSWORD) =>
    (await logins.check(credentials(user, password, 'ldap'))).groups;
  return { groups, logged };
}

beforeAll(async () => {
  installPackages('slapd');
  sh(`mkdir -p ${HOME}/data; cd ${HOME}
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test \
      -addext subjectAltName=IP:127.0.0.1`);
  const schemas = ['core', 'cosine', 'nis', 'inetorgperson'].map((name) => `include /etc/ldap/schema/${name}.schema`);
  // With `bind_anon_dn` the server accepts an empty password for any DN, as Active Directory does.
  const config = `${schemas.join('\n')}
modulepath /usr/lib/ldap\nmoduleload back_mdb\npidfile ${HOME}/pid\nallow bind_anon_dn
TLSCertificateFile ${HOME}/cert\nTLSCertificateKeyFile ${HOME}/key
database mdb\nsuffix ${BASE}\ndirectory ${HOME}/data
access to dn.subtree="ou=Groups,${BASE}" by dn.exact="${dnOf('bob')}" none by * read
access to * by * read\n`;
  writeFileSync(`${HOME}/slapd.conf`, config);
  writeFileSync(`${HOME}/entries`, `${ENTRIES.join('\n\n')}\n`);
  sh(`slapadd -f ${HOME}/slapd.conf -l ${HOME}/entries`);
  [port, tlsPort] = [await freePort(), await freePort()];
  const urls = `ldap://127.0.0.1:${port} ldap://127.0.0.2:${port} ldaps://127.0.0.1:${tlsPort} ldaps://127.0.0.2:${tlsPort}`;
  server = spawn('slapd', ['-d0', '-f', `${HOME}/slapd.conf`, '-h', urls], { stdio: 'ignore' });
  await until(() =>
    open(DIRECT)
      .groups('ann')
      .catch(() => false),
  );
});
afterEach(() => vi.unstubAllEnvs());
afterAll(async () => {
  server.kill('SIGKILL');
  await once(server, 'exit');
  sh(`rm -r ${HOME}`);
});

test.each([
  ['a search', SEARCH],
  ['an anonymous search', { anonymous: true, filter: '(&(uid={{ username }})(objectClass=person))' }],
  ['a DN made from the name', DIRECT],
])('with %s, only the right name and password log in', async (_, settings) => {
  const { groups, logged } = open(settings);
  expect([await groups('ann'), await groups(ODD), await groups('bob')]).toEqual([['ops'], ['ops'], []]);
  for (const [user, password] of [
    ['ann', 'guess'],
    ['ann', ''],
    ['eve'],
    ['an*'],
    ['ann)(uid=ann'],
    ['\\61nn'],
    ['ann '],
  ]) {
    await expect(groups(user, password), user).rejects.toThrow(FAILURE);
  }
  expect(logged.join()).not.toMatch(/s3cret|guess|word"/);
});

test('a name cannot choose another part of the tree, and one that two entries have is refused', async () => {
  await expect(open({ binddn: `uid={{ username }},${BASE}` }).groups('ann,ou=People')).rejects.toThrow(FAILURE);
  const { groups, logged } = open(SEARCH);
  await expect(groups('twin')).rejects.toThrow(FAILURE);
  expect(logged.join()).toContain("finds 2 entries for 'twin'");
  expect(await open({ ...SEARCH, scope: 1 }).groups('twin')).toEqual([]);
  await expect(open({ ...SEARCH, scope: 1 }).groups('ann')).rejects.toThrow(FAILURE);
});

test.each([
  ['Active Directory', { activedirectory: true, accountattributename: 'uid', groupclass: 'groupOfNames' }],
  ['FreeIPA', { freeipa: true, accountattributename: 'member', group_filter: '(objectClass=groupOfNames)' }],
])('groups are read in the manner of %s', async (_, settings) => {
  const { groups } = open({ ...SEARCH, ...settings });
  expect([await groups('ann'), await groups(ODD), await groups('bob')]).toEqual([['admins'], ['admins'], []]);
});

test("groups are read from the user's own entry", async () => {
  const settings = { groupou: 'People', accountattributename: 'uid', groupclass: 'person', groupattribute: 'seealso' };
  expect(await open({ ...SEARCH, ...settings }).groups('ann')).toContain('listed');
});

test.each([
  ['tls', () => ({ tls: true, port: tlsPort })],
  ['starttls', () => ({ starttls: true })],
])("with %s the server's certificate and name are verified, unless no_verify is set", async (_, secured) => {
  const refusal = async (more: object) => {
    const { groups, logged } = open({ ...SEARCH, ...secured(), ...more });
    await expect(groups('ann')).rejects.toThrow('cannot check ldap passwords');
    return logged.join();
  };
  expect(await refusal({})).toContain('self-signed certificate');
  expect(await open({ ...SEARCH, ...secured(), no_verify: true }).groups('ann')).toEqual(['ops']);
  vi.stubEnv('LDAPTLS_CACERT', `${HOME}/cert`);
  expect(await open({ ...SEARCH, ...secured() }).groups('ann')).toEqual(['ops']);
  expect(await refusal({ server: '127.0.0.2' })).toContain('does not match');
});

test('the next server is tried when one is down, and a wrong bindpw is an outage', async () => {
  const uri = `ldap://127.0.0.1:${await freePort()} ldap://127.0.0.1:${port}`;
  expect(await open({ ...SEARCH, uri }).groups('ann')).toEqual(['ops']);
  const { groups, logged } = open({ ...SEARCH, uri, bindpw: 'guess' });
  await expect(groups('ann')).rejects.toThrow('cannot check ldap passwords');
  expect(logged.join()).toMatch(/ECONNREFUSED.*does not accept auth.ldap.binddn/);
});

test("`salt -a ldap` gives a group's member the group's rights only", async () => {
  const external_auth = { ldap: { 'ops%': ['test.*'] } };
  const { master } = await Fleet.forTest().running(['web1'], { external_auth, ...options(SEARCH) });
  const salt = (user: string, fun: string) =>
    master.run('salt', '-a', 'ldap', `--username=${user}`, `--password=${PASSWORD}`, '--out=json', 'web1', fun);
  expect(JSON.parse((await salt('ann', 'test.ping')).stdout)).toEqual({ web1: true });
  expect((await salt('ann', 'grains.items')).stderr).toContain("does not let 'ann' run grains.items");
  expect((await salt('bob', 'test.ping')).stderr).toContain(FAILURE);
});
