import { once } from 'node:events';
import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pack } from '../../../src/protocol/codec.js';
import { MessageStream } from '../../../src/protocol/messages.js';
import { operatorFiles } from '../../../src/protocol/operator/location.js';
import { tempFolder } from '../../support/folders.js';
import { toDict, toPlain } from '../../support/values.js';
import { type Bench, openBench } from '../jobs/bench.js';

const modeOf = (path: string) => statSync(path).mode & 0o777;
const PING = { tgt: '*', tgt_type: 'glob', fun: 'test.ping', timeout: 5, detach: true };

/** Talks to the socket without the client, and gives the replies. */
async function exchange(bench: Bench, ...messages: (object | Buffer)[]) {
  const socket = connect(operatorFiles(bench.opts).socket);
  const [decoder, replies] = [new MessageStream({ maxBytes: 1e6 }), [] as ReturnType<typeof toPlain>[]];
  socket.on('data', (chunk) => replies.push(...decoder.pushValues(chunk).map((value) => toPlain(value))));
  socket.write(Buffer.concat(messages.map((message) => (Buffer.isBuffer(message) ? message : pack(toDict(message))))));
  await once(socket, 'close');
  return replies;
}

function asAdministrator(bench: Bench, fields: object = {}) {
  return { version: 1, secret: readFileSync(operatorFiles(bench.opts).adminSecret, 'utf8'), ...fields };
}

test('a name proves nothing, and neither does the secret of an earlier master', async () => {
  const earlier = await openBench(['m']);
  const { secret } = asAdministrator(earlier);
  await earlier.stop();
  const bench = await openBench(['m'], {}, earlier.root);
  for (const claim of [{}, { secret: '' }, { secret, root: true }, { user: 'root', sudo: 'root', root: true }]) {
    const replies = await exchange(bench, { version: 1, ...claim }, { run: PING });
    expect(replies).toEqual([{ error: expect.stringContaining('Authentication error'), kind: 'denied' }]);
  }
  expect(await exchange(bench, { version: 1, enrol: 0 }, { run: PING })).toMatchObject([{ kind: 'denied' }]);
  expect(bench.sent).toEqual([]);
});

test('a caller under the ACL is confined on the wire, and sees only their own jobs', async () => {
  const bench = await openBench(['web1', 'db1'], { sudo_acl: true, publisher_acl: { ann: [{ 'web*': ['test.*'] }] } });
  const asAnn = (request: object) => exchange(bench, asAdministrator(bench, { sudo: 'ann' }), request);
  const [roots] = await exchange(bench, asAdministrator(bench), { run: { ...PING, deliver_within: 60 } });
  await bench.answer('web1', roots.jid);
  const [own] = await asAnn({ run: { ...PING, tgt: 'w.*', tgt_type: 'pcre' } });
  expect(bench.sent.at(-1)?.load).toMatchObject({ tgt: ['web1'], tgt_type: 'list', user: 'sudo_ann' });
  expect(await asAnn({ ask: 'jobs.find' })).toMatchObject([{ item: { jid: own.jid, tgt: 'w.*' } }, { end: true }]);
  expect(await asAnn({ ask: 'jobs.get', body: { jid: roots.jid } })).toEqual([{ value: null }, { end: true }]);
  expect(await asAnn({ ask: 'jobs.returns', body: { jid: roots.jid } })).toEqual([{ end: true }]);
  expect(await asAnn({ ask: 'waiting.cancel', body: { jid: roots.jid } })).toEqual([{ value: {} }, { end: true }]);
  for (const ask of ['minions.presence', 'minions.match', 'minions.remove']) {
    expect(await asAnn({ ask })).toMatchObject([{ kind: 'denied' }]);
  }
  const withExtra = (extra: object) => asAnn({ run: { ...PING, tgt: 'web1', extra } });
  expect(await withExtra({ module_executors: ['sudo'] })).toMatchObject([{ kind: 'denied' }]);
  expect(await withExtra({ ret: 'rawfile_json', ret_kwargs: { filename: '/x' } })).toMatchObject([{ kind: 'denied' }]);
  expect(await withExtra({ fun: 'cmd.run' })).toMatchObject([{ error: "A job has no field 'fun'." }]);
});

test('bad input fails only its own request', async () => {
  const bench = await openBench(['m'], { max_message_size: 1 });
  const greeting = asAdministrator(bench);
  for (const [messages, words] of [
    [[Buffer.from('GET / HTTP/1.1\r\n\r\n')], 'not a mapping'],
    [[Buffer.concat([Buffer.of(0xda, 0xff, 0xff), Buffer.alloc(5000)])], 'too long'],
    [[{ ...greeting, version: 2 }], 'different releases'],
    [[greeting, { ask: 'constructor' }], 'no command'],
    [[greeting, { ask: 'jobs.get', body: { jid: '../x' } }], 'not a job ID'],
    [[{ ...greeting, behalf: 7 }], "The field 'behalf' is not text."],
    [[greeting, { ask: 'jobs.get' }], "The field 'jid' is missing."],
    [[greeting, { ask: 'jobs.find', body: [] }], "The field 'body' is not a mapping."],
    [[greeting, { ask: 'jobs.find', body: { limit: 'few' } }], "The field 'limit' is not a number."],
    [[greeting, { ask: 'minions.remove', body: { ids: ['m', {}] } }], "The field 'ids' has an item that is not text."],
    [[greeting, { ask: 'minions.clear', body: { kind: 'keys' } }], 'is not one of grains, pillar, mine.'],
    [[greeting, { ask: 'runs.call', body: { client: 'runner', fun: '' } }], 'not the name of a runner'],
    [[greeting, { run: { ...PING, tgt_type: null } }], "The field 'tgt_type' is not text."],
    [[greeting, { run: { ...PING, timeout: -1 } }], 'timeout'],
    [[greeting, { run: { ...PING, deliver_within: 1e12 } }], '366 days'],
    [[greeting, { run: { ...PING, tgt: '(', tgt_type: 'pcre' } }], '('],
  ] as const) {
    expect(await exchange(bench, ...messages)).toMatchObject([{ error: expect.stringContaining(words) }]);
  }
  await expect(bench.start({ arg: ['x'.repeat(4 << 20)] })).rejects.toThrow(/larger than/);
  expect((await bench.start()).minions).toEqual(['m']);
});

test('without an ACL nobody else can enter; with one they can, whatever the umask', async () => {
  const { folder, socket, adminSecret } = operatorFiles((await openBench([])).opts);
  expect([folder, socket, adminSecret].map(modeOf)).toEqual([0o700, 0o600, 0o400]);
  const [root, umask] = [tempFolder(), process.umask(0o077)];
  const config = { sock_dir: join(root, 'run/salt'), publisher_acl: { ann: ['test.*'] } };
  const shared = operatorFiles((await openBench([], config, root).finally(() => process.umask(umask))).opts);
  const paths = [join(root, 'run'), config.sock_dir, shared.folder, shared.socket, shared.adminSecret];
  expect(paths.map(modeOf)).toEqual([0o711, 0o711, 0o711, 0o666, 0o400]);
});

test('a link in place of the folder, or a sock_dir open to all, stops the master and harms nothing', async () => {
  const root = tempFolder({ 'elsewhere/precious': '' });
  mkdirSync(join(root, 'sock'));
  symlinkSync(join(root, 'elsewhere'), join(root, 'sock/operator'));
  await expect(openBench([], {}, root)).rejects.toThrow("must be a folder of the master's own user");
  chmodSync(join(root, 'elsewhere'), 0o777);
  await expect(openBench([], { sock_dir: join(root, 'elsewhere') }, root)).rejects.toThrow('Any user can write');
  expect(readdirSync(join(root, 'elsewhere'))).toContain('precious');
});

test.runIf(process.platform === 'linux')('a sock_dir of any length works', async () => {
  const root = tempFolder();
  const bench = await openBench(['m'], { sock_dir: join(root, 'long'.repeat(40)) }, root);
  expect(await bench.ask('minions.match')).toEqual(['m']);
  expect(statSync(operatorFiles(bench.opts).socket).isSocket()).toBe(true);
});

test('a second master leaves the first alone, and a dead one leaves nothing in the way', async () => {
  const first = await openBench(['m']);
  await expect(openBench([], {}, first.root)).rejects.toThrow('Another master is already running');
  const job = await first.start();
  await first.stop();
  await expect(job.rest()).rejects.toThrow('Lost the connection to the master');
  writeFileSync(operatorFiles(first.opts).socket, '');
  await expect(first.start()).rejects.toThrow('The master is not running');
  await openBench(['m'], {}, first.root);
  expect(await first.ask('minions.match')).toEqual(['m']);
});
