import { test } from 'vitest';
import { Fleet, OUR_TOOLS, SALT_SERIES, saltTools } from '../support/fleet.js';

const ODD_ID = 'db 1.é,x.p';

test.concurrent.for(SALT_SERIES)(
  "the master starts with Salt %s's mine, grains and pillar, also after going back to Salt",
  { timeout: 300_000 },
  async (series, { expect, onTestFinished }) => {
    const fleet = new Fleet({ pillar: { 'top.sls': "base: {'*': [a]}", 'a.sls': 'tier: {{ grains.role }}-tier' } });
    onTestFinished(() => fleet.close());
    const master = await (await fleet.master({ worker_threads: 1 }, { tools: saltTools(series) })).start();
    const web = fleet.minion(master, 'web1', { grains: { role: 'web' }, auth_timeout: 60 });
    const db = fleet.minion(master, 'db', { id: ODD_ID, grains: { role: 'db' }, auth_timeout: 60 });
    const swap = async (tools: string) => {
      // Salt's workers hold the ports for a moment after they are killed.
      await master.kill(master.tools === OUR_TOOLS ? 'SIGKILL' : 'SIGTERM');
      master.tools = tools;
      await master.start();
    };
    const send = async (text: string) =>
      expect(await web.json('salt-call', 'mine.send', 'ip', 'mine_function=test.echo', text)).toEqual({ local: true });
    await send('first');
    const onlyDb = ['allow_tgt=role:db', 'allow_tgt_type=grain'];
    await web.run('salt-call', 'mine.send', 'key', 'mine_function=test.echo', 'private', ...onlyDb);
    await db.run('salt-call', 'mine.send', 'ip', 'mine_function=test.echo', 'odd');

    await swap(OUR_TOOLS);
    const ips = (...target: string[]) => master.json('salt-run', 'mine.get', target[0], 'ip', ...target.slice(1));
    expect(await ips('role:web', 'grain')).toEqual({ web1: 'first' });
    expect(await ips('tier:db-tier', 'pillar')).toEqual({ [ODD_ID]: 'odd' });
    expect(await db.json('salt-call', 'mine.get', '*', 'key')).toEqual({ local: { web1: 'private' } });
    expect(await web.json('salt-call', 'mine.get', '*', 'key')).toEqual({ local: {} });
    if (series !== SALT_SERIES[0]) return;

    await send('ours');
    await db.run('salt-call', 'mine.flush');
    await swap(OUR_TOOLS);
    expect(await ips('*')).toEqual({ web1: 'ours' });
    await swap(saltTools(series));
    await send('back');
    await swap(OUR_TOOLS);
    expect(await ips('*')).toEqual({ web1: 'back' });
  },
);
