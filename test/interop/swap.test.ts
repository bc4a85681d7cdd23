import { expect, test } from 'vitest';
import { Fleet, OUR_TOOLS, saltTools } from '../support/fleet.js';

test('a master and a minion are swapped one at a time, and swapped back, in the same folders', async () => {
  const fleet = Fleet.forTest({
    states: { 'site.sls': 'greet:\n  cmd.run:\n    - name: echo {{ pillar.word }}\n' },
    pillar: { 'top.sls': "base: {'*': [words]}", 'words.sls': 'word: hello' },
  });
  const salt = { tools: saltTools() };
  const master = await (await fleet.master({ worker_threads: 3 }, salt)).start();
  const minion = await fleet.minion(master, 'web1', {}, salt).start();
  await master.untilAnswering('web1');
  minion.tools = OUR_TOOLS;
  const { local } = await minion.json('salt-call', 'state.apply', 'site', 'test=True');
  expect(Object.values(local)).toMatchObject([{ name: 'echo hello', result: null }]);
  await master.untilAnswering('web1');
  master.configure({ auto_accept: false });
  for (const [node, tools] of [
    [master, OUR_TOOLS],
    [minion, OUR_TOOLS],
    [minion, salt.tools],
    [master, salt.tools],
  ] as const) {
    await node.kill('SIGTERM');
    node.tools = tools;
    await node.start();
    await master.untilAnswering('web1');
    const { web1 } = await master.json('salt', '-t', '60', 'web1', 'state.apply', 'site');
    expect(Object.values(web1)).toMatchObject([{ result: true, changes: { stdout: 'hello' } }]);
  }
}, 480_000);
