import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Fleet, type Node, until } from '../support/fleet.js';
import { tempFolder } from '../support/folders.js';

let fleet: Fleet;
let master: Node;

beforeAll(async () => {
  fleet = new Fleet();
  ({ master } = await fleet.running(['web1', 'web2']));
});
afterAll(() => fleet.close());

/** A command that prints, then waits until the test lets it end. */
function gated(name: string) {
  const gate = join(fleet.dir, name);
  return { command: `echo early; touch ${gate}.began; until [ -e ${gate} ]; do sleep 0.05; done; echo late`, gate };
}

test('--summary and -v count and name the minions, and -p shows progress', async () => {
  const { status, stdout, stderr } = await master.run(
    'salt',
    '-v',
    '-p',
    '--summary',
    '*',
    'cmd.run',
    'template=jinja',
    '[ {{ grains.id }} = web1 ]',
  );
  expect(stdout).toMatch(/^Executing job with jid \d{20}\n-{43}\n/);
  expect(stdout).toContain(
    '# of minions targeted: 2\n# of minions returned: 2\n# of minions that did not return: 0\n# of minions with errors: 1\nMinions with failures: web2',
  );
  expect(stderr).toContain('2 of 2 minions');
  expect(status).toBe(1);
});

test('--static prints one document, and --preview-target runs nothing', async () => {
  expect(JSON.parse((await master.run('salt', '--static', '--out=json', '*', 'test.ping')).stdout)).toEqual({
    web1: true,
    web2: true,
  });
  expect(await master.json('salt', '--preview-target', '-E', '.*2')).toEqual(['web2']);
});

test('--out-file holds the result of every minion, and a bad one stops the job from starting', async () => {
  const file = join(fleet.dir, 'results');
  await master.run('salt', '--out=txt', `--out-file=${file}`, '*', 'test.ping');
  expect(readFileSync(file, 'utf8').split('\n').sort()).toEqual(['', 'web1: True', 'web2: True']);
  const refused = await master.run('salt', `--out-file=${file}/x`, 'web1', 'cmd.run', `touch ${file}.ran`);
  expect([refused.status, existsSync(`${file}.ran`)]).toEqual([1, false]);
  expect(refused.stderr).toContain(`${file}/x`);
});

test('--live shows output and finished states before the job ends', async () => {
  const { command, gate } = gated('live');
  writeFileSync(
    join(fleet.states, 'slow.sls'),
    `first: test.nop\nsecond: {cmd.run: [name: ${JSON.stringify(command)}]}`,
  );
  const salt = master.launch('salt', ['--live', 'web1', 'state.apply', 'slow']);
  await expect
    .poll(() => salt.seen.stderr)
    .toMatch(/\[web1\] {2}Name: first - Function: test.nop - Result: Clean.*\n\[web1\] {2}early\n/);
  expect(salt.seen.stdout).toBe('');
  writeFileSync(gate, '');
  expect((await salt.done).stdout).toContain('Succeeded: 2');
});

test('Ctrl-C prints the job ID, under which the result is found later', async () => {
  const { command, gate } = gated('interrupted');
  const salt = master.launch('salt', ['--show-jid', 'web1', 'cmd.run', command]);
  await until(() => existsSync(`${gate}.began`) && salt.seen.stdout.includes('jid:'));
  salt.child.kill('SIGINT');
  const { status, stderr } = await salt.done;
  expect(status).toBe(130);
  writeFileSync(gate, '');
  const jid = /salt-run jobs\.lookup_jid (\d{20})/.exec(stderr)?.[1] ?? '';
  await expect.poll(() => master.json('salt-run', 'jobs.lookup_jid', jid)).toEqual({ web1: 'early\nlate' });
});

test('documentation comes from the declarations', async () => {
  expect((await master.run('salt', '-d', 'web1', 'test.echo')).stdout).toMatch(/^test\.echo:\n.*\btext\b/s);
  expect((await master.run('salt-run', '-d', 'jobs')).stdout).toContain('jobs.lookup_jid:');
  expect((await master.run('salt', '--help')).stdout).toContain('--deliver-within');
  expect((await master.run('salt', '--versions-report')).stdout).toContain(`Node.js: ${process.versions.node}`);
});

test("a flag of Salt's that we lack is named", async () => {
  const { status, stderr } = await master.run('salt', '--module-executors=sudo', '*', 'test.ping');
  expect([status, stderr]).toEqual([2, expect.stringContaining('--module-executors is not supported')]);
});

test('--async --deliver-within fails unless the job is kept for every minion named', async () => {
  const keep = (ids: string) => master.run('salt', '--async', '--deliver-within=1m', '-L', ids, 'test.ping');
  expect(await keep('web1')).toMatchObject({ status: 0, stderr: '' });
  expect(await keep('web1,web9')).toMatchObject({ status: 1, stderr: expect.stringContaining('salt-key -f web9') });
});

test('a Saltfile and ~/.saltrc give defaults that the command line overrides', async () => {
  const cwd = tempFolder({
    Saltfile: 'salt: {output: pprint, cli_summary: False, colour: 1}',
    '.saltrc': 'show_jid: True',
  });
  const env = { PATH: process.env.PATH, HOME: cwd };
  const ping = (...flags: string[]) => master.launch('salt', ['web1', 'test.ping', ...flags], { cwd, env }).done;
  expect(await ping()).toEqual({
    status: 0,
    stdout: expect.stringMatching(/^jid: \d+\n\{'web1': True\}\n$/),
    stderr: expect.stringContaining("'colour' has no effect"),
  });
  expect((await ping('--out=txt')).stdout).toMatch(/\nweb1: True\n$/);
  chmodSync(join(cwd, 'Saltfile'), 0o666);
  expect(await ping()).toMatchObject({
    stdout: expect.stringMatching(/\nweb1:\n {4}True\n$/),
    stderr: expect.stringContaining('another user can write it'),
  });
});
