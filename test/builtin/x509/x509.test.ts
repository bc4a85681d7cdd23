import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { type Dict, dict } from '../../../src/value/value.js';
import { stateRunner } from '../../support/state-runner.js';
import { toDict } from '../../support/values.js';

/** A minion with a CA that openssl made. */
async function withCa() {
  const runner = await stateRunner();
  const path = (name: string) => join(runner.work, name);
  mkdirSync(runner.work, { recursive: true });
  const openssl = (line: string) =>
    execFileSync('openssl', line.split(' '), { cwd: runner.work, encoding: 'utf8', stdio: 'pipe' });
  openssl('req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=CA -keyout ca.key -out ca.crt');
  openssl('genpkey -algorithm ed25519 -out web.key');
  const ca = { signing_private_key: path('ca.key'), signing_cert: path('ca.crt') };
  const modeOf = (name: string) => statSync(path(name)).mode & 0o777;
  return { ...runner, path, openssl, ca, modeOf, read: (name: string) => readFileSync(path(name), 'utf8') };
}

describe('openssl', () => {
  test.each([
    ['rsa', 'sha3_256'],
    ['rsa', 'SHA224'],
    ['ec', 'sha384'],
    ['ed448', 'sha256'],
  ])('verifies what a %s key signs with %s', async (algo, digest) => {
    const { converge, path, openssl } = await withCa();
    await converge('x509.private_key_managed', { name: path('own.key'), algo });
    const own = { signing_private_key: path('own.key'), digest, CN: 'own' };
    await converge('x509.certificate_managed', { name: path('own.crt'), ...own, basicConstraints: 'CA:true' });
    expect(openssl('verify -check_ss_sig -CAfile own.crt own.crt')).toBe('own.crt: OK\n');
  });

  test('finds a certificate in the CRL, which keeps its date when another is added', async () => {
    const { converge, call, path, openssl, ca } = await withCa();
    await converge('x509.certificate_managed', { name: path('web.crt'), ...ca, private_key: path('web.key'), CN: 'w' });
    const revoke = (...revoked: object[]) => converge('x509.crl_managed', { name: path('ca.crl'), ...ca, revoked });
    const verify = () => openssl('verify -crl_check -CAfile ca.crt -CRLfile ca.crl web.crt');
    await revoke({ serial_number: 1, revocation_date: '2020-01-01 00:00:00' });
    expect(verify()).toBe('web.crt: OK\n');
    await revoke({ serial_number: 1 }, { old: [{ certificate: path('web.crt') }, { reason: 'superseded' }] });
    expect(verify).toThrow('certificate revoked');
    expect(await call('x509.read_crl', [path('ca.crl')])).toMatchObject({
      revoked_certificates: { '01': { revocation_date: '2020-01-01 00:00:00' } },
    });
  });

  test.each([
    [null, false],
    ['blåbær', false],
    ['blåbær', true],
  ])('opens PKCS #12 with the passphrase %s, for old programs: %s', async (secret, compat) => {
    const { apply, path, openssl, ca, modeOf, read } = await withCa();
    const store = { encoding: 'pkcs12', pkcs12_passphrase: secret, pkcs12_encryption_compat: compat };
    const held = { private_key: path('web.key'), append_certs: path('ca.crt'), pkcs12_friendlyname: 'nett' };
    await apply('x509.certificate_managed', { name: path('web.p12'), ...ca, ...store, ...held });
    const shown = openssl(`pkcs12 -in web.p12 -nodes -passin pass:${secret ?? ''}`);
    for (const part of [read('web.key'), read('ca.crt'), 'friendlyName: nett']) expect(shown).toContain(part);
    expect(modeOf('web.p12')).toBe(0o600);
  });

  test.each([
    'pkcs12 -export -in ca.crt -inkey ca.key',
    'pkcs12 -export -in ca.crt -inkey ca.key -keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1',
    'ec -in ca.key -aes128',
    'pkcs8 -topk8 -in ca.key -outform der',
  ])('makes keys that can be read, with %s', async (line) => {
    const { call, path, openssl } = await withCa();
    openssl(`${line} -passout pass:blåbær -out stored`);
    const belongs = (secret: string) => call('x509.verify_private_key', [path('stored'), path('ca.crt'), secret]);
    expect(await belongs('blåbær')).toBe(true);
    await expect(belongs('other')).rejects.toThrow('Bad decrypt');
  });
});

describe('a private key', () => {
  test('stays the same under a new passphrase or encoding, and is not replaced for a wrong one', async () => {
    const { converge, apply, path, openssl, read } = await withCa();
    const [before, key] = [read('web.key'), { name: path('web.key'), algo: 'ed25519', encoding: 'der' }];
    await converge('x509.private_key_managed', { ...key, passphrase: 'first' });
    expect(await apply('x509.private_key_managed', { ...key, passphrase: 'second' })).toMatchObject({ result: false });
    expect(openssl('pkey -inform der -in web.key -passin pass:first')).toBe(before);
  });

  test('is in no result or error, and in no file that others can read', async () => {
    const { call, path, modeOf, read } = await withCa();
    const key = read('web.key');
    for (const name of ['a', 'b']) writeFileSync(path(name), 'old', { mode: 0o644 });
    const run = await call('state.single', ['x509.pem_managed', path('a')], { text: key });
    await call('x509.create_private_key', ['ec'], { path: path('b'), encoding: 'der' });
    const error = await call('x509.get_pem_entry', [key, 'CERTIFICATE']).catch(String);
    expect([read('a'), modeOf('a'), modeOf('b')]).toEqual([key, 0o600, 0o600]);
    expect(JSON.stringify([run, error])).not.toContain(key.split('\n')[1]);
  });
});

test.each([
  [{ keyUsage: 'digitalSignatur' }, "keyUsage: 'digitalSignatur' is not one of"],
  [{ subjectAltName: 'web.example.com' }, 'GeneralName type web.example.com is invalid'],
  [{ subjectAltName: 'DNS:a b' }, "'a b' is not a domain name"],
  [{ basicConstraints: 'CA:false, pathlen:1' }, 'pathlen is only for a CA'],
  [{ extendedKeyUsage: 'serverauth' }, 'Invalid oid: serverauth'],
  [{ C: false }, 'C must be text'],
  [{ not_after: '2031-02-30 00:00:00' }, 'is not a time'],
  [{ days_valid: -1 }, 'would end before it starts'],
  [{ signing_policy: 'missing' }, "The signing policy 'missing' is not defined"],
  [{ signing_cert: '/no/such.crt' }, 'There is no file /no/such.crt'],
  [{ managed_private_key: { name: 'a' } }, "'managed_private_key' is not supported"],
])('no certificate is made with %j', async (fault, reason) => {
  const { apply, path, ca, work } = await withCa();
  const made = await apply('x509.certificate_managed', {
    name: path('a'),
    ...ca,
    private_key: path('web.key'),
    ...fault,
  });
  expect(made).toMatchObject({ result: false, comment: expect.stringContaining(reason) });
  expect(readdirSync(work)).not.toContain('a');
});

describe('a CA minion', () => {
  async function asCa(policy: object = {}) {
    const minion = await withCa();
    const web = { ...minion.ca, minions: 'web*', ...policy };
    minion.ctx.pillar.set('x509_signing_policies', toDict({ web }));
    const public_key = minion.openssl('pkey -in web.key -pubout');
    const ask = async (id: string | undefined, order: object, policyOnly = false) => {
      const ctx = minion.ctx.derive({ job: { ...minion.ctx.job, published: dict({ __pub_id: id }) } });
      const reply = await ctx.call('x509.sign_remote_certificate', [
        'web',
        toDict({ public_key, ...order }),
        policyOnly,
      ]);
      return Object.fromEntries(reply as Dict);
    };
    return { ...minion, web, ask };
  }

  test('signs only for the minions of its policy, and shows it without the key', async () => {
    const { ask } = await asCa();
    expect(await ask('db1', {})).toEqual({ data: null, errors: [expect.stringContaining('not permitted')] });
    expect(await ask(undefined, { __pub_id: 'web1' })).toMatchObject({
      errors: [expect.stringContaining('identified')],
    });
    expect([...(await ask('web1', {}, true)).data.keys()]).toEqual(['signing_cert']);
  });

  test('warns of a misspelt setting in its policy', async () => {
    const { ask, warnings } = await asCa({ basicConstraint: 'CA:false' });
    await ask('web1', {});
    expect(warnings).toEqual([expect.stringMatching(/'basicConstraint' is unknown.*basicConstraints/)]);
  });

  test('lets no request choose its files', async () => {
    const { ask, path, work, ctx, web } = await asCa();
    for (const order of [{ copypath: work }, { private_key: path('ca.key') }, { csr: path('ca.crt') }]) {
      expect(await ask('web1', order)).toMatchObject({ data: null });
    }
    ctx.pillar.set('x509_signing_policies', toDict({ web: { ...web, copypath: work, prepend_cn: true } }));
    expect(await ask('web1', { CN: 'a/b', serial_number: 255 })).toMatchObject({ errors: [] });
    expect(readdirSync(work)).toContain('a_b-ff.crt');
  });
});
