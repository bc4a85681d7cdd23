import { linkSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { SmallDisk } from '../support/small-disk.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const OLD = 'line\n'.repeat(3000);
const LONG = 'x'.repeat(60_000);

/** A disk with two free pages, so that a write gets part of the way. */
function nearlyFull() {
  const fleet = Fleet.forTest();
  const disk = new SmallDisk();
  const minion = fleet.masterless('web1');
  writeTree(fleet.dir, { 'source/small': 'x', 'source/too-large': LONG });
  writeTree(disk.path, { conf: OLD, 'folder/old': OLD });
  linkSync(join(disk.path, 'conf'), join(disk.path, 'link'));
  sh(`tar -C ${fleet.dir}/source -cf ${fleet.dir}/conf.tar --transform s/too-large/conf/ too-large`);
  disk.fill(8192);
  const call = async (...words: string[]) => {
    const placed = words.map((word) => word.replace('DISK', disk.path).replace('HERE', fleet.dir));
    const { stdout, stderr } = await minion.launch('salt-call', placed, { env: { ...process.env, TMPDIR: disk.path } })
      .done;
    return (stdout + stderr).replace(/\s+/g, ' ');
  };
  return { fleet, disk, minion, call };
}

const GROW = ['pattern=line', 'repl=a much longer line', 'backup=False'];

test.each([
  ['an edit of a hard-linked file', 'file.replace', 'DISK/conf', ...GROW],
  ['an edit of an ordinary file', 'file.replace', 'DISK/folder/old', ...GROW],
  ['a backup', 'file.replace', 'DISK/conf', 'pattern=line', 'repl=l'],
  ['an append', 'file.append', 'DISK/conf', LONG],
  ['a write at an offset', 'file.seek_write', 'DISK/conf', LONG, '10'],
  ['a piece from salt-cp', 'cp.recv_chunked', 'DISK/conf', btoa(LONG), 'append=True', 'compressed=False'],
  ['a copy of a file', 'file.copy', 'HERE/source/too-large', 'DISK/conf'],
  ['a copy of a folder', 'file.copy', 'HERE/source', 'DISK/new', 'recurse=True'],
  ['a copy over a folder', 'file.copy', 'HERE/source', 'DISK/folder', 'recurse=True', 'remove_existing=True'],
  [
    'a file copied over a folder',
    'state.single',
    'file.copy',
    'DISK/folder',
    'source=HERE/source/too-large',
    'force=True',
  ],
  ['a move', 'file.move', 'HERE/source', 'DISK/new'],
  ['a move over a folder', 'state.single', 'file.rename', 'DISK/folder', 'source=HERE/source', 'force=True'],
  [
    'an extraction',
    'state.single',
    'archive.extracted',
    'DISK',
    'source=HERE/conf.tar',
    'overwrite=True',
    'enforce_toplevel=False',
  ],
  ['a script', 'cmd.exec_code', 'sh', LONG],
])('%s that does not fit changes nothing, and names the file system', async (_, ...words) => {
  const { fleet, disk, call } = nearlyFull();
  expect(await call(...words)).toContain(`the file system at ${disk.path} is full (ENOSPC)`);
  expect(readdirSync(disk.path, { recursive: true }).sort()).toEqual([
    'conf',
    'filler',
    'folder',
    'folder/old',
    'link',
  ]);
  for (const name of ['conf', 'link', 'folder/old']) expect(readFileSync(join(disk.path, name), 'utf8')).toBe(OLD);
  expect(readdirSync(join(fleet.dir, 'source'))).toHaveLength(2);
});

test('a bind-mounted file keeps its content and time when there is no room, and can still shrink', async () => {
  const { fleet, disk, call } = nearlyFull();
  const path = join(fleet.dir, 'mounted');
  sh(`touch ${path}; touch -d @1000 ${disk.path}/folder/old; mount --bind ${disk.path}/folder/old ${path}`);
  onTestFinished(() => void sh(`umount ${path}`));
  expect(await call('file.replace', path, ...GROW)).toContain(`the file system at ${path} is full`);
  expect([readFileSync(path, 'utf8'), statSync(path).mtimeMs]).toEqual([OLD, 1_000_000]);
  disk.fill();
  await call('file.replace', path, 'pattern=line', 'repl=l', 'backup=False');
  expect(readFileSync(path, 'utf8')).toBe('l\n'.repeat(3000));
});

test('the holes of a file that is written in place need room too', async () => {
  const { disk, call } = nearlyFull();
  sh(`truncate -s 1M ${disk.path}/conf`);
  const before = readFileSync(join(disk.path, 'conf'));
  expect(await call('file.seek_write', 'DISK/conf', LONG, '0')).toContain('is full');
  expect(readFileSync(join(disk.path, 'conf')).equals(before)).toBe(true);
});

test.each([
  ['authorized_keys', 'ssh.set_auth_key', 'root', 'AAAAB3NzaC1yc2EAAAADAQAB', 'config=DISK/folder/old'],
  ['hosts', 'hosts.add_host', '10.0.0.1', 'db'],
  ['fstab', 'mount.set_fstab', '/mnt/a', '/dev/a', 'ext4', 'config=DISK/conf'],
])('%s stays whole on a full disk', async (_, ...words) => {
  const { disk, minion, call } = nearlyFull();
  writeTree(disk.path, { conf: OLD.replaceAll('l', '#').padEnd(16_384, '\n') });
  const contents = () => ['conf', 'folder/old'].map((name) => readFileSync(join(disk.path, name), 'utf8'));
  const before = contents();
  minion.configure({ 'hosts.file': join(disk.path, 'conf') });
  disk.fill();
  expect(await call(...words)).toMatch(
    new RegExp(`Cannot change ${disk.path}/\\S+ the file system at ${disk.path} is full`),
  );
  expect(contents()).toEqual(before);
});

test('a crontab and the grains file stay whole on a full disk', async () => {
  installPackages('cron');
  const { disk, minion, call } = nearlyFull();
  sh(`mkdir ${disk.path}/crontabs; mount --bind ${disk.path}/crontabs /var/spool/cron/crontabs`);
  onTestFinished(() => void sh('umount /var/spool/cron/crontabs'));
  sh(
    `rm ${disk.filler}; echo '@daily old' | crontab -; cp ${minion.configDir}/minion ${disk.path}; echo 'a: b' >${disk.path}/grains`,
  );
  disk.fill();
  expect(await call('cron.set_special', 'root', '@hourly', 'new')).toContain('No space left on device');
  expect(sh('crontab -l')).toBe('@daily old');
  expect(await call('-c', 'DISK', 'grains.setval', 'c', 'd')).toContain(`the file system at ${disk.path} is full`);
  expect(readFileSync(join(disk.path, 'grains'), 'utf8')).toBe('a: b\n');
});
