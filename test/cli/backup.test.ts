import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { auditEntries, Fleet, Node, OUR_TOOLS } from '../support/fleet.js';
import { tempFolder, writeTree } from '../support/folders.js';

const fleet = new Fleet();
const file = join(fleet.dir, 'backup.tgz');
const included = join(fleet.dir, 'elsewhere/groups.conf');
let master: Node;
let minion: Node;
let [echoed, kept] = ['', ''];

const jidIn = ({ stdout }: { stdout: string }) => /\d{20}/.exec(stdout)?.[0] ?? '';
const mode = (path: string) => statSync(path).mode & 0o777;

beforeAll(async () => {
  writeTree(fleet.dir, { 'elsewhere/groups.conf': 'nodegroups: {front: "web*"}', 'linked.conf': 'timeout: 9' });
  ({
    master,
    minions: [minion],
  } = await fleet.running(['web1'], { include: included }));
  writeTree(master.configDir, { 'master.d/é.conf': '# ü\r\n', 'gpgkeys/ring': 'secret', minion_id: 'salt' });
  chmodSync(join(master.configDir, 'gpgkeys'), 0o700);
  symlinkSync(join(fleet.dir, 'linked.conf'), join(master.configDir, 'master.d/linked.conf'));
  symlinkSync(master.configDir, join(master.configDir, 'circle'));
  echoed = jidIn(await master.run('salt', '-v', 'web1', 'test.echo', 'before'));
  await minion.kill('SIGTERM');
  kept = jidIn(await master.run('salt', '--async', '--deliver-within=1h', 'web1', 'test.echo', 'kept'));
  expect(await master.run('saltpan', 'backup', file)).toMatchObject({ status: 0, stderr: '' });
});
afterAll(() => fleet.close());

/** A master's folders that hold nothing yet. */
function emptyMaster(config: object = {}) {
  return new Node(OUR_TOOLS, tempFolder(), 'master', { ...config });
}

test('a backup is private, recorded, and cannot be restored under a running master', async () => {
  expect(mode(file)).toBe(0o600);
  expect(readdirSync(fleet.dir).filter((name) => name.endsWith('.tmp'))).toEqual([]);
  expect(auditEntries(master.root).at(-1)).toMatchObject({ event: 'backup', file });
  writeTree(master.configDir, { 'master.d/later.conf': '' });
  const refused = await master.run('saltpan', 'restore', '--force', file);
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('already running') });
  expect(existsSync(join(master.configDir, 'master.d/later.conf'))).toBe(true);
  expect(master.logs()).not.toMatch(/WARNING|ERROR/);
});

test('a master that has lost everything comes back with its config, keys, jobs and waiting jobs', async () => {
  await master.kill();
  for (const path of [master.root, included]) rmSync(path, { recursive: true });
  expect(await master.run('saltpan', 'restore', file)).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('wait again (1)'),
  });
  expect(readFileSync(join(master.configDir, 'master.d/linked.conf'), 'utf8')).toBe('timeout: 9');
  expect(readdirSync(master.configDir).sort()).toEqual(['gpgkeys', 'master', 'master.d']);
  expect(['conf/gpgkeys', 'pki/master.pem', 'cache/saltpan.db'].map((name) => mode(join(master.root, name)))).toEqual([
    0o700, 0o400, 0o600,
  ]);
  master.configure({ auto_accept: false });
  await master.start();
  await minion.start();
  await expect.poll(() => master.json('salt-run', 'jobs.lookup_jid', kept)).toEqual({ web1: 'kept' });
  expect(await master.json('salt', '-N', 'front', 'test.ping')).toEqual({ web1: true });
  expect(await master.json('salt-run', 'jobs.lookup_jid', echoed)).toEqual({ web1: 'before' });
});

test('what is in the way stops a restore, and is kept when it is forced', async () => {
  const other = emptyMaster();
  const before = {
    'pki/master.pem': 'new key',
    'pki/minions/intruder': 'key',
    'cache/saltpan.db': 'a',
    'cache/saltpan.db-wal': 'b',
  };
  writeTree(other.root, before);
  expect((await other.run('saltpan', 'restore', file)).stderr).toMatch(/conf\/master\n.*--keep-config/);
  const refused = await other.run('saltpan', 'restore', '--keep-config', file);
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringMatching(/master\.pem.*intruder.*saltpan\.db/s) });
  const forced = await other.run('saltpan', 'restore', '--keep-config', '--force', '--drop-waiting', file);
  expect(forced).toMatchObject({ status: 0, stderr: '' });
  const [store, keys] = Array.from(forced.stdout.matchAll(/kept in (.*)\./g), ([, place]) => place);
  const aside = [`${keys}/master.pem`, `${keys}/minions/intruder`, store, `${store}-wal`];
  expect(aside.map((path) => readFileSync(path, 'utf8'))).toEqual(Object.values(before));
  expect(readdirSync(join(other.root, 'pki/minions'))).toEqual(['web1']);
});

function repacked(change: (folder: string) => void) {
  const folder = tempFolder();
  mkdirSync(join(folder, 'in'));
  execFileSync('tar', ['-xf', file, '-C', join(folder, 'in')]);
  change(join(folder, 'in'));
  execFileSync('tar', ['-czf', '../out.tgz', '.'], { cwd: join(folder, 'in') });
  return readFileSync(join(folder, 'out.tgz'));
}

const editing = (old: string, text: string) => () =>
  repacked((folder) => {
    const path = join(folder, 'manifest.json');
    writeFileSync(path, readFileSync(path, 'utf8').replace(old, text));
  });

test.each([
  ['cut short', () => readFileSync(file).subarray(0, -200), 'unexpected end of file'],
  ['no archive', () => Buffer.from('hello'), 'cannot be restored'],
  ['another archive', () => repacked((folder) => rmSync(join(folder, 'manifest.json'))), 'not made by'],
  ['changed', () => repacked((folder) => writeTree(folder, { 'pki/master.pub': '' })), 'pki/master.pub is missing or'],
  ['newer', editing('"version": 1', '"version": 2'), 'newer Saltpan'],
  ['out of bounds', editing('"gpgkeys"', '"../gpgkeys"'), 'leads out'],
])('a backup that is %s changes nothing', async (_, content, cause) => {
  const other = emptyMaster();
  writeFileSync(join(other.root, 'bad'), content());
  const { status, stderr } = await other.run('saltpan', 'restore', '--force', join(other.root, 'bad'));
  expect([status, stderr]).toEqual([1, expect.stringContaining(cause)]);
  expect(readdirSync(other.root, { recursive: true }).sort()).toEqual(['bad', 'conf', 'conf/master']);
});

test('a backup that fails leaves the earlier file', async () => {
  const other = emptyMaster();
  const earlier = join(other.root, 'earlier');
  writeFileSync(earlier, readFileSync(file));
  expect((await other.run('saltpan', 'backup', earlier)).stderr).toContain("holds no master's key");
  expect(readFileSync(earlier).equals(readFileSync(file))).toBe(true);
});

test('a backup does not replace a file that is no backup', async () => {
  const { status, stderr } = await master.run('saltpan', 'backup', included);
  expect([status, stderr]).toEqual([1, expect.stringContaining('is not a backup')]);
  expect(readFileSync(included, 'utf8')).toContain('nodegroups');
});

test("the master's key survives Salt 3008's link to a pair that is named after the host", async () => {
  const other = emptyMaster();
  const [plain, named] = [join(other.root, 'pki/master.pem'), join(other.root, 'pki/old-host.pem')];
  const key = readFileSync(join(master.root, 'pki/master.pem'), 'utf8');
  writeTree(other.root, { 'pki/old-host.pem': key });
  symlinkSync(named, plain);
  await other.run('saltpan', 'restore', '--keep-config', '--keep-store', '--force', file);
  expect(readFileSync(plain, 'utf8')).toBe(key);

  // Moving `pki_dir` breaks the link, and the master still finds the pair by it.
  renameSync(plain, named);
  symlinkSync('/moved/old-host.pem', plain);
  await other.run('saltpan', 'backup', join(other.root, 'moved.tgz'));
  expect(String(execFileSync('tar', ['-xOf', join(other.root, 'moved.tgz'), 'pki/master.pem']))).toBe(key);
});

test('a restore that fails part of the way says so, and where the earlier files are', async () => {
  const other = emptyMaster();
  writeTree(other.root, { 'pki/master.pem': 'earlier' });
  symlinkSync(join(other.root, 'unmounted/minions'), join(other.root, 'pki/minions'));
  const { status, stdout, stderr } = await other.run('saltpan', 'restore', '--keep-config', '--force', file);
  expect([status, stderr]).toEqual([1, expect.stringContaining('Do not start the master')]);
  expect(readFileSync(`${/kept in (.*)\./.exec(stdout)?.[1]}/master.pem`, 'utf8')).toBe('earlier');
});

test.runIf(process.getuid?.() === 0)("root backs up and restores with the rights of the master's user", async () => {
  const other = emptyMaster({ user: 'nobody' });
  chmodSync(other.root, 0o755);
  expect(await other.run('saltpan', 'restore', '--keep-config', file)).toMatchObject({ status: 0 });
  const again = () => other.run('saltpan', 'backup', join(other.root, 'again.tgz'));
  expect(await again()).toMatchObject({ status: 0, stderr: '' });
  const inside = ['pki', 'cache'].flatMap((name) =>
    readdirSync(join(other.root, name), { recursive: true }).map((path) => join(other.root, name, path)),
  );
  expect(inside.filter((path) => statSync(path).uid === 0)).toEqual([]);
  symlinkSync(file, join(other.root, 'pki/minions/roots-secret'));
  expect(await again()).toMatchObject({ status: 1, stderr: expect.stringContaining('permission denied') });
});
