import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { Memo } from '../../../src/plugin/context.js';
import { masterless } from '../../support/masterless.js';
import { applyIn } from './support.js';

const SALT_CALL = fileURLToPath(new URL('../../../bin/salt-call', import.meta.url));

/** A minion on which another process is in the middle of a state run. */
async function busyMinion() {
  const minion = await masterless({
    states: {
      'hold.sls':
        'hold:\n  cmd.run:\n    - name: touch held; for i in $(seq 600); do test -e held -a ! -e go || break; sleep 0.05; done; echo hold >> log\n    - cwd: @WORK@\n',
      'site.sls': 'note:\n  cmd.run:\n    - name: echo {{ pillar.get("who") }} >> @WORK@/log\n',
    },
  });
  const holder = spawn(SALT_CALL, ['-c', minion.node.configDir, '--local', 'state.apply', 'hold'], { stdio: 'ignore' });
  const ended = once(holder, 'exit');
  const release = () => existsSync(minion.work) && writeFileSync(join(minion.work, 'go'), '');
  onTestFinished(async () => {
    release();
    await ended;
  });
  await expect.poll(() => existsSync(join(minion.work, 'held')), { timeout: 20_000 }).toBe(true);
  const job = (jid) => minion.ctx.derive({ memo: new Memo(), job: { ...minion.ctx.job, jid, fun: 'state.apply' } });
  return { ...minion, holder, ended, release, job };
}

test('a second run is refused, may run concurrently, or waits its turn in order', async () => {
  const { call, holder, release, job, work } = await busyMinion();
  const refused = await applyIn(job('1'));
  expect(refused.retcode).toBe(1);
  expect(refused.errors).toContain(`The function "state.apply" is running as PID ${holder.pid} and was started at`);
  await applyIn(job('2'), 'site', { concurrent: true, pillar: { who: 'concurrent' } });

  const queued = ['first', 'second'].map((who) => applyIn(job(who), 'site', { queue: true, pillar: { who } }));
  await expect.poll(async () => (await call('state.running')).length).toBe(3);
  expect((await applyIn(job('3'), 'site', { queue: 3 })).retcode).toBe(1);
  release();
  await Promise.all(queued);
  expect(readFileSync(join(work, 'log'), 'utf8')).toBe('concurrent\nhold\nfirst\nsecond\n');
  expect(await call('state.running')).toEqual([]);
});

test('a run that was killed holds nothing up', async () => {
  const { holder, ended, job } = await busyMinion();
  holder.kill('SIGKILL');
  await ended;
  expect((await applyIn(job('1'))).retcode).toBe(0);
});

test('a state may start a run of its own', async () => {
  const states = { 'site.sls': 'outer:\n  module.run:\n    - state.apply: [inner]\n', 'inner.sls': 'a: test.nop\n' };
  const { outer } = (await applyIn((await masterless({ states })).ctx)).states;
  expect(outer.changes['state.apply']['test_|-a_|-a_|-nop'].result).toBe(true);
});
