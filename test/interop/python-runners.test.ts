import { existsSync, readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Fleet, type Node, saltTools, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const RUNNERS = `
import sys
import salt.client, salt.exceptions, salt.runner, salt.wheel

def jobs():
    with salt.client.get_local_client(__opts__['conf_file']) as local:
        jid = local.cmd_async('web1', 'test.echo', ['later'])
        started = local.run_job('web2', 'test.ping', listen=True)
        return {
            'cmd': local.cmd('web*', 'test.echo', kwarg={'text': 'hi'}),
            'none': local.cmd('none', 'test.ping'),
            'iter': [{id: [got['ret'], got['retcode']] for id, got in part.items()}
                     for part in local.cmd_iter(['web1'], 'cmd.run', ['echo no; exit 3'], tgt_type='list')],
            'batch': sorted(local.cmd_batch('*', 'test.ping', batch=1), key=list),
            'subset': len(local.cmd_subset('*', 'test.ping', subset=1)),
            'async': local.get_returns(jid, ['web1'], 60),
            'followed': [part['web2']['ret'] for part in local.get_cli_event_returns(**started)],
            'runner': salt.runner.RunnerClient(__opts__).cmd('test.arg', ['1', 'colour=red']),
            'wheel': salt.wheel.WheelClient(__opts__).cmd('key.list_all')['minions'],
        }

def one(fun, **login):
    try:
        return salt.client.LocalClient().cmd_async('web1', fun, **login)
    except salt.exceptions.AuthorizationError as error:
        return str(error)
`;

const CACHES = `
import salt.cache, salt.client, salt.config, salt.exceptions, salt.minion, salt.utils.master, salt.utils.minions

def read():
    opts = salt.config.master_config(__opts__['conf_file'])
    jid = salt.client.LocalClient().cmd('web1', 'test.echo', ['kept'], full_return=True)['web1']['jid']
    returners, cache = salt.minion.MasterMinion(opts, states=False, rend=False).returners, salt.cache.factory(opts)
    util = salt.utils.master.MasterPillarUtil('web1', opts=opts, grains_fallback=False, pillar_fallback=False)
    matcher = salt.utils.minions.CkMinions(opts)
    cache.store('site', 'note', 'its own')
    try:
        cache.store('minions/web1', 'data', {})
    except salt.exceptions.SaltCacheError as error:
        refusal = str(error)
    return {
        'util': [util.get_minion_grains()['web1']['id'], util.get_minion_pillar()['web1']['owner']],
        'data': salt.utils.minions.get_minion_data('web2', opts)[1]['id'],
        'match': matcher.check_minions('id:web2', 'grain')['minions'],
        'connected': sorted(matcher.connected_ids()),
        'job': [returners['local_cache.get_load'](jid)['fun'], returners['local_cache.get_jid'](jid)['web1']['return']],
        'cache': [cache.fetch('site', 'note'), refusal],
    }
`;

/** The slow job cannot end until the other thread has had its own result. */
const ENGINE = `
import json, os, threading, time
import salt.client

def start(folder):
    local, heard = salt.client.LocalClient(), []
    while list(local.cmd('*', 'test.ping').values()) != [True, True]:
        time.sleep(0.2)
    wait = f'touch {folder}/begun; until [ -e {folder}/go ]; do sleep 0.1; done; sleep 1.5; echo slow'
    slow = threading.Thread(target=lambda: heard.append(local.cmd('web2', 'cmd.run', [wait])))
    slow.start()
    while not os.path.exists(f'{folder}/begun'):
        time.sleep(0.05)
    heard.append(local.cmd('web1', 'test.echo', ['quick']))
    open(f'{folder}/go', 'w').close()
    slow.join()
    with open(f'{folder}/heard', 'w') as file:
        json.dump(heard, file)
    threading.Event().wait()
`;

const MODULE = "import salt.client\ndef id():\n    return salt.client.Caller().cmd('grains.get', 'id')\n";

const PLAIN = "import sys\ndef loaded():\n    return [name for name in sys.modules if name.split('.')[0] == 'salt']\n";

const TREE_ENGINE = `
import threading
from salt.client import LocalClient

def start(path):
    while (answer := LocalClient().cmd('web1', 'test.echo', ['hi'], full_return=True)).get('web1', {}).get('ret') != 'hi':
        threading.Event().wait(0.2)
    with open(path, 'w') as file:
        file.write(answer['web1']['jid'])
    threading.Event().wait()
`;

test("an engine from the tree's _engines runs jobs, with no port and no Salt", async () => {
  const fleet = Fleet.forTest({ states: { '_engines/greet.py': TREE_ENGINE } });
  const path = join(fleet.dir, 'jid');
  const master = await fleet.master({ salt_fallback: false, engines: [{ greet: { path } }] });
  expect(await master.json('salt-run', 'saltutil.sync_engines')).toEqual(['engines.greet']);
  await master.start();
  await fleet.minion(master, 'web1').start();
  const jid = await until(() => existsSync(path) && readFileSync(path, 'utf8'));
  expect(await master.json('salt-run', 'jobs.list_job', jid)).toMatchObject({ User: userInfo().username });
  expect(existsSync(join(master.root, 'cache/python-client'))).toBe(false);
});

test('cmd_batch names a minion that dies in the job, and leaves out one that was down before it', async () => {
  const fleet = Fleet.forTest();
  const batch =
    "import salt.client\ndef run(cmd):\n    return list(salt.client.LocalClient().cmd_batch('*', 'cmd.run', [cmd]))";
  writeTree(fleet.dir, { 'runners/waves.py': batch });
  const config = { runner_dirs: [join(fleet.dir, 'runners')], salt_fallback: false, timeout: 2, gather_job_timeout: 1 };
  const { master, minions } = await fleet.running(['web1', 'web2'], config);
  await minions[1].kill();
  const begun = join(fleet.dir, 'begun');
  const results = master.json('salt-run', 'waves.run', `touch ${begun}; sleep 100`);
  await until(() => existsSync(begun));
  await minions[0].kill();
  expect(await results).toEqual([{ web1: {} }]);
});

describe.each(['no Salt', '3006', '3008'])("Salt's clients in a tree's code, on a Python with %s", (series) => {
  const fleet = new Fleet({ pillar: { 'top.sls': "base: {'*': [p]}", 'p.sls': 'owner: ops' } });
  const python =
    series === 'no Salt' ? { salt_fallback: false } : { python_executable: join(saltTools(series), 'python3') };
  let master: Node;
  beforeAll(async () => {
    writeTree(fleet.dir, {
      'runners/roll.py': RUNNERS,
      'runners/caches.py': CACHES,
      'runners/plain.py': PLAIN,
      'engines/watch.py': ENGINE,
      'states/_modules/own.py': MODULE,
    });
    ({ master } = await fleet.running(
      ['web1', 'web2'],
      {
        runner_dirs: [join(fleet.dir, 'runners')],
        ...python,
        sharedsecret: 'sesame',
        external_auth: { sharedsecret: { ci: ['test.ping', { '@runner': ['roll.one'] }] } },
        engines_dirs: [join(fleet.dir, 'engines')],
        engines: [{ watch: { folder: fleet.dir } }],
      },
      python,
    ));
  });
  afterAll(() => fleet.close());

  test('they run jobs, runners and wheel functions, and Salt is loaded only on import', async () => {
    expect(await master.json('salt-run', 'roll.jobs')).toEqual({
      cmd: { web1: 'hi', web2: 'hi' },
      none: {},
      iter: [{ web1: ['no', 3] }],
      batch: [{ web1: true }, { web2: true }],
      subset: 1,
      async: { web1: 'later' },
      followed: [true],
      runner: { args: [1], kwargs: { colour: 'red' } },
      wheel: ['web1', 'web2'],
    });
    expect(await master.json('salt-run', 'plain.loaded')).toEqual([]);
  });

  test("a runner's jobs bear the name of whoever started it, and a login that it passes limits them", async () => {
    const asCi = ['-a', 'sharedsecret', '--username=ci', '--password=sesame'];
    const jid = await master.json('salt-run', ...asCi, 'roll.one', 'test.version');
    expect(await master.json('salt-run', 'jobs.list_job', jid)).toMatchObject({ User: 'ci', Function: 'test.version' });
    const login = ['eauth=sharedsecret', 'username=ci', 'password=sesame'];
    expect(await master.json('salt-run', 'roll.one', 'test.ping', ...login)).toMatch(/^\d{20}$/);
    expect(await master.json('salt-run', 'roll.one', 'test.version', ...login)).toContain("does not let 'ci' run");
  });

  test("an engine's threads wait for jobs side by side, for longer than one context lasts", async () => {
    const printed = await until(
      () => existsSync(join(fleet.dir, 'heard')) && readFileSync(join(fleet.dir, 'heard'), 'utf8'),
    );
    expect(JSON.parse(printed)).toEqual([{ web1: 'quick' }, { web2: 'slow' }]);
    expect(master.logs()).not.toContain('has stopped');
  });

  test('on a minion, Caller calls its functions', async () => {
    await master.run('salt', 'web1', 'saltutil.sync_modules');
    expect(await master.json('salt', 'web1', 'own.id')).toEqual({ web1: 'web1' });
  });

  test.runIf(series !== 'no Salt')("Salt's readers of the master's caches get our data", async () => {
    expect(await master.json('salt-run', 'caches.read')).toEqual({
      util: ['web1', 'ops'],
      data: 'web2',
      match: ['web2'],
      connected: ['web1', 'web2'],
      job: ['test.echo', 'kept'],
      cache: ['its own', expect.stringContaining("salt.cache cannot write to 'minions/web1'")],
    });
  });
});
