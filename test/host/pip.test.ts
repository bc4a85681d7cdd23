import { expect, onTestFinished, test } from 'vitest';
import { writeTree } from '../support/folders.js';
import { hostMinion } from '../support/host-states.js';
import { installPackages, sh } from '../support/throwaway-host.js';

test("pip's refusal to change the system's Python names a remedy, which works", async () => {
  installPackages('python3-pip', 'zip');
  writeTree('/srv/wheels/sp_demo-1.0.dist-info', {
    METADATA: 'Metadata-Version: 2.1\nName: sp-demo\nVersion: 1.0\n',
    WHEEL: 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
    RECORD: '',
  });
  sh('cd /srv/wheels; zip -qr sp_demo-1.0-py3-none-any.whl *.dist-info');
  onTestFinished(() => void sh('rm -r /srv/wheels'));
  const { apply } = hostMinion();
  for (const state of ['installed: [no_index: true, find_links: /srv/wheels,', 'removed: [']) {
    const run = async (more: string) =>
      (await apply(`sp-demo: {pip.${state} bin_env: /usr/bin/python3, ${more}]}`))['sp-demo'];
    const { result, comment } = await run('');
    expect([result, comment]).toEqual([false, expect.stringContaining('Set `bin_env` to a virtualenv')]);
    const done = await run(/`(env_vars: .*)`/.exec(comment)?.[1] ?? '');
    expect([done.result, Object.keys(done.changes).length], done.comment).toEqual([true, 1]);
  }
});
