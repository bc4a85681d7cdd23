import { execFile, execFileSync } from 'node:child_process';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Fleet, freePort, type Node, until } from '../support/fleet.js';
import { tempFolder } from '../support/folders.js';
import { credentials, httpClient, SECRET } from './support.js';

interface RecordedCase {
  name: string;
  path: string;
  body?: string;
  type?: string;
  accept: string;
  session: boolean;
  answer: { status: number; type?: string; text?: string };
}

/** What Salt 3008's rest_cherrypy answered. Its errors are HTML pages, so only their status is kept. */
const recorded = JSON.parse(readFileSync(new URL('../fixtures/api/rest-cherrypy.json', import.meta.url), 'utf8'));
const fleet = new Fleet();
const tokenFile = join(fleet.dir, 'token');
let master: Node;
let http: ReturnType<typeof httpClient>;
let session: Record<string, string>;

const pidFile = () => join(master.root, 'var/run/salt-api.pid');

function steady(text: string) {
  return text
    .replace(/\b\d{20}\b/g, 'JID')
    .replace(/"(token|_stamp)": "[^"]+"/g, '$1')
    .replace(/"(start|expire)": \d+\.\d+/g, '$1');
}

beforeAll(async () => {
  const port = await freePort();
  const rest_cherrypy = { host: '127.0.0.1', port, disable_ssl: true };
  ({ master } = await fleet.running(['web1'], { ...recorded.config, rest_cherrypy, token_file: tokenFile }));
  expect(await master.run('salt-api', '-d')).toMatchObject({ status: 0 });
  http = httpClient(port);
  session = await http.login();
});
afterAll(() => fleet.close());

describe('salt-api answers as rest_cherrypy does', () => {
  test.each<RecordedCase>(recorded.cases)('$name', async ({ path, body, type, accept, session: signedIn, answer }) => {
    const proof = signedIn ? (path === '/logout' ? await http.login() : session) : {};
    const got = await http.send(path, body, { Accept: accept, ...(type && { 'Content-Type': type }), ...proof });
    expect(got.status, got.text).toBe(answer.status);
    if (answer.text === undefined) return;
    expect(got.headers.get('content-type')).toBe(answer.type);
    // The master's own key files are named after its host.
    if (path === '/keys')
      expect(got.json.return).toEqual({ ...JSON.parse(answer.text).return, local: expect.any(Array) });
    else expect(steady(got.text)).toBe(steady(answer.text));
  });
});

test('a job started at /minions is found at its link, under its user', async () => {
  const { href } = (await http.send('/minions', { tgt: '*', fun: 'test.echo', arg: ['hi'] }, session)).json._links
    .jobs[0];
  await expect
    .poll(async () => (await http.send(href, undefined, session)).json, { timeout: 20_000 })
    .toMatchObject({ info: [{ User: 'ci', Function: 'test.echo' }], return: [{ web1: 'hi' }] });
  expect((await http.send('/jobs', undefined, session)).json.return[0]).toHaveProperty(href.slice('/jobs/'.length));
  expect((await http.send('/minions/web1', undefined, session)).json.return[0].web1.id).toBe('web1');
});

test('POST /keys gives a tar file of a new accepted key, once; a minion that is down is explained', async () => {
  const make = () =>
    fetch(`${http.url}/keys`, {
      method: 'POST',
      body: new URLSearchParams({ ...credentials(), mid: 'new1', force: 'false' }),
    });
  const folder = tempFolder();
  execFileSync('tar', ['-xpf', '-', '-C', folder], { input: Buffer.from(await (await make()).arrayBuffer()) });
  expect(statSync(join(folder, 'minion.pem')).mode & 0o777).toBe(0o600);
  expect(readFileSync(join(folder, 'minion.pub'))).toEqual(readFileSync(join(master.root, 'pki/minions/new1')));
  expect((await make()).status).toBe(409);
  expect((await http.send('/keys/new1', undefined, session)).json.return.minions.new1).toMatch(/^\w\w:/);
  const ping = { client: 'local', tgt: 'new1', fun: 'test.ping', timeout: 0, gather_job_timeout: 0.1 };
  const { json } = await http.send('/', [ping, { ...ping, expect_minions: false }], session);
  expect(json.return).toEqual([{ new1: expect.stringContaining('Minion did not return') }, { new1: false }]);
});

test('what clients send beside a command is passed over only if it changes nothing', async () => {
  const run = async (command: object) => (await http.send('/', command, session)).json.return;
  const ping = { client: 'local', tgt: 'web1', fun: 'test.ping' };
  expect(await run({ ...ping, tgt_type: 'list', expr_form: 'list', kwarg: [] })).toEqual([{ web1: true }]);
  expect(await run({ ...ping, expr_form: 'list' })).toContain("use 'tgt_type'");
  const keys = { client: 'wheel', fun: 'key.list_all' };
  expect(await run({ ...keys, tgt: '*', match: '' })).toMatchObject([{ data: { success: true } }]);
  expect(await run({ ...keys, tgt: 'db*' })).toMatchObject([{ data: { success: false } }]);
  expect(await run({ ...keys, fun: 'key.name_match', match: '*' })).toMatchObject([{ data: { success: true } }]);
});

test.each([
  ['HEAD', '/', 200],
  ['GET', '/run', 200],
  ['GET', '/hook/a?b', 405],
  ['PUT', '/', 405],
  ['GET', '/nowhere', 404],
])('%s %s gives %i', async (method, path, status) => {
  expect((await fetch(http.url + path, { method })).status).toBe(status);
});

test('a runner that outlasts its timeout gives 504', async () => {
  const slow = { client: 'runner', fun: 'test.sleep', arg: [60], timeout: 0.05 };
  expect((await http.send('/', slow, session)).status).toBe(504);
});

test('salt -a and salt-run -a have the rights of the login, even for the administrator', async () => {
  const flags = ['-a', 'sharedsecret', '--username=ci', `--password=${SECRET}`];
  const refused = await master.run('salt', ...flags, 'web1', 'cmd.run', 'true');
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining("does not let 'ci' run cmd.run") });
  const wrong = await master.run('salt-run', ...flags, '--password=guess', 'jobs.list_jobs');
  expect(wrong).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('Authentication failure') });
  expect(existsSync(tokenFile)).toBe(false);
});

test('salt -T asks for the login, and keeps a private token for later commands', async () => {
  const asking = master.launch('salt', ['-T', '-a', 'sharedsecret', '--out=json', 'web1', 'test.ping'], {
    stdio: 'pipe',
  });
  asking.child.stdin?.end(`ci\r\n${SECRET}\n`);
  expect(JSON.parse((await asking.done).stdout)).toEqual({ web1: true });
  expect(statSync(tokenFile).mode & 0o777).toBe(0o600);
  const jobs = await master.json('salt-run', '-a', 'sharedsecret', 'jobs.last_run', 'function=test.ping');
  expect(Object.values(jobs)).toMatchObject([{ User: 'ci' }]);
});

test('saltpan/client keeps its promises to programs', async () => {
  const program = new URL('../fixtures/api/client-program.mjs', import.meta.url).pathname;
  const { stdout } = await promisify(execFile)(process.execPath, [program, master.configDir], { timeout: 60_000 });
  expect(JSON.parse(stdout.replace(/\d{20}/g, 'JID'))).toEqual({
    exports: ['ClientError', 'connect'],
    results: [
      { id: 'ghost', jid: 'JID', ok: false, returned: false, reason: expect.stringContaining('[Key not accepted]') },
      {
        id: 'web1',
        jid: 'JID',
        ok: true,
        returned: true,
        retcode: 0,
        value: { args: [1.5, '5'], kwargs: { a: [null] } },
      },
    ],
    failed: { ok: false, returned: true, retcode: 1 },
    runner: { jid: 'JID', ok: true, value: ['web1'] },
    events: [{ tag: 'salt/job/JID/new', user: 'ci' }],
    codes: ['denied', 'denied', 'no-match', 'invalid', 'closed'],
  });
});

test("salt-api has its own pid file and log, and stops cleanly with a reader's stream open", async () => {
  const stream = await http.events(session);
  expect(existsSync(join(master.root, 'var/log/salt/api'))).toBe(true);
  process.kill(Number(readFileSync(pidFile(), 'utf8')), 'SIGTERM');
  await stream.ended;
  await until(() => !existsSync(pidFile()));
  expect(existsSync(join(master.root, 'pid'))).toBe(true);
});
