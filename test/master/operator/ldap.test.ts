import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { credentials } from '../../api/support.js';
import { openLogins } from './logins.js';

const OUTAGE = 'cannot check ldap passwords';

/** Logins against a server that does this with each connection. The tests with a real one are in test/host. */
async function withServer(
  serve: (socket: Socket) => void,
  settings: object = {},
  config: object = {},
  users: object = {},
) {
  const sockets: Socket[] = [];
  const server = createServer((socket) => {
    sockets.push(socket.on('error', () => {}));
    serve(socket);
  }).listen(0, '127.0.0.1');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server, 'listening');
  const all = {
    server: '127.0.0.1',
    port: (server.address() as AddressInfo).port,
    binddn: '{{ username }}',
    ...settings,
  };
  const options = Object.fromEntries(Object.entries(all).map(([name, value]) => [`auth.ldap.${name}`, value]));
  const { logins, logged } = openLogins({ ldap: { '*': ['.*'], ...users } }, { ...options, ...config });
  return { logIn: (user = 'ann') => logins.check(credentials(user, 's3cret', 'ldap')), logged, sockets };
}

/** The answer of this kind to a short request, with a result code. */
const answer = (request: Buffer, kind: number, code: number) =>
  Buffer.from([0x30, 12, 2, 1, request[4], kind, 7, 10, 1, code, 4, 0, 4, 0]);

test.each([
  [{ binddn: null }, 'auth.ldap.binddn is not set'],
  [{ binddn: 'cn=admin' }, 'auth.ldap.binddn must hold {{ username }}'],
  [{ bindpw: 'x', filter: 'uid=ann' }, 'auth.ldap.filter must hold {{ username }}'],
  [{ binddn: 'uid={{ username | lower }}' }, 'may hold no Jinja but'],
  [{ anonymous: true, auth_by_group_membership_only: true }, 'would accept any password'],
  [{ tls: true, starttls: true }, 'has TLS already'],
  [{ tls: true, uri: 'ldap://127.0.0.1' }, 'which has no TLS'],
  [{ uri: 'ldapi:///' }, 'is not an ldap or ldaps URL'],
  [{ scope: 3 }, 'must be 0, 1 or 2'],
])('the settings %j are named at the start and admit nobody', async (settings, cause) => {
  const { logIn, logged, sockets } = await withServer((socket) => socket.destroy(), settings);
  expect(logged).toEqual([expect.stringContaining(cause)]);
  await expect(logIn()).rejects.toThrow(OUTAGE);
  expect(sockets).toEqual([]);
});

test('a target of the directory is named as unsupported', async () => {
  const { logged } = await withServer(() => {}, {}, {}, { ann: [{ 'ldap(OU=web,DC=org)': ['.*'] }] });
  expect(logged).toEqual([expect.stringContaining("'ldap(OU=web,DC=org)', which is not supported")]);
});

test("another spelling of a name does not get round the name's own rules or the blacklist", async () => {
  const accept = (socket: Socket) =>
    socket.on('data', (request: Buffer) => socket.write(answer(request, request[5] === 0x60 ? 0x61 : 0x65, 0)));
  const config = { publisher_acl_blacklist: { users: ['^eve$'] } };
  const { logIn } = await withServer(accept, {}, config, { ann: ['test.ping'], 'CI-*': ['test.ping'] });
  for (const user of ['ann', 'CI-1', 'Bob']) expect(await logIn(user)).toMatchObject({ name: user });
  for (const user of ['Ann', 'ci-1', 'EVE', 'bob ', 'ｂob']) await expect(logIn(user)).rejects.toThrow('failure');
});

test('a name is never taken for a SASL mechanism, and no password follows a refused STARTTLS', async () => {
  let sent = '';
  const refuse = (kind: number, code: number) => (socket: Socket) =>
    socket.on('data', (request: Buffer) => {
      sent += request.toString('latin1');
      socket.write(answer(request, kind, code));
    });
  await expect((await withServer(refuse(0x78, 2), { starttls: true })).logIn()).rejects.toThrow(OUTAGE);
  expect(sent).toMatch(/1\.3\.6\.1\.4\.1\.1466\.20037$/);
  await expect((await withServer(refuse(0x61, 49))).logIn('EXTERNAL')).rejects.toThrow('failure');
  expect(sent).toContain('EXTERNAL\x80\x06s3cret');
});

test('a server that hangs up, talks nonsense or says nothing is an outage', async () => {
  await expect((await withServer((socket) => socket.destroy())).logIn()).rejects.toThrow(OUTAGE);
  await expect((await withServer((socket) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n'))).logIn()).rejects.toThrow(
    OUTAGE,
  );
  const { logIn, logged, sockets } = await withServer((socket) => socket.resume());
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const outcome = expect(logIn()).rejects.toThrow(OUTAGE);
  while (sockets.length === 0) await new Promise(setImmediate);
  vi.advanceTimersByTime(10_000);
  await Promise.all([outcome, once(sockets[0], 'close')]);
  expect(logged.join()).toContain('no answer in 10 seconds');
});
