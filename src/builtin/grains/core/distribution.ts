import { machine } from 'node:os';
import type { HostFiles } from '../../../system/host-files.js';
import { type Dict, dict, Tuple } from '../../../value/value.js';

type Settings = ReadonlyMap<string, string>;

/** Salt's `os` by the ID in os-release, where that is not simply the NAME without "Linux". */
const OS_BY_ID: Settings = new Map([
  ['alinux', 'Alinux'],
  ['almalinux', 'AlmaLinux'],
  ['altlinux', 'ALT'],
  ['amzn', 'Amazon'],
  ['archarm', 'Arch ARM'],
  ['cloudlinux', 'CloudLinux'],
  ['linuxmint', 'Mint'],
  ['ol', 'OEL'],
  ['pop', 'Pop'],
  ['rhel', 'RedHat'],
  ['scientific', 'ScientificLinux'],
  ['void', 'Void'],
]);

/** A distribution belongs to the first family that its ID or ID_LIKE names. */
const FAMILIES: readonly (readonly [RegExp, string])[] = [
  [/^(debian|ubuntu)$/, 'Debian'],
  [/^(rhel|fedora|centos|amzn|photon|altlinux|openEuler)$/, 'RedHat'],
  [/^(suse|opensuse|sles|sled)/, 'Suse'],
  [/^arch$/, 'Arch'],
  [/^gentoo$/, 'Gentoo'],
];

/** The packages' architecture follows the programs that run here, which a 64-bit kernel does not tell. */
const DEBIAN_ARCHITECTURES: Settings = new Map([
  ['x64', 'amd64'],
  ['ia32', 'i386'],
  ['arm', 'armhf'],
  ['ppc64', 'ppc64el'],
]);

export function distributionGrains(host: HostFiles): Dict {
  const release = readSettings(host, host.exists('/etc/os-release') ? '/etc/os-release' : '/usr/lib/os-release');
  const lsb = readSettings(host, '/etc/lsb-release');
  const id = release.get('ID') ?? 'linux';
  const name = release.get('NAME') ?? lsb.get('DISTRIB_ID') ?? 'Linux';
  const ids = [id, ...(release.get('ID_LIKE') ?? '').split(' ')];
  const family = FAMILIES.find(([pattern]) => ids.some((one) => pattern.test(one)))?.[1];
  const os = family === 'Suse' ? 'SUSE' : (OS_BY_ID.get(id) ?? name.replace(/\W(GNU\/)?Linux/i, '').trim());
  const fullName = name === 'openSUSE Leap' ? 'Leap' : name;
  const version = versionOf(host, release, lsb);
  const codename = lsb.get('DISTRIB_CODENAME') ?? codenameOf(release, lsb.has('DISTRIB_ID'));
  const parts = version.split('.').map((part) => (/^\d{1,15}$/.test(part) ? Number(part) : part));
  const fingerName = ['Debian', 'Raspbian', 'AlmaLinux'].includes(os) ? os : fullName;
  return dict({
    os,
    os_family: family ?? os,
    oscodename: codename,
    osfullname: fullName,
    lsb_distrib_id: lsb.get('DISTRIB_ID') ?? name,
    lsb_distrib_release: lsb.get('DISTRIB_RELEASE') ?? release.get('VERSION_ID'),
    lsb_distrib_codename: codename,
    lsb_distrib_description: lsb.get('DISTRIB_DESCRIPTION'),
    osrelease: version,
    osarch: family === 'Debian' ? (DEBIAN_ARCHITECTURES.get(process.arch) ?? process.arch) : machine(),
    ...(version && {
      osrelease_info: new Tuple(parts),
      osmajorrelease: typeof parts[0] === 'number' ? parts[0] : undefined,
      osfinger: `${fingerName}-${['Ubuntu', 'Pop', 'NixOS'].includes(os) ? version : parts[0]}`,
    }),
  });
}

function versionOf(host: HostFiles, release: Settings, lsb: Settings): string {
  // CentOS Linux has only its major version in os-release.
  const centos = release.get('NAME') === 'CentOS Linux' ? /\d[\d.]+/.exec(host.text('/etc/centos-release')) : null;
  return centos?.[0] ?? lsb.get('DISTRIB_RELEASE') ?? release.get('VERSION_ID') ?? release.get('BUILD_ID') ?? '';
}

function codenameOf(release: Settings, hasLsb: boolean): string {
  const bracketed = /\((.+)\)/.exec(release.get('VERSION') ?? '')?.[1];
  const preferred = ['rhel', 'rocky', 'almalinux'].includes(release.get('ID') ?? '') ? bracketed : undefined;
  return release.get('VERSION_CODENAME') ?? preferred ?? (hasLsb ? bracketed : release.get('PRETTY_NAME')) ?? '';
}

function readSettings(host: HostFiles, path: string): Settings {
  const settings = new Map<string, string>();
  for (const line of host.lines(path)) {
    const [, key, , value = ''] = /^(\w+)=(["']?)(.*)\2$/.exec(line.trim()) ?? [];
    if (key !== undefined) settings.set(key, value.replace(/\\([\\$"'`])/g, '$1'));
  }
  return settings;
}
