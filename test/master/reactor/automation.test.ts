import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connectToMaster } from '../../../src/client/connect.js';
import { loadConfig } from '../../../src/config/load.js';
import type { Fleet as Master } from '../../../src/plugin/fleet.js';
import { Fleet, type Node, until } from '../../support/fleet.js';
import { writeTree } from '../../support/folders.js';
import { serve } from '../../support/http-servers.js';
import { toDict, toPlain, toValue } from '../../support/values.js';

const fleet = new Fleet({
  states: {
    'boot.sls': 'shop/booted: {event.send: [data: {up: true}]}',
    'job.sls': 'nightly: {schedule.present: [function: test.echo, job_args: [hi], cron: "0 3 * * *"]}',
    'disk.sls': 'full: {beacon.present: [beacon_module: diskusage, /: 0%, run_once: true, save: true]}',
    'watched.sls': '{{ pillar.watched }}: {file.managed: [contents: d]}',
    'react/echo.sls': 'echo: {local.test.echo: [tgt: web1, arg: [{{ data.text }}]]}',
    'react/slow.sls': "{% do salt['test.sleep'](600) %}",
    'react/again.sls': 'again: {runner.event.send: [tag: loop/master]}',
    'react/back.sls': 'back: {local.event.send: [tgt: web1, arg: [loop/minion]]}',
  },
  pillar: {
    'top.sls': 'base: {web1: [web]}',
    'web.sls': [
      "keys: {{ salt['saltutil.wheel']('key.list_all')['return'].minions | length > 0 }}",
      'schedule: {beat: {function: test.echo, args: [beat], hours: 1, metadata: {team: shop}}}',
      "mine_functions: {open: [mine_function: test.echo, a], shut: [mine_function: test.echo, b, allow_tgt: 'web*']}",
    ].join('\n'),
  },
});
const stop = new AbortController();
const events: { tag: string; data: ReturnType<typeof toPlain> }[] = [];
const watched = join(fleet.dir, 'watched');
let [master, web]: Node[] = [];
let client: Master;

const seen = (tag: RegExp, fits = (_: ReturnType<typeof toPlain>) => true) =>
  until(() => events.find((event) => tag.test(event.tag) && fits(event.data))?.data);

async function on(id: string, fun: string, ...arg: unknown[]) {
  const request = { target: { expression: id, type: 'glob' }, fun, arg: arg.map(toValue), timeout: 30 };
  for await (const event of client.run(request, stop.signal)) if (event.type === 'return') return toPlain(event.value);
}

beforeAll(async () => {
  master = await fleet.master({
    presence_events: true,
    fileserver_events: true,
    roots_update_interval: 1,
    reactor: [
      { 'shop/echo': 'salt://react/echo.sls' },
      { 'shop/slow': [join(fleet.states, 'react/slow*.sls')] },
      { 'loop/master': ['salt://react/again.sls'] },
      { 'loop/minion': ['salt://react/back.sls'] },
    ],
    schedule: { tick: { function: 'event.send', args: ['shop/tick'], seconds: 2 } },
    peer: { db1: [{ 'web*': ['test.echo', 'schedule.add'] }] },
    peer_run: { db1: ['manage.up'] },
  });
  await master.start();
  client = await connectToMaster((await loadConfig('master', master.configDir)).opts);
  const stream = await client.follow('*', stop.signal);
  void (async () => {
    for await (const { tag, data } of stream) events.push({ tag, data: toPlain(data) });
  })().catch(() => {});
  writeFileSync(watched, 'a');
  const beacons = { inotify: [{ files: { [watched]: { mask: ['modify'] } } }, { disable_during_state_run: true }] };
  web = fleet.minion(master, 'web1', { startup_states: 'sls', sls_list: ['boot'], beacons, loop_interval: 0.1 });
  await Promise.all([web.start(), fleet.minion(master, 'db1').start()]);
  await Promise.all([seen(/^salt\/minion\/web1\/start$/), seen(/^salt\/minion\/db1\/start$/)]);
}, 120_000);

afterAll(() => {
  stop.abort();
  return fleet.close();
});

test('startup states, schedules and presence begin by themselves', async () => {
  expect(await seen(/^shop\/booted$/)).toMatchObject({ id: 'web1', data: { up: true } });
  await seen(/ret\/web1$/, ({ fun, success }) => fun === 'state.sls' && success);
  const beat = await seen(/ret\/web1$/, ({ schedule }) => schedule === 'beat');
  expect(beat).toMatchObject({ return: 'beat', metadata: { team: 'shop' } });
  await seen(/^shop\/tick$/);
  await seen(/^salt\/run\/\d+\/ret$/, ({ user }) => user === 'Scheduler');
  await seen(/^salt\/presence\/present$/, ({ present }) => present.join() === 'db1,web1');
  expect(await on('web1', 'pillar.get', 'keys')).toBe(true);
});

test('salt-run is recorded as a job, whether it or the master runs the runner', async () => {
  const { jid } = await master.json('salt-run', '--async', 'event.send', 'shop/later');
  await seen(new RegExp(`^salt/run/${jid}/ret$`));
  const found = await master.json('salt-run', 'jobs.lookup_jid', jid);
  expect(Object.values(found)).toMatchObject([{ fun: 'runner.event.send', return: true }]);
  await seen(/^salt\/run\/\d+\/ret$/, ({ fun }) => fun === 'runner.jobs.lookup_jid');
});

test("event.send adds its job's fields, and sends the event even if its data is no mapping", async () => {
  expect(await on('db1', 'event.send', 'shop/plain', 'done')).toBe(true);
  expect((await seen(/^shop\/plain$/)).data).toMatchObject({ __pub_fun: 'event.send', __pub_tgt: 'db1' });
});

const runner = async (fun: string, ...arg: unknown[]) =>
  toPlain((await client.call({ client: 'runner', fun, arg: arg.map(toValue) }, stop.signal)).value);

test('a reaction that a runner adds runs until it is deleted, and only on the leader', async () => {
  const fire = (text: string, tag = 'added/echo') => client.fire(tag, toDict({ text }));
  expect(await runner('reactor.add', 'added/*', 'react/echo.sls')).toContain('must be an absolute path');
  await runner('reactor.add', 'added/*', 'salt://react/echo.sls');
  await runner('reactor.set_leader', false);
  await fire('added: not leading');
  await runner('reactor.set_leader', true);
  await fire('added: leading');
  await seen(/ret\/web1$/, (data) => data.return === 'added: leading');
  await runner('reactor.delete', 'added/*');
  await fire('added: deleted');
  await fire('added: configured', 'shop/echo');
  await seen(/ret\/web1$/, (data) => data.return === 'added: configured');
  const echoed = events.map(({ data }) => String(data.return)).filter((text) => text.startsWith('added: '));
  expect(echoed).toEqual(['added: leading', 'added: configured']);
});

test('the doc and http runners', async () => {
  expect((await runner('doc.runner'))['manage.up']).toContain('answer a ping');
  expect((await runner('doc.wheel'))['file_roots.write']).toContain('index=0');
  expect((await runner('doc.execution'))['data.cas']).toContain('old_value');
  const address = await serve((request, response) => response.end(`${request.method} ${request.url}`));
  const answer = await runner('http.query', `http://${address}/a`, { __kwarg__: true, status: true });
  expect(answer).toEqual({ body: 'GET /a', status: 200 });
});

test('a slow reaction delays no other', async () => {
  await client.fire('shop/slow', toDict({}));
  await client.fire('shop/echo', toDict({ text: 'a, b' }));
  await seen(/ret\/web1$/, (data) => data.return === 'a, b' && data.user === 'Reactor');
});

test.each(['master', 'minion'])('a reaction that sets itself off through the %s runs once', async (way) => {
  await client.fire(`loop/${way}`, toDict({}));
  await until(() => master.logs().includes(`for the event 'loop/${way}', was not run`));
  await expect.poll(() => events.filter(({ tag }) => tag === `loop/${way}`)).toHaveLength(2);
});

test('a beacon reports a change, but not one that a state made', async () => {
  await seen(/ret\/web1$/, ({ fun }) => fun === 'state.sls');
  await on('web1', 'state.single', 'file.managed', watched, 'contents=b');
  await on('web1', 'test.sleep', 0.5);
  await on('web1', 'test.cross_test', 'state.template_str', [`${watched}: {file.managed: [contents: c]}`]);
  await on('web1', 'test.sleep', 0.5);
  await on('web1', 'state.orchestrate', 'watched', { __kwarg__: true, pillar: { watched } });
  expect(readFileSync(watched, 'utf8')).toBe('d\n');
  await on('web1', 'test.sleep', 0.5);
  expect(events.filter(({ tag }) => tag.startsWith('salt/beacon'))).toEqual([]);
  writeFileSync(watched, 'by hand');
  const event = await seen(new RegExp(`^salt/beacon/web1/inotify/${watched}$`));
  expect(event).toMatchObject({ id: 'web1', path: watched, change: 'IN_MODIFY' });
});

test('beacons are changed in the running minion, and saved as Salt saves them', async () => {
  const state = async (fun: string, ...arg: unknown[]) => Object.values(await on('web1', fun, ...arg))[0];
  const saved = async () => [...(await loadConfig('minion', web.configDir)).opts.get('beacons').keys()];
  const names = async () => Object.keys(await on('web1', 'beacons.list', 'return_yaml=False'));
  expect(await state('state.apply', 'disk', 'test=True')).toMatchObject({ result: null });
  expect(await names()).toEqual(['inotify']);
  expect(await state('state.apply', 'disk')).toMatchObject({ result: true, changes: { full: 'added' } });
  expect(await seen(/^salt\/beacon\/web1\/full\/$/)).toMatchObject({ mount: '/' });
  expect((await state('state.apply', 'disk')).changes).toEqual({});
  expect(await saved()).toEqual(['full', 'inotify']);
  expect(await state('state.single', 'beacon.disabled', 'full')).toMatchObject({ changes: { full: 'disabled' } });
  const changed = await on('web1', 'beacons.modify', 'full', [{ beacon_module: 'diskusage' }, { '/': '101%' }]);
  expect(changed.changes.diff).toContain('-enabled:False\n+/:101%\n');
  expect(await on('web1', 'beacons.add', 'diskusage', [{ '/': 'much' }])).toMatchObject({
    result: false,
    comment: expect.stringContaining('a percentage'),
  });
  expect((await on('web1', 'beacons.add', 'diskusage', [{ interval: '5m' }])).comment).toContain('number of seconds');
  expect(await on('web1', 'beacons.add', 'ps', [])).toMatchObject({ result: false });
  expect(await state('state.single', 'beacon.absent', 'full', 'save=True')).toMatchObject({
    changes: { full: 'removed' },
  });
  expect([await names(), await saved()]).toEqual([['inotify'], ['inotify']]);
});

test('the schedule is changed in the running minion, and saved as Salt saves it', async () => {
  const apply = async () => Object.values(await on('web1', 'state.apply', 'job'))[0];
  expect(await apply()).toMatchObject({ result: true, changes: { nightly: 'added' } });
  expect(await apply()).toMatchObject({ comment: 'Job nightly in correct state' });
  const saved = join(web.configDir, 'minion.d/_schedule.conf');
  expect(toPlain((await loadConfig('minion', web.configDir)).opts.get('schedule'))).toEqual({
    nightly: {
      name: 'nightly',
      function: 'test.echo',
      args: ['hi'],
      cron: '0 3 * * *',
      enabled: true,
      jid_include: true,
      maxrunning: 1,
    },
  });
  expect((await on('web1', 'schedule.show_next_fire_time', 'nightly')).next_fire_time).toMatch(/T03:00:00$/);
  await on('web1', 'schedule.run_job', 'nightly');
  await seen(/ret\/web1$/, (data) => data.schedule === 'nightly' && data.return === 'hi');
  await on('web1', 'schedule.disable_job', 'beat');
  expect(await on('web1', 'schedule.list', 'return_yaml=False')).toMatchObject({
    beat: { enabled: false },
    nightly: {},
  });
  await on('web1', 'schedule.purge');
  expect(readFileSync(saved, 'utf8')).toBe('schedule: {}\n');
});

test('a turn is postponed or skipped, and a job moves to a peer with its arguments', async () => {
  await on('db1', 'schedule.add', 'yearly', 'function=test.echo', 'job_args=[hi]', 'cron=0 3 1 1 *');
  const built = await on(
    'db1',
    'schedule.build_schedule_item',
    'yearly',
    'function=test.echo',
    'job_args=[hi]',
    'cron=0 3 1 1 *',
  );
  expect(await on('db1', 'schedule.is_enabled', 'yearly')).toEqual(built);
  const { next_fire_time: turn } = await on('db1', 'schedule.show_next_fire_time', 'yearly');
  const earlier = turn.replace('T03', 'T02');
  const comments = [
    await on('db1', 'schedule.skip_job', 'yearly', 'soon'),
    await on('db1', 'schedule.skip_job', 'other', turn),
    await on('db1', 'schedule.postpone_job', 'yearly', turn, '2020-01-01T00:00:00'),
    await on('db1', 'schedule.postpone_job', 'yearly', turn, earlier),
  ].map(({ result, comment }) => `${result} ${comment.split('.')[0]}`);
  expect(comments).toEqual([
    'false Date string could not be parsed',
    'false Job other does not exist',
    "false The new time has passed on the minion's clock",
    'true Postponed Job yearly in schedule',
  ]);
  expect(await on('db1', 'schedule.job_status', 'yearly')).toMatchObject({
    _next_fire_time: earlier,
    skip_explicit: [{ time: turn }],
  });
  expect(await on('db1', 'schedule.copy', 'yearly', 'web1')).toMatchObject({ result: true, minions: ['web1'] });
  expect(await on('web1', 'schedule.is_enabled', 'yearly')).toMatchObject({ args: ['hi'], cron: '0 3 1 1 *' });
  expect(await on('db1', 'schedule.move', 'yearly', 'web1')).toMatchObject({ result: false, minions: ['web1'] });
  await on('web1', 'schedule.delete', 'yearly');
  expect(await on('db1', 'schedule.move', 'yearly', 'web1')).toMatchObject({ result: true });
  expect(await on('db1', 'schedule.job_status', 'yearly')).toEqual({});
});

test('a change in file_roots is announced', async () => {
  await seen(/^salt\/fileserver\/roots\/update$/);
  writeTree(fleet.states, { 'new.sls': '' });
  expect(await seen(/^salt\/fileserver\/roots\/update$/, ({ changed }) => changed)).toMatchObject({
    backend: 'roots',
    files: { added: [join(fleet.states, 'new.sls')], changed: [], removed: [] },
  });
});

test('the mine is filled from pillar, and allow_tgt limits its readers', async () => {
  await expect.poll(() => on('db1', 'mine.get', '*', 'open'), { timeout: 30_000 }).toEqual({ web1: 'a' });
  expect([await on('db1', 'mine.get', '*', 'shut'), await on('web1', 'mine.get', '*', 'shut')]).toEqual([
    {},
    { web1: 'b' },
  ]);
});

test('peers may run only what peer and peer_run allow', async () => {
  expect(await on('db1', 'publish.publish', 'web1', 'test.echo', 'hi')).toEqual({ web1: 'hi' });
  expect(await on('db1', 'publish.full_data', 'web1', 'test.echo', 'hi')).toEqual({ web1: { ret: 'hi' } });
  expect(await on('db1', 'publish.runner', 'manage.up')).toEqual(['db1', 'web1']);
  expect(await on('db1', 'publish.publish', '*', 'test.echo', 'hi')).toEqual({});
  expect(await on('db1', 'publish.publish', 'web1', 'file.touch', join(fleet.dir, 'no'))).toEqual({});
  expect(await on('web1', 'publish.publish', 'web1', 'test.echo', 'hi')).toEqual({});
  expect(await on('db1', 'publish.runner', 'jobs.list_jobs')).toEqual({});
  expect(existsSync(join(fleet.dir, 'no'))).toBe(false);
});

test('salt-call reaches the running daemon', async () => {
  writeTree(fleet.pillar, { 'web.sls': 'fresh: 1' });
  await web.run('salt-call', 'saltutil.refresh_pillar');
  expect(await on('web1', 'pillar.get', 'fresh')).toBe(1);
  const sleeping = on('web1', 'test.sleep', 600);
  const { jid } = await until(async () => (await on('web1', 'saltutil.is_running', 'test.sleep'))[0]);
  await web.run('salt-call', 'saltutil.kill_job', jid);
  expect(await sleeping).toMatch(/signal 9/);
  expect(await on('web1', 'event.fire', { tag: 'shop/relayed', data: 1 }, 'fire_master')).toBe(true);
  await seen(/^shop\/relayed$/);
});

test('a minion can give up its key', async () => {
  expect(await web.json('salt-call', '--no-return-event', 'saltutil.revoke_auth')).toEqual({ local: true });
  await seen(/^salt\/key$/, ({ act, id }) => act === 'delete' && id === 'web1');
});
