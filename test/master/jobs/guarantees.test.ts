import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Fleet, type Node, TRANSPORTS, until } from '../../support/fleet.js';

describe.each(TRANSPORTS)('real daemons on %s', (transport) => {
  const fleet = new Fleet();
  let [master, minion]: Node[] = [];
  const file = (name: string) => join(fleet.dir, name);
  const publish = async (...args: string[]) =>
    /\d{20}/.exec((await master.run('salt', '--async', ...args)).stdout)?.[0] ?? '';
  const lookUp = (jid: string) => master.json('salt-run', 'jobs.lookup_jid', jid);

  beforeAll(async () => {
    const running = await fleet.running(['web1'], { transport });
    [master, minion] = [running.master, ...running.minions];
  });
  afterAll(() => fleet.close());

  test('the master is killed during a job: its result arrives, and so does a job published at once', async () => {
    const script = `touch ${file('began')}; until [ -e ${file('go')} ]; do sleep 0.1; done; echo once | tee -a ${file('runs')}`;
    const jid = await publish('web1', 'cmd.run', script);
    await until(() => existsSync(file('began')));
    await master.kill();
    writeFileSync(file('go'), '');
    await until(() => existsSync(file('runs')));
    await master.start();
    expect(await master.json('salt', '-t', '60', 'web1', 'test.ping')).toEqual({ web1: true });
    await expect.poll(() => lookUp(jid), { interval: 300 }).toEqual({ web1: 'once' });
    expect(readFileSync(file('runs'), 'utf8')).toBe('once\n');
  });

  test('kept jobs outlast both daemons and run once, in order; another job is not delivered late', async () => {
    await minion.kill();
    const append = (word: string, pause = 0) => ['web1', 'cmd.run', `sleep ${pause}; echo ${word} >> ${file('kept')}`];
    await publish('--deliver-within=1h', ...append('first', 0.3));
    await publish('-t', '0', ...append('never'));
    const last = await publish('--deliver-within=1h', ...append('second'));
    await master.kill();
    await master.start();
    await minion.start();
    await expect.poll(() => lookUp(last), { interval: 300 }).toEqual({ web1: '' });
    expect(readFileSync(file('kept'), 'utf8')).toBe('first\nsecond\n');
    expect(await master.json('salt-run', 'jobs.list_waiting')).toEqual({});
  });
});
