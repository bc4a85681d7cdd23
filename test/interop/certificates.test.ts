import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, OUR_TOOLS, saltTools } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const openssl = (...args: string[]) => execFileSync('openssl', args, { encoding: 'utf8', stdio: 'pipe' });

test.each([
  ['our', OUR_TOOLS],
  ["Salt's", saltTools()],
])(
  'each kind of minion signs for the other, under %s master',
  async (_, tools) => {
    const fleet = Fleet.forTest();
    const path = (name: string) => join(fleet.dir, name);
    const [signing_private_key, signing_cert] = [path('ca.key'), path('ca.crt')];
    openssl(
      'req',
      '-x509',
      '-newkey',
      'rsa:2048',
      '-nodes',
      '-subj',
      '/CN=CA',
      '-keyout',
      signing_private_key,
      '-out',
      signing_cert,
    );
    writeTree(fleet.states, {
      'site.sls': `
{% set stem = '${fleet.dir}/' ~ grains.id %}
{% set shared = salt['mine.get']('stock' if grains.id == 'ours' else 'ours', 'x509.get_pem_entries').values() | first %}
authority: {x509.pem_managed: [name: {{ stem }}-ca.crt, text: "{{ shared['${signing_cert}'] | replace('\\n', '') }}"]}
key: {x509.private_key_managed: [name: {{ stem }}.key, algo: ec]}
certificate:
  x509.certificate_managed:
    - name: {{ stem }}.crt
    - ca_server: {{ 'stock' if grains.id == 'ours' else 'ours' }}
    - signing_policy: {{ pillar.get('policy', 'web') }}
    - private_key: {{ stem }}.key
    - CN: {{ grains.id }}
    - subjectAltName: DNS:{{ grains.id }}.example.com
    - basicConstraints: CA:true
`,
    });
    const web = { signing_private_key, signing_cert, basicConstraints: 'CA:false', authorityKeyIdentifier: 'keyid' };
    const config = {
      grains: { role: 'web' },
      mine_functions: { 'x509.get_pem_entries': [signing_cert] },
      x509_signing_policies: { web: { ...web, minions: 'G@role:web' }, db: { ...web, minions: 'db*' } },
    };
    const peers = { peer: { '.*': ['x509.sign_remote_certificate'] }, peer_run: { '.*': ['match.compound_matches'] } };
    const master = await (await fleet.master(peers, { tools })).start();
    await fleet.minion(master, 'ours', config).start();
    await fleet.minion(master, 'stock', config, { tools: saltTools() }).start();
    await master.untilAnswering('ours', 'stock');
    await master.json('salt', '-t120', '*', 'mine.update');

    for (const id of ['ours', 'stock']) {
      const comment = async (...args: string[]) => {
        const run = await master.json('salt', '-t120', id, 'state.apply', 'site', ...args);
        return run[id][`x509_|-certificate_|-${path(id)}.crt_|-certificate_managed`].comment;
      };
      expect(await comment('pillar={policy: db}')).toContain('minion not permitted to use specified signing policy');
      expect(await comment()).toBe('The certificate has been created');
      const made = readFileSync(path(`${id}.crt`));
      expect(await comment()).toBe('The certificate is in the correct state');
      expect(readFileSync(path(`${id}.crt`))).toEqual(made);
      openssl('verify', '-CAfile', path(`${id}-ca.crt`), '-verify_hostname', `${id}.example.com`, path(`${id}.crt`));
      expect(openssl('x509', '-in', path(`${id}.crt`), '-noout', '-ext', 'basicConstraints')).toContain('CA:FALSE');
    }
  },
  600_000,
);
