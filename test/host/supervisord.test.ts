import { appendFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const CONFIG = `[supervisord]
logfile=%(here)s/log
pidfile=%(here)s/pid
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl=unix://%(here)s/socket
[program:broken]
command=/no/such/program
autostart=false
[program:web]
command=sleep 600
startsecs=0
autostart=false
`;

test('an update is a change, and a missing supervisord or a program that cannot start is a failure', async () => {
  installPackages('supervisor');
  const { apply, call, converge, work } = await stateRunner({ files: { conf: CONFIG } });
  const web = { name: 'web', conf_file: join(work, 'conf'), update: true };
  expect(await apply('supervisord.running', web, true)).toMatchObject({ result: null });
  expect((await apply('supervisord.running', web)).comment).toContain('supervisord is not running');
  expect(await apply('supervisord.dead', { name: 'web', conf_file: web.conf_file })).toMatchObject({ result: true });

  sh(`supervisord -c ${web.conf_file}`);
  onTestFinished(async () => {
    sh(`kill $(cat ${work}/pid)`);
    await expect.poll(() => existsSync(join(work, 'pid'))).toBe(false);
  });
  const status = () => call('supervisord.status', [], { conf_file: web.conf_file });
  await expect.poll(status).toMatchObject({ broken: { state: 'STOPPED' } });
  await converge('supervisord.running', web);
  expect(await apply('supervisord.dead', { name: 'web', conf_file: web.conf_file, bin_env: work })).toMatchObject({
    result: false,
    comment: `Could not find a \`${work}/bin/supervisorctl\` binary`,
  });
  appendFileSync(web.conf_file, 'priority=5\n');
  expect((await apply('supervisord.running', web)).changes).toEqual({ web: 'Updating service: web' });
  expect(await status()).toMatchObject({ web: { state: expect.stringMatching(/STARTING|RUNNING/) } });
  expect(await apply('supervisord.running', { name: 'broken', conf_file: web.conf_file })).toMatchObject({
    result: false,
    comment: expect.stringContaining('broken: ERROR (no such file)'),
  });
});
