import { execFileSync } from 'node:child_process';
import { existsSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../support/fleet.js';
import { writeTree } from '../../support/folders.js';
import { masterSite, serveSite, startMaster, type TestMaster, type WireMinion } from '../wire.js';

// Each turn sorts, so that no machine reaches the template's own limit on turns before the timeout.
const SPIN = '{% set all = range(100000)|list %}{% for a in all %}{% set c = all|sort %}{% endfor %}';

const TREES = {
  'states/top.sls': 'base: {}',
  'states/app/init.sls': '0123456789',
  secret: 'not served',
  'pillar/top.sls': "base: {'*': [common], db1: [db], broken: [broken], 'busy*': [busy]}",
  'pillar/common.sls': 'owner: {{ grains.id }}\nratio: 1.5',
  'pillar/db.sls': 'password: hunter2',
  'pillar/broken.sls': 'token: "swordfish{{ nonesuch.field }}"',
  'pillar/busy.sls': `{% do salt['cmd.run']('touch ' ~ grains.began) %}${SPIN}`,
};

let master: TestMaster;
let web: WireMinion;
let db: WireMinion;
let metricsUrl: string;

beforeAll(async () => {
  const port = await freePort();
  metricsUrl = `http://127.0.0.1:${port}`;
  const config = {
    file_buffer_size: 4,
    fileserver_followsymlinks: false,
    metrics: { enabled: true, prometheus: { port } },
  };
  master = await startMaster({ ...config, transport: 'zeromq', db_password: 'of the master' }, TREES);
  [web, db] = [await master.signedIn('web1'), await master.signedIn('db1', 'b')];
  await Promise.all([
    web.pillar({ grains: { role: 'web' } }),
    db.pillar({ grains: { role: 'db', long: 'a'.repeat(60) } }),
  ]);
});
afterAll(() => master.close());

describe('files', () => {
  const file = { path: 'app/init.sls', saltenv: 'base' };

  test('are not listed without end in one reply', async () => {
    const names = Array.from({ length: 100 }, (_, n) => `many/${n}`);
    writeTree(master.path('states'), Object.fromEntries(names.map((name) => [name, ''])));
    onTestFinished(() => rmSync(master.path('states/many'), { recursive: true }));
    const questions = Array(2048).fill(['_file_list', 'base', 'many']);
    const { answers } = await web.request('_saltpan_file_stats', { files: [], questions });
    expect(answers[0]).toEqual(names.sort());
    expect(answers.length).toBeLessThan(300);
  });

  test('are listed, hashed and served in chunks', async () => {
    expect(await web.request('_file_envs')).toEqual(['base']);
    expect(await web.request('_file_list', { saltenv: 'base', prefix: 'app' })).toEqual(['app/init.sls']);
    expect(await web.request('_dir_list', { saltenv: 'base' })).toContain('app');
    const [hash, stat] = await web.request('_file_hash_and_stat', file);
    expect(hash).toEqual({ hash_type: 'sha256', hsum: expect.stringMatching(/^84d89877f0d4/) });
    expect([stat.length, stat[0], stat[6]]).toEqual([10, statSync(master.path('states/app/init.sls')).mode, 10]);
    const chunks = await Promise.all([0, 4, 8, 10].map((loc) => web.request('_serve_file', { ...file, loc })));
    expect(chunks).toEqual(['0123', '4567', '89', ''].map((data) => ({ data, dest: 'app/init.sls' })));
    expect(String(gunzipSync((await web.request('_serve_file', { ...file, loc: 0, gzip: 5 })).data))).toBe('0123');
  });

  test('only regular files inside a known environment are served', async () => {
    symlinkSync(master.path('secret'), master.path('states/link'));
    execFileSync('mkfifo', [master.path('states/pipe')]);
    const paths = [
      '../secret',
      'app/../../secret',
      master.path('secret'),
      `app/${master.path('secret')}`,
      'app//..//../secret',
      '../pillar/db.sls',
      'link',
      'pipe',
      'app',
      'a\0',
    ];
    for (const asked of [...paths.map((path) => ({ ...file, path })), { path: 'secret', saltenv: '..' }]) {
      expect(await web.request('_serve_file', { ...asked, loc: 0 })).toEqual({ data: '', dest: '' });
      expect(await web.request('_file_hash', asked)).toBe('');
      expect(await web.request('_file_find', asked)).toEqual({ path: '', rel: '' });
    }
    expect(await web.request('_file_list', { saltenv: 'base', prefix: '../' })).toEqual([]);
    expect(await web.request('_file_find', { ...file, path: 'app//init.sls' })).toMatchObject({ rel: 'app/init.sls' });
  });

  test("_master_opts holds what a state run needs, and none of the master's other settings", async () => {
    const imposed = await web.request('_master_opts');
    expect(imposed).toMatchObject({ file_roots: { base: [] }, renderer: 'jinja|yaml', state_top: 'top.sls' });
    expect(JSON.stringify(imposed)).not.toMatch(/of the master|saltpan-/);
  });
});

describe('pillar', () => {
  test("is the sender's own, whatever its grains claim", async () => {
    expect(await web.pillar({ grains: { id: 'db1', role: 'web' } })).toEqual({ owner: 'web1', ratio: 1.5 });
    expect(await web.pillar({ id: 'db1' })).toEqual({ unsealed: 'bad load' });
  });

  test('treats what a minion sends as data, never as a template', async () => {
    const pillar = await web.pillar({ grains: { role: 'web' }, pillar_override: { sum: '{{ 1 + 1 }}' } });
    expect(pillar.sum).toBe('{{ 1 + 1 }}');
  });

  test('runs no external pillar on demand', async () => {
    const ext = { cmd_yaml: `touch ${master.path('ran')}`, virtkey: { id: 'web1', key: 'x' } };
    expect(Object.keys(await web.pillar({ ext }))).toEqual(['_errors']);
    expect(existsSync(master.path('ran'))).toBe(false);
  });

  test("keeps the details of a failed render in the master's log", async () => {
    const pillar = await (await master.signedIn('broken')).pillar();
    expect(pillar._errors).toEqual([expect.stringContaining('master log')]);
    expect(JSON.stringify(pillar)).not.toMatch(/swordfish|nonesuch/);
    await expect.poll(master.logged).toContain('nonesuch');
  });

  test('is stored where only the master can read it', () => {
    expect(statSync(master.path('cache/saltpan.db')).mode & 0o777).toBe(0o600);
  });

  test('a render that holds the CPU delays neither a sign-in nor a return, and is stopped and answered', async () => {
    const small = await startMaster({ worker_threads: 1, pillar_render_timeout: 4 }, TREES);
    onTestFinished(small.close);
    const busy = await small.signedIn('busy');
    const order: string[] = [];
    const rendering = busy.pillar({ grains: { began: small.path('began') } }).finally(() => order.push('render'));
    await expect.poll(() => existsSync(small.path('began')) || order.length > 0).toBe(true);
    const other = await small.signedIn('web1');
    expect(await other.request('_return', { jid: 'req', fun: 'test.ping', return: true })).toBe(null);
    order.push('sign-in and return');
    expect(await rendering).toEqual({ _errors: [expect.stringContaining('master log')] });
    expect(order).toEqual(['sign-in and return', 'render']);
    expect(small.logged()).toContain('pillar_render_timeout');
    expect((await other.pillar()).owner).toBe('web1');
  });
});

describe('the mine', () => {
  const get = (who: WireMinion, tgt, fun, tgt_type = 'glob') => who.request('_mine_get', { tgt, fun, tgt_type });
  const shared = (data, allow_tgt, allow_tgt_type?) => ({
    __saltmine_acl__: 1,
    __data__: data,
    allow_tgt,
    allow_tgt_type,
  });

  test('is updated, cleared and read by target', async () => {
    await db.request('_mine', { data: { old: 0 } });
    await db.request('_mine', { data: { ip: '10.0.0.2', dc: 'ams' }, clear: true });
    await web.request('_mine', { data: { ip: '10.0.0.1', gone: 1 } });
    await web.request('_mine_delete', { fun: 'gone' });
    expect(await get(web, '*', 'ip')).toEqual({ db1: '10.0.0.2', web1: '10.0.0.1' });
    expect(await get(web, 'role:db', 'ip,dc,old,gone', 'grain')).toEqual({
      ip: { db1: '10.0.0.2' },
      dc: { db1: 'ams' },
    });
    await web.request('_mine_flush');
    expect(await get(db, '*', ['ip'])).toEqual({ ip: { db1: '10.0.0.2' } });
  });

  test('has a quota for each minion, past which its entries stay as they were', async () => {
    const entries = (prefix) => Object.fromEntries(Array.from({ length: 600 }, (_, at) => [prefix + at, at]));
    expect(await web.request('_mine', { data: entries('a') })).toBe(true);
    expect(await web.request('_mine', { data: entries('b') })).toBe('');
    expect(await web.request('_mine', { data: { a1: 'x'.repeat(16 << 20) } })).toBe('');
    expect(await get(db, '*', 'a1,b1')).toEqual({ a1: { web1: 1 } });
    expect(await web.request('_mine', { data: entries('b'), clear: true })).toBe(true);
    await web.request('_mine_flush');
  });

  test('allow_tgt hides an entry from all who are not known to match', async () => {
    const data = { forWeb: shared(1, 'role:web', 'grain'), forNobody: shared(2, 'none*'), bad: shared(3, '(', 'pcre') };
    await db.request('_mine', { data });
    const stranger = await master.signedIn('no-grains-yet');
    expect(await get(web, 'db1', Object.keys(data))).toEqual({ forWeb: { db1: 1 } });
    expect(await get(stranger, 'db1', Object.keys(data))).toEqual({});
  });

  test('a minion cannot match a pillar target by supplying the value itself', async () => {
    await db.request('_mine', { data: { forDb: shared(1, 'password:hunter2', 'pillar') } });
    await web.pillar({ grains: { role: 'web' }, pillar_override: { password: 'hunter2' } });
    expect([await get(db, 'db1', 'forDb'), await get(web, 'db1', 'forDb')]).toEqual([{ db1: 1 }, {}]);
  });

  test("cannot be used to guess another minion's pillar piece by piece", async () => {
    await db.request('_mine', { data: { up: true } });
    expect(await get(web, 'password:hunter2', 'up', 'pillar')).toEqual({ db1: true });
    for (const [tgt, type] of [
      ['password:h*', 'pillar'],
      ['password:h.*', 'PILLAR_PCRE'],
      ['I@password:h* or J@password:h.*', 'compound'],
    ]) {
      expect(await get(web, tgt, 'up', type)).toEqual({});
    }
  });

  test('a target whose regular expression never ends is stopped', async () => {
    expect(await get(web, 'long:(a+)+b', 'up', 'grain_pcre')).toBe('');
    expect(await get(web, 'long:a+', 'up', 'grain_pcre')).toEqual({ db1: true });
  });

  test('mine_get limits who may read which functions', async () => {
    const limited = await startMaster({ mine_get: { 'web.*': ['net\\..*'] } });
    onTestFinished(limited.close);
    const [allowed, other] = [await limited.signedIn('web1'), await limited.signedIn('db1')];
    await other.request('_mine', { data: { 'net.ip': 1, key: 2 } });
    expect(await get(allowed, '*', 'net.ip,key')).toEqual({ 'net.ip': { db1: 1 } });
    expect(await get(other, '*', 'net.ip')).toEqual({});
  });
});

describe("a minion's events", () => {
  test("carry its verified ID, and cannot use the master's tags or another minion's", async () => {
    const jid = '20260101000000000000';
    const own = [
      'app/deployed',
      'salt/custom',
      'salt/minion/web1/start',
      'salt/beacon/web1/load/',
      `salt/job/${jid}/prog/web1/0`,
      `salt/state_result/${jid}/web1//etc/motd`,
    ];
    const reserved = [
      ...['salt/auth', 'salt/key', 'key', jid, 'salt/presence/change', 'minion/refresh/db1', `salt/run/${jid}/ret`],
      ...[`salt/job/${jid}/publish`, `salt/job/${jid}/new`, `salt/job/${jid}/ret/db1`, `salt/job/${jid}/ret/web1`],
      ...['salt/minion/db1/start', 'salt/minion/web10/start', 'salt/beacon/db1/load/', `salt/job/${jid}/prog/db1/0`],
      ...[`salt/job/${jid}/prog/web1/ret/db1`, `salt/job/${jid}/prog/web1/0/new`, 'salt/minion/web1/db1.prod/start'],
      ...[`salt/state_result/${jid}/db1/x`, 'salt/fileserver/gitfs/update'],
      ...['salt/auth\n\nmore', '', 5],
    ];
    const events = await master.events();
    const data = { id: 'db1' };
    for (const tag of [...reserved, ...own]) await web.request('_minion_event', { tag, data });
    await web.request('_minion_event', {
      pretag: 'salt',
      events: ['auth', ...reserved, ...own].map((tag) => ({ tag, data })),
    });
    await expect.poll(() => events.map(({ tag }) => tag)).toEqual([...own, 'auth', ...own]);
    expect(new Set(events.map((event) => event.data.id))).toEqual(new Set(['web1']));
    expect(events[0].data).toEqual({ cmd: '_minion_event', id: 'web1', tag: own[0], data, _stamp: expect.any(String) });
  });
});

describe('metrics', () => {
  test('count minions, pools, refusals and memory', async () => {
    await web.request('nonesuch');
    const text = await (await fetch(`${metricsUrl}/metrics`)).text();
    for (const line of [
      /^saltpan_minions_connected [1-9]/m,
      /^saltpan_pool_queue_depth\{pool="auth"\} 0$/m,
      /^saltpan_pool_request_seconds_count\{pool="pillar"\} [1-9]/m,
      /^saltpan_refusals_total\{reason="unknown-command"\} 1$/m,
      /^process_resident_memory_bytes \d+/m,
    ]) {
      expect(text).toMatch(line);
    }
    expect(await (await fetch(`${metricsUrl}/health`)).json()).toEqual({ status: 'ok', problems: [] });
    expect((await fetch(`${metricsUrl}/other`)).status).toBe(404);
  });
});

test('a port that is in use stops the master with a message, and leaves the other master working', async () => {
  const site = await masterSite({ ret_port: master.opts.get('ret_port') });
  onTestFinished(site.remove);
  await expect(serveSite(site)).rejects.toThrow(String(master.opts.get('ret_port')));
  expect(existsSync(site.path('sock/master_event_pub.ipc'))).toBe(false);
  expect(await web.request('ping')).toBe(true);
});
