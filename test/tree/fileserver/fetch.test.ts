import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import type { RequestListener } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { cacheSource } from '../../../src/tree/fileserver/fetch.js';
import { certificate, listen, serve } from '../../support/http-servers.js';
import { masterless } from '../../support/masterless.js';

test('credentials follow a redirect on the same server, and never to another', async () => {
  const { call } = await masterless();
  const other = await serve((request, response) => response.end(`other ${request.headers.authorization}`));
  const host = await serve(({ url, headers }, response) => {
    if (url === '/final') return void response.end(headers.authorization);
    response.writeHead(302, { location: url === '/away' ? `http://${other}/` : `http://${headers.host}/final` }).end();
  });
  expect(await call('cp.get_file_str', [`http://ann:p%40ss@${host}/near`])).toBe(`Basic ${btoa('ann:p@ss')}`);
  expect(await call('cp.get_file_str', [`http://ann:p%40ss@${host}/away`])).toBe('other undefined');
});

test.each<[string, RequestListener]>([
  ['HTTP 404 Not Found', (_, response) => response.writeHead(404).end()],
  ['redirects more than 10 times', (_, response) => response.writeHead(302, { location: '/' }).end()],
  ['not a valid HTTP or HTTPS URL', (_, response) => response.writeHead(302, { location: 'file:///x' }).end()],
  ['larger than 100 bytes', (_, response) => void response.write('x'.repeat(101))],
  ['http_request_timeout', (_, response) => void response.write('x')],
  ['before the answer was complete', (_, response) => void response.write('x', () => response.destroy())],
  ['the connection closed', (request, response) => void response.write('x', () => request.socket.resetAndDestroy())],
])('a failure says "%s", shows no secret and keeps the earlier copy', async (cause, handler) => {
  const { ctx } = await masterless({ config: { http_max_body: 100, http_request_timeout: 2 } });
  let served = 0;
  const host = await serve((request, response) => (served++ === 0 ? response.end('good') : handler(request, response)));
  const url = `http://ann:hunter2@${host}/../a?token=hunter2`;
  const path = (await cacheSource(ctx, url, 'base')) ?? '';
  const { message } = await cacheSource(ctx, url, 'base').catch((error) => error);
  expect(message).toContain(cause);
  expect(message + path).not.toContain('hunter2');
  expect([readFileSync(path, 'utf8'), readdirSync(dirname(path)).length]).toEqual(['good', 1]);
});

test('a certificate must come from a trusted authority unless verify_ssl is off', async () => {
  const { call } = await masterless();
  const { key, cert, file } = certificate();
  const plain = await serve((_, response) => response.end('plain'));
  const host = await listen(
    createSecureServer({ key, cert }, ({ url }, response) => {
      if (url === '/down') response.writeHead(302, { location: `http://${plain}/` });
      response.end('secure');
    }),
  );
  await expect(call('cp.cache_file', [`https://${host}/`])).rejects.toThrow(
    /CERTIFICATE_VERIFY_FAILED. self.signed certificate/,
  );
  expect(readFileSync(await call('cp.cache_file', [`https://${host}/`], { verify_ssl: false }), 'utf8')).toBe('secure');
  vi.stubEnv('SSL_CERT_FILE', file);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await call('cp.get_file_str', [`https://${host}/`])).toBe('secure');
  await expect(call('cp.get_file_str', [`https://${host}/down`])).rejects.toThrow('from HTTPS to plain HTTP');
});

test('an ETag or a matching source_hash saves the download, and a wrong hash is refused', async () => {
  const { call } = await masterless();
  const statuses: number[] = [];
  const host = await serve(({ headers }, response) => {
    response.writeHead(headers['if-none-match'] === '"v1"' ? 304 : 200, { etag: '"v1"' }).end('body');
    statuses.push(response.statusCode);
  });
  const fetch = (kwargs: object) => call('cp.cache_file', [`http://${host}/a`], kwargs);
  await fetch({ use_etag: true });
  expect(readFileSync(await fetch({ use_etag: true }), 'utf8')).toBe('body');
  await fetch({ source_hash: `sha256=${createHash('sha256').update('body').digest('hex')}` });
  expect(statuses).toEqual([200, 304]);
  await expect(fetch({ source_hash: 'a'.repeat(64) })).rejects.toThrow('does not have the sha256 digest');
});

test('other schemes and relative paths are refused by name', async () => {
  const { ctx } = await masterless();
  await expect(cacheSource(ctx, 'ftp://ann:pw@127.0.0.1/a', 'base')).rejects.toThrow(
    'ftp://<redacted>@127.0.0.1/a: only',
  );
  await expect(cacheSource(ctx, 'etc/hosts', 'base')).rejects.toThrow('not absolute');
});

test('http.query sends what it is given and decodes the answer', async () => {
  const { call } = await masterless();
  const host = await serve(async (request, response) => {
    const { method, url, headers } = request;
    if (url === '/gone') return void response.writeHead(410).end('bye');
    const seen = { method, url, body: await text(request), token: headers['x-token'], user: headers.authorization };
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(seen));
  });
  const request = { method: 'POST', params: { q: 'a b' }, data: { n: 'é' }, header_list: ['X-Token: t:1'] };
  const shown = { decode: true, status: true, headers: true, username: 'ann', password: 'pw' };
  expect(await call('http.query', [`http://${host}/`], { ...request, ...shown })).toMatchObject({
    status: 200,
    headers: { 'Content-Type': 'application/json' },
    dict: { method: 'POST', url: '/?q=a+b', body: 'n=%C3%A9', token: 't:1', user: `Basic ${btoa('ann:pw')}` },
  });
  expect(await call('http.query', [`http://${host}/gone`])).toEqual({
    status: 410,
    error: 'HTTP 410: Gone',
    body: 'bye',
  });
});

test('http.wait_for_successful_query asks until the server is ready or the time is up', async () => {
  const { call } = await masterless();
  let asked = 0;
  const host = await serve((_, response) => response.writeHead(++asked < 4 ? 503 : 200).end(String(asked)));
  const wait = (seconds: number) =>
    call('http.wait_for_successful_query', [`http://${host}/`, seconds], { request_interval: 0.01 });
  expect(await wait(0)).toMatchObject({ status: 503, body: '1' });
  expect(await wait(60)).toEqual({ body: '4' });
});

test('http.query does not hand its headers to another server after a redirect', async () => {
  const { call } = await masterless();
  const other = await serve(({ method, headers }, response) => response.end(`${method} ${headers['x-token']}`));
  const host = await serve((_, response) => response.writeHead(303, { location: `http://${other}/` }).end());
  const request = { method: 'POST', data: 'x', header_dict: { 'X-Token': 't' } };
  expect(await call('http.query', [`http://${host}/`], request)).toEqual({ body: 'GET undefined' });
});
