import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startMaster } from '../master/wire.js';
import { Fleet, type Node, OUR_TOOLS, SALT_SERIES, saltTools, TRANSPORTS, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const SLOW = 300_000;

function fleetWithTrees() {
  const fleet = Fleet.forTest({
    pillar: {
      'top.sls': "base: {'*': [app]}",
      'app.sls': 'app: {owner: {{ grains.id }}, ratio: 1.0, ports: {80: http, 443: https}}',
    },
  });
  writeTree(fleet.states, {
    'app.sls': [
      `${fleet.dir}/app.conf: {file.managed: [source: 'salt://app.j2', template: jinja]}`,
      `${fleet.dir}/site: {file.recurse: [source: 'salt://site']}`,
    ].join('\n'),
    'app.j2': '{{ pillar.app.owner }} ratio={{ pillar.app.ratio }} ports={{ pillar.app.ports | list | sort }}\n',
    'site/img/logo.bin': randomBytes(1_500_000),
  });
  return fleet;
}

/** What an operator does with a minion named web1. */
async function dayToDay(fleet: Fleet, master: Node) {
  await master.untilAnswering('web1');
  const salt = async (...args: string[]) => (await master.json('salt', '-t60', ...args)).web1;
  expect(await salt('-G', 'role:web', 'cmd.run', 'echo héllo')).toBe('héllo');
  expect(Object.values(await salt('web1', 'state.apply', 'app')).map((state) => state.result)).toEqual([true, true]);
  expect(readFileSync(join(fleet.dir, 'app.conf'), 'utf8')).toBe('web1 ratio=1.0 ports=[80, 443]\n');
  const logo = readFileSync(join(fleet.states, 'site/img/logo.bin'));
  expect(await salt('web*', 'cp.push', join(fleet.dir, 'site/img/logo.bin'), 'upload_path=/logo')).toBe(true);
  expect(readFileSync(join(master.root, 'cache/minions/web1/files/logo')).equals(logo)).toBe(true);
  return salt;
}

function saltMinion(fleet: Fleet, master: Node, series?: string, config = {}) {
  const settings = { grains: { role: 'web' }, recon_default: 200, recon_max: 1000, ...config };
  return fleet.minion(master, 'web1', settings, { tools: saltTools(series) });
}

const PAIRS = SALT_SERIES.flatMap((series) => TRANSPORTS.map((transport) => [series, transport]));

test.each(PAIRS)(
  'a Salt %s minion works with our master over %s',
  async (series, transport) => {
    const fleet = fleetWithTrees();
    const master = await (await fleet.master({ transport, file_recv: true, file_recv_max_size: 2 })).start();
    await saltMinion(fleet, master, series).start();
    const salt = await dayToDay(fleet, master);
    const profile = await master.run('salt', '-t60', '--out=profile', 'web1', 'state.single', 'test.nop', 'name=a');
    expect(profile.stdout).toMatch(/^web1:\n +name +mod.fun +duration \(ms\)\n +-+\n +a +test.nop +[\d.]+\n$/);
    await salt('web1', 'mine.send', 'said', 'mine_function=test.echo', 'text=hi', 'allow_tgt=web*');
    await expect.poll(() => salt('web1', 'mine.get', '*', 'said')).toEqual({ web1: 'hi' });
    writeTree(fleet.dir, { big: Buffer.alloc(3 << 20) });
    expect(await salt('web1', 'cp.push', join(fleet.dir, 'big'), 'upload_path=/big')).toBe(false);
    expect(readdirSync(join(master.root, 'cache/minions/web1/files'))).toEqual(['logo']);
  },
  SLOW,
);

test(
  "our master takes over from Salt's and hands back, on the same keys and under a running minion",
  async () => {
    const fleet = fleetWithTrees();
    const master = await (await fleet.master({ file_recv: true }, { tools: saltTools() })).start();
    await saltMinion(fleet, master).start();
    await master.untilAnswering('web1');
    master.configure({ auto_accept: false });
    for (const tools of [OUR_TOOLS, saltTools()]) {
      await master.kill();
      master.tools = tools;
      await dayToDay(fleet, await master.start());
    }
  },
  2 * SLOW,
);

test(
  "a Salt minion checks the signing key under SHA-224, and Salt's own salt-key accepts it and cuts it off",
  async () => {
    const fleet = fleetWithTrees();
    const algorithm = 'PKCS1v15-SHA224';
    const master = await fleet.master({
      auto_accept: false,
      master_sign_pubkey: true,
      publish_signing_algorithm: algorithm,
    });
    await master.start();
    const minion = saltMinion(fleet, master, undefined, {
      verify_master_pubkey_sign: true,
      sign_pub_messages: true,
      signing_algorithm: algorithm,
      encryption_algorithm: 'OAEP-SHA224',
    });
    writeTree(minion.root, { 'pki/master_sign.pub': readFileSync(join(master.root, 'pki/master_sign.pub')) });
    await minion.start();
    const saltKey = (...args: string[]) =>
      execFileSync(join(saltTools(), 'salt-key'), ['-c', master.configDir, '-y', ...args]);
    const pending = () => until(() => existsSync(join(master.root, 'pki/minions_pre/web1')));
    await pending();
    saltKey('-a', 'web1');
    await master.untilAnswering('web1');
    saltKey('-d', 'web1');
    expect((await minion.run('salt-call', 'pillar.items')).stdout).not.toContain('owner');
    await pending();
    expect((await master.run('salt', 'web1', 'test.ping')).status).not.toBe(0);
  },
  SLOW,
);

test(
  'a Salt minion that is told the master is full keeps trying',
  async () => {
    const fleet = fleetWithTrees();
    const master = await (await fleet.master({ transport: 'tcp', max_minions: 1 })).start();
    const first = await fleet.minion(master, 'first').start();
    await master.untilAnswering('first');
    await saltMinion(fleet, master).start();
    await until(() => master.logs().includes('max_minions'));
    await first.kill();
    await master.untilAnswering('web1');
  },
  SLOW,
);

test(
  'a Salt minion whose first pillar request meets a full pool keeps trying',
  async () => {
    const master = await startMaster(
      { worker_threads: 1, worker_queue_length: 0 },
      {
        'pillar/top.sls': "base: {'*': [wait]}",
        'pillar/wait.sls':
          "{% do salt['cmd.shell']('until test -e ' ~ opts.root_dir ~ '/go; do sleep 0.1; done') %}a: 1",
      },
    );
    onTestFinished(master.close);
    const crowd = await master.signedIn('crowd');
    const filling = Promise.all(Array.from({ length: 64 }, () => crowd.pillar()));
    const events = await master.events();
    const config = JSON.parse(readFileSync(master.path('conf/master'), 'utf8'));
    await saltMinion(Fleet.forTest(), { config } as Node).start();
    // It asks twice, with a sign-in between, before it gives up that attempt.
    await until(() => events.filter(({ tag }) => tag === 'salt/auth').length >= 3);
    expect(master.logged()).toContain("'pillar' is full");
    writeTree(master.root, { go: '' });
    await filling;
    await until(() => events.some(({ tag }) => tag === 'salt/minion/web1/start'));
  },
  SLOW,
);

test(
  "Salt's Python event library reads the bus and writes to it",
  async () => {
    const fleet = fleetWithTrees();
    const master = await (await fleet.master()).start();
    const script = [
      'import sys, salt.config, salt.utils.event',
      'opts = salt.config.master_config(sys.argv[1])',
      "bus = salt.utils.event.get_event('master', opts['sock_dir'], opts=opts, listen=True)",
      "bus.fire_event({'n': 1.0}, 'from/python')",
      'while True:',
      '    event = bus.get_event(wait=60, full=True)',
      "    print(event['tag'], event['data'].get('n'), event['data'].get('return'), flush=True)",
    ].join('\n');
    const listener = spawn(join(saltTools(), 'python'), ['-c', script, join(master.configDir, 'master')]);
    onTestFinished(() => void listener.kill('SIGKILL'));
    let heard = '';
    listener.stdout.on('data', (text) => {
      heard += text;
    });
    await expect.poll(() => heard).toContain('from/python 1.0');
    await fleet.minion(master, 'web1').start();
    await master.untilAnswering('web1');
    await expect.poll(() => heard).toMatch(/salt\/auth[\s\S]*salt\/job\/\d{20}\/ret\/web1 None True/);
  },
  SLOW,
);
