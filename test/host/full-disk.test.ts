import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet, type Node, until } from '../support/fleet.js';
import { SmallDisk } from '../support/small-disk.js';

const TROUBLES = {
  'out of blocks': { cause: (disk: SmallDisk) => disk.fill(), said: 'is full (ENOSPC)' },
  'out of inodes': { cause: (disk: SmallDisk) => disk.useUpInodes(), said: 'has no free inodes (ENOSPC)' },
  'read-only': { cause: (disk: SmallDisk) => disk.makeReadOnly(), said: 'is read-only (EROFS)' },
};

/** A minion whose cache, sockets, pid file, log and temporary folder are all on one small disk. */
async function minionOnSmallDisk(states = {}) {
  const fleet = Fleet.forTest({ states });
  const disk = new SmallDisk();
  const master = await (await fleet.master()).start();
  const paths = { cachedir: 'cache', sock_dir: 'sock', pidfile: 'run/pid', log_file: 'log' };
  const config = Object.fromEntries(Object.entries(paths).map(([option, name]) => [option, join(disk.path, name)]));
  const minion = fleet.minion(master, 'web1', { ...config, root_dir: '/' });
  const start = async () => {
    await minion.start({ TMPDIR: disk.path });
    await master.untilAnswering('web1');
  };
  return { fleet, disk, master, minion, start };
}

async function startJob(master: Node, ...words: string[]) {
  return (await master.run('salt', '--async', '-t', '60', 'web1', ...words)).stdout.match(/\d{20}/)?.[0] ?? '';
}

async function resultOf(master: Node, jid: string) {
  return until(async () => (await master.json('salt-run', 'jobs.lookup_jid', jid)).web1);
}

function onlyState(results: object) {
  return Object.values(results)[0];
}

for (const [trouble, { cause, said }] of Object.entries(TROUBLES)) {
  test(`a minion starts and runs states on a disk that is ${trouble}`, async () => {
    const { fleet, disk, master, minion, start } = await minionOnSmallDisk({
      'copy.sls': "{{ pillar.to }}: {file.managed: [source: 'salt://text']}",
      text: 'from the master\n',
    });
    cause(disk);
    await start();
    const copyTo = async (to: string) =>
      onlyState((await master.json('salt', 'web1', 'state.apply', 'copy', `pillar={to: ${to}}`)).web1);

    await copyTo(join(fleet.dir, 'copy'));
    expect(readFileSync(join(fleet.dir, 'copy'), 'utf8')).toBe('from the master\n');
    expect((await copyTo(`${disk.path}/copy`)).comment).toContain(
      `Cannot change ${disk.path}/copy: the file system at ${disk.path} ${said}`,
    );
    expect(await master.json('salt', 'web1', 'cmd.run', 'echo ran')).toEqual({ web1: 'ran' });
    const called = await minion.json('salt-call', 'state.single', 'file.absent', `name=${fleet.dir}/copy`);
    expect(onlyState(called.local).changes).toEqual({ removed: `${fleet.dir}/copy` });
  });

  test(`state runs exclude each other and keep their order when the disk becomes ${trouble}`, async () => {
    const { fleet, disk, master, minion, start } = await minionOnSmallDisk();
    await start();
    const log = join(fleet.dir, 'order');
    const run = (name: string) => {
      const command = `echo ${name} >>${log}; until test -e ${fleet.dir}/${name}; do sleep 0.05; done; echo end >>${log}`;
      return startJob(master, 'state.single', 'cmd.run', `name=${command}`, 'queue=True');
    };
    const began = (name: string) => until(() => existsSync(log) && readFileSync(log, 'utf8').includes(name));
    const end = (name: string) => writeFileSync(join(fleet.dir, name), '');
    const another = async () => (await minion.json('salt-call', 'state.single', 'test.nop', 'name=x')).local;
    const refusal = expect.arrayContaining([expect.stringMatching(/(running|in progress) as PID \d+/)]);

    await run('first');
    await began('first');
    cause(disk);
    await run('second');
    await run('third');
    expect(await another()).toEqual(refusal);
    end('first');
    await began('second');
    expect(await another()).toEqual(refusal);
    disk.restore();
    const last = await run('fourth');
    expect(await another()).toEqual(refusal);
    for (const name of ['fourth', 'third', 'second']) end(name);
    await resultOf(master, last);
    expect(readFileSync(log, 'utf8')).toBe('first\nend\nsecond\nend\nthird\nend\nfourth\nend\n');
    await until(() => readdirSync(join(disk.path, 'cache/state_runs')).length === 0);
  });
}

test("another user who takes the name of a run's mark blocks no run, even on a read-only disk", async () => {
  const { disk, minion, master, start } = await minionOnSmallDisk();
  await start();
  const listing = await minion.json('salt-call', 'state.single', 'cmd.run', 'name=grep -e -$PPID- /proc/net/unix');
  const [name, prefix] = onlyState(listing.local).changes.stdout.match(/(saltpan-state-run-\w+)[-\w]+/);
  const script = `
    process.setuid(65534);
    for (const name of ['${name}', '${prefix}-1-0', '${prefix}-' + process.pid + '-0'])
      require('net').createServer().listen('\\0' + name);
    console.log()`;
  const other = spawn(process.execPath, ['-e', script]);
  onTestFinished(() => void other.kill());
  await once(other.stdout, 'data');
  const run = async () => (await master.json('salt', 'web1', 'state.single', 'test.nop', 'name=x')).web1;
  expect(onlyState(await run()).result).toBe(true);
  disk.makeReadOnly();
  expect(onlyState(await run()).result).toBe(true);
});

test('an SLS from the master frees the disk', async () => {
  const { disk, master, start } = await minionOnSmallDisk({ 'free.sls': '{{ pillar.path }}: file.absent' });
  await start();
  disk.fill();
  await master.run('salt', 'web1', 'state.apply', 'free', `pillar={path: ${disk.filler}}`);
  expect(existsSync(disk.filler)).toBe(false);
});

test('a job that a read-only disk kept out of the journal runs once across a crash', async () => {
  const { fleet, disk, master, minion, start } = await minionOnSmallDisk();
  await start();
  await minion.kill('SIGTERM');
  disk.makeReadOnly();
  await start();
  const [runs, go] = [join(fleet.dir, 'runs'), join(fleet.dir, 'go')];
  const jid = await startJob(master, 'cmd.run', `echo ran >>${runs}; until test -e ${go}; do sleep 0.05; done`);
  await until(() => existsSync(runs));
  await minion.kill();
  disk.restore();
  await start();
  writeFileSync(go, '');
  expect(await master.json('salt', 'web1', 'cmd.run', `cat ${runs}`)).toEqual({ web1: 'ran' });
  expect(readFileSync(join(disk.path, 'cache/saltpan-jobs/journal'), 'utf8')).not.toContain(`"begin":"${jid}"`);
});

test('a kept job waits while the journal cannot be written, and then runs once', async () => {
  const { fleet, disk, master, minion, start } = await minionOnSmallDisk();
  await start();
  await minion.kill('SIGTERM');
  disk.makeReadOnly();
  await start();
  const runs = join(fleet.dir, 'runs');
  const jid = await startJob(master, '--deliver-within=1h', 'cmd.run', `echo ran >>${runs}; cat ${runs}`);
  await until(() => minion.logs().includes(`Cannot record job ${jid}`));
  await minion.kill();
  expect(existsSync(runs)).toBe(false);
  disk.restore();
  await start();
  expect(await resultOf(master, jid)).toBe('ran');
});

for (const trouble of ['out of blocks', 'out of inodes'] as const) {
  test(`with a disk that is ${trouble}, a job runs once and its result outlives a crash`, async () => {
    const { fleet, disk, master, minion, start } = await minionOnSmallDisk();
    await start();
    await minion.kill('SIGTERM');
    TROUBLES[trouble].cause(disk);
    await start();
    const [runs, go] = [join(fleet.dir, 'runs'), join(fleet.dir, 'go')];
    const command = `echo ran >>${runs}; until test -e ${go}; do sleep 0.05; done; seq 15000`;
    const jid = await startJob(master, 'cmd.run', command);
    await until(() => existsSync(runs));
    await minion.kill();
    TROUBLES[trouble].cause(disk);
    await start();
    await master.kill();
    writeFileSync(go, '');
    await until(() => existsSync(join(disk.path, 'cache/saltpan-jobs/outbox', jid)));
    await minion.kill();
    await master.start();
    await start();
    expect((await resultOf(master, jid)).split('\n')).toHaveLength(15_000);
    expect(readFileSync(runs, 'utf8')).toBe('ran\n');
    expect(readFileSync(join(disk.path, 'cache/saltpan-jobs/journal'), 'utf8')).toContain(jid);
  });
}

for (const [trouble, { cause, said }] of Object.entries(TROUBLES)) {
  test(`a master whose disk is ${trouble} says so, leaves no empty key, and recovers by itself`, async () => {
    const fleet = Fleet.forTest();
    const disk = new SmallDisk();
    const paths = {
      cachedir: join(disk.path, 'cache'),
      pki_dir: join(disk.path, 'pki'),
      sock_dir: join(disk.path, 'sock'),
    };
    const master = await fleet.master({ ...paths, root_dir: '/', file_recv: true });
    const reason = `the file system at ${disk.path} ${said}`;
    cause(disk);
    const starting = master.start();
    await until(() => master.logs().includes(reason));
    disk.restore();
    await starting;
    const first = await fleet.minion(master, 'web1').start();
    await master.untilAnswering('web1');

    cause(disk);
    await fleet.minion(master, 'web2').start();
    await until(() => master.logs().includes(`${paths.pki_dir}/minions/web2: ${reason}`));
    expect(readdirSync(join(paths.pki_dir, 'minions'))).toEqual(['web1']);
    const pushed = await first.run('salt-call', 'cp.push', '/etc/passwd');
    expect(pushed.stdout + pushed.stderr).toContain("the master's disk is");
    disk.restore();
    await master.untilAnswering('web1', 'web2');
    expect(await master.json('salt', 'web1', 'cp.push', '/etc/passwd')).toEqual({ web1: true });
  });
}

test('a master that has no room for a job names the file system, and takes jobs again when it has', async () => {
  const fleet = Fleet.forTest();
  const disk = new SmallDisk();
  const { master } = await fleet.running(['web1'], { cachedir: disk.path, root_dir: '/' });
  disk.fill();
  const { stderr } = await master.run('salt', 'web1', 'test.echo', 'x'.repeat(100_000));
  expect(stderr).toContain(`the file system at ${disk.path} is full`);
  disk.restore();
  await master.untilAnswering('web1');
});
