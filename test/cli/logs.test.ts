import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connectToMaster } from '../../src/client/connect.js';
import { loadConfig } from '../../src/config/load.js';
import { Fleet, type Node, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { toPlain } from '../support/values.js';

// Every planted secret holds the word HUSH.
const fleet = new Fleet();
const web = createServer((_, response) => response.end('HUSH-download'));
let master: Node;
let minion: Node;

beforeAll(async () => {
  await once(web.listen(0, '127.0.0.1'), 'listening');
  const url = `http://user:HUSH-url@127.0.0.1:${web.address().port}/HUSH-path?token=HUSH-query`;
  writeTree(join(fleet.dir, 'HUSH-pillar.d'), {});
  writeTree(fleet.pillar, {
    'top.sls': "base:\n  '*': [secrets]\n  'I@password:HUSH-target': [secrets]\n",
    'secrets.sls':
      "password: HUSH-pillar\n{% if grains.get('broken') %}\nkey: {{ 'HUSH-' ~ 'broken' }}: x\n{% endif %}",
  });
  writeTree(fleet.states, {
    'map.jinja': "{% do salt['test.sleep'](0.15) %}{% set word = 'HUSH-import' %}",
    'conf.j2': 'HUSH-template {{ pillar.password }}',
    'small.sls': '{% import \'map.jinja\' as map %}\nquick: test.nop\n"a\\e[2J\\nb": test.fail_without_changes\n',
    'orch.sls': 'step: {salt.state: [tgt: web1, sls: quiet]}',
    'quiet.sls': 'calm: test.nop',
    'react.sls': "{{ data.data.word }}: {runner.test.arg: [args: [word: '{{ data.data.word }}']]}",
    'site.sls': `{% from 'map.jinja' import word %}{% set secret = pillar.password %}
config:
  file.managed: [name: '${fleet.dir}/{{ secret }}', source: 'salt://conf.j2', template: jinja]
inline:
  file.managed: [name: '${fleet.dir}/{{ secret }}2', contents: '{{ word }}', template: jinja]
download:
  file.managed: [name: ${fleet.dir}/download, source: '${url}', skip_verify: True, template: jinja]
user-{{ secret }}:
  cmd.run: [name: 'cat; echo {{ secret }} $A; exit 3', stdin: HUSH-stdin, env: {A: HUSH-env}, cwd: '${fleet.dir}/{{ secret }}.d']
needs:
  test.nop: [require: ['user-{{ secret }}']]
echo HUSH-id: cmd.run
assigned:
  cmd.run: [name: 'A={{ secret }} true', creates: '${fleet.dir}/{{ secret }}']
guarded:
  test.nop: [unless: 'test {{ secret }}']
unchanged:
  test.nop: [onchanges: [guarded]]
HUSH-hidden:
  cmd.run: [name: 'uname --wrong', no_log: True]
silent:
  cmd.run: [name: 'whoami', output_loglevel: quiet]
{% profile as secret %}
listed:
  test.succeed_with_changes: [names: ['{{ secret }}'], comment: '{{ word }}']
{% endprofile %}
`,
  });
  const traced = { log_level: 'quiet', log_level_logfile: 'all' };
  const config = {
    ext_pillar: [{ cmd_yaml: "echo 'token: HUSH-external'" }],
    reactor: [{ 'app/*': ['salt://react.sls'] }],
    external_auth: { sharedsecret: { ann: ['.*'] } },
    sharedsecret: 'HUSH-login',
  };
  const running = await fleet.running(['web1'], { ...traced, ...config }, { ...traced, 'db.pass': 'HUSH-config' });
  [master, [minion]] = [running.master, running.minions];
});

afterAll(() => Promise.all([fleet.close(), web.close()]));

/** Runs a runner without the cost of starting a command. */
async function runner(fun: string, ...arg: string[]) {
  const client = await connectToMaster((await loadConfig('master', master.configDir)).opts);
  return toPlain((await client.call({ client: 'runner', fun, arg }, new AbortController().signal)).value);
}

test('the lowest level tells what was done and how long it took, and holds no secret', async () => {
  const login = ['-a', 'sharedsecret', '--username=ann', '--password=HUSH-login'];
  const salt = await master.run(
    'salt',
    '-l',
    'all',
    ...login,
    'web1',
    'state.apply',
    'site',
    'pillar={a: HUSH-argument}',
  );
  const [call, run] = await Promise.all([
    minion.run('salt-call', '-l', 'all', 'event.send', 'app/HUSH-tag', 'word=HUSH-event'),
    master.run('salt-run', '-l', 'all', 'pillar.show_pillar', 'web1', 'broken=True'),
  ]);
  await until(() => master.logs().includes('Ran test.arg in'));
  expect(salt.stdout).toContain('HUSH-stdin');
  expect(readFileSync(join(fleet.dir, 'download'), 'utf8')).toBe('HUSH-download');

  const everything = [salt.stderr, call.stderr, run.stderr, master.logs(), minion.logs()].join('');
  expect(everything.split('\n').filter((line) => /HUSH|-----BEGIN|uname|whoami/.test(line))).toEqual([]);

  const expectLines = (log: string, lines: string[]) => {
    const plain = log.replace(/[\d.]+ ms/g, 'T').replace(/\d{20}/g, 'JID');
    for (const line of lines) expect(plain).toContain(line);
  };
  expectLines(minion.logs(), [
    `[DEBUG   ] Read the config file ${minion.configDir}/minion`,
    'answered the sign-in in T',
    'Received job JID',
    'answered _pillar in T',
    "Fetched salt://map.jinja in 'base', 63 bytes, in T",
    '[PROFILE ] Called test.sleep in T',
    '[PROFILE ] Rendered salt://map.jinja (import) in T',
    'Rendered salt://site.sls (block at line 23) in T',
    'Rendered salt://site.sls (jinja|yaml) in T: jinja T, yaml T',
    'Rendered salt://conf.j2 (jinja) in T',
    `An HTTP request to http://127.0.0.1:${web.address().port} got 200 in T`,
    'Running state file.managed [config] at salt://site.sls:2',
    `' in directory '${fleet.dir}/<pillar password>.d'`,
    "' ended with status 3 in T",
    'Completed state cmd.run [user-{{...}}] at salt://site.sls:8 in T: failed with changes',
    'Skipped state test.nop [needs] at salt://site.sls:10: One or more requisite failed\n',
    'Running state cmd.run at salt://site.sls:12\n',
    '[assigned] at salt://site.sls:13: what it creates exists',
    '[guarded] at salt://site.sls:15: unless condition is true',
    '[unchanged] at salt://site.sls:17: State was not run because none of the onchanges reqs changed',
    '[TRACE   ] Called cmd.retcode in T',
    'Returned the result of job JID',
  ]);
  expectLines(master.logs(), [
    `[DEBUG   ] Read the config file ${master.configDir}/master`,
    'web1 signed in',
    'Handled _saltpan_file_stats from web1 in T',
    'The target at pillar://top.sls:2 matches web1',
    'Rendered pillar://secrets.sls (jinja|yaml) for web1 in T',
    'Read ext_pillar 1 (cmd_yaml) for web1 in T',
    'Got the result of job JID from web1, with status 2',
    'Rendered salt://react.sls (jinja|yaml) in T',
    "salt://react.sls reacts with test.arg to an event that matches 'app/*'",
  ]);
  expectLines(salt.stderr, ['Job JID went to 1 minions after T', 'web1 returned with status 2 after T']);
  expectLines(call.stderr, ['Loaded the grains in T', 'Got the pillar from the master in T', 'Ran event.send in T']);
  expectLines(run.stderr, ['Failed to render pillar://secrets.sls', 'in pillar://secrets.sls, line 3']);
});

/** Each table's rows as name and function, after a check that they are ranked. */
function tablesIn(stdout: string) {
  const tables = stdout.trimEnd().split(/\n(?=\S)/);
  return Object.fromEntries(
    tables.map((table) => {
      const [title, header, , ...rows] = table.split('\n').map((line) => line.trim().split(/ {2,}/));
      expect(header).toEqual(['name', 'mod.fun', 'duration (ms)']);
      const times = rows.map((row) => Number(row[2]));
      expect(times).toEqual(times.toSorted((a, b) => b - a));
      return [title[0], rows.map(([name, fun, , verdict]) => [name, fun, verdict].join(' ').trim()).sort()];
    }),
  );
}

test('--out=profile ranks states and renders, and the stored result keeps its shape', async () => {
  const rows = [
    'a\\x1b[2J b test.fail_without_changes failed',
    'pillar render on the master',
    'quick test.nop',
    'salt://map.jinja render import',
    'salt://small.sls render jinja|yaml',
  ];
  const salt = await master.run('salt', '--out=profile', '--show-jid', 'web1', 'state.apply', 'small');
  const [, jid, table] = /^jid: (\d+)\n(.*)/s.exec(salt.stdout);
  expect(tablesIn(table)).toEqual({ 'web1:': rows });
  expect(salt.status).toBe(1);
  const [stored, call] = await Promise.all([
    runner('jobs.lookup_jid', jid),
    minion.run('salt-call', '--out=profile', 'state.apply', 'small'),
  ]);
  expect(Object.keys(stored.web1).map((key) => key.split('_|-')[0])).toEqual(['test', 'test']);
  expect(tablesIn(call.stdout)).toEqual({ 'local:': rows });
});

test("an orchestration's profile has its steps, and each minion's states even if they changed nothing", async () => {
  const [orch, ping] = await Promise.all([
    master.run('salt-run', '--out=profile', 'state.orch', 'orch'),
    master.run('salt', '--out=profile', 'web1', 'test.ping'),
  ]);
  const [own, directed] = Object.values(tablesIn(orch.stdout));
  expect(own).toEqual(expect.arrayContaining(['salt://orch.sls render jinja|yaml', 'step salt.state']));
  expect(directed).toEqual(['calm test.nop', 'pillar render on the master', 'salt://quiet.sls render jinja|yaml']);
  expect(ping.stdout).toBe('web1:\n    True\n');
});

test("pillar.explain agrees with the minion's pillar, and its answer is not kept", async () => {
  const [text, data, unknown] = await Promise.all([
    master.run('salt-run', 'pillar.explain', 'web1', 'password'),
    runner('pillar.explain', 'web1', 'token'),
    master.run('salt-run', 'pillar.explain', 'wbe1', 'token'),
  ]);
  expect(text.stdout).toBe(`password on web1 = 'HUSH-pillar'

won         ${fleet.pillar}/secrets.sls:1
              password = 'HUSH-pillar'
              reached from ${fleet.pillar}/top.sls:2
`);
  expect(data).toMatchObject({ value: 'HUSH-external', sources: [{ source: 'ext_pillar 1 (cmd_yaml)' }] });
  expect(unknown).toMatchObject({ status: 1, stderr: "ERROR: No minion 'wbe1' is accepted. Did you mean 'web1'?\n" });
  const jobs = await runner('jobs.list_jobs', 'search_function=*explain');
  const [first] = Object.keys(jobs).filter((jid) => jobs[jid].Arguments.includes('password'));
  expect(JSON.stringify(await runner('jobs.lookup_jid', first))).toContain('is not kept');
});
