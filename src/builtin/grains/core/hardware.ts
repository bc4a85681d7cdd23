import type { HostFiles } from '../../../system/host-files.js';
import { type Dict, dict } from '../../../value/value.js';

/** Each grain's file in /sys/class/dmi/id. */
const FIRMWARE_FILES = {
  biosversion: 'bios_version',
  biosvendor: 'bios_vendor',
  biosreleasedate: 'bios_date',
  boardname: 'board_name',
  manufacturer: 'sys_vendor',
  productname: 'product_name',
  serialnumber: 'product_serial',
  uuid: 'product_uuid',
} as const;

/** What the firmware's vendor and product say, and the `virtual` and `virtual_subtype` that follow. */
const HYPERVISORS: readonly (readonly [RegExp, string, string?])[] = [
  [/VMware/, 'VMware'],
  [/VirtualBox|innotek/, 'VirtualBox'],
  [/Microsoft.*Virtual Machine/, 'VirtualPC'],
  [/Amazon EC2(?!.*\.metal)/, 'Nitro', 'Amazon EC2'],
  [/Parallels/, 'Parallels'],
  [/BHYVE/, 'bhyve'],
  [/HVM domU/, 'xen', 'Xen HVM DomU'],
  [/\bXen\b/, 'xen'],
  [/Google Compute Engine/, 'gce'],
  [/oVirt/, 'kvm', 'ovirt'],
  [/RHEV/, 'kvm', 'rhev'],
  [/KVM|QEMU|Bochs|OpenStack/, 'kvm'],
];

const CONTAINERS: ReadonlyMap<string, string> = new Map([
  ['docker', 'Docker'],
  ['podman', 'Podman'],
  ['lxc', 'LXC'],
  ['lxc-libvirt', 'LXC'],
]);

export function hardwareGrains(host: HostFiles): Dict {
  const cpu = host.fields('/proc/cpuinfo');
  const latest = new Map(cpu);
  const flags = (latest.get('flags') ?? latest.get('Features'))?.match(/\S+/g) ?? [];
  const memory = new Map(host.fields('/proc/meminfo'));
  const megabytes = (name: string): number => Math.floor(Number.parseInt(memory.get(name) ?? '0', 10) / 1024);
  const [virtual, subtype] = container(host) ?? hypervisor(host, flags) ?? ['physical'];
  return dict({
    num_cpus: Number(latest.get('# processors') ?? cpu.filter(([key]) => key === 'processor').length),
    cpu_model: latest.get('model name') ?? latest.get('cpu') ?? latest.get('vendor_id') ?? 'Unknown',
    cpu_flags: [...flags],
    mem_total: megabytes('MemTotal'),
    swap_total: megabytes('SwapTotal'),
    ...firmware(host),
    virtual,
    virtual_subtype: subtype,
    ...drives(host),
    ...graphics(host),
    fibre_channel_host: host.list('/sys/class/fc_host').length > 0,
    efi: host.exists('/sys/firmware/efi/efivars'),
    'efi-secure-boot': hasSecureBoot(host),
  });
}

function firmware(host: HostFiles): Record<string, string> {
  if (!host.exists('/sys/class/dmi/id')) return {};
  return Object.fromEntries(
    Object.entries(FIRMWARE_FILES).map(([grain, file]) => [grain, host.text(`/sys/class/dmi/id/${file}`)]),
  );
}

type Platform = readonly [virtual: string, subtype?: string];

function container(host: HostFiles): Platform | undefined {
  if (host.exists('/.dockerenv')) return ['container', 'Docker'];
  if (host.exists('/run/.containerenv')) return ['container', 'Podman'];
  if (host.exists('/proc/vz') && !host.exists('/proc/bc')) return ['openvzve'];
  const manager =
    host.text('/run/systemd/container') || /(?:^|\0)container=([^\0]+)/.exec(host.text('/proc/1/environ'))?.[1];
  if (manager) return ['container', CONTAINERS.get(manager)];
  const groups = host.text('/proc/1/cgroup');
  if (groups.includes(':/lxc/')) return ['container', 'LXC'];
  if (groups.includes(':/kubepods')) return ['container', 'kubernetes'];
  return /:\/(docker|system\.slice\/docker)/.test(groups) ? ['container', 'Docker'] : undefined;
}

function hypervisor(host: HostFiles, cpuFlags: readonly string[]): Platform | undefined {
  const maker = `${host.text('/sys/class/dmi/id/sys_vendor')} ${host.text('/sys/class/dmi/id/product_name')}`;
  const known = HYPERVISORS.find(([pattern]) => pattern.test(maker));
  if (known) return [known[1], known[2]];
  if (host.text('/sys/hypervisor/type') === 'xen') {
    return ['xen', host.text('/proc/xen/capabilities').includes('control_d') ? 'Xen Dom0' : 'Xen PV DomU'];
  }
  if (host.text('/sys/devices/system/clocksource/clocksource0/available_clocksource').includes('kvm')) return ['kvm'];
  return cpuFlags.includes('hypervisor') ? ['virtual'] : undefined;
}

function drives(host: HostFiles): { disks: string[]; ssds: string[] } {
  const real = host.list('/sys/block').filter((name) => !host.exists(`/sys/devices/virtual/block/${name}`));
  const rotating = (flag: string): string[] =>
    real.filter((name) => host.text(`/sys/block/${name}/queue/rotational`) === flag);
  return { disks: rotating('1'), ssds: rotating('0') };
}

const GPU_VENDORS: ReadonlyMap<string, string> = new Map([
  ['0x10de', 'nvidia'],
  ['0x1002', 'amd'],
  ['0x8086', 'intel'],
  ['0x1013', 'cirrus logic'],
  ['0x15ad', 'vmware'],
  ['0x102b', 'matrox'],
  ['0x1a03', 'aspeed'],
]);

function graphics(host: HostFiles): { num_gpus: number; gpus: Dict[] } {
  const read = (slot: string, file: string): string => host.text(`/sys/bus/pci/devices/${slot}/${file}`);
  const gpus = host
    .list('/sys/bus/pci/devices')
    .filter((slot) => read(slot, 'class').startsWith('0x03'))
    .map((slot) =>
      dict({
        vendor: GPU_VENDORS.get(read(slot, 'vendor')) ?? 'unknown',
        model: `Device ${read(slot, 'device').slice(2)}`,
      }),
    );
  return { num_gpus: gpus.length, gpus };
}

function hasSecureBoot(host: HostFiles): boolean {
  const variable = '/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c';
  return host.bytes(variable).at(-1) === 1;
}
