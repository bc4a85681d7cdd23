import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { buildDeb } from '../support/deb-repository.js';
import { writeTree } from '../support/folders.js';
import { hostMinion } from '../support/host-states.js';
import { bootSystemd } from '../support/private-systemd.js';
import { installPackages, sh } from '../support/throwaway-host.js';
import { jsModule } from '../tree/extensions/sources.js';

const UNIT = `[Service]
ExecStart=/bin/sleep 1000
ExecReload=/bin/true
KillMode=process
[Install]
WantedBy=multi-user.target
`;

const SCRIPT = `#!/bin/sh
### BEGIN INIT INFO
# Provides: sp-old
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
[ $1 = status ] || echo $1 >>/run/sp-old.log
case $1 in
  start | restart) [ ! -e /run/sp-old.broken ] || { echo port in use >&2; exit 1; }; touch /run/sp-old ;;
  stop) rm /run/sp-old ;;
  status) [ -e /run/sp-old ] ;;
esac
`;

const CHANGE = 'change: test.succeed_with_changes\n';

describe('systemd', () => {
  let systemd: Awaited<ReturnType<typeof bootSystemd>>;
  // A scope needs a real control group.
  const minion = () => hostMinion({ under: systemd.enter, config: { 'systemd.scope': false } });
  const inside = (command: string) => sh(`${systemd.enter} bash -c "${command}"`);

  beforeAll(async () => {
    systemd = await bootSystemd('sp-demo.service', 'sp-new.service', 'sp-many@one.service');
    writeTree('/run/systemd/system', { 'sp-demo.service': UNIT });
  });
  afterAll(() => systemd.halt());

  test('test.provider names systemd and apt as Salt does', async () => {
    const { call } = hostMinion();
    const providers = [await call('test.provider', 'service'), await call('test.provider', 'pkg')];
    expect(providers).toEqual(['systemd_service', 'aptpkg']);
  });

  test("service states give Salt's results", async () => {
    await minion().expectAsSalt(
      'systemd',
      `
started: {service.running: [name: sp-demo, enable: true, init_delay: 1]}
missing: {service.running: [name: sp-none]}
missing-dead: {service.dead: [name: sp-none]}
missing-enabled: {service.enabled: [name: sp-none]}
missing-disabled: {service.disabled: [name: sp-none]}
masked: {service.masked: [name: sp-other]}
`,
      `${CHANGE}
running: {service.running: [name: sp-demo, enable: true]}
restarted: {service.running: [name: sp-demo, watch: [change]]}
reloaded: {service.running: [name: sp-demo, reload: true, watch: [change]]}
enabled: {service.enabled: [name: sp-demo]}
disabled: {service.running: [name: sp-demo, enable: false]}
still-masked: {service.masked: [name: sp-other]}
unmasked: {service.unmasked: [name: sp-other]}
killed: {service.dead: [name: sp-demo]}
`,
      `${CHANGE}
dead: {service.dead: [name: sp-demo, enable: false]}
stopped: {service.dead: [name: sp-demo, watch: [change]]}
at-boot: {service.enabled: [name: sp-demo]}
not-masked: {service.unmasked: [name: sp-other]}
`,
    );
  });

  test('a changed unit file is loaded, and enabling a service does not cancel its restart', async () => {
    const sls = (seconds: number, more: string) => `
unit: {file.managed: [name: /etc/systemd/system/sp-new.service, contents: ${JSON.stringify(UNIT.replace('1000', `${seconds}`))}]}
sp-new: {service.running: [watch: [unit], ${more}]}
`;
    const { apply, call } = minion();
    expect((await apply(sls(1001, '')))['sp-new'].comment).toBe('Started service sp-new');
    expect((await apply(sls(1002, 'enable: true')))['sp-new']).toEqual({
      result: true,
      comment: 'Service sp-new has been enabled, and is in the desired state\nService restarted',
      changes: { 'sp-new': true },
    });
    const pid = inside('systemctl show --value --property=MainPID sp-new');
    expect(inside(`xargs -0 </proc/${pid}/cmdline`)).toBe('/bin/sleep 1002');
    expect(await call('service.status', 'sp-n*')).toEqual({ 'sp-new': true });
  });

  test('the lists of services have instances and no static units, and each takes one systemctl', async () => {
    writeTree('/run/systemd/system', {
      'sp-many@.service': `${UNIT}[Service]\nSlice=system.slice\n`,
      'sp-listed.service': UNIT,
      'sp-static.service': '[Service]\nExecStart=/bin/true\n',
    });
    inside('systemctl daemon-reload; systemctl enable sp-listed; systemctl start sp-many@one');
    writeTree('/srv/counted', { systemctl: '#!/bin/sh\necho "$@" >>/srv/counted/runs\nexec /bin/systemctl "$@"\n' });
    sh('chmod +x /srv/counted/systemctl');
    const { call } = hostMinion({ under: `${systemd.enter} env PATH=/srv/counted:$PATH` });
    expect(await call('service.get_running')).toContain('sp-many@one');
    const enabled = inside('systemctl list-unit-files --no-legend --state=enabled').match(/^\S+/gm) ?? [];
    expect(enabled).toContain('sp-listed.service');
    expect(await call('service.get_enabled')).toEqual(enabled.map((unit) => unit.replace(/\.service$/, '')).sort());
    expect(await call('service.get_disabled')).not.toContain('sp-static');
    expect(sh('grep -cv -e --version /srv/counted/runs')).toBe('3');
  });

  test('the package manager is started through systemd-run, for which a script stands in', async () => {
    writeTree('/usr/local/bin', { 'systemd-run': '#!/bin/sh\necho "$@" >/run/scope\nshift 4\nexec "$@"\n' });
    sh('chmod +x /usr/local/bin/systemd-run');
    onTestFinished(() => void sh('rm /usr/local/bin/systemd-run; dpkg --purge sp-scoped'));
    const sources = `sources=[{sp-scoped: ${buildDeb('/srv/scoped', 'sp-scoped', '1')}}]`;
    expect(await hostMinion({ under: systemd.enter }).call('pkg.install', sources)).toEqual({
      'sp-scoped': { old: '', new: '1' },
    });
    expect(readFileSync('/run/scope', 'utf8')).toMatch(/^--scope .* -- apt-get /);
  });
});

test('with systemd installed but not running, units are enabled and nothing is started', async () => {
  installPackages('systemd');
  writeTree('/lib/systemd/system', { 'sp-idle.service': UNIT });
  const results = await hostMinion().apply('sp-idle: service.running\nboot: {service.enabled: [name: sp-idle]}');
  expect(results['sp-idle'].comment).toBe('Running in OFFLINE mode. Nothing to do');
  expect(results.boot.changes).toEqual({ 'sp-idle': true });
  expect(sh('systemctl is-enabled sp-idle')).toBe('enabled');
});

test("a tree's own provider starts a service that has only a unit file, with no systemd running", async () => {
  installPackages('systemd');
  writeTree('/lib/systemd/system', { 'sp-own.service': UNIT });
  const module = jsModule({ start: '() => (running = true)', status: '() => running' }, 'let running = false;');
  const { call, apply } = hostMinion({ files: { '_modules/service.js': module } });
  await call('saltutil.sync_modules');
  expect((await apply('sp-own: service.running'))['sp-own'].comment).toBe('Started service sp-own');
});

test('an init script is started, enabled, reloaded and stopped, and a failure gives its words', async () => {
  writeTree('/etc/init.d', { 'sp-old': SCRIPT });
  sh('chmod +x /etc/init.d/sp-old');
  const { apply } = hostMinion();
  const results = await apply(`${CHANGE}
started: {service.running: [name: sp-old, enable: true]}
ls /etc/rc2.d/S*sp-old: cmd.run
reloaded: {service.running: [name: sp-old, reload: true, watch: [change]]}
by-signature: {service.dead: [name: sp-old, sig: no-such-daemon]}
killed: {service.dead: [name: sp-old, enable: 'False']}
touch /run/sp-old.broken: cmd.run
broken: {service.running: [name: sp-old]}
`);
  expect(results).toMatchObject({
    started: { comment: 'Service sp-old has been enabled, and is running', changes: { 'sp-old': true } },
    'ls /etc/rc2.d/S*sp-old': { result: true },
    reloaded: { comment: 'Service reloaded' },
    'by-signature': { comment: 'The service sp-old is already dead' },
    killed: { comment: 'Service sp-old has been disabled, and is dead' },
    broken: { result: false, comment: expect.stringMatching(/^Service sp-old failed to start.*port in use$/s) },
  });
  expect(sh('xargs </run/sp-old.log; ls /etc/rc2.d | grep sp-old')).toMatch(/^start reload stop start\nK\d\dsp-old$/);
});

test('an OpenRC service whose daemon has died is started again', async () => {
  // While OpenRC is installed, update-rc.d acts for it too, so it must not stay for other tests.
  sh(`apt-get -qq install --no-install-recommends openrc
    for folder in /etc/{init.d,runlevels} /run/openrc; do mkdir -p $folder; mount -t tmpfs -o mode=755 empty $folder; done
    mkdir /etc/runlevels/default; echo default >/run/openrc/softlevel`);
  onTestFinished(() => {
    sh(`rc-service sp-frail stop || true
      umount /etc/{init.d,runlevels} /run/openrc; rm -r /run/openrc; apt-get -qq purge openrc insserv`);
  });
  const script = 'command=/bin/sleep\ncommand_args=600\ncommand_background=true\npidfile=/run/sp-frail.pid\n';
  writeTree('/etc/init.d', { 'sp-frail': `#!/sbin/openrc-run\n${script}` });
  sh('chmod 755 /etc/init.d/sp-frail; rc-update --update; rc-service sp-frail start; kill $(</run/sp-frail.pid)');
  // OpenRC's own start-stop-daemon leaves this record, by which a crash is noticed. Debian's leaves none.
  writeTree('/run/openrc/daemons', { 'sp-frail/001': 'exec=/bin/sleep\npidfile=/run/sp-frail.pid\n' });
  await expect.poll(() => sh('rc-service sp-frail status 2>&1 || true')).toContain('crashed');
  const { apply } = hostMinion({ config: { providers: { service: 'gentoo_service' } } });
  const { it } = await apply('it: {service.running: [name: sp-frail]}');
  expect(it, it.comment).toMatchObject({ result: true, changes: { 'sp-frail': true } });
  await expect.poll(() => sh('ps -o args= -p $(</run/sp-frail.pid)')).toBe('/bin/sleep 600');
});
