// Debian has neither apk nor yum 3, and Copr is on the internet. Scripts answer here as those programs do.
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { which } from '../../../src/system/which.js';
import { writeTree } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';

/** A minion that finds these programs first. Each has the branches of a shell `case` on its arguments. */
async function minionWith(os_family: string, programs: Record<string, string>) {
  const { call, work } = await masterless({
    grains: { os_family, osarch: 'x86_64' },
    config: { 'systemd.scope': false },
  });
  for (const [name, branches] of Object.entries(programs)) {
    const script = `#!/bin/sh\ncd ${work}\necho "$*" >>${name}.log\ncase "$*" in\n${branches}\nesac\n`;
    writeTree(work, { [`bin/${name}`]: script, [`${name}.log`]: '' });
    chmodSync(join(work, 'bin', name), 0o755);
  }
  vi.stubEnv('PATH', `${work}/bin:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const calls = (name: string, pattern: RegExp) => readFileSync(join(work, `${name}.log`), 'utf8').match(pattern);
  const single = async (fun: string, name: string, kwargs: object) =>
    Object.values((await call('state.single', [fun, name], kwargs)) as object)[0];
  return { call, calls, single, work };
}

const APK = `*'info --verbose') echo 'app-1.9-r0
tool-2x-2.0_rc1-r0' ;;
*policy*) echo 'app policy:
  1.8-r0:
    https://example.com/main
  1.9-r0:
    lib/apk/db/installed
  1.10-r1:
    https://example.com/main
  2.0-r0:
    @edge https://example.com/edge' ;;
*--simulate) echo '(1/1) Upgrading app (1.9-r0 -> 1.10-r1)
OK: 0 MiB in 2 packages' ;;
*--who-owns*) echo '/srv/tool is owned by tool-2x-2.0_rc1-r0' ;;
*--contents*) printf 'app-1.9-r0 contains:\\nsrv/app\\n\\n' ;;
*add*missing) echo 'ERROR: unable to select packages:' >&2; exit 1 ;;`;

test("apk's answers are read, and a tagged repository offers nothing", async () => {
  const { call } = await minionWith('Alpine', { apk: APK });
  expect(await call('pkg.list_pkgs')).toEqual({ app: '1.9-r0', 'tool-2x': '2.0_rc1-r0' });
  expect(await call('pkg.list_repo_pkgs', ['app'])).toEqual({ app: ['1.10-r1', '1.8-r0'] });
  expect(await call('pkg.list_upgrades')).toEqual({ app: '1.10-r1' });
  expect(await call('pkg.owner', ['/srv/tool'])).toBe('tool-2x');
  expect(await call('pkg.file_list', ['app'])).toEqual({ errors: [], files: ['/srv/app'] });
});

test('apk is given a version only if it is not the newest, and what it lacks is refused', async () => {
  const { call, calls, single } = await minionWith('Alpine', { apk: APK });
  for (const version of ['1.8*', 'latest']) await call('pkg.install', ['app'], { version });
  await call('pkg.install', ['new'], { update_holds: true });
  await call('pkg.purge', ['app']);
  expect(calls('apk', /(add|del) .*/g)).toEqual([
    'add --upgrade -- app=1.8-r0',
    'add --upgrade -- app',
    'add -- new',
    'del --purge -- app',
  ]);
  await expect(call('pkg.install', ['missing'])).rejects.toThrow('unable to select packages');
  await expect(call('pkg.install', ['app'], { fromrepo: 'edge' })).rejects.toThrow(
    "'fromrepo' is not supported with apk",
  );
  await expect(call('pkg.hold', ['app'])).rejects.toThrow('not available');
  expect(await single('pkg.held', 'app', {})).toMatchObject({
    result: false,
    comment: expect.stringContaining('cannot hold'),
  });
  expect((await single('pkg.downloaded', 'app', {})).comment).toContain('not available on this platform');
});

const YUM = {
  rpm: `*--all*) printf 'app\\t(none)\\t1.9-1.el7\\tx86_64\\nheld-one\\t2\\t1.0-1\\tnoarch\\n' ;;`,
  yum: `*--showduplicates*) echo 'Installed Packages
app.x86_64      1.9-1.el7     @base
Available Packages
app.x86_64      1.8-1.el7     base
app.x86_64      1.10-1.el7    updates
a-name-that-is-too-long-for-its-column.noarch
                3:1-1         base' ;;
*check-update*) printf '\\napp.x86_64  1.10-1.el7  updates\\nheld-one.noarch  2:1.1-1  updates\\n'; exit 100 ;;
*'versionlock list') printf '2:held-one-1.0-1.*\\n!0:banned-1-1.*\\n' ;;
*groupinfo*) printf '\\nGroup: Tools\\n Mandatory Packages:\\n   =app\\n   +extra\\n' ;;`,
};

test.skipIf(which('dnf'))('without dnf, yum lists, downgrades and holds in its own way', async () => {
  const { call, calls, single } = await minionWith('RedHat', YUM);
  expect(await call('pkg.list_repo_pkgs')).toEqual({
    app: ['1.10-1.el7', '1.8-1.el7'],
    'a-name-that-is-too-long-for-its-column': ['3:1-1'],
  });
  expect(await call('pkg.list_upgrades')).toEqual({ app: '1.10-1.el7' });
  expect(await call('pkg.list_holds', [false])).toEqual(['held-one']);
  await call('pkg.install', [], { pkgs: ['new', { app: '1.8' }], disableexcludes: 'all' });
  await call('pkg.unhold', ['held-one']);
  expect(calls('yum', /(downgrade|install|delete) .*/g)).toEqual([
    'downgrade --disableexcludes=all app-1.8-1.el7',
    'install --disableexcludes=all new',
    'delete 2:held-one-1.0-1.*',
  ]);
  expect((await single('pkg.group_installed', 'Tools', { skip: ['extra'] })).comment).toContain('skipped: extra');
});

test('a Copr project is enabled once by the plugin, and its file is then edited and removed', async () => {
  const section = '[copr:copr.fedorainfracloud.org:group_team:tool]\\nname=Copr\\nbaseurl=https://example.com\\n';
  const { calls, single, work } = await minionWith('RedHat', { dnf: `*) printf '${section}' >copr.repo ;;` });
  const repo = { copr: '@team/tool', basedir: work };
  const changesOf = async (fun: string, more = {}) =>
    (await single(`pkgrepo.${fun}`, 'tool', { ...repo, ...more })).changes;
  expect(await changesOf('managed', { test: true })).toEqual({ repo: 'copr:@team/tool' });
  expect(await changesOf('managed', { priority: 5 })).toEqual({ repo: 'copr:@team/tool' });
  expect(await changesOf('managed', { priority: 5 })).toEqual({});
  expect(await changesOf('managed', { enabled: false })).toEqual({ enabled: { new: '0', old: null } });
  expect([await changesOf('absent'), await changesOf('absent')]).toEqual([{ repo: 'copr:@team/tool' }, {}]);
  expect(calls('dnf', /.+/g)).toEqual(['--assumeyes copr enable @team/tool']);
  expect((await single('pkgrepo.managed', 'tool', { copr: 'tool' })).comment).toContain('owner/project');
});

test('a damaged database is an error, not an empty answer, whatever the exit status', async () => {
  const damaged = 'error: could not open file /var/lib/pacman/sync/core.db: Unrecognized archive format';
  const arch = await minionWith('Arch', { pacman: `*--query) echo 'app 1-1' ;;\n*--list*) echo '${damaged}' >&2 ;;` });
  expect(await arch.single('pkg.latest', 'app', { refresh: false })).toMatchObject({
    result: false,
    comment: expect.stringContaining(damaged),
  });
  const suse = await minionWith('Suse', { rpm: "*) echo 'error: cannot open Packages database' >&2; exit 1 ;;" });
  await expect(suse.call('pkg.info_installed', ['app'])).rejects.toThrow('cannot open Packages database');
});
