import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { installPackagedSalt, removePackagedSalt, SALT_HOME } from '../support/packaged-salt.js';
import { testDeb } from '../support/packages.js';
import { sh } from '../support/throwaway-host.js';

// The tests are the steps of one move, and each starts where the last ended.
const SERIES = '3008';
const PATIENCE = 300;
/** The host has one processor, which a quick poll would take. */
const SLOWLY = { timeout: PATIENCE * 1000, interval: 2000 };
/** The minion's unit names this folder with -c. */
const CONF = '/etc/salt-web1';
/** This is cron's `PATH`, but for the folders that dpkg needs. */
const ENV = { PATH: '/usr/bin:/bin:/usr/sbin:/sbin', LC_ALL: 'C.UTF-8', HOME: '/root' };
const UNITS = '/etc/systemd/system';

const FILES = {
  'etc/salt/master': `
interface: 127.0.0.1
auto_accept: True
gather_job_timeout: 30
worker_pools: {all: {worker_count: 1, commands: ['*']}}
enable_fqdns_grains: False
netapi_enable_clients: [local]
rest_cherrypy: {host: 127.0.0.1, port: 8000, disable_ssl: True}
`,
  [`.${CONF}/minion`]:
    'id: web1\nmaster: 127.0.0.1\nauth_timeout: 60\nrandom_reauth_delay: 1\nenable_fqdns_grains: False\n',
  [`.${UNITS}/salt-minion.service.d/override.conf`]: `[Service]
Environment="FLAGS=-c ${CONF}"
ExecStart=
ExecStart=/usr/bin/salt-minion $FLAGS
`,
  'srv/salt/motd.sls': `
/tmp/motd:
  file.managed:
    - contents: "{{ salt['xml.get_value']('/srv/motd.xml', './text') }}"
`,
  'srv/motd.xml': '<motd><text>Filled in by Salt</text></motd>',
};

function run(script: string) {
  return new Promise<{ status: number; said: string }>((resolve) => {
    execFile('/bin/sh', ['-c', script], { env: ENV, cwd: '/' }, (error, stdout, stderr) => {
      resolve({ status: Number(error?.code ?? 0), said: stdout + stderr });
    });
  });
}

async function salt(words: string) {
  const { said } = await run(`salt -t ${PATIENCE} --out=json ${words}`);
  return JSON.parse(/^\{.*^\}/ms.exec(said)?.[0] ?? said).web1;
}

const pidOf = (daemon: string) => Number(sh(`systemctl show --property=MainPID --value salt-${daemon}`));
const programOf = (daemon: string) => readlinkSync(`/proc/${pidOf(daemon)}/exe`);
const productOf = (daemon: string) => (programOf(daemon).startsWith('/opt/saltpan/') ? 'Saltpan' : 'Salt');
const isSaltsLink = (name: string) => readlinkSync(`/usr/bin/${name}`) === `${SALT_HOME}/${name}`;

/** Lists whatever a switch may leave behind. */
function traces() {
  const names = ['/usr/bin', UNITS, '/var/lib/saltpan'].flatMap((folder) =>
    existsSync(folder) ? readdirSync(folder, { recursive: folder === UNITS, encoding: 'utf8' }) : [],
  );
  return names.filter((name) => /saltpan[-.]|\.salt$|\.json$/.test(name));
}

beforeEach(({ onTestFailed }) => {
  onTestFailed(() => console.error(sh('journalctl --lines=150 --output=short-monotonic')));
});

beforeAll(async () => {
  // This machine's own Node, if it has one in the usual folders, goes out of sight.
  sh('for node in /usr/local/bin/node /usr/bin/node; do [ ! -e $node ] || mount --bind /dev/null $node; done');
  writeTree('/', FILES);
  installPackagedSalt(SERIES, 1);
  sh('systemctl start salt-master salt-minion salt-api');
  expect(await run(`dpkg --install ${testDeb('saltpan', 1)}`)).toMatchObject({ status: 0 });
  await until(() => existsSync('/var/cache/salt/master/grains/web1.p'), PATIENCE * 1000);
}, 600_000);

afterAll(() => {
  sh(`systemctl stop salt-api salt-minion salt-master
    rm -rf ${UNITS}/salt* /etc/salt ${CONF} /srv/salt /var/{cache,log}/salt /run/salt /var/lib/saltpan
    dpkg --purge saltpan
    for node in /usr/local/bin/node /usr/bin/node; do [ ! -e $node ] || umount $node; done`);
  removePackagedSalt();
});

test('a config that the check refuses changes nothing, and nor does a dry run', async () => {
  expect(await run('command -v node')).toMatchObject({ said: '' });
  const before = pidOf('minion');
  writeTree(CONF, { 'minion.d/broken.conf': 'master_port: many\n' });
  const refused = await run('saltpan switch minion');
  expect(refused.said).toMatch(/Nothing was changed.*broken\.conf, line 1: .*master_port/s);
  expect(refused.status).toBe(1);
  rmSync(`${CONF}/minion.d/broken.conf`);

  const dry = await run('saltpan switch minion --dry-run');
  expect(dry.said).toContain('Would run salt-minion as: /opt/saltpan/bin/salt-minion $FLAGS');
  expect([dry.status, pidOf('minion'), traces()]).toEqual([0, before, []]);
});

test("a minion that never signs in goes back by itself, and Salt's job returns the reason", async () => {
  writeTree(CONF, { 'minion.d/broken.conf': `master_finger: '${'ab:'.repeat(31)}ab'\n` });
  const job = salt("web1 cmd.run_all 'saltpan switch minion --timeout 15'");
  // The file goes once Saltpan has read it, or it would lock Salt's minion out too.
  await until(() => readFileSync('/var/log/salt/minion').includes('Cannot join the master'), PATIENCE * 1000);
  rmSync(`${CONF}/minion.d/broken.conf`);
  const result = await job;
  expect(result.stdout).toMatch(/has not signed in.*Cannot join the master.*now runs Salt, and has signed in/s);
  expect(result).toMatchObject({ retcode: 1, stderr: 'saltpan: The switch failed, and was undone.' });
  expect([productOf('minion'), isSaltsLink('salt-call'), traces()]).toEqual(['Salt', true, []]);
});

test('the master and salt-api switch, and the minion comes back', async () => {
  expect(await run(`saltpan switch master --timeout ${PATIENCE}`)).toEqual({
    status: 0,
    said: 'Minions that answer now: 1.\nsalt-master now runs Saltpan, and serves its minions.\n',
  });
  expect(['master', 'api', 'minion'].map(productOf)).toEqual(['Saltpan', 'Saltpan', 'Salt']);
  expect(isSaltsLink('salt-call')).toBe(true);
});

test("the minion switches through Salt's own minion, in a batch, and a second time is harmless", async () => {
  const batch = await run(`salt -t ${PATIENCE} -b 10% '*' cmd.run 'saltpan switch minion'`);
  expect(batch.said).toContain('salt-minion now runs Saltpan, and has signed in.');
  expect([batch.status, productOf('minion')]).toEqual([0, 'Saltpan']);
  const pid = pidOf('minion');
  expect(await run('saltpan switch minion')).toEqual({ status: 0, said: 'salt-minion already runs Saltpan.\n' });
  expect(pidOf('minion')).toBe(pid);
});

test("a state applies, with a function that Salt's Python fills in", async () => {
  expect(Object.values(await salt('web1 state.apply motd'))).toMatchObject([{ result: true }]);
  expect(readFileSync('/tmp/motd', 'utf8')).toBe('Filled in by Salt\n');
});

test("an upgrade of Salt's package leaves the commands Saltpan's", async () => {
  installPackagedSalt(SERIES, 2);
  expect(['salt', 'salt-call'].map(isSaltsLink)).toEqual([true, true]);
  // Salt's packages end an upgrade so. The path unit would act sooner, but this host's file system has no inotify.
  sh('systemctl try-restart salt-master salt-minion');
  const isOurs = (name: string) => readFileSync(`/usr/bin/${name}`).includes('/opt/saltpan/bin');
  await expect.poll(() => ['salt', 'salt-call'].map(isOurs), SLOWLY).toEqual([true, true]);
  expect(['master', 'minion'].map(productOf)).toEqual(['Saltpan', 'Saltpan']);
  await expect.poll(() => salt('web1 test.ping'), SLOWLY).toBe(true);
});

test('a state upgrades Saltpan to a second build, and its result comes back', async () => {
  const sls = `saltpan:\n  pkg.installed:\n    - refresh: False\n    - sources:\n      - saltpan: ${testDeb('saltpan', 2)}\n`;
  writeTree('/srv/salt', { 'upgrade.sls': sls });
  // The host forbids packages to restart services. The master's restart cuts off a command that waits.
  sh('mv /usr/sbin/policy-rc.d{,.off}');
  try {
    const { said } = await run('salt --async web1 state.apply upgrade');
    const jid = /\d{20}/.exec(said)?.[0];
    for (const daemon of ['master', 'minion'])
      await expect.poll(() => programOf(daemon), SLOWLY).toMatch(/-2\.\w+\/node$/);
    const lookUp = async () => JSON.parse((await run(`salt-run --out=json jobs.lookup_jid ${jid} 2>/dev/null`)).said);
    await expect
      .poll(async () => JSON.stringify(await lookUp()), SLOWLY)
      .toMatch(/^(?=.*"new":"[\d.]+-2").*"result":true/);
  } finally {
    sh('mv /usr/sbin/policy-rc.d{.off,}');
  }
});

test("the minion goes back through Saltpan's own minion, and the job returns", async () => {
  expect(await salt(`web1 cmd.run_all 'saltpan switch minion --back --timeout ${PATIENCE}'`)).toMatchObject({
    retcode: 0,
    stdout: 'salt-minion now runs Salt, and has signed in.',
  });
  expect([productOf('minion'), isSaltsLink('salt-call')]).toEqual(['Salt', true]);
});

test('the master goes back, though the command is killed half way', async () => {
  const command = spawn('saltpan', ['switch', 'master', '--back', `--timeout=${PATIENCE}`], {
    env: ENV,
    stdio: 'ignore',
  });
  const before = pidOf('master');
  await until(() => !existsSync(`/proc/${before}`), PATIENCE * 1000);
  command.kill('SIGKILL');
  await once(command, 'exit');
  await expect.poll(traces, SLOWLY).toEqual([]);
  expect(sh('journalctl --output=cat --unit=saltpan-switch-master')).toContain('Finishing a switch');
  expect(['master', 'api', 'minion'].map(productOf)).toEqual(['Salt', 'Salt', 'Salt']);
  expect([isSaltsLink('salt'), await salt('web1 test.ping')]).toEqual([true, true]);
});
