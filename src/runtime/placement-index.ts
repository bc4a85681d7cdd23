// `npm run docs` writes this file from the functions' declarations.
import type { Placement } from '../plugin/function.js';

export interface IndexEntry extends Placement {
  /** The positions at which the function takes the arguments that decide where and when it runs. */
  readonly positions?: Readonly<Record<string, number>>;
}

const daemon: IndexEntry = { runsIn: 'daemon' };

// biome-ignore format: each module keeps to one line.
export const PLACEMENT_INDEX: Readonly<Record<string, Readonly<Record<string, IndexEntry>>>> = {
  alternatives: { show_current: daemon, show_link: daemon, check_installed: daemon, check_exists: daemon },
  cmd: { run: { runsIn: 'shared process', positions: { template: 9 } }, shell: { runsIn: 'shared process', positions: { template: 8 } }, run_stdout: { runsIn: 'shared process', positions: { template: 9 } }, run_stderr: { runsIn: 'shared process', positions: { template: 9 } }, run_all: { runsIn: 'shared process', positions: { template: 9 } }, retcode: { runsIn: 'shared process', positions: { template: 9 } }, run_bg: { runsIn: 'shared process', positions: { template: 8 } }, which: daemon, which_bin: daemon, has_exec: daemon, shells: daemon },
  config: { get: daemon, option: daemon, merge: daemon, dot_vals: daemon, items: daemon, backup_mode: daemon, valid_fileproto: daemon, manage_mode: daemon },
  cp: { push: daemon, push_dir: daemon, list_master: daemon, list_master_dirs: daemon, list_master_symlinks: daemon },
  data: { items: daemon, load: daemon, keys: daemon, values: daemon, has_key: daemon, get: daemon, update: daemon, cas: daemon, pop: daemon, dump: daemon, clear: daemon },
  dig: { A: daemon, AAAA: daemon, CNAME: daemon, TXT: daemon, PTR: daemon, NS: daemon, MX: daemon, SPF: daemon, check_ip: daemon, a: daemon, aaaa: daemon, cname: daemon, txt: daemon, ptr: daemon, ns: daemon, mx: daemon, spf: daemon },
  disk: { usage: daemon, inodeusage: daemon, blkid: daemon, fstype: daemon, percent: daemon },
  event: { fire: daemon, fire_master: daemon, send: daemon },
  grains: { get: daemon, fetch: daemon, has_value: daemon, equals: daemon, item: daemon, items: daemon, ls: daemon, filter_by: daemon, setvals: daemon, setval: daemon, set: daemon, delval: daemon, delkey: daemon, append: daemon, remove: daemon },
  group: { info: daemon, getent: daemon, add: { runsIn: 'shared process' }, delete: { runsIn: 'shared process' }, chgid: { runsIn: 'shared process' }, adduser: { runsIn: 'shared process' }, deluser: { runsIn: 'shared process' }, members: { runsIn: 'shared process' } },
  key: { finger: daemon, finger_master: daemon, rotate: daemon },
  log: { debug: daemon, info: daemon, warning: daemon, error: daemon, critical: daemon, exception: daemon },
  mine: { get: daemon },
  network: { ip_in_subnet: daemon, calc_net: daemon, convert_cidr: daemon, is_private: daemon, is_loopback: daemon, reverse_ip: daemon, iphexval: daemon, connect: daemon, ping: daemon, get_route: daemon, active_tcp: daemon, netstat: daemon, arp: daemon, ip_neighs: daemon, ipneighs: daemon, ip_neighs6: daemon, ipneighs6: daemon, interfaces: daemon, interface: daemon, interface_ip: daemon, hw_addr: daemon, hwaddr: daemon, ip_addrs: daemon, ipaddrs: daemon, ip_addrs6: daemon, ipaddrs6: daemon, ip_networks: daemon, ip_networks6: daemon, subnets: daemon, subnets6: daemon, routes: daemon, default_route: daemon, in_subnet: daemon, ifacestartswith: daemon, get_hostname: daemon, get_fqdn: daemon, fqdns: daemon },
  pillar: { get: daemon, fetch: daemon, items: daemon, data: daemon, ls: daemon, obfuscate: daemon, item: daemon, raw: daemon, keys: daemon, file_exists: daemon, filter_by: daemon },
  ps: { virtual_memory: daemon, swap_memory: daemon, total_physical_memory: daemon, num_cpus: daemon, get_users: daemon, boot_time: daemon, cpu_times: daemon, cpu_percent: daemon, disk_partitions: daemon, disk_io_counters: daemon, network_io_counters: daemon },
  publish: { publish: daemon, full_data: daemon, runner: daemon },
  salt_version: { get_release_number: daemon, equal: daemon, greater_than: daemon, less_than: daemon },
  saltutil: { list_extmods: daemon, runner: daemon, wheel: daemon, clear_cache: daemon, find_job: { runsIn: 'daemon', controlsJobs: true }, is_running: { runsIn: 'daemon', controlsJobs: true }, kill_all_jobs: { runsIn: 'daemon', controlsJobs: true }, kill_job: { runsIn: 'daemon', controlsJobs: true }, pillar_refresh: daemon, refresh_grains: daemon, refresh_modules: daemon, refresh_pillar: daemon, revoke_auth: daemon, running: { runsIn: 'daemon', controlsJobs: true }, signal_job: { runsIn: 'daemon', controlsJobs: true }, term_all_jobs: { runsIn: 'daemon', controlsJobs: true }, term_job: { runsIn: 'daemon', controlsJobs: true } },
  state: { apply: { runsIn: 'state run' }, test: { runsIn: 'state run' }, highstate: { runsIn: 'state run', positions: { queue: 1, concurrent: 2 } }, top: { runsIn: 'state run', positions: { queue: 2, concurrent: 3 } }, sls: { runsIn: 'state run', positions: { queue: 3, concurrent: 4 } }, sls_id: { runsIn: 'state run', positions: { queue: 3, concurrent: 4 } }, high: { runsIn: 'state run', positions: { queue: 2, concurrent: 3 } }, template: { runsIn: 'state run', positions: { queue: 1, concurrent: 3 } }, template_str: { runsIn: 'state run', positions: { queue: 1, concurrent: 3 } }, single: { runsIn: 'state run', positions: { queue: 3, concurrent: 4 } }, low: { runsIn: 'state run', positions: { queue: 1, concurrent: 3 } }, pause: { runsIn: 'shared process' }, resume: { runsIn: 'shared process' }, soft_kill: { runsIn: 'shared process' }, get_pauses: { runsIn: 'shared process' }, request: { runsIn: 'state run' }, run_request: { runsIn: 'state run' }, running: { runsIn: 'shared process' } },
  status: { uptime: daemon, loadavg: daemon, nproc: daemon, version: daemon, meminfo: daemon, cpuinfo: daemon, cpustats: daemon, vmstats: daemon, diskstats: daemon, netdev: daemon, netstats: daemon, procs: daemon, w: daemon, all_status: daemon, time: daemon, diskusage: daemon },
  system: { get_system_time: daemon, get_system_date: daemon, get_system_date_time: daemon },
  temp: { dir: daemon, file: daemon },
  test: { ping: daemon, true: daemon, false: daemon, version: daemon, versions_report: daemon, versions: daemon, versions_information: daemon, random_hash: daemon, rand_str: daemon, echo: daemon, outputter: daemon, sleep: daemon, rand_sleep: daemon, retcode: daemon, arg: daemon, arg_clean: daemon, arg_repr: daemon, arg_type: daemon, kwarg: daemon, fib: daemon, collatz: daemon, exception: daemon, assertion: daemon, raise_exception: daemon, get_opts: daemon, opts_pkg: daemon, conf_test: daemon },
  user: { info: daemon, getent: daemon, list_users: daemon, list_groups: daemon, primary_group: daemon, add: { runsIn: 'shared process' }, delete: { runsIn: 'shared process' }, rename: { runsIn: 'shared process' }, chuid: { runsIn: 'shared process' }, chgid: { runsIn: 'shared process' }, chshell: { runsIn: 'shared process' }, chhome: { runsIn: 'shared process' }, chgroups: { runsIn: 'shared process' }, chfullname: { runsIn: 'shared process' }, chroomnumber: { runsIn: 'shared process' }, chworkphone: { runsIn: 'shared process' }, chhomephone: { runsIn: 'shared process' }, chother: { runsIn: 'shared process' } },
};
