import { spawn } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Fleet, type Node, saltTools, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const fleet = new Fleet();
const path = (name: string) => join(fleet.dir, name);
let [master, ours]: Node[] = [];
const salt = (...args: string[]) => master.json('salt', '-t60', ...args);

beforeAll(async () => {
  writeTree(fleet.states, {
    'note.sls': `note: {local.file.write: [tgt: {{ data.id }}, arg: [${path('seen')}, {{ data.data.build }}]]}`,
    'job.sls': [
      'nightly: {schedule.present: [function: test.echo, job_args: [hi], when: "1/1/2099 3am", splay: 5]}',
      'gone: {schedule.absent: []}',
      'shop/done: {event.send: [data: {a: 1}]}',
      'shop/changed: {event.wait: [watch: [event: shop/done]]}',
    ].join('\n'),
  });
  const peers = { peer: { '.*': ['test.echo'] }, peer_run: { '.*': ['manage.up'] } };
  master = await (await fleet.master({ reactor: [{ 'shop/built': ['salt://note.sls'] }], ...peers })).start();
  const mine_functions = { who: { mine_function: 'grains.get', key: 'id' } };
  ours = await fleet.minion(master, 'ours', { mine_functions }).start();
  await fleet.minion(master, 'stock', { mine_functions }, { tools: saltTools() }).start();
  await master.untilAnswering('ours', 'stock');
}, 300_000);
afterAll(() => fleet.close());

test("a stock minion's event sets off a reaction", async () => {
  await salt('stock', 'event.send', 'shop/built', 'build=b-42, final');
  await until(() => existsSync(path('seen')) && readFileSync(path('seen'), 'utf8') === 'b-42, final\n');
});

test('both kinds of minion get the same from peers and the mine', async () => {
  const both = async (expected: unknown, ...args: string[]) =>
    expect(await salt('*', ...args)).toEqual({ ours: expected, stock: expected });
  await both({ ours: 'hi', stock: 'hi' }, 'publish.publish', '*', 'test.echo', 'hi', 'timeout=30');
  await both({}, 'publish.publish', '*', 'test.ping');
  await both(['ours', 'stock'], 'publish.runner', 'manage.up');
  await both({}, 'publish.runner', 'jobs.list_jobs');
  await both({ ours: 'ours', stock: 'stock' }, 'mine.get', '*', 'who');
}, 300_000);

test('schedules and event states give the same results, and Salt reads the saved schedule', async () => {
  const applied = await salt('*', 'state.apply', 'job');
  const gist = (states: object) =>
    Object.values(states).map(({ name, result, comment, changes }) => ({ name, result, comment, changes }));
  expect(gist(applied.ours)).toEqual(gist(applied.stock));
  for (const call of [
    ['list'],
    ['disable_job', 'nightly'],
    ['run_job', 'nightly'],
    ['is_enabled', 'nightly'],
    ['enable'],
    ['delete', 'none'],
  ]) {
    const answers = await salt('*', `schedule.${call[0]}`, ...call.slice(1));
    expect.soft(answers.ours).toEqual(answers.stock);
  }
  ours.tools = saltTools();
  const saved = await ours.json('salt-call', '--local', 'schedule.list', 'offline=True', 'return_yaml=False');
  expect(saved.local.nightly).toMatchObject({ function: 'test.echo', enabled: false });
}, 300_000);

test('beacons are managed with the same answers', async () => {
  const settings = (limit: string) => JSON.stringify([{ '/': limit }, { interval: 3600 }]);
  const calls = [
    ['add', 'diskusage', settings('99%')],
    ['add', 'diskusage', settings('99%')],
    ['modify', 'diskusage', settings('98%')],
    ['disable_beacon', 'diskusage'],
    ['list'],
    ['delete', 'diskusage'],
    ['enable_beacon', 'diskusage'],
    ['list', 'return_yaml=False'],
  ];
  for (const [fun, ...args] of calls) {
    const answers = await salt('--static', '*', `beacons.${fun}`, ...args);
    expect.soft(answers.ours).toEqual(answers.stock);
  }
}, 300_000);

test("Salt's event library reads and writes our minion's bus", async () => {
  const script = [
    'import sys, salt.config, salt.utils.event',
    'opts = salt.config.minion_config(sys.argv[1])',
    "bus = salt.utils.event.get_event('minion', opts['sock_dir'], opts=opts, listen=True)",
    "bus.fire_event({'release': 42}, 'shop/local')",
    "print(bus.get_event(wait=60, tag='shop/local')['release'], flush=True)",
  ].join('\n');
  const python = spawn(join(saltTools(), 'python'), ['-c', script, join(ours.configDir, 'minion')]);
  onTestFinished(() => void python.kill('SIGKILL'));
  let printed = '';
  python.stdout.on('data', (text) => {
    printed += text;
  });
  await until(() => printed === '42\n');
});
