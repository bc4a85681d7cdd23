import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ArgumentError, CommandError } from '../../src/core/errors.js';
import { startOf } from '../../src/core/live-process.js';
import { repr } from '../../src/value/repr.js';
import { dict } from '../../src/value/value.js';
import { Fleet, type Node, OUR_TOOLS, saltTools, until } from '../support/fleet.js';
import { type Tree, writeTree } from '../support/folders.js';
import { masterless } from '../support/masterless.js';
import { byId, jsModule } from '../tree/extensions/sources.js';

function fleetWithTree() {
  const fleet = new Fleet({ pillar: { 'top.sls': "base: {'*': [p]}", 'p.sls': 'owner: ops' } });
  cpSync(new URL('../fixtures/python-tree', import.meta.url), fleet.states, { recursive: true });
  afterAll(() => fleet.close());
  return fleet;
}

async function synced(states: Tree, config = {}) {
  const minion = await masterless({ states, config });
  onTestFinished(() => minion.ctx.memo.release());
  await minion.call('saltutil.sync_all');
  return minion;
}

describe('the same Python tree under Salt and here', () => {
  const nodes = [saltTools(), OUR_TOOLS].map((tools) => fleetWithTree().masterless('web1', {}, { tools }));
  const both = (...args: string[]) =>
    Promise.all(nodes.map(async (node) => (await node.json('salt-call', ...args)).local));
  let syncs: unknown[];
  beforeAll(async () => {
    syncs = await both('saltutil.sync_all');
  });

  test('syncs the same', () => expect(syncs[1]).toEqual(syncs[0]));

  test.each(['False', 'True'])('gives the same results with test=%s', async (dry) => {
    const [theirs, ours] = (await both('state.apply', 'tour,notes', `test=${dry}`)).map((results) =>
      Object.values(byId(results)).map(({ __id__, name, result, comment, changes }) => ({
        __id__,
        name,
        result,
        comment,
        changes,
      })),
    );
    expect(theirs).toHaveLength(6);
    expect(ours).toEqual(theirs);
  });

  test.each(['site.refuse', 'site.status', 'declines.load'])('fails in the same way for %s', async (fun) => {
    const [theirs, ours] = await Promise.all(nodes.map((node) => node.run('salt-call', '--retcode-passthrough', fun)));
    expect([ours.status, ours.stdout]).toEqual([theirs.status, theirs.stdout]);
    expect(ours.stderr).toContain(theirs.stderr.trim().split('\n').at(-1));
  });
});

describe('the helper', () => {
  test('keeps types both ways, whatever a module prints', async () => {
    const { ctx } = await synced({
      '_modules/a.py': `
import datetime, os, sys
def trip():
    print('{"op": "return", "value": 1}'); os.system('echo noise; echo noise >&3'); sys.stdin.read()
    sent = [1.0, -0.0, float('inf'), 2**70, b'\\xff', 'é\\U0001f600\\u2028\\udc80', (1,), {80: None, (1, 2): True}, {3},
            datetime.datetime(2026, 1, 2, 3, 4, 5, 6)]
    return [repr(__salt__['test.arg'](*sent)['args']) == repr(tuple(sent)), 1.0, 2**70, b'\\xff', {80: (1,)}]`,
    });
    expect(repr(await ctx.call('a.trip'))).toBe("[True, 1.0, 1180591620717411303424, b'\\xff', {80: (1,)}]");
  });

  test("a module's own subprocess can open its output streams by name", async () => {
    const source = `
import subprocess
def f(): return subprocess.call('echo out >/dev/stdout && echo error >/dev/stderr', shell=True)`;
    expect(await (await synced({ '_modules/a.py': source })).call('a.f')).toBe(0);
  });

  test('a crash, an exit or a hang fails only that call', async () => {
    const source = `
import os, sys, time
def crash(): os.kill(os.getpid(), 9)
def leave(): sys.exit(4)
def hang():
    open('@WORK@/pid', 'w').write(str(os.getpid()))
    time.sleep(600)
def bug(): return 1 / 0
def cycle():
    a = []; a.append(a); return a
def fine(n=1): return n`;
    const { ctx, call, work } = await synced({ '_modules/a.py': source });
    for (const [fun, message] of [
      ['crash', 'Python was killed by SIGKILL'],
      ['leave', 'SystemExit: 4'],
      ['bug', /a\.py", line 8, in bug.*ZeroDivisionError/s],
      ['cycle', 'RecursionError'],
    ] as const) {
      await expect(call(`a.${fun}`)).rejects.toThrow(message);
      expect(await call('a.fine')).toBe(1);
    }
    const impatient = ctx.derive({ opts: ctx.opts.with(dict({ python_timeout: 3 })) });
    await expect(impatient.call('a.hang')).rejects.toThrow('a.hang was stopped after 3 seconds (python_timeout)');
    await expect(call('a.fine', [1, 2])).rejects.toBeInstanceOf(ArgumentError);
    await expect.poll(() => startOf(Number(readFileSync(join(work, 'pid'), 'utf8')))).toBeUndefined();
  });

  test("names a missing import, and finds it in Salt's own Python, which fills no gap of ours", async () => {
    const states = {
      '_modules/a.py': `
import salt.utils.stringutils
from salt.exceptions import CommandExecutionError
def f(): return [salt.utils.stringutils.to_str(b'x'), __utils__['stringutils.to_num']('2'), 'nagios.run' in __salt__]
def no(): raise CommandExecutionError('no')`,
      '_modules/b.py': 'from salt.utils import files',
      '_modules/syntax.py': '\ndef f(:',
    };
    const bare = await synced(states);
    await expect(bare.call('a.f')).rejects.toThrow(/_modules\/a.py failed to load.*import salt.utils.stringutils/s);
    await expect(bare.call('b.f')).rejects.toThrow("No module named 'salt.utils'");
    await expect(bare.call('syntax.f')).rejects.toThrow(/line 2.*SyntaxError/s);
    const full = await synced(states, { python_executable: join(saltTools(), 'python') });
    expect(await full.call('a.f')).toEqual(['x', 2, false]);
    await expect(full.call('a.no')).rejects.toBeInstanceOf(CommandError);
  });

  test('is re-entered through JavaScript and from threads, and while a module loads', async () => {
    const { call } = await synced({
      '_modules/j.js': jsModule({
        twice: "(_, ctx) => Promise.all([ctx.call('a.inner', [1]), ctx.call('a.inner', [2])])",
      }),
      '_modules/a.py': `
from concurrent.futures import ThreadPoolExecutor
def outer(): return __salt__['j.twice']()
def inner(n): return __salt__['test.arg'](n)['args'][0]
def threads(): return list(ThreadPoolExecutor(4).map(inner, range(20)))`,
      '_modules/test.py': "def __virtual__(): return __salt__['test.ping']()\ndef echo(text): return 'mine'",
    });
    expect(await call('a.outer')).toEqual([1, 2]);
    expect(await call('a.threads')).toEqual([...Array(20).keys()]);
    expect([await call('test.echo', ['x']), await call('test.ping')]).toEqual(['mine', true]);
  });

  test('sees a change to a module or a utility after a sync, and keeps __context__', async () => {
    const { call, fleet } = await synced({
      '_modules/a/__init__.py': 'from .parts import f',
      '_modules/a/parts.py': "import u\ndef f(): return [__context__.setdefault('first', u.N), u.N]",
      '_utils/u.py': 'N = 1',
    });
    expect(await call('a.f')).toEqual([1, 1]);
    writeTree(fleet.states, { '_utils/u.py': 'N = 2' });
    await call('saltutil.sync_utils');
    expect(await call('a.f')).toEqual([1, 2]);
  });

  test("has the habits of Salt's modules: its log keywords, aliases, and changes made in place", async () => {
    const { call } = await synced({
      '_modules/a.py': `
import logging
from salt.exceptions import CommandExecutionError
__virtual_aliases__ = ('b',)
def f():
    logging.getLogger(__name__).error('x', exc_info_on_loglevel=logging.DEBUG)
    settings = {'tls': {'port': 443}}
    inner = settings['tls']
    __salt__['defaults.merge'](settings, {'tls': {'on': True}})
    __salt__['grains.setval']('fresh', 1)
    error = CommandExecutionError('Failed', info={'errors': ['e'], 'changes': {}})
    return [inner, __grains__['fresh'], error.strerror_without_changes]`,
    });
    expect(await call('b.f')).toEqual([
      { port: 443, on: true },
      1,
      'Failed. Additional info follows:\n\nerrors:\n    - e',
    ]);
  });

  test("logs what the tree's own code says, but below warnings not what Salt's does", async () => {
    const fleet = Fleet.forTest({
      states: {
        '_modules/a.py': `
import logging
import salt.utils.files
def f():
    logging.getLogger(__name__).debug('from the tree')
    salt.utils.files.log.debug('a secret')
    salt.utils.files.log.warning('a fault')`,
      },
    });
    const node = fleet.masterless('web1', { python_executable: join(saltTools(), 'python') });
    await node.run('salt-call', 'saltutil.sync_modules');
    const { stderr } = await node.run('salt-call', '-l', 'trace', 'a.f');
    expect(stderr.match(/from the tree|a secret|a fault/g)).toEqual(['from the tree', 'a fault']);
  });

  test('serves reload_modules, prereq, parallel states, dry runs of __states__ and py templates', async () => {
    const { call, work } = await synced({
      '_states/s.py': `
import os, time
def wrote(name): return __states__['file.managed'](name=name, source='salt://t.py', template='py', context={'n': 2})
def meets(name, other):
    open(name, 'w').close()
    while not os.path.exists(other): time.sleep(0.02)
    return dict(name=name, result=True, changes={}, comment='met')
def malformed(name): return True`,
      '_states/late.py':
        "import os\ndef __virtual__(): return os.path.exists('@WORK@/out')\n" +
        "def ok(name): return dict(name=name, result=True, changes={}, comment='')",
      't.py': "\ufeffdef run():\r\n    return 'n=%d' % context['n']\r\n",
      'write.sls': `
        before: {file.missing: [name: '@WORK@/out', prereq: [out]]}
        early: {late.ok: [order: 1]}
        out: {s.wrote: [name: '@WORK@/out', reload_modules: true]}
        later: late.ok`,
      'rest.sls': `
        a: {s.meets: [name: '@WORK@/a', other: '@WORK@/b', parallel: true]}
        b: {s.meets: [name: '@WORK@/b', other: '@WORK@/a', parallel: true]}
        c: s.malformed
        d: {s.meets: []}`,
      'bad.sls': '#!py\ndef run():\n    return nothing',
    });
    expect(byId(await call('state.apply', ['write'], { test: true })).out.result).toBeNull();
    expect(existsSync(join(work, 'out'))).toBe(false);
    expect(byId(await call('state.apply', ['write']))).toMatchObject({
      early: { result: false },
      before: { result: true, comment: expect.stringContaining('is missing') },
      later: { result: true },
    });
    expect(readFileSync(join(work, 'out'), 'utf8')).toBe('n=2');
    expect(byId(await call('state.apply', ['rest']))).toMatchObject({
      a: { comment: 'met' },
      b: { comment: 'met' },
      c: { result: false, comment: expect.stringContaining('Malformed state return from s.malformed') },
      d: { result: false, comment: expect.stringContaining('Missing parameter other') },
    });
    expect((await call('state.apply', ['bad'])).join()).toMatch(
      /salt:\/\/bad.sls", line 3.*return nothing.*NameError/s,
    );
  });
});

describe('on a master and a minion', () => {
  const fleet = fleetWithTree();
  let master: Node;
  const salt = async (...args: string[]) => (await master.json('salt', '-t', '40', ...args)).web1;
  beforeAll(async () => {
    writeTree(fleet.states, {
      '_modules/a.py': `
import os, time
def pid(**kwargs): return [os.getpid(), kwargs.get('__pub_fun')]
def hang(path):
    with open(path, 'w') as file: file.write(str(os.getpid()))
    time.sleep(600)`,
    });
    ({ master } = await fleet.running(['web1']));
    await salt('web1', 'saltutil.sync_all');
  });

  test('grains can be targeted, and Python ends with its job', async () => {
    const [pid, fun] = await salt('-G', 'rack:r12', 'a.pid');
    expect([startOf(pid), fun]).toEqual([undefined, 'a.pid']);
  });

  test('kill_job ends a hang', async () => {
    const path = join(fleet.dir, 'hanging');
    const { stdout } = await master.run('salt', '--async', 'web1', 'a.hang', path);
    const pid = Number(await until(() => existsSync(path) && readFileSync(path, 'utf8')));
    expect(await salt('web1', 'saltutil.kill_job', /\d{20}/.exec(stdout)?.[0] ?? '')).toContain('Signal 9');
    await expect.poll(() => startOf(pid)).toBeUndefined();
  });

  test('the master runs Python runners and pillar', async () => {
    writeTree(fleet.states, {
      '_runners/slow.py': "def go(): __jid_event__.fire_event({'message': __jid__}, 'progress')",
    });
    await master.run('salt-run', 'saltutil.sync_all');
    expect(await master.run('salt-run', 'slow.go')).toMatchObject({
      stdout: expect.stringMatching(/progress: \d{20}/),
      stderr: '',
    });
    expect(await master.json('salt-run', 'report.count', 'x')).toEqual({ pattern: 'x', jobs: expect.any(Number) });
    writeTree(fleet.pillar, { 'p.sls': "#!py\ndef run(): return {'who': __salt__['words.echo'](__grains__['rack'])}" });
    expect(await salt('web1', 'pillar.items')).toEqual({ who: 'custom r12' });
  });
});

test('the example tree applies, with its Python grain and its JavaScript function and state', async () => {
  const fleet = Fleet.forTest();
  cpSync(new URL('../../examples/custom', import.meta.url), fleet.states, { recursive: true });
  const file = join(fleet.dir, 'banner');
  await fleet.masterless('r12-web1').run('salt-call', 'state.apply', `pillar={banner_file: ${file}}`);
  expect(readFileSync(file, 'utf8')).toBe('This is ams/r12/r12-web1\n');
});
