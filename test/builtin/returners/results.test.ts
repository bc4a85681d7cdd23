import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, readlinkSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { ResultReturners } from '../../../src/builtin/returners/results.js';
import { masterHost } from '../../../src/builtin/returners/returner.js';
import { loadConfig } from '../../../src/config/load.js';
import { silentLogger } from '../../../src/core/logger.js';
import { dict } from '../../../src/value/value.js';
import { Fleet, freePort, until } from '../../support/fleet.js';
import { writeTree } from '../../support/folders.js';
import { linesOf } from '../../support/plugins.js';

const STATES = {
  'site.sls': `"<b>": test.succeed_with_changes\nsame: test.succeed_without_changes\n`,
  'bad.sls': 'a: [\n',
  'calls.sls': 'a:\n  module.run:\n    - test.echo: [hi]\n    - returner: rawfile_json\n',
  'orch.sls':
    'a:\n  salt.function:\n    - name: test.echo\n    - arg: [orchestrated]\n    - tgt: web1\n    - ret: rawfile_json\n',
};

test('a result reaches the file that the command, an orchestration or the schedule chooses, wherever it ran', async () => {
  const fleet = Fleet.forTest({ states: STATES });
  const file = (name: string) => join(fleet.dir, name);
  const job = { function: 'test.echo', args: ['timed'], hours: 1, return_job: false, returner: 'rawfile_json' };
  const { master, minions } = await fleet.running(
    ['web1'],
    {
      schedule: { a: { function: 'test.arg', hours: 1, returner: 'rawfile_json' } },
      'rawfile_json.filename': file('runners'),
    },
    {
      rawfile_json: { filename: file('usual') },
      'other.rawfile_json.filename': file('other'),
      schedule: { a: { ...job, return_kwargs: { filename: file('scheduled') } } },
    },
  );
  const salt = (...args: string[]) => master.json('salt', 'web1', '--return=nonesuch,rawfile_json', ...args);
  await salt('test.echo', 'in the daemon');
  await salt('cmd.run', 'echo in a process');
  await master.run('salt-run', 'state.orchestrate', 'orch');
  await salt('--return_config=other', 'state.apply', 'site');
  await salt(`--return_kwargs={filename: ${file('own')}}`, 'test.ping');
  await expect
    .poll(() => linesOf(file('usual')))
    .toMatchObject([
      { id: 'web1', fun: 'test.echo', return: 'in the daemon', retcode: 0, jid: expect.stringMatching(/^\d{20}$/) },
      { fun: 'cmd.run', fun_args: ['echo in a process'], return: 'in a process' },
      { return: 'orchestrated' },
    ]);
  await expect.poll(() => linesOf(file('other'))).toMatchObject([{ fun: 'state.apply', ret_config: 'other' }]);
  await expect
    .poll(() => linesOf(file('own')))
    .toEqual([expect.not.objectContaining({ ret_kwargs: expect.anything() })]);
  await expect.poll(() => linesOf(file('scheduled'))).toMatchObject([{ schedule: 'a', return: 'timed' }]);
  await expect.poll(() => linesOf(file('runners'))).toMatchObject([{ schedule: 'a', fun: 'test.arg', success: true }]);
  expect(statSync(file('usual')).mode & 0o007).toBe(0);
  expect(minions[0].logs()).toMatch(/There is no returner 'nonesuch'.* The built-in returners are highstate, /);
});

test("the config's returner gets the result of a job that outlives the daemon, once", async () => {
  const fleet = Fleet.forTest();
  const [file, started, go] = ['results', 'started', 'go'].map((name) => join(fleet.dir, name));
  const { master, minions } = await fleet.running(
    ['web1'],
    {},
    { return: 'rawfile_json', 'rawfile_json.filename': file },
  );
  await master.run(
    'salt',
    '--async',
    'web1',
    'cmd.run',
    `touch ${started}; until [ -e ${go} ]; do sleep 0.05; done; echo done`,
  );
  await until(() => existsSync(started));
  await master.run('salt', 'web1', 'saltutil.find_job', '1');
  await minions[0].kill('SIGTERM');
  writeFileSync(go, '');
  await until(() => linesOf(file).some((line) => line.return === 'done'));
  await minions[0].start();
  await master.json('salt', '-t', '60', '--deliver-within=60', 'web1', 'test.echo', 'after');
  const others = () => linesOf(file).filter(({ fun }) => fun !== 'test.ping');
  await expect.poll(others).toMatchObject([{ return: 'done' }, { return: 'after' }]);
});

test('a job that is killed, or dies with its daemon, is given to its returners', async () => {
  const fleet = Fleet.forTest();
  const file = join(fleet.dir, 'results');
  const { master, minions } = await fleet.running(['web1'], {}, { 'rawfile_json.filename': file });
  const begin = async (fun: string, arg: string) => {
    const { stdout } = await master.run('salt', '--async', '--return=rawfile_json', 'web1', fun, arg);
    const [jid = ''] = /\d{20}/.exec(stdout) ?? [];
    const pid = await until(async () => {
      const found = (await master.json('salt', 'web1', 'saltutil.find_job', jid)).web1.pid;
      return found !== minions[0].process?.pid && found;
    });
    return { jid, pid };
  };
  const slow = ['cmd.script', 'salt://slow.sh'] as const;
  writeTree(fleet.states, { 'slow.sh': `#!/bin/sh\nwhile [ -d ${fleet.dir} ]; do sleep 0.2; done\n` });
  const killed = await begin(...slow);
  await master.run('salt', 'web1', 'saltutil.kill_job', killed.jid);
  const lost = await begin(...slow);
  await minions[0].kill();
  process.kill(lost.pid, 'SIGKILL');
  await minions[0].start();
  await expect
    .poll(() => linesOf(file))
    .toMatchObject([
      { jid: killed.jid, success: false, return: 'The job was ended by signal 9.' },
      { jid: lost.jid, success: false, return: expect.stringContaining('interrupted'), fun_args: [slow[1]] },
    ]);
});

test('a returner that hangs delays neither the master, nor the next job, nor another returner', async () => {
  const fleet = Fleet.forTest({ states: STATES });
  const [pipe, report] = [join(fleet.dir, 'pipe'), join(fleet.dir, 'web1.rpt')];
  execFileSync('mkfifo', [pipe]);
  const config = { 'rawfile_json.filename': pipe, 'highstate.file_output': join(fleet.dir, '{id}.rpt') };
  const { master, minions } = await fleet.running(['web1'], {}, config);
  for (const _ of [1, 2]) {
    const { web1 } = await master.json('salt', 'web1', '--return=rawfile_json,highstate', 'state.apply', 'site');
    expect(Object.keys(web1)).toHaveLength(2);
  }
  await until(() => existsSync(report));
  expect(minions[0].logs()).not.toContain('rawfile_json');
});

test('a master does not start with a returner that does not exist, or takes no events', async () => {
  const fleet = Fleet.forTest();
  const master = await fleet.master({ event_return: ['syslog'] });
  expect((await master.run('salt-master')).stderr).toContain(
    "'event_return': The returner 'syslog' does not take events.",
  );
  master.configure({ event_return: 'nonesuch' });
  expect((await master.run('salt-master')).stderr).toContain("'event_return': There is no returner 'nonesuch'.");
});

test('salt-call and module.run feed a returner, and a failure to do so is not exit status 0', async () => {
  const fleet = Fleet.forTest({ states: STATES });
  const file = join(fleet.dir, 'results');
  const minion = fleet.masterless('web1', { 'rawfile_json.filename': file });
  await minion.run('salt-call', '--return', 'rawfile_json', 'test.echo', 'called');
  await minion.run('salt-call', 'state.apply', 'calls');
  expect(linesOf(file)).toMatchObject([
    { id: 'web1', fun: 'test.echo', fun_args: ['called'], return: 'called', success: true },
    { id: 'web1', fun: 'test.echo', ret: 'hi' },
  ]);
  minion.configure({ 'rawfile_json.filename': join(file, 'below') });
  expect(await minion.run('salt-call', '--return', 'rawfile_json', 'test.echo', 'shown')).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('shown'),
    stderr: expect.stringContaining("The returner 'rawfile_json' failed: ENOTDIR"),
  });
  const refused = await minion.run('salt-call', '--return', 'nonesuch', 'file.touch', join(fleet.dir, 'ran'));
  expect([refused.stderr, existsSync(join(fleet.dir, 'ran'))]).toEqual([
    expect.stringContaining("no returner 'nonesuch'"),
    false,
  ]);
});

test('the highstate returner reports changes and failures only, escapes HTML, and follows no link', async () => {
  const fleet = Fleet.forTest({ states: STATES });
  const [report, victim] = [join(fleet.dir, 'report'), join(fleet.dir, 'victim')];
  symlinkSync(victim, report);
  const minion = fleet.masterless('web1', {
    return: 'highstate',
    highstate: { file_output: report, report_format: 'html' },
  });
  await minion.run('salt-call', 'state.single', 'test.nop', 'x');
  expect(readlinkSync(report)).toBe(victim);
  await minion.run('salt-call', 'state.apply', 'site');
  expect(readFileSync(report, 'utf8')).toMatch(/color:green.*&lt;b&gt;/);
  expect(existsSync(victim)).toBe(false);
  await minion.run('salt-call', 'state.apply', 'bad');
  expect(readFileSync(report, 'utf8')).toMatch(/errors.*Rendering SLS/s);
});

/** Takes mail on loopback, and offers no TLS. */
async function mailServer(port: number) {
  const lines: string[] = [];
  const server = createServer((socket) => {
    let inData = false;
    socket.on('error', () => {}).write('220 ready\r\n');
    createInterface({ input: socket }).on('line', (line) => {
      lines.push(line);
      if (inData && line !== '.') return;
      inData = line === 'DATA';
      socket.write(inData ? '354 go on\r\n' : line === 'STARTTLS' ? '502 no\r\n' : '250 ok\r\n');
    });
  });
  onTestFinished(() => void server.close());
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return lines;
}

test('a report is mailed once its server is back, and never in clear text if TLS is asked for', async () => {
  const [fleet, smtp_port] = [Fleet.forTest({ states: STATES }), await freePort()];
  const highstate = {
    report_delivery: 'smtp',
    smtp_server: '127.0.0.1',
    smtp_port,
    smtp_sender: 'salt@example.org',
    smtp_recipients: 'a@example.org, b@example.org',
    smtp_success_subject: 'Done on {id}{odd}',
    success_function: 'test.true',
  };
  const { master, minions } = await fleet.running(
    ['web1'],
    {},
    { highstate, grains: { odd: '\r\nBcc: c@example.org' } },
  );
  await master.run('salt', 'web1', '--return=highstate', 'state.apply', 'site');
  await until(() => minions[0].logs().includes("The returner 'highstate' is not reached"));
  const lines = await mailServer(smtp_port);
  await until(() => lines.includes('.'));
  expect(lines.filter((line) => /^(RCPT|Subject|Bcc)/.test(line))).toEqual([
    'RCPT TO:<a@example.org>',
    'RCPT TO:<b@example.org>',
    expect.stringMatching(/^Subject: Done on web1/),
  ]);
  expect(lines).toContain('  - test.true: true');
  await master.run('salt', 'web1', '--return=highstate', '--return_kwargs={smtp_tls: True}', 'state.apply', 'site');
  await until(() => /STARTTLS/.test(minions[0].logs()));
  expect(lines.filter((line) => line === 'DATA')).toHaveLength(1);
});

test('a result that waits for its returner holds no memory that the queue does not count', async () => {
  const master = await Fleet.forTest().master({ 'returner.pgjsonb': { host: '127.0.0.1', port: await freePort() } });
  const { opts } = await loadConfig('master', master.configDir);
  const logged: string[] = [];
  const returners = new ResultReturners({ opts, log: { ...silentLogger, error: (text) => void logged.push(text) } });
  onTestFinished(() => returners.close());
  const held = [dict({ jid: '1', ret: 'pgjsonb' }), dict({ return: 'text' })].map((value) => new WeakRef(value));
  returners.add(held[0].deref(), held[1].deref(), (signal) => masterHost(opts, signal));
  await expect.poll(() => logged.join()).toContain('is not reached');
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  expect(held.map((value) => value.deref())).toEqual([undefined, undefined]);
});
