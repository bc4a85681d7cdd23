import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, OUR_TOOLS, SALT_SERIES, saltTools, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

/** Each run notes its start and its end, and a held one goes on until it is released. */
function runs(dir: string) {
  const log = join(dir, 'ran');
  const ran = () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n') : []);
  const single = (command: string) => ['state.single', 'cmd.run', `name=${command}`];
  return {
    ran,
    quick: (name: string) => single(`echo ${name} >> ${log}`),
    held: (name: string) =>
      single(
        `echo ${name} >> ${log}; while [ -e ${log} -a ! -e ${dir}/${name} ]; do sleep 0.05; done; echo end >> ${log}`,
      ),
    begun: (name: string) => until(() => ran().includes(name)),
    release: (name: string) => writeTree(dir, { [name]: '' }),
  };
}

test.concurrent.for(SALT_SERIES)(
  "Salt %s's salt-call and ours refuse each other, wait for each other, and pass over a killed run",
  { timeout: 300_000 },
  async (series, { expect, onTestFinished }) => {
    const fleet = new Fleet();
    onTestFinished(() => fleet.close());
    const [node, salt] = [fleet.masterless('web1'), saltTools(series)];
    const { ran, quick, held, begun, release } = runs(fleet.dir);
    const call = (tools: string, ...args: string[]) => node.launch('salt-call', args, {}, tools);
    const hasMark = (folder: string, pattern: RegExp) =>
      until(() => readdirSync(join(node.root, 'cache', folder)).some((name) => pattern.test(name)));

    writeTree(fleet.states, { 'a.sls': 'a: test.nop' });
    await call(salt, 'state.apply', 'a').done;
    call(OUR_TOOLS, ...held('ours'));
    await begun('ours');
    expect((await call(salt, ...quick('refused')).done).stdout).toContain('"state.single" is running as PID');
    const waiting = call(salt, ...held('salt'), 'queue=True');
    await hasMark('proc', /^\d+$/);
    release('ours');
    await begun('salt');
    expect(await call(OUR_TOOLS, ...quick('refused')).done).toMatchObject({
      status: 1,
      stdout: expect.stringContaining(`running as PID ${waiting.child.pid}`),
    });
    expect((await node.json('salt-call', 'state.running')).local).toEqual([expect.stringContaining('under Salt')]);
    const next = call(OUR_TOOLS, ...held('next'), 'queue=True');
    await hasMark('state_runs', /^\d+$/);
    expect(ran()).toEqual(['ours', 'end', 'salt']);

    waiting.child.kill('SIGKILL');
    await begun('next');
    next.child.kill('SIGKILL');
    await call(salt, ...quick('last'), 'queue=True').done;
    expect(ran()).toEqual(['ours', 'end', 'salt', 'next', 'last']);
  },
);

test("each product's daemon and the other's salt-call take turns", async () => {
  const fleet = Fleet.forTest();
  const master = await (await fleet.master()).start();
  const takeTurns = async (id: string, daemon: string, command: string) => {
    const minion = await fleet.minion(master, id, {}, { tools: daemon }).start();
    const { ran, quick, held, begun, release } = runs(minion.root);
    await master.untilAnswering(id);
    const call = (...args: string[]) => minion.launch('salt-call', args, {}, command).done;
    const called = call(...held(`${id}-call`));
    await begun(`${id}-call`);
    expect((await master.run('salt', id, ...quick('refused'))).stdout).toContain('is running as PID');
    const job = master.run('salt', '-t', '60', id, ...held(`${id}-job`), 'queue=True');
    await until(async () => (await master.json('salt', id, 'saltutil.running'))[id].some(({ tgt }) => tgt === id));
    release(`${id}-call`);
    await Promise.all([called, begun(`${id}-job`)]);
    expect((await call(...quick('refused'))).stdout).toContain('is running as PID');
    release(`${id}-job`);
    expect((await job).status).toBe(0);
    expect(ran()).toEqual([`${id}-call`, 'end', `${id}-job`, 'end']);
  };
  await Promise.all([takeTurns('ours', OUR_TOOLS, saltTools()), takeTurns('salt', saltTools(), OUR_TOOLS)]);
}, 300_000);

test("Salt's modules run inside our run, and may start states of their own", async () => {
  const fleet = Fleet.forTest({
    states: {
      '_modules/nested.py':
        "def run():\n    return __salt__['state.single']('test.succeed_with_changes', 'inner', queue=True)\n",
      'a.sls':
        'read:\n  module.run:\n    - xml.get_value: [{{ pillar.file }}, .//b]\nnest:\n  module.run:\n    - nested.run: []\n',
      'a.xml': '<a><b>text</b></a>',
    },
  });
  const node = fleet.masterless('web1', { python_executable: join(saltTools('3006'), 'python') });
  const pillar = `pillar={file: ${fleet.states}/a.xml}`;
  const { local } = await node.json('salt-call', 'state.apply', 'a', pillar, 'sync_mods=modules');
  expect(Object.values(local)).toMatchObject([{ changes: { 'xml.get_value': 'text' } }, { result: true }]);
});
