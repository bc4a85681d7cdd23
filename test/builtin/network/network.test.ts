import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { tempFolder } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';

const [A, NS, MX, TXT] = [1, 2, 15, 16];
const counted = (...parts: string[]) => parts.flatMap((part) => [part.length, ...Buffer.from(part)]);
const name = (dotted: string) => counted(...dotted.split('.'), '');

const ZONE: Record<string, Record<number, number[]>> = {
  'web.test': { [A]: [192, 0, 2, 7] },
  'site.test': {
    [NS]: name('web.test'),
    [MX]: [0, 10, ...name('web.test')],
    [TXT]: counted('v=spf1 ip4:192.0.2.0/24 ', 'include:relay.test -ip4:192.0.2.1 -all'),
  },
  'relay.test': { [TXT]: counted('v=spf1 ip6:2001:db8::/32') },
  'loop.test': { [TXT]: counted('v=spf1 redirect=loop.test') },
};

/** Answers from the zone. It fails for `broken.test`. */
async function nameServer() {
  const server = createSocket('udp4').on('message', (query, from) => {
    const question = query.subarray(12, query.indexOf(0, 12) + 5);
    const type = question.readUInt16BE(question.length - 4);
    const data = Object.entries(ZONE).find(([owner]) => question.indexOf(Buffer.from(name(owner))) === 0)?.[1][type];
    const code = data ? 0 : question.includes('broken') ? 2 : 3;
    const head = [query[0], query[1], 0x81, 0x80 | code, 0, 1, 0, Number(code === 0), 0, 0, 0, 0];
    const record = data ? [0xc0, 12, 0, type, 0, 1, 0, 0, 0, 0, 0, data.length, ...data] : [];
    server.send(Buffer.from([...head, ...question, ...record]), from.port, from.address);
  });
  await once(server.bind(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

test('dig reads each kind of record, and tells a missing name from a failing server', async () => {
  const [{ call }, nameserver] = await Promise.all([masterless(), nameServer()]);
  const ask = (fun: string, ...args: unknown[]) => call(fun, args, { nameserver });
  expect(await ask('dig.A', 'web.test')).toEqual(['192.0.2.7']);
  expect(await ask('dnsutil.A', 'web.test')).toEqual(['192.0.2.7']);
  expect(await ask('dig.a', 'none.test')).toEqual([]);
  expect(await ask('dig.NS', 'site.test')).toEqual(['192.0.2.7']);
  expect(await ask('dig.NS', 'site.test', false)).toEqual(['web.test.']);
  expect(await ask('dig.MX', 'site.test')).toEqual([['10', 'web.test.']]);
  expect(await ask('dig.MX', 'site.test', true)).toEqual([['10', '192.0.2.7']]);
  expect(await ask('dig.TXT', 'relay.test')).toEqual(['"v=spf1 ip6:2001:db8::/32"']);
  expect(await ask('dig.txt', 'relay.test')).toEqual(['"v=spf1 ip6:2001:db8::/32"']);
  expect(await ask('dig.SPF', 'site.test')).toEqual(['192.0.2.0/24', '2001:db8::/32']);
  await expect(ask('dig.SPF', 'loop.test')).rejects.toThrow('more than 10 look-ups');
  await expect(ask('dig.A', 'broken.test')).rejects.toThrow('could not be looked up');
});

test('dnsutil.serial only ever rises', async () => {
  const { call } = await masterless();
  await call('grains.setvals', [{ dnsserial_old: '2001010107', dnsserial_new: 2999010199 }]);
  expect(await call('dnsutil.serial', ['old'])).toBe('2001010107');
  expect(await call('dnsutil.serial', ['old', true])).toMatch(/^2[01][2-9]\d{5}01$/);
  expect(await call('dnsutil.serial', ['new', true])).toBe('2999010200');
  expect(await call('grains.get', ['dnsserial_new'])).toBe('2999010200');
});

test('network.connect, netstat and active_tcp find a listening port', async () => {
  const { call } = await masterless();
  const server = createServer((socket) => socket.on('error', () => {}).resume());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const where = `to 127.0.0.1 (127.0.0.1) on tcp port ${port}`;
  expect(await call('network.connect', ['127.0.0.1', port])).toEqual({
    result: true,
    comment: `Successfully connected ${where}`,
  });
  const client = connect(port, '127.0.0.1');
  await once(client, 'connect');
  expect(await call('network.netstat')).toContainEqual(
    expect.objectContaining({
      'local-address': `127.0.0.1:${port}`,
      'remote-address': '0.0.0.0:*',
      state: 'LISTEN',
      program: expect.stringMatching(`^${process.pid}/`),
    }),
  );
  expect(Object.values(await call('network.active_tcp'))).toContainEqual({
    local_addr: '127.0.0.1',
    local_port: client.localPort,
    remote_addr: '127.0.0.1',
    remote_port: port,
  });
  client.destroy();
  await once(server.close(), 'close');
  expect(await call('network.connect', ['127.0.0.1', port])).toEqual({
    result: false,
    comment: `Unable to connect ${where}`,
  });
});

test('an address reaches ip and ping as one argument, with no shell', async () => {
  const script = '#!/bin/sh\nprintf "%s\\n" "$@" >"$0.arguments"\n';
  const folder = tempFolder({ ip: script, ping: script });
  vi.stubEnv('PATH', `${folder}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { call } = await masterless();
  const address = `::1%lo;>${folder}/ran;$(>${folder}/ran)`;
  for (const [fun, program] of [
    ['get_route', 'ip'],
    ['ping', 'ping'],
  ]) {
    chmodSync(join(folder, program), 0o755);
    await call(`network.${fun}`, [address]);
    expect(
      readFileSync(join(folder, `${program}.arguments`), 'utf8')
        .split('\n')
        .at(-2),
    ).toBe(address);
    for (const bad of ['-batch', '::1 dev lo']) await expect(call(`network.${fun}`, [bad])).rejects.toThrow('one word');
  }
  expect(existsSync(join(folder, 'ran'))).toBe(false);
});
