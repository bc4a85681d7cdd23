import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pack } from '../../../src/protocol/codec.js';
import { Dict } from '../../../src/value/value.js';
import { masterless } from '../../support/masterless.js';
import { toDict, toPlain } from '../../support/values.js';
import { applyIn, applySls } from './support.js';

test('each state is reported as it ends, and a stopped job skips the rest', async () => {
  const { ctx } = await masterless({ states: { 'site.sls': 'a: test.nop\nb: test.nop\nc: test.nop\n' } });
  const [stop, keys] = [new AbortController(), []];
  const progress = ({ key }) => keys.push(key) === 2 && stop.abort();
  const { states, retcode } = await applyIn(ctx.derive({ signal: stop.signal, job: { ...ctx.job, progress } }));
  expect(keys).toEqual(['a', 'b', 'c'].map((id) => `test_|-${id}_|-${id}_|-nop`));
  expect(states.b.result).toBe(true);
  expect(states.c).toMatchObject({ result: false, comment: 'State was not run because the job was stopped' });
  expect(retcode).toBe(2);
});

test('a stopped job does not sit out its retry interval', async () => {
  const sls = 'a:\n  cmd.run:\n    - name: touch @WORK@/tried; false\n    - retry: {attempts: 5, interval: 600}\n';
  const { ctx, work } = await masterless({ states: { 'site.sls': sls } });
  const stop = new AbortController();
  const run = applyIn(ctx.derive({ signal: stop.signal }));
  await expect.poll(() => existsSync(join(work, 'tried'))).toBe(true);
  stop.abort();
  expect((await run).states.a.result).toBe(false);
});

test('fire_event and state_events reach the master, whose options and master_tops apply', async () => {
  const { ctx } = await masterless({
    states: {
      'top.sls': "base:\n  '*': [site]\n",
      'site.sls': 'a:\n  test.nop:\n    - fire_event: deployed\n',
      'extra.sls': 'b: test.fail_without_changes\nc: test.nop\n',
    },
  });
  const events = [];
  const request = async (command, fields) => {
    if (command === '_master_tops') return toDict({ base: ['extra'] });
    return events.push(toPlain(fields));
  };
  const files = Object.assign(ctx.files, {
    masterOpts: async () => toDict({ failhard: true, state_events: true }),
  });
  const job = { jid: '42', fun: 'state.apply', published: new Dict() };
  const { states } = await applyIn(ctx.derive({ master: { extended: false, request }, files, job }), '');
  expect(Object.keys(states)).toEqual(['a', 'b']);
  expect(events).toMatchObject([
    { tag: 'salt/state_result/42/web1/deployed', data: { ret: { __id__: 'a' } } },
    { tag: 'salt/job/42/prog/web1/1', data: { ret: { result: false }, len: 3 } },
  ]);
});

test("a state's umask does not reach a parallel neighbour, and is put back", async () => {
  const before = process.umask();
  const { work, states } = await applySls(`
slow:
  cmd.run:
    - name: touch @WORK@/open
    - onlyif: sleep 0.1
    - parallel: True
masked:
  module.run:
    - cmd.run: ["sh -c 'sleep 0.2; touch @WORK@/closed'"]
    - umask: '077'
    - parallel: True
`);
  expect(states.slow.__parallel__).toBe(true);
  expect(['open', 'closed'].map((name) => statSync(join(work, name)).mode & 0o777)).toEqual([0o666 & ~before, 0o600]);
  expect(process.umask()).toBe(before);
});

test('state_max_parallel limits how many run at once', async () => {
  const sls =
    '{% for n in range(3) %}\ns{{ n }}:\n  cmd.run:\n    - name: mkdir @WORK@/busy && sleep 0.05 && rmdir @WORK@/busy\n    - parallel: True\n{% endfor %}';
  const { ctx } = await masterless({ states: { 'site.sls': sls }, config: { state_max_parallel: 1 } });
  expect((await applyIn(ctx)).retcode).toBe(0);
});

test('reload_pillar shows later states new pillar, and stops the run if that is broken', async () => {
  const rewrite = (id, text) =>
    `${id}:\n  cmd.run:\n    - name: "echo '${text}' > @WORK@/../pillar/p.sls"\n    - reload_pillar: True\n`;
  const { ctx, fleet } = await masterless({
    states: {
      'site.sls': `${rewrite('good', 'k: v')}sees:\n  test.check_pillar:\n    - present: k\n${rewrite('bad', '[')}never: test.nop\n`,
    },
    pillar: { 'top.sls': "base:\n  '*': [p]\n", 'p.sls': '' },
  });
  expect(fleet.pillar).toBe(join(fleet.dir, 'pillar'));
  const { states } = await applyIn(ctx);
  expect(Object.values(states).map(({ result }) => result)).toEqual([true, true, false]);
  expect(states.bad.comment).toContain('Pillar failed to render');
});

test('what requires a state that a failed prerequisite held back does not run', async () => {
  const { states, work } = await applySls(`
drain:
  test.fail_without_changes:
    - prereq: [deploy]
deploy:
  cmd.run:
    - name: touch @WORK@/deployed
announce:
  cmd.run:
    - name: touch @WORK@/announced
    - require: [deploy]
`);
  expect(readdirSync(work)).toEqual([]);
  expect(states.deploy).toMatchObject({ result: null, warnings: [expect.stringContaining('site.drain')] });
  expect(states.announce.result).toBe(false);
});

test('a prereq foresees the reaction to a watched change', async () => {
  const { states } = await applySls(`
config: test.succeed_with_changes
restart:
  cmd.wait:
    - name: 'true'
    - watch: [config]
drain:
  test.succeed_with_changes:
    - prereq: [restart]
`);
  expect(Object.keys(states)).toEqual(['config', 'drain', 'restart']);
  expect(states.drain.comment).toBe('Success!');
});

test('reversed requisites and listen accept globs, and an ID that looks like a glob is found', async () => {
  const { states } = await applySls(`
web-1: test.nop
web-2: test.nop
'odd[1]':
  test.succeed_with_changes:
    - require_in: [{test: 'web-*'}]
    - listen_in: [{test: '*-2'}]
last:
  test.nop:
    - require: ['odd[1]']
`);
  expect(Object.keys(states)).toEqual(['odd[1]', 'web-1', 'web-2', 'last', 'listener_web-2']);
});

test('states that share a YAML anchor stay separate', async () => {
  const { states } = await applySls(
    'a:\n  test.succeed_without_changes: &same\n    - comment: hi\nb:\n  test.fail_without_changes: *same\n',
  );
  expect(Object.values(states).map(({ result, comment }) => [result, comment])).toEqual([
    [true, 'hi'],
    [false, 'hi'],
  ]);
});

test('state.low gives one result, and state.template reads a local file', async () => {
  const { call, work } = await masterless({ files: { 'own.sls': '{{ grains.id }}: test.nop\n' } });
  expect(await call('state.low', [{ state: 'test', fun: 'nop', name: 'x' }])).toMatchObject({
    name: 'x',
    result: true,
  });
  expect(Object.keys(await call('state.template', [join(work, 'own')]))).toEqual(['test_|-web1_|-web1_|-nop']);
  expect(await call('state.template', [join(work, 'gone')])).toEqual([expect.stringContaining('cannot be found')]);
});

test('a failure that a handler with onfail_stop: False deals with does not fail the run', async () => {
  const sls = 'bad: test.fail_without_changes\nhandler:\n  test.nop:\n    - onfail: [bad]\n';
  expect((await applySls(sls)).retcode).toBe(2);
  expect((await applySls(`${sls}    - onfail_stop: False\n`)).retcode).toBe(0);
});

test('sls_exists says whether a file renders', async () => {
  const { call } = await masterless({ states: { 'good.sls': 'a: test.nop\n', 'bad.sls': '{{ nope }}' } });
  const answers = await Promise.all(['good', 'bad', 'gone'].map((sls) => call('state.sls_exists', [sls])));
  expect(answers).toEqual([true, false, false]);
});

test('no_log also keeps live output back, and cwd may serve an onlyif alone', async () => {
  const { ctx } = await masterless({
    states: {
      'site.sls': `
quiet:
  cmd.run:
    - name: printf hunter%s 2
    - no_log: True
guarded:
  test.configurable_test_state:
    - cwd: /
    - onlyif: test $PWD = /
`,
    },
  });
  const seen = [];
  const progress = (event) => seen.push(event.text ?? JSON.stringify(toPlain(event.result)));
  const { states } = await applyIn(ctx.derive({ job: { ...ctx.job, progress } }));
  expect(seen.join()).not.toContain('hunter2');
  expect(states.guarded).toMatchObject({ result: true, changes: { testing: expect.anything() } });
});

test('extend and reversed requisites find a state by its name', async () => {
  const { states } = await applySls(
    'include: [lib]\nextend:\n  /etc/a:\n    test:\n      - comment: extended\nb:\n  test.nop:\n    - require_in: [{test: /etc/a}]\n',
    { 'lib.sls': 'a:\n  test.succeed_without_changes:\n    - name: /etc/a\n' },
  );
  expect(Object.values(states).map(({ comment }) => comment)).toEqual(['Success!', 'extended']);
});

test('lock_saltenv refuses another environment, but not the default one', async () => {
  const { ctx } = await masterless({ states: { 'site.sls': 'a: test.nop\n' }, config: { lock_saltenv: true } });
  expect((await applyIn(ctx)).retcode).toBe(0);
  await expect(applyIn(ctx, 'site', { saltenv: 'dev' })).rejects.toThrow('lock_saltenv is enabled');
});

async function heldRun(hold: (call) => Promise<unknown>) {
  const { ctx, call } = await masterless({ states: { 'site.sls': 'a: test.nop\nb: test.nop\nc: test.nop\n' } });
  const [stop, done] = [new AbortController(), []];
  const job = { ...ctx.job, jid: '42', progress: ({ result }) => done.push(result.get('__id__')) };
  await hold(call);
  return { call, stop, done, run: applyIn(ctx.derive({ job, signal: stop.signal })) };
}

test('a paused run waits before the named state until it is resumed', async () => {
  const { call, done, run } = await heldRun((call) => call('state.pause', [42, 'b']));
  await expect.poll(() => done).toEqual(['a']);
  expect(await call('state.get_pauses')).toEqual({ 42: { b: {} } });
  await call('state.pause', [42, 'c']);
  await call('state.resume', [42, 'b']);
  await expect.poll(() => done).toEqual(['a', 'b']);
  await call('state.resume', [42]);
  expect(Object.keys((await run).states)).toEqual(['a', 'b', 'c']);
});

test('a pause ends after its duration, with soft_kill, or when the job is stopped', async () => {
  const timed = await heldRun((call) => call('state.pause', [42], { duration: 1 }));
  const killed = await heldRun((call) => call('state.pause', [42, 'c']));
  const stopped = await heldRun((call) => call('state.pause', [42, 'b']));
  await expect.poll(() => [killed.done, stopped.done]).toEqual([['a', 'b'], ['a']]);
  await killed.call('state.soft_kill', [42]);
  stopped.stop.abort();
  expect(Object.keys((await killed.run).states)).toEqual(['a', 'b']);
  expect(await killed.call('state.get_pauses')).toEqual({});
  expect((await stopped.run).states.b.result).toBe(false);
  expect(Object.keys((await timed.run).states)).toEqual(['a', 'b', 'c']);
});

test('a job ID reaches no file outside the holds, and files of a later format are left alone', async () => {
  const { ctx, call } = await masterless({ states: { 'site.sls': 'a: test.nop\n' } });
  const inCache = (name: string) => join(ctx.opts.get('cachedir'), name);
  await call('state.pause', [42]);
  writeFileSync(inCache('private.json'), 'secret');
  for (const fun of ['pause', 'resume', 'soft_kill']) {
    await expect(call(`state.${fun}`, ['../private'])).rejects.toThrow('is not a job ID');
  }
  for (const text of ['{"version": 2}', '', '{"version": 1, "ho', 'null', '{"version": 1, "holds": 7}']) {
    writeFileSync(inCache('state_holds/42.json'), text);
    await expect(call('state.pause', [42])).rejects.toThrow('42.json is damaged, or in the format of another release');
  }
  writeFileSync(inCache('state_requests.p'), pack(toDict({ version: 2 })));
  await expect(call('state.request', ['site'])).rejects.toThrow('another release');
  await call('state.clear_request');
  expect(await call('state.check_request')).toEqual({});
});

test('a request outlasts a run that the config makes a dry one', async () => {
  const { call } = await masterless({ states: { 'site.sls': 'a: test.nop\n' }, config: { test: true } });
  await call('state.request', ['site']);
  await call('state.run_request');
  expect(Object.keys(await call('state.check_request'))).toEqual(['default']);
  await call('state.run_request', [], { test: false });
  expect(await call('state.check_request')).toEqual({});
});

test('running one request keeps the others, and one that does not compile', async () => {
  const { call } = await masterless({ states: { 'site.sls': 'a: test.nop\n' } });
  await call('state.request', ['site'], { name: 'first' });
  await call('state.request', ['site'], { name: 'second' });
  await call('state.request', ['missing']);
  await call('state.run_request', ['first']);
  await call('state.run_request');
  expect(Object.keys(await call('state.check_request'))).toEqual(['second', 'default']);
  await expect(call('state.run_request', ['secnod'])).rejects.toThrow("Did you mean 'second'?");
});

test("with no request waiting, run_request gives Salt's empty answer and fails", async () => {
  const { ctx, warnings } = await masterless();
  const { value, retcode } = await ctx.invoke('state.run_request', []);
  expect([value.size, retcode, warnings]).toEqual([0, 1, ['No request is waiting to be run.']]);
});

test('a second word after state.apply is refused, not taken for test', async () => {
  const { call } = await masterless({ states: { 'site.sls': 'a: test.nop\n' } });
  await expect(call('state.apply', ['site', 'other'])).rejects.toThrow('but 2 were given');
});
