import { execFile, spawn } from 'node:child_process';
import { chmodSync, cpSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Fleet, type Node, SALT_SERIES, saltTools, until } from '../support/fleet.js';

const TESTINFRA = join(homedir(), '.cache/salt-reference/testinfra');
const LOGIN = "eauth='sharedsecret', username='ci', password='sesame'";
const [DAEMON, NOBODY] = [1, 65534];
const CONFIG = {
  python_client: true,
  sharedsecret: 'sesame',
  external_auth: {
    sharedsecret: { ci: ['test.*', { '@runner': ['test.arg', 'site.hello'] }, { '@wheel': ['key.list_all'] }] },
  },
  publisher_acl: { nobody: [{ web1: ['test.*'] }] },
  nodegroups: { first: 'web1' },
};

/** Salt is imported first, as another user may not be able to read its files. */
const PRELUDE = `
import json, os, salt.auth, salt.cli.batch, salt.client, salt.config, salt.runner, salt.wheel
opts = salt.config.client_config('/etc/salt/master')
def attempt(call):
    try:
        return call()
    except Exception as error:
        return f'{type(error).__name__}: {error}'
def become(uid):
    os.environ['HOME'] = '/nonexistent'
    os.setgroups([]); os.setgid(uid); os.setuid(uid)
def show(*values):
    print(json.dumps(values))
`;

function clientConfig(master: Node) {
  return join(master.root, 'cache/python-client/master');
}

/** The master tells a listener's release by reading its Salt as that listener's user, so this copy is open to all. */
function readablePython(series: string, folder: string) {
  const [venv, copy] = [dirname(saltTools(series)), join(folder, `salt-${series}`)];
  const packages = join('lib', readdirSync(join(venv, 'lib'))[0], 'site-packages');
  for (const part of ['pyvenv.cfg', 'bin/python3', join(packages, 'salt')])
    cpSync(join(venv, part), join(copy, part), { recursive: true, preserveTimestamps: true });
  writeFileSync(join(copy, packages, 'rest.pth'), join(venv, packages));
  return join(copy, 'bin/python3');
}

function environmentFor(master: Node, more: object = {}) {
  const SALT_MASTER_CONFIG = clientConfig(master);
  return { PATH: process.env.PATH, HOME: master.root, PYTHONWARNINGS: 'ignore', SALT_MASTER_CONFIG, ...more };
}

function run(file: string, args: string[], env: NodeJS.ProcessEnv) {
  return new Promise<string>((resolve, reject) => {
    execFile(file, args, { env, timeout: 100_000 }, (error, stdout, stderr) =>
      error ? reject(new Error(`${error.code ?? error.signal}: ${stdout}${stderr}`)) : resolve(stdout),
    );
  });
}

async function script(python: string, master: Node, code: string, more: object = {}) {
  const printed = await run(python, ['-c', PRELUDE + code], environmentFor(master, more));
  return JSON.parse(printed.trim().split('\n').at(-1) ?? '');
}

describe.each([
  ['zeromq', ['3008', '3006']],
  ['tcp', ['3008']],
] as const)("Salt's clients and a %s master", (transport, releases) => {
  const fleet = new Fleet({ states: { '_runners/site.py': "def hello():\n    return 'hello'\n" } });
  let master: Node;
  beforeAll(async () => {
    chmodSync(fleet.dir, 0o755);
    ({ master } = await fleet.running(['web1', 'web2'], { ...CONFIG, transport }));
  });
  afterAll(() => fleet.close());

  describe.each(releases)('%s', (series) => {
    const python = join(saltTools(series), 'python3');

    test('a script that names no config runs jobs in each way', async () => {
      const code = `
local = salt.client.LocalClient()
jid = local.cmd_async('web1', 'test.echo', ['later'], metadata={'ticket': 7})
show(
    local.cmd('web*', 'test.arg_clean', [1.0], kwarg={'n': {80: None}}),
    [{id: got['ret'] for id, got in part.items()} for part in local.cmd_iter('first', 'test.ping', tgt_type='nodegroup')],
    sorted(local.cmd_batch('*', 'test.echo', ['hi'], batch=1), key=list),
    local.cmd('none', 'test.ping'),
    local.cmd('web1', ['test.ping', 'test.echo'], [[], ['two']]),
    local.get_cache_returns(jid),
    jid,
)`;
      const [cmd, iter, batch, none, several, stored, jid] = await script(python, master, code);
      const echoed = { args: [1], kwargs: { n: { 80: null } } };
      expect(cmd).toEqual({ web1: echoed, web2: echoed });
      expect([iter, batch, none]).toEqual([[{ web1: true }], [{ web1: 'hi' }, { web2: 'hi' }], {}]);
      expect(several).toEqual({ web1: { 'test.ping': true, 'test.echo': 'two' } });
      expect(stored).toEqual({ web1: { ret: 'later' } });
      expect(await master.json('salt-run', 'jobs.list_job', jid)).toMatchObject({ Metadata: { ticket: 7 } });
    });

    test.runIf(transport === 'zeromq').each(['SALT_CONFIG_DIR', 'SALT_CLIENT_CONFIG'])(
      '%s leads there too',
      async (name) => {
        // Only the second also overrides a config that the script names.
        const [value, named] =
          name === 'SALT_CONFIG_DIR'
            ? [dirname(clientConfig(master)), '']
            : [clientConfig(master), `'${master.configDir}/master'`];
        const code = `
local = salt.client.LocalClient(${named})
show(local.cmd('web1', 'test.ping'), list(local.cmd_batch('web2', 'test.ping', batch=1)))`;
        const results = await script(python, master, code, { SALT_MASTER_CONFIG: undefined, [name]: value });
        expect(results).toEqual([{ web1: true }, [{ web2: true }]]);
      },
    );

    test('a password or a token gives the rights of its user, who is recorded', async () => {
      const code = `
local, login = salt.client.LocalClient(), dict(${LOGIN})
resolver = salt.auth.Resolver(opts)
token = resolver.mk_token(dict(login))['token']
show(
    local.cmd('web1', 'test.sleep', [3], timeout=1, **login),
    local.cmd_async('web1', 'test.ping', token=token),
    attempt(lambda: local.cmd('web1', 'cmd.run', ['id'], token=token)),
    attempt(lambda: local.cmd('web1', 'test.ping', **{**login, 'password': 'wrong'})),
    [resolver.get_token(token)['name'], resolver.get_token('none')],
    salt.runner.RunnerClient(opts).cmd_sync({'fun': 'test.arg', 'arg': [1], 'colour': 'red', **login}),
    attempt(lambda: salt.runner.RunnerClient(opts).cmd_sync({'fun': 'manage.up', 'token': token})),
    attempt(lambda: salt.runner.RunnerClient(opts).cmd_sync({'fun': 'test.arg', 'user': 'root'})),
    salt.wheel.WheelClient(opts).cmd_sync({'fun': 'key.list_all', 'token': token})['data']['return']['minions'],
)`;
      const [slow, jid, refused, wrong, tokens, runner, refusedRunner, claimed, keys] = await script(
        python,
        master,
        code,
      );
      expect(slow).toEqual({ web1: true });
      expect(await master.json('salt-run', 'jobs.list_job', jid)).toMatchObject({ User: 'ci' });
      expect(refused).toMatch(/^AuthorizationError: .*does not let 'ci' run cmd.run/);
      expect(wrong).toMatch(/^AuthenticationError: /);
      expect(tokens).toEqual(['ci', {}]);
      expect(runner).toEqual({ args: [1], kwargs: { colour: 'red' } });
      expect(refusedRunner).toMatch(/^AuthorizationError: /);
      expect(claimed).toMatch(/Authentication failure of type "user"/);
      expect(keys).toEqual(['web1', 'web2']);
    });

    test.runIf(transport === 'zeromq')(
      "with master_config, a tree's runner runs on the master or in the script",
      async () => {
        await master.run('salt-run', 'saltutil.sync_runners');
        const code = `
opts = salt.config.master_config('/etc/salt/master')
runners = salt.runner.RunnerClient(opts)
show(
    runners.cmd_sync(dict(fun='site.hello', ${LOGIN}), timeout=60),
    runners.cmd('site.hello', print_event=False),
    salt.wheel.WheelClient(opts).cmd('key.list_all', print_event=False)['minions'],
)`;
        expect(await script(python, master, code)).toEqual(['hello', 'hello', ['web1', 'web2']]);
      },
    );

    test("Salt's own salt command and testinfra work", async () => {
      const salt = join(saltTools(series), 'salt');
      const env = environmentFor(master);
      const printed = await run(salt, ['--static', '--out=json', '*', 'test.echo', 'hi'], env);
      expect(JSON.parse(printed)).toEqual({ web1: 'hi', web2: 'hi' });
      await expect(run(salt, ['web1', 'cmd.run', 'exit 3'], env)).rejects.toThrow(/^1: /);
      const code = `
import testinfra
show([[host.backend.host, host.check_output('echo %s', 'a b'), host.file('/etc').is_directory, host.salt('test.ping')]
      for host in testinfra.get_hosts(['salt://web*'])])`;
      expect(await script(python, master, code, { PYTHONPATH: TESTINFRA })).toEqual([
        ['web1', 'web2'].map((id) => [id, 'a b', true, true]),
      ]);
    });

    test.runIf(process.getuid?.() === 0 && transport === 'zeromq')('other accounts get only their own', async () => {
      const readable = readablePython(series, fleet.dir);
      const asNobody = `
salt.client.LocalClient().cmd('web1', 'test.ping')
become(${NOBODY})
local = salt.client.LocalClient()
answer = local.cmd('web1', 'test.ping')
local.salt_user = 'root'
show(answer, local.cmd_async('web1', 'test.ping'), attempt(lambda: local.cmd('web2', 'test.ping')))`;
      const [answer, jid, refused] = await script(readable, master, asNobody);
      expect(answer).toEqual({ web1: true });
      expect(await master.json('salt-run', 'jobs.list_job', jid)).toMatchObject({ User: 'nobody' });
      expect(refused).toMatch(/^AuthorizationError: /);
      const unlisted = `
salt.client.LocalClient().cmd('web1', 'test.ping')
become(${DAEMON})
local = salt.client.LocalClient()
show(attempt(lambda: local.cmd('web1', 'test.ping')), local.cmd('web2', 'test.ping', ${LOGIN}))`;
      expect(await script(readable, master, unlisted)).toEqual([
        expect.stringContaining('Failed to authenticate'),
        { web2: true },
      ]);
    });
  });
});

test('a client that is kept outlives a restart of the master, and is told of a silent minion', async () => {
  const { master, minions } = await Fleet.forTest().running(['web1', 'web2'], {
    python_client: true,
    gather_job_timeout: 1,
  });
  const [waiting, resume] = ['waiting', 'resume'].map((name) => join(master.root, name));
  const code = `
import time
local = salt.client.LocalClient()
local.cmd('web1', 'test.ping')
open('${waiting}', 'w').close()
while not os.path.exists('${resume}'):
    time.sleep(0.05)
show(local.cmd('*', 'test.ping', timeout=3))`;
  const done = script(join(saltTools(), 'python3'), master, code);
  await until(() => existsSync(waiting));
  await Promise.all([master.kill('SIGTERM'), minions[1].kill()]);
  await (await master.start()).untilAnswering('web1');
  await run('touch', [resume], process.env);
  expect(await done).toEqual([{ web1: true, web2: expect.stringContaining('Minion did not return') }]);
});

test.runIf(process.getuid?.() === 0)("a listener's user cannot signal the program that identifies it", async () => {
  const code = `
import os, runpy, socket, sys
os.seteuid(${NOBODY})
ends = socket.socketpair()
os.seteuid(0)
assert ends[0].fileno() == 3
runpy.run_path(sys.argv[1], run_name='__main__')
print(*os.getresuid())`;
  const reader = fileURLToPath(new URL('../../python/event_reader.py', import.meta.url));
  // The kernel lets a user signal a process that has their ID as its real or its saved one.
  expect(await run('python3', ['-I', '-S', '-c', code, reader], process.env)).toBe(`${NOBODY} plain\n0 ${NOBODY} 0\n`);
});

describe('event listeners of every release, at once', () => {
  const fleet = new Fleet();
  afterAll(() => fleet.close());

  function listen(file: string, args: string[]) {
    const child = spawn(file, args, {
      stdio: ['ignore', 'pipe', 'inherit'],
      env: { ...process.env, PYTHONWARNINGS: 'ignore' },
    });
    onTestFinished(() => void child.kill());
    const heard = { text: '' };
    child.stdout.on('data', (chunk) => {
      heard.text += chunk;
    });
    return heard;
  }

  test("they hear our master's and our minion's events", async () => {
    const { master, minions } = await fleet.running(['web1']);
    const listeners = SALT_SERIES.flatMap((series) => {
      const code = (role: string, node: Node) => `
import salt.config, salt.utils.event
opts = salt.config.${role}_config('${node.configDir}/${role}')
print(salt.utils.event.get_event('${role}', opts=opts).get_event(wait=100, tag='app/', full=True)['tag'])`;
      const python = join(saltTools(series), 'python3');
      return [listen(python, ['-c', code('master', master)]), listen(python, ['-c', code('minion', minions[0])])];
    });
    listeners.push(
      listen(join(saltTools('3006'), 'salt-run'), ['-c', master.configDir, 'state.event', 'app/*', 'count=1']),
    );
    await until(async () => {
      await master.run('salt', 'web1', 'event.send,event.fire', 'app/news', ',', '{n: 1}', 'app/news');
      return listeners.every(({ text }) => text.includes('app/news'));
    }, 100_000);
    expect(listeners.map(({ text }) => text.split(/\s/)[0])).toEqual(Array(7).fill('app/news'));
  });
});
