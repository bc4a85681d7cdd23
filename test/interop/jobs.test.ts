import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFailed, test } from 'vitest';
import { Fleet, type Node, saltTools, until } from '../support/fleet.js';

describe.each([
  { transport: 'tcp', zmq_filtering: false },
  { transport: 'zeromq', zmq_filtering: false },
  { transport: 'zeromq', zmq_filtering: true },
])("Salt's minion under our master, with %j", (link) => {
  const fleet = new Fleet();
  const seesPresence = link.transport === 'tcp' || link.zmq_filtering;
  let [master, minion]: Node[] = [];
  const append = (name: string, word: string) => ['cmd.run', `echo ${word} >> ${join(fleet.dir, name)}`];
  const written = (name: string) => readFileSync(join(fleet.dir, name), 'utf8');

  async function killMinion() {
    await minion.kill();
    // Salt will not start while a pid file names a process that has not been reaped yet.
    for (const name of ['pid', 'process_responsibility_pid']) rmSync(join(minion.root, name), { force: true });
  }

  beforeAll(async () => {
    master = await (await fleet.master({ ...link, publisher_acl: { nobody: [{ 'web*': ['test.*'] }] } })).start();
    const config = { ...link, grains: { role: 'web server' }, recon_default: 2000, recon_max: 2000 };
    minion = await fleet.minion(master, 'web1', config, { tools: saltTools() }).start();
    await master.untilAnswering('web1');
  });
  afterAll(() => fleet.close());
  beforeEach(() => onTestFailed(() => console.log(master.logs(), minion.logs())));

  test('a job that outlasts the timeout is waited for', async () => {
    expect(await master.json('salt', '-t', '1', 'web1', 'test.sleep', '4')).toEqual({ web1: true });
  });

  test('a job published as the master starts reaches it once', async () => {
    await master.kill();
    await master.start();
    expect(await master.json('salt', '-t', '20', '-G', 'role:web server', ...append('early', 'once'))).toEqual({
      web1: '',
    });
    expect(await master.json('salt-run', 'manage.present')).toEqual(['web1']);
    expect(written('early')).toBe('once\n');
  });

  test.runIf(process.geteuid?.() === 0)('another user reaches it within publisher_acl, and no further', async () => {
    const env = { PATH: process.env.PATH, USER: 'root', SUDO_USER: 'root' };
    const asNobody = (...args: string[]) => master.launch('salt', args, { uid: 65534, gid: 65534, cwd: '/', env }).done;
    const allowed = await asNobody('--out=txt', '-G', 'role:web server', 'test.ping');
    expect(allowed).toMatchObject({ status: 0, stdout: 'web1: True\n' });
    expect(await asNobody('web1', 'cmd.run', 'true')).toMatchObject({
      stderr: expect.stringContaining("let 'nobody' run"),
    });
  });

  test("its salt-call's result is stored", async () => {
    await minion.run('salt-call', 'test.echo', 'called');
    const last = await master.json('salt-run', 'jobs.last_run', 'function=test.echo');
    expect(Object.values(last)).toMatchObject([
      { Target: 'web1', Arguments: ['called'], Result: { web1: { return: 'called' } } },
    ]);
  });

  test(`once it is gone it is reported as ${seesPresence ? 'not connected' : 'not responding'}`, async () => {
    await killMinion();
    if (seesPresence) await until(async () => (await master.json('salt-run', 'manage.present')).length === 0);
    const { stdout, status } = await master.run('salt', '-t', '1', 'web1', 'test.ping');
    expect([status, stdout]).toEqual([1, expect.stringContaining(seesPresence ? '[Not connected]' : '[No response]')]);
  });

  test(link.transport === 'tcp' ? 'kept jobs run once, in order' : 'it cannot be waited for', async () => {
    const keep = (word: string) =>
      master.run('salt', '--async', '--deliver-within=1h', 'web1', ...append('kept', word));
    const { status, stderr } = await keep('first');
    expect(status).toBe(link.transport === 'tcp' ? 0 : 1);
    expect(stderr).toContain(link.transport === 'tcp' ? 'waits for it' : 'cannot be waited for');
    if (link.transport !== 'tcp') return;
    const jid = /\d{20}/.exec((await keep('second')).stdout)?.[0] ?? '';
    await master.kill();
    await master.start();
    await minion.start();
    await expect.poll(() => master.json('salt-run', 'jobs.lookup_jid', jid), { interval: 500 }).toEqual({ web1: '' });
    await killMinion();
    await minion.start();
    await master.untilAnswering('web1');
    expect(written('kept')).toBe('first\nsecond\n');
  });

  test.runIf(link.transport === 'tcp')(
    'a kept job that dies with it is not repeated, and does not block the next',
    async () => {
      const keep = (script: string) => master.run('salt', '--async', '--deliver-within=1h', 'web1', 'cmd.run', script);
      const file = join(fleet.dir, 'cut');
      await keep(`echo began >> ${file}; sleep 20`);
      await keep(`echo next >> ${file}`);
      await until(() => existsSync(file));
      await killMinion();
      await minion.start();
      await expect.poll(() => written('cut'), { timeout: 90_000 }).toBe('began\nnext\n');
    },
  );
});
