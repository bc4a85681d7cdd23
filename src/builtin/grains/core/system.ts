import { hostname, machine, release, type, version } from 'node:os';
import { basename } from 'node:path';
import type { HostFiles } from '../../../system/host-files.js';
import { localName } from '../../../system/passwd.js';
import { type Dict, dict, Tuple } from '../../../value/value.js';

/** These grains describe the kernel and the service manager. */
export function systemGrains(host: HostFiles): Dict {
  return dict({
    machine_id: host.text('/etc/machine-id') || host.text('/var/lib/dbus/machine-id') || undefined,
    kernelparams: kernelParameters(host),
    kernel: type(),
    nodename: hostname(),
    kernelrelease: release(),
    kernelversion: version(),
    cpuarch: machine(),
    selinux: selinux(host),
    systemd: systemd(host),
    init: initSystem(host),
    ps: 'ps -efHww',
    transactional: host.exists('/usr/sbin/transactional-update'),
  });
}

/** These grains say who this process runs as, and in what environment. */
export async function processGrains(host: HostFiles): Promise<Dict> {
  const [uid, gid] = [process.geteuid?.() ?? 0, process.getegid?.() ?? 0];
  const path = process.env.PATH ?? '';
  return dict({
    cwd: workingFolder(),
    locale_info: locale(host),
    path,
    systempath: path.split(':'),
    shell: process.env.SHELL ?? '/bin/sh',
    username: (await localName('passwd', uid)) ?? process.env.USER ?? '',
    groupname: (await localName('group', gid)) ?? '',
    pid: process.pid,
    gid,
    uid,
  });
}

function workingFolder(): string {
  try {
    return process.cwd();
  } catch {
    // The folder has been deleted.
    return '';
  }
}

function kernelParameters(host: HostFiles): Tuple[] {
  return (host.text('/proc/cmdline').match(/(?:"[^"]*"|\S)+/g) ?? []).map((word) => {
    const [name = '', ...value] = word.replaceAll('"', '').split('=');
    return new Tuple([name, value.length > 0 ? value.join('=') : null]);
  });
}

function selinux(host: HostFiles): Dict | undefined {
  if (!host.exists('/usr/sbin/selinuxenabled')) return undefined;
  const enforce = host.text('/sys/fs/selinux/enforce');
  if (enforce === '') return dict({ enabled: false, enforced: 'Disabled' });
  return dict({ enabled: true, enforced: enforce === '1' ? 'Enforcing' : 'Permissive' });
}

/** systemd's private library has the version in its name, which saves asking `systemctl`. */
function systemd(host: HostFiles): Dict | undefined {
  const multiarch = host.list('/usr/lib').filter((name) => name.includes('-linux-'));
  const folders = ['/lib', '/usr/lib', '/usr/lib64', ...multiarch.map((name) => `/usr/lib/${name}`)];
  const names = folders.flatMap((folder) => host.list(`${folder}/systemd`)).join(' ');
  const found = /libsystemd-shared-(\d+)/.exec(names)?.[1];
  return found === undefined ? undefined : dict({ version: found, features: '' });
}

function initSystem(host: HostFiles): string {
  if (host.exists('/run/systemd/system')) return 'systemd';
  const words = host.text('/proc/1/cmdline').split(/[\0 ]/);
  const names = words.map((word) => basename(word));
  if (names[0] === 'init') {
    return (
      /upstart|sysvinit|systemd/i.exec(host.bytes('/sbin/init').toString('latin1'))?.[0].toLowerCase() ?? 'unknown'
    );
  }
  if (names.includes('my_init')) return 'runit';
  return ['supervisord', 'dumb-init', 'tini', 'runit'].find((name) => names.includes(name)) ?? 'unknown';
}

function locale(host: HostFiles): Dict {
  const setting = process.env.LC_ALL || process.env.LC_CTYPE || process.env.LANG || 'C';
  const [language = '', encoding = 'UTF-8'] = setting.replace(/@.*/, '').split('.');
  return dict({
    // Python reports the C locale as American English.
    defaultlanguage: language === 'C' || language === 'POSIX' ? 'en_US' : language,
    defaultencoding: encoding.replace(/^utf-?8$/i, 'UTF-8'),
    detectedencoding: 'utf-8',
    timezone: zoneAbbreviation(host),
  });
}

/** A zone file ends with its current rule, such as `CET-1CEST,M3.5.0,M10.5.0/3`. Intl would cost 20 ms to load. */
function zoneAbbreviation(host: HostFiles): string {
  const named = process.env.TZ?.replace(/^:/, '');
  const file =
    named === undefined || named.startsWith('/') ? (named ?? '/etc/localtime') : `/usr/share/zoneinfo/${named}`;
  const rule = host.lines(file).at(-1) ?? named ?? '';
  const [, standard = 'UTC', sign, hours = 0, minutes = 0, summer] =
    /^(<.+?>|[A-Za-z]+)([+-]?)(\d+)(?::(\d+))?(<.+?>|[A-Za-z]+)?/.exec(rule) ?? [];
  const standardOffset = (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes));
  return (summer && new Date().getTimezoneOffset() !== standardOffset ? summer : standard).replace(/[<>]/g, '');
}
