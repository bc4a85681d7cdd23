import { X509Certificate } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { get } from 'node:https';
import { expect, test } from 'vitest';
import { tempFolder } from '../support/folders.js';
import { masterless } from '../support/masterless.js';
import { toDict } from '../support/values.js';
import { credentials, openApi } from './support.js';

test.each([
  [{ disable_ssl: false }, "needs 'ssl_crt' and 'ssl_key'"],
  [{ disable_ssl: 'False' }, "the key 'disable_ssl' must be True or False"],
  [{ disable_ssl: false, ssl_crt: '/no/such.crt', ssl_key: '/no/such.key' }, 'Cannot use the certificate /no/such.crt'],
  [{ authorised_ips: [] }, "there is no key 'authorised_ips'. Did you mean 'authorized_ips'?"],
  [{ api_acl: { user: {} } }, "must have one key, 'users'"],
  [{ port: undefined }, "with a 'port'"],
  [{ webhook_url: '/run' }, "'webhook_url' cannot be /run"],
])('rest_cherrypy with %j stops salt-api', async (rest, message) => {
  await expect(openApi({}, rest)).rejects.toThrow(message);
});

test('root_prefix, webhook_url, webhook_disable_auth and enable_sessions; other keys are named in the log', async () => {
  const rest = { root_prefix: '/salt/', webhook_url: 'in', webhook_disable_auth: true, enable_sessions: false };
  const { send, bench, url } = await openApi({}, { ...rest, thread_pool: 9, cors_origin: '*' });
  expect((await send('/salt')).json.return).toBe('Welcome');
  expect((await send('/salt/in/a', 'x=1', { 'Content-Type': 'application/x-www-form-urlencoded' })).status).toBe(200);
  expect(bench.fired).toMatchObject([{ tag: 'salt/netapi/hook/a' }]);
  for (const path of ['/run', '/salt/hook', '/salt/login']) expect((await send(path, credentials())).status).toBe(404);
  const { headers } = await fetch(`${url}/salt/run`, { method: 'OPTIONS', headers: { Origin: 'https://a.example' } });
  expect(['origin', 'credentials'].map((name) => headers.get(`access-control-allow-${name}`))).toEqual(['*', null]);
  expect(bench.logged).toContainEqual(expect.stringContaining("the key 'thread_pool' has no effect"));
});

test('a certificate from tls.create_self_signed_cert is verified by a client, and its key is private', async () => {
  const folder = tempFolder();
  const { call } = await masterless({ config: { 'ca.cert_base_path': folder } });
  expect(await call('tls.cert_base_path')).toBe(folder);
  const stem = `${folder}/tls/certs/127.0.0.1`;
  const make = () => call('tls.create_self_signed_cert', [], { CN: '127.0.0.1', O: 'Müller' });
  expect(await make()).toBe(`Created Private Key: "${stem}.key" Created Certificate: "${stem}.crt"`);
  expect(await make()).toBe('Certificate "127.0.0.1" already exists');
  expect(statSync(`${stem}.key`).mode & 0o777).toBe(0o600);
  const ca = readFileSync(`${stem}.crt`);
  expect(new X509Certificate(ca).subject).toContain('O=Müller');
  const { port, send } = await openApi({}, { disable_ssl: false, ssl_crt: `${stem}.crt`, ssl_key: `${stem}.key` });
  const status = await new Promise((resolve, reject) => {
    get({ host: '127.0.0.1', port, ca, agent: false }, (response) => resolve(response.resume().statusCode)).on(
      'error',
      reject,
    );
  });
  expect(status).toBe(200);
  await expect(send('/')).rejects.toThrow();
});

test('events are sent as they happen', async () => {
  const { login, events, bench } = await openApi({ external_auth: { sharedsecret: { ci: ['@events'] } } });
  const stream = await events(await login());
  await bench.fleet.fire('app/é', toDict({ line: 'a\nb' }));
  await expect.poll(() => stream.text).toMatch(/\n\n$/);
  expect(stream.response.headers.get('content-type')).toBe('text/event-stream;charset=utf-8');
  expect(stream.text.replace(/"_stamp": "[^"]+"/, 'STAMP')).toBe(
    'retry: 400\ntag: app/é\ndata: {"tag": "app/\\u00e9", "data": {"line": "a\\nb", STAMP}}\n\n',
  );
});
