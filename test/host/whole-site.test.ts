import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet } from '../support/fleet.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const [TLS_PORT, PLAIN_PORT, DB_PORT] = [24_443, 24_480, 24_432];
const PASSWORD = "the shop's s3cret";

const STATES = {
  'top.sls': "base: {ca1: [ca], 'web*': [database, site, firewall]}",
  'ca.sls': `
/srv/shop-ca/ca.key:
  x509.private_key_managed: [algo: ec, makedirs: true]
/srv/shop-ca/ca.crt:
  x509.certificate_managed:
    - signing_private_key: /srv/shop-ca/ca.key
    - CN: Shop CA
    - basicConstraints: critical, CA:true
    - keyUsage: critical, keyCertSign
    - require: [x509: /srv/shop-ca/ca.key]
`,
  'database.sls': `
postgresql:
  pkg.installed: []
  postgres_cluster.present: [name: shop, version: '15', port: ${DB_PORT}, require: [pkg: postgresql]]
  service.running: [watch: [postgres_cluster: postgresql]]
shop:
  postgres_user.present:
    - password: {{ pillar['db_password'] | yaml_encode }}
    - encrypted: scram-sha-256
    - require: [service: postgresql]
  postgres_database.present: [owner: shop, require: [postgres_user: shop]]
`,
  'site/init.sls': `
apache2:
  pkg.installed: []
  service.running:
    - watch:
      - file: /etc/apache2/*
      - x509: /srv/shop/site.crt
      - apache_module: ssl
      - apache_site: shop site
/srv/shop/site.key:
  x509.private_key_managed: [algo: ec, makedirs: true]
/srv/shop/site.crt:
  x509.certificate_managed:
    - ca_server: ca1
    - signing_policy: web
    - private_key: /srv/shop/site.key
    - CN: shop.test
    - subjectAltName: DNS:shop.test
    # The CA is being made by the same highstate.
    - retry: {attempts: 60, interval: 1}
    - require: [x509: /srv/shop/site.key]
/var/www/shop/index.html:
  file.managed: [contents: "The shop on {{ grains['id'] }}", makedirs: true, mode: 644, dir_mode: 755]
/etc/apache2/ports.conf:
  file.managed:
    - contents: ['Listen 127.0.0.1:${TLS_PORT}', 'Listen 127.0.0.1:${PLAIN_PORT}', ServerName shop.test]
    - require: [pkg: apache2]
/etc/apache2/sites-available/shop.conf:
  file.managed: [source: 'salt://site/shop.conf', require: [pkg: apache2]]
ssl:
  apache_module.enabled: [require: [pkg: apache2]]
shop site:
  apache_site.enabled: [name: shop, require: [file: /etc/apache2/sites-available/shop.conf]]
`,
  'site/shop.conf': `<VirtualHost *:${TLS_PORT}>
  DocumentRoot /var/www/shop
  SSLEngine on
  SSLCertificateFile /srv/shop/site.crt
  SSLCertificateKeyFile /srv/shop/site.key
  <Directory /var/www/shop>
    Require all granted
  </Directory>
</VirtualHost>
`,
  'firewall.sls': `
iptables:
  pkg.installed: []
only TLS:
  iptables.append:
    - chain: INPUT
    - protocol: tcp
    - dport: ${PLAIN_PORT}
    - jump: REJECT
    - reject-with: tcp-reset
    - save: /srv/shop/rules.v4
    - require: [pkg: iptables]
`,
};

const PILLAR = {
  'top.sls': "base: {ca1: [ca], 'web*': [web]}",
  'web.sls': JSON.stringify({ db_password: PASSWORD, 'postgres.port': DB_PORT }),
  'ca.sls': `
x509_signing_policies:
  web:
    - minions: 'web*'
    - signing_private_key: /srv/shop-ca/ca.key
    - signing_cert: /srv/shop-ca/ca.crt
    - basicConstraints: critical, CA:false
    - extendedKeyUsage: serverAuth
`,
};

/** Fetches the page as a browser would that trusts only `ca`, or by default only the public authorities. */
function page(ca?: Buffer) {
  return new Promise<string>((resolve, reject) => {
    const options = { host: '127.0.0.1', port: TLS_PORT, servername: 'shop.test', ca, agent: false };
    get(options, (response) => resolve(text(response))).on('error', reject);
  });
}

test('one highstate sets up a database, a site with a certificate from a CA minion, and a firewall', async () => {
  // Apache's own config is put back afterwards, so it must be there first.
  installPackages('apache2');
  sh('cp -a /etc/apache2 /etc/apache2.kept');
  onTestFinished(() => {
    sh(`service apache2 stop; service postgresql stop || true
      pg_dropcluster 15 shop || true; iptables -F INPUT || true
      rm -rf /etc/apache2 /srv/shop /srv/shop-ca /var/www/shop; mv /etc/apache2.kept /etc/apache2`);
  });
  const fleet = Fleet.forTest({ states: STATES, pillar: PILLAR });
  const { master, minions } = await fleet.running(['web1', 'ca1'], {
    peer: { 'web.*': ['x509.sign_remote_certificate'] },
  });
  /** The IDs of the states that changed something, with their modules. */
  const highstate = async () => {
    const runs: Record<string, Record<string, { result: boolean; changes: object }>> = await master.json(
      'salt',
      '*',
      'state.apply',
    );
    expect(Object.keys(runs).sort()).toEqual(['ca1', 'web1']);
    expect(JSON.stringify(runs)).not.toContain('s3cret');
    const states = Object.values(runs).flatMap((run) => Object.entries(run));
    expect(states.filter(([, state]) => state.result !== true)).toEqual([]);
    const changed = states.filter(([, state]) => Object.keys(state.changes).length > 0);
    return changed.map(([key]) => key.split('_|-').slice(0, 2).join(' '));
  };

  expect(await highstate()).toEqual(
    expect.arrayContaining([
      'x509 /srv/shop-ca/ca.crt',
      'postgres_user shop',
      'postgres_database shop',
      'x509 /srv/shop/site.crt',
      'apache_module ssl',
      'apache_site shop site',
      'service apache2',
      'iptables only TLS',
    ]),
  );
  const ca = readFileSync('/srv/shop-ca/ca.crt');
  await expect.poll(() => page(ca)).toBe('The shop on web1\n');
  await expect(page()).rejects.toMatchObject({ code: 'UNABLE_TO_VERIFY_LEAF_SIGNATURE' });

  expect(sh(`ss -Hltn 'sport = ${PLAIN_PORT}'`)).toContain('LISTEN');
  await expect(fetch(`http://127.0.0.1:${PLAIN_PORT}/`)).rejects.toMatchObject({ cause: { code: 'ECONNREFUSED' } });
  expect(readFileSync('/srv/shop/rules.v4', 'utf8')).toContain(`--dport ${PLAIN_PORT} -j REJECT`);

  const query = 'select current_user, pg_get_userbyid(datdba) from pg_database where datname = current_database()';
  expect(sh(`PGPASSWORD="${PASSWORD}" psql -h 127.0.0.1 -p ${DB_PORT} -U shop -Atc '${query}' shop`)).toBe('shop|shop');

  expect(await highstate()).toEqual([]);
  expect(await page(ca)).toBe('The shop on web1\n');
  expect([master, ...minions].map((node) => node.logs()).join('')).not.toContain('s3cret');
});
