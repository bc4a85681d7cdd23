import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { Tree } from '../support/folders.js';
import { masterless } from '../support/masterless.js';
import { byId } from '../tree/extensions/sources.js';

async function synced(states: Tree) {
  const minion = await masterless({ states, files: { log: '' }, config: { salt_fallback: false } });
  onTestFinished(() => minion.ctx.memo.release());
  await minion.call('saltutil.sync_all');
  return minion;
}

test("a command leaves its status in a module's __context__, and other calls leave that alone", async () => {
  const source = `
def statuses():
    seen = []
    for fun, kwargs in [('cmd.run', {}), ('cmd.run_all', {}), ('cmd.retcode', {}), ('cmd.run', {'ignore_retcode': True})]:
        __salt__[fun]('exit 3', python_shell=True, **kwargs)
        __salt__['test.ping']()
        seen.append(__context__['retcode'])
    return seen`;
  expect(await (await synced({ '_modules/a.py': source })).call('a.statuses')).toEqual([3, 3, 3, 0]);
});

test('a default comes back as the same object, and a path that a function works on as text', async () => {
  const source = `
import pathlib
def same():
    getters = ['config.get', 'grains.get', 'pillar.get', 'environ.get']
    return [all(__salt__[fun]('no:such', default=d) is d and __salt__[fun]('no:such', d) is d for fun in getters) for d in (object(), {}, [1])]
def found():
    return [__salt__['grains.get']('id', object()), type(__salt__['file.normpath'](pathlib.Path('/a'))).__name__]
def strict():
    try: __salt__['pillar.get']('no:such', KeyError)
    except KeyError as error: return error.args[0]`;
  const { call } = await synced({ '_modules/a.py': source });
  expect(await call('a.same')).toEqual([true, true, true]);
  expect(await call('a.found')).toEqual(['web1', 'str']);
  expect(await call('a.strict')).toBe('Pillar key not found: no:such');
});

const RULES = `
def added(name, rules=None):
    with open('@WORK@/log', 'a') as log: log.write(' '.join(rules or [name]) + '\\n')
    return {'name': name, 'result': True, 'comment': '', 'changes': {}}
def seen(name):
    assert isinstance(__running__, dict) and isinstance(__lowstate__, list)
    comment = '%s of %s' % ([one['__id__'] for one in __running__.values()], [low['__id__'] for low in __lowstate__])
    return {'name': name, 'result': True, 'comment': comment, 'changes': {}}
def mod_aggregate(low, chunks, running):
    if low['name'] == 'broken': raise ValueError('no')
    low['rules'] = [chunk['name'] for chunk in chunks]
    for chunk in chunks: chunk['__agg__'] = True
    return low`;

test('a state reads the results so far and the whole run', async () => {
  const { call } = await synced({ '_states/rule.py': RULES, 'it.sls': 'a: test.nop\nb: rule.seen\nc: test.nop' });
  expect(byId(await call('state.apply', ['it'])).b.comment).toBe("['a'] of ['a', 'b', 'c']");
});

test.each([
  ['a', 'a b\nb\nlate\n'],
  ['broken', 'broken\nb\nlate\n'],
])('mod_aggregate is offered the states whose requisites are met, from %s on', async (first, log) => {
  const it = `
${first}: {rule.added: [aggregate: True]}
b: {rule.added: [aggregate: True]}
gate: test.nop
late: {rule.added: [aggregate: True, require: [gate]]}`;
  const { call, work } = await synced({ '_states/rule.py': RULES, 'it.sls': it });
  await call('state.apply', ['it']);
  expect(readFileSync(join(work, 'log'), 'utf8')).toBe(log);
});

test('whitelist_modules binds a Python template', async () => {
  const it = "#!py\ndef run(): return {str([name in __salt__ for name in ('cmd.run', 'test.ping')]): 'test.nop'}";
  const config = { salt_fallback: false, whitelist_modules: ['state', 'test'] };
  const { call, ctx } = await masterless({ states: { 'it.sls': it }, config });
  onTestFinished(() => ctx.memo.release());
  expect(Object.keys(await call('state.show_sls', ['it']))).toEqual(['[False, True]']);
});

test('parallel states share at most eight processes', async () => {
  const source = `
import os
def run(name): return {'name': name, 'result': True, 'comment': str(os.getpid()), 'changes': {'said': __salt__['test.sleep'](0.2)}}`;
  const it = '{% for n in range(20) %}\ns{{ n }}: {pid.run: [parallel: True]}\n{% endfor %}';
  const results = Object.values(
    await (await synced({ '_states/pid.py': source, 'it.sls': it })).call('state.apply', ['it']),
  );
  expect(results.map(({ result }) => result)).toEqual(Array(20).fill(true));
  expect(new Set(results.map(({ comment }) => comment)).size).toBeLessThanOrEqual(8);
});
