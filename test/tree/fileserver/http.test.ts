import { execFile, spawn } from 'node:child_process';
import dns from 'node:dns';
import { once } from 'node:events';
import { chmodSync, statSync } from 'node:fs';
import { createServer, request as forward } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { OUR_TOOLS } from '../../support/fleet.js';
import { certificate, listen, serve } from '../../support/http-servers.js';
import { masterless } from '../../support/masterless.js';

const settingsFor = (proxy: string) => ({ proxy_host: '127.0.0.1', proxy_port: Number(proxy.split(':')[1]) });

/** A forwarding proxy that wants a password, and notes what it was asked for. */
async function startProxy() {
  const asked: string[] = [];
  const wanted = `Basic ${Buffer.from('bob:p@ss/é').toString('base64')}`;
  const server = createServer((request, response) => {
    const { 'proxy-authorization': given, ...headers } = request.headers;
    if (given !== wanted) return void response.writeHead(407).end();
    asked.push(`${request.method} ${request.url}`);
    const onward = forward(request.url ?? '', { method: request.method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
    );
    request.pipe(onward);
  }).on('connect', (request, socket) => {
    socket.on('error', () => {});
    if (request.headers['proxy-authorization'] !== wanted) return void socket.end('HTTP/1.1 407 No\r\n\r\n');
    asked.push(`CONNECT ${request.url}`);
    const onward = connect(Number(request.url?.split(':')[1]), '127.0.0.1').on('error', () => {});
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(onward).pipe(socket);
  });
  const config = { ...settingsFor(await listen(server)), proxy_username: 'bob', proxy_password: 'p%40ss/é' };
  return { asked, config };
}

async function serveSecurely() {
  const { file, ...pair } = certificate();
  const host = await listen(
    createSecureServer(pair, ({ headers }, response) => response.end(`secure ${headers['proxy-authorization']}`)),
  );
  return { url: `https://${host}/`, host, ca_bundle: file };
}

test('a proxy is handed plain requests whole, and no_proxy is consulted after a redirect', async () => {
  const { asked, config } = await startProxy();
  const { call } = await masterless({ config: { ...config, no_proxy: ['localhost'] } });
  const host = await serve(({ url, headers }, response) => {
    if (url === '/away') response.writeHead(302, { location: `http://localhost:${host.split(':')[1]}/` });
    response.end(`${headers.host} ${headers.authorization} ${headers['proxy-authorization']}`);
  });
  expect(await call('cp.get_file_str', [`http://a:b@${host}/x?y`])).toBe(`${host} Basic ${btoa('a:b')} undefined`);
  expect(await call('cp.get_file_str', [`http://a:b@${host}/away`])).toMatch(/^localhost:\d+ undefined undefined$/);
  expect(asked).toEqual([`GET http://${host}/x?y`, `GET http://${host}/away`]);
});

test('HTTPS is tunnelled through a proxy, and the certificate is still checked', async () => {
  const [{ asked, config }, { url, host, ca_bundle }] = [await startProxy(), await serveSecurely()];
  const { call } = await masterless({ config });
  expect(await call('http.query', [url], { ca_bundle })).toEqual({ body: 'secure undefined' });
  expect(await call('http.query', [url], { verify_ssl: false })).toEqual({ body: 'secure undefined' });
  expect((await call('http.query', [url])).error).toMatch(/self.signed certificate/);
  expect(asked).toEqual(Array(3).fill(`CONNECT ${host}`));
});

test("a proxy's refusal is reported without its password", async () => {
  const [{ config }, { url, host }] = [await startProxy(), await serveSecurely()];
  const { call } = await masterless({ config: { ...config, proxy_password: 'hunter2' } });
  expect(await call('http.query', [url])).toEqual({
    error: `Unable to fetch ${url}: the proxy refused the connection with HTTP 407`,
  });
  expect((await call('http.query', [`http://${host}/`])).error).toBe('HTTP 407: Proxy Authentication Required');
});

test.each<[string, (socket: Socket) => void]>([
  ['the connection closed', (socket) => socket.end()],
  ['http_connect_timeout', () => {}],
])('a proxy that opens no tunnel is asked once, and the error says "%s"', async (cause, answer) => {
  const sockets: Socket[] = [];
  const server = createServer().on('connect', (_, socket: Socket) => {
    sockets.push(socket.on('error', () => {}));
    answer(socket);
  });
  const proxy = await listen(server);
  const { call } = await masterless({
    config: { ...settingsFor(proxy), http_connect_timeout: 0.5, http_request_timeout: 20 },
  });
  expect((await call('http.query', [`https://${proxy}/`])).error).toContain(cause);
  expect(sockets.map((socket) => socket.destroy())).toHaveLength(1);
});

test.each([null, '', false])('options that are set to %j ask for nothing', async (empty) => {
  const names = ['proxy_host', 'proxy_port', 'proxy_username', 'proxy_password', 'no_proxy', 'providers'];
  const { call } = await masterless({ config: Object.fromEntries(names.map((name) => [name, empty])) });
  const host = await serve((_, response) => response.end('direct'));
  expect(await call('http.query', [`http://${host}/`])).toEqual({ body: 'direct' });
});

test('the environment names no proxy, and a proxy_host that is a URL is refused', async () => {
  const host = await serve(({ url }, response) => response.end(url));
  vi.stubEnv('http_proxy', `http://${host}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await (await masterless()).call('cp.get_file_str', [`http://${host}/a`])).toBe('/a');
  const { call } = await masterless({ config: { ...settingsFor(host), proxy_host: 'http://127.0.0.1' } });
  await expect(call('cp.get_file_str', [`http://${host}/a`])).rejects.toThrow('proxy_host must be a host name');
});

test("large and repeated headers are read, and so is the server's own status text", async () => {
  const { call } = await masterless();
  const large = 'x'.repeat(60_000);
  const host = await serve(({ url }, response) =>
    response.writeHead(url === '/' ? 200 : 404, 'Not Here', { 'x-large': large, 'x-twice': ['a', 'b'] }).end(),
  );
  const request = { headers: true, header_dict: { Expect: '100-continue', 'Content-Length': 5 } };
  expect((await call('http.query', [`http://${host}/`], request)).headers).toMatchObject({
    'X-Large': large,
    'X-Twice': 'a, b',
  });
  expect((await call('http.query', [`http://${host}/a`])).error).toBe('HTTP 404: Not Here');
});

test.each([
  ['204 No Content\r\nContent-Length: 5\r\n\r\n', { status: 204, body: '' }],
  ['304 Not Modified\r\nContent-Length: 5\r\n\r\n', { status: 304, body: '' }],
  ['103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\nhi', { status: 200, body: 'hi' }],
  ['200 OK\r\nConstructor: a\r\nX-Name: \xe9\r\n\r\n', { headers: { Constructor: 'a', 'X-Name': 'é' } }],
  ['100 Continue\r\n\r\n', { error: expect.stringContaining('such as HTTP 100') }],
])('the unusual answer %j is understood', async (answer, wanted) => {
  const { call } = await masterless();
  const host = await serve(({ socket }) => socket.end(`HTTP/1.1 ${answer}`, 'latin1'));
  const request = { status: true, headers: true, raise_error: false, header_dict: { Connection: 'TE, close' } };
  expect(await call('http.query', [`http://${host}/`], request)).toMatchObject(wanted);
});

test('a large body that ends with the connection arrives whole, and one cut short is an error', async () => {
  const { call } = await masterless();
  const host = await serve(({ url, socket }) => {
    socket.write(`HTTP/1.0 200 OK\r\n${url === '/short' ? 'Content-Length: 9000000\r\n' : ''}\r\n`);
    socket.end(Buffer.alloc(8_000_000));
  });
  expect(statSync(await call('cp.cache_file', [`http://${host}/`])).size).toBe(8_000_000);
  await expect(call('cp.cache_file', [`http://${host}/short`])).rejects.toThrow('before the answer was complete');
});

/** A server that is stopped with a full backlog, so the kernel drops new connections until it is continued. */
async function stalledServer() {
  const script = `const server = require('http').createServer((_, response) => response.end('stalled'));
    server.listen({ host: '127.0.0.1', port: 0, backlog: 1 }, () => {
      require('fs').writeSync(1, String(server.address().port));
      require('fs').readSync(0, Buffer.alloc(1));
    });`;
  const child = spawn(process.execPath, ['-e', script], { stdio: ['pipe', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill());
  const port = Number(String(await once(child.stdout, 'data')));
  const waiting = [0, 1].map(() => connect(port, '127.0.0.1').on('error', () => {}));
  await Promise.all(waiting.map((socket) => once(socket, 'connect')));
  return { port, resume: () => child.stdin.write('x') };
}

function resolveToTwoAddresses(afterwards = () => {}) {
  const addresses = ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 }));
  const lookup = (_host: string, _options: object, answer: (error: null, found: object) => void) =>
    process.nextTick(() => {
      answer(null, addresses);
      afterwards();
    });
  const spy = vi.spyOn(dns, 'lookup').mockImplementation(lookup as never);
  onTestFinished(() => spy.mockRestore());
}

test('a host with several addresses may take a second to accept the connection', async () => {
  const [{ call }, { port, resume }] = [
    await masterless({ config: { http_connect_timeout: 200 } }),
    await stalledServer(),
  ];
  // The kernel repeats the dropped attempt after a second.
  resolveToTwoAddresses(resume);
  expect(await call('cp.get_file_str', [`http://localhost:${port}/`])).toBe('stalled');
});

test('a dead address is given up for the next, or else at http_connect_timeout', async () => {
  const { port } = await stalledServer();
  const second = createServer((_, response) => response.end('second')).listen(port, '127.0.0.2');
  onTestFinished(() => void second.close());
  await once(second, 'listening');
  const [patient, hasty] = await Promise.all(
    [5, 0.2].map((seconds) => masterless({ config: { http_connect_timeout: seconds } })),
  );
  await expect(hasty.call('cp.get_file_str', [`http://127.0.0.1:${port}/`])).rejects.toThrow('within 0.2 seconds');
  resolveToTwoAddresses();
  expect(await patient.call('cp.get_file_str', [`http://localhost:${port}/`])).toBe('second');
});

test('pip is given the configured proxy, unless it has its own or False', async () => {
  const { call, work } = await masterless({
    files: { pip: '#!/bin/sh\necho "[$PIP_PROXY]"\n' },
    config: { proxy_host: '::1', proxy_port: 3128, proxy_username: 'bob', proxy_password: 'p@ss' },
  });
  const bin_env = join(work, 'pip');
  chmodSync(bin_env, 0o755);
  const seen = async (proxy: unknown) => (await call('pip.install', ['a'], { bin_env, proxy })).stdout.trim();
  expect(await seen(null)).toBe('[http://bob:p%40ss@[::1]:3128/]');
  expect(await seen('http://127.0.0.1:1')).toBe('[http://127.0.0.1:1]');
  expect(await seen(false)).toBe('[]');
});

test('the built salt-call finds undici and iconv-lite, which are not in its bundle', async () => {
  const { node } = await masterless();
  const host = await serve((_, response) => response.end(Buffer.from('93fa967b', 'hex')));
  const template = `string={{ salt.http.query('http://${host}/').body.decode('shift_jis') }}`;
  const args = ['-c', node.configDir, '--out=json', 'slsutil.renderer', 'default_renderer=jinja', template];
  const { stdout } = await promisify(execFile)(join(OUR_TOOLS, 'salt-call'), args);
  expect(JSON.parse(stdout)).toEqual({ local: '日本' });
});

test('a limit on address space fails the request with a remedy that works, and does not end the process', async () => {
  const { node } = await masterless();
  const host = await serve((_, response) => response.end('hi'));
  const command = [join(OUR_TOOLS, 'salt-call'), '-c', node.configDir, '--out=json', 'http.query', `http://${host}/`];
  const query = (NODE_OPTIONS: string) =>
    promisify(execFile)('sh', ['-c', 'ulimit -v 6000000 && exec "$@"', 'sh', ...command], {
      env: { ...process.env, NODE_OPTIONS },
    });
  const { stdout, stderr } = await query('').catch((error) => error);
  expect(stderr).not.toContain('RangeError');
  const [, remedy] = /NODE_OPTIONS=([\w-]+)/.exec(stdout) ?? [];
  expect(JSON.parse((await query(remedy)).stdout)).toEqual({ local: { body: 'hi' } });
});
