import { execFileSync, spawnSync } from 'node:child_process';
import { createHash, generateKeyPairSync, sign } from 'node:crypto';
import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { zipSync } from 'fflate';
import { expect, onTestFinished, test } from 'vitest';
import { minion } from '../../builtin/file/support.js';
import { tempFolder } from '../../support/folders.js';
import { serve } from '../../support/http-servers.js';

const sumOf = (text: string) => `${createHash('sha256').update(text).digest('hex')}  app\n`;

test.runIf(spawnSync('gpg', ['--version']).status === 0)(
  'a source is used only if the right keys signed it',
  async () => {
    const gnupghome = tempFolder();
    chmodSync(gnupghome, 0o700);
    onTestFinished(() => void spawnSync('gpgconf', ['--homedir', gnupghome, '--kill', 'all']));
    const gpg = (...args: string[]) =>
      execFileSync('gpg', ['--homedir', gnupghome, '--batch', '--passphrase', '', ...args], {
        stdio: 'pipe',
      }).toString();
    const past = ['--faked-system-time', '20200101T000000!'];
    const [ann, bob] = ['never', 'never', '1d'].map((expiry, at) => {
      gpg(...past, '--quick-generate-key', `key${at}`, 'ed25519', 'sign', expiry);
      return /^fpr:+(\w+)/m.exec(gpg('--with-colons', '--list-keys', `key${at}`))?.[1];
    });
    const zip = zipSync({ 'dir/app': Buffer.from('app') });
    const { state, path, read } = await minion({
      files: { app: 'app', other: 'other', sums: sumOf('app'), 'a.zip': zip },
    });
    for (const name of ['app', 'sums', 'a.zip']) gpg('-u', 'key0', '--detach-sign', path(name));
    gpg(...past, '-u', 'key2', '--output', path('expired.sig'), '--detach-sign', path('app'));
    gpg('-u', 'key0', '--clearsign', path('sums'));
    writeFileSync(path('padded.asc'), sumOf('other') + readFileSync(path('sums.asc')));
    const clear = readFileSync(path('sums.asc'), 'utf8');
    writeFileSync(path('commented.asc'), clear.replace('SIGNATURE-----\n', '$&Comment: unsigned\n'));
    writeFileSync(path('escaped.asc'), clear.replace('\n\n', '\n\n- '));
    for (const key of ['key0', 'key1']) gpg('--output', `${gnupghome}/${key}.gpg`, '--export', key);
    // As `use-keyboxd` does in later releases, this brings in keys that the named keyring lacks.
    writeFileSync(`${gnupghome}/gpg.conf`, 'keyring key0.gpg\n');

    const [signed, listed] = [{ signature: '@WORK@/app.sig' }, { source_hash: '@WORK@/sums' }];
    const cases: [args: object, refusal?: string][] = [
      [signed],
      [{ ...signed, signed_by_any: [bob, ann?.toLowerCase()], signed_by_all: ann }],
      [{ ...listed, source_hash_sig: '@WORK@/sums.sig' }],
      [{ source_hash: '@WORK@/sums.asc', source_hash_sig: true }],
      [{ ...signed, source: '@WORK@/other' }, 'could not be verified'],
      [{ ...signed, source: '@WORK@/other', template: 'jinja' }, 'could not be verified'],
      [{ source: '@WORK@/sums.asc', signature: true }],
      [{ source: '@WORK@/padded.asc', signature: true }, 'holds more than'],
      [{ source: '@WORK@/commented.asc', signature: true }, 'holds more than'],
      [{ source: '@WORK@/escaped.asc', signature: true }, 'holds more than'],
      [{ ...signed, keyring: 'key0.gpg' }],
      [{ ...signed, keyring: `${gnupghome}/key1.gpg` }, 'could not be verified'],
      [{ ...signed, keyring: '@WORK@/none.gpg' }, 'There is no keyring'],
      [{ ...signed, signed_by_any: bob }, 'None of the public keys'],
      [{ ...signed, signed_by_all: [ann, bob] }, `${bob} has not provided`],
      [{ signature: '@WORK@/expired.sig' }, 'could not be verified'],
      [{ signature: '@WORK@/sums.asc' }, 'could not be verified'],
      [{ signature: '@WORK@/none.sig' }, 'not found'],
      [{ ...listed, source_hash_sig: true }, 'could not be verified'],
      [
        { source: '@WORK@/other', source_hash: '@WORK@/padded.asc', source_hash_name: 'app', source_hash_sig: true },
        'does not match actual',
      ],
      [{ ...listed, source_hash_sig: '@WORK@/sums.sig', skip_verify: true }, 'needs a source_hash'],
      [{ ...listed, signed_by_any: ann }, 'need a signature'],
      [{ ...signed, source: null, contents: 'x' }, 'needs a source'],
    ];
    for (const [at, [args, refusal]] of cases.entries()) {
      const { result, comment } = await state('file.managed', `${at}`, { source: '@WORK@/app', gnupghome, ...args });
      expect([result, existsSync(path(`${at}`))], `${at}: ${comment}`).toEqual([!refusal, !refusal]);
      expect(comment).toContain(refusal ?? 'updated');
    }
    const archive = { source: '@WORK@/a.zip', gnupghome };
    expect((await state('archive.extracted', 'out', { ...archive, ...signed })).result).toBe(false);
    await state('archive.extracted', 'out', { ...archive, signature: '@WORK@/a.zip.sig' });
    expect(read('out/dir/app')).toBe('app');
  },
);

test('after a failed signature, nothing that was downloaded for it is kept', async () => {
  const [signer, stranger] = [generateKeyPairSync('ed25519'), generateKeyPairSync('ed25519')];
  const signatureOf = (text: string) => sign(null, Buffer.from(text), signer.privateKey);
  const sums = sumOf('app');
  const served = { '/app': 'app', '/app.sig': signatureOf('app'), '/sums': sums, '/sums.sig': signatureOf(sums) };
  const url = `http://${await serve((request, response) => response.end(served[request.url ?? '']))}`;
  const { state, call, read } = await minion();
  const cached = async (...names: string[]) =>
    (await Promise.all(names.map((name) => call('cp.is_cached', [`${url}/${name}`])))).filter(Boolean);
  const fetch = (args: object, { publicKey }) =>
    state('file.managed', 'app', {
      source: `${url}/app`,
      source_hash: `${url}/sums`,
      sig_backend: 'asymmetric',
      signed_by_any: publicKey.export({ type: 'spki', format: 'pem' }),
      ...args,
    });
  const [ofSource, ofList] = [{ signature: `${url}/app.sig` }, { source_hash_sig: [`${url}/sums.sig`] }];
  expect((await fetch(ofSource, stranger)).comment).toContain('could not be verified');
  expect(await cached('app', 'app.sig')).toEqual([]);
  expect((await fetch(ofList, stranger)).comment).toContain('could not be verified');
  expect(await cached('sums', 'sums.sig')).toEqual([]);
  expect((await fetch({ ...ofSource, ...ofList }, signer)).result).toBe(true);
  expect([read('app'), (await cached('app', 'app.sig')).length]).toEqual(['app', 2]);
});
