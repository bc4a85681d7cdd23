// Starts a master and three minions on loopback, shows the main commands, and cleans up. `--stay` leaves them running.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const ROLES = { web1: 'web', web2: 'web', db1: 'db' };
const START_UP_MS = 90_000;

const flags = process.argv.slice(2);
if (flags.some((flag) => flag !== '--stay')) {
  console.error('Usage: npm run demo [-- --stay]');
  process.exit(2);
}
const project = fileURLToPath(new URL('..', import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), 'saltpan-demo-'));
const configOf = (name) => join(scratch, name, 'etc/salt');
const daemons = [];
const stop = new AbortController();

async function freePorts() {
  const servers = [createServer().listen(0, '127.0.0.1'), createServer().listen(0, '127.0.0.1')];
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

function startDaemon(role, name, config) {
  mkdirSync(configOf(name), { recursive: true });
  writeFileSync(join(configOf(name), role), JSON.stringify({ root_dir: join(scratch, name), ...config }, null, 2));
  const daemon = spawn(process.execPath, [join(project, `bin/salt-${role}`), '-c', configOf(name), '-l', 'error'], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  daemons.push({ daemon, ended: once(daemon, 'exit').then(() => stop.abort(new Error(`${name} stopped`))) });
}

async function run(stdio, tool, ...args) {
  const command = spawn(process.execPath, [join(project, 'bin', tool), '-c', configOf('master'), ...args], { stdio });
  const [status] = await once(command, 'exit');
  stop.signal.throwIfAborted();
  return status === 0;
}

async function show(...words) {
  console.log(`\n$ ${words.map((word) => (word.includes('*') ? `'${word}'` : word)).join(' ')}`);
  if (!(await run('inherit', ...words))) throw new Error(`${words[0]} failed`);
}

async function waitUntil(...words) {
  const deadline = Date.now() + START_UP_MS;
  while (!(await run('ignore', ...words))) {
    if (Date.now() > deadline) throw new Error('the fleet did not start');
    await pause(200);
  }
}

async function startFleet() {
  const [publishPort, retPort] = await freePorts();
  startDaemon('master', 'master', {
    interface: '127.0.0.1',
    publish_port: publishPort,
    ret_port: retPort,
    auto_accept: true,
    file_recv: true,
    file_roots: { base: [join(project, 'examples/demo/states')] },
    pillar_roots: { base: [join(project, 'examples/demo/pillar')] },
  });
  await waitUntil('salt-run', 'jobs.list_jobs');
  for (const [id, role] of Object.entries(ROLES)) {
    const grains = { role, demo_disk: join(scratch, id, 'disk') };
    startDaemon('minion', id, { id, master: '127.0.0.1', master_port: retPort, grains });
  }
  for (const id of Object.keys(ROLES)) await waitUntil('salt', '-t', '1', id, 'test.ping');
}

async function tour() {
  await show('salt-key', '-L');
  await show('salt', '*', 'test.ping');
  await show('salt', '*', 'state.apply', '--state-output=terse');
  await show('salt', 'web1', 'cp.push', join(scratch, 'web1/disk/etc/site.conf'), 'upload_path=/site.conf');
  const pushed = join(scratch, 'master/var/cache/salt/master/minions/web1/files/site.conf');
  console.log(`\nThe master now has ${pushed}:\n${readFileSync(pushed, 'utf8')}`);
}

async function stay() {
  console.log(`The fleet is up until you press Ctrl-C. In another terminal:

  export PATH="${join(project, 'bin')}:$PATH" SALT_CONFIG_DIR="${configOf('master')}"
  salt -G role:web cmd.run uptime
`);
  await once(stop.signal, 'abort');
  stop.signal.throwIfAborted();
}

for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => stop.abort(name));
try {
  console.log('Starting a master and three minions on 127.0.0.1 ...');
  await startFleet();
  await tour();
  if (flags.includes('--stay')) await stay();
  console.log('To try commands of your own: npm run demo -- --stay');
} catch (error) {
  if (error instanceof Error) {
    console.error(`The demo stopped: ${error.message}`);
    process.exitCode = 1;
  }
} finally {
  for (const { daemon } of daemons) daemon.kill();
  await Promise.all(daemons.map(({ ended }) => ended));
  rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
}
