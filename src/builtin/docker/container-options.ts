// From Salt's arguments to the request that creates a container. A container that Salt made must compare as equal.
import { ArgumentError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import { mustBe, Param, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { proxyVariables } from './client-config.js';
import { clientTimeout, type Engine, itemsOf, textAt, valueAt } from './engine.js';
import {
  checkAddresses,
  colonPairs,
  fieldsOf,
  flag,
  integer,
  items,
  labels,
  mapping,
  nestedFields,
  type OptionTable,
  optionParams,
  pairs,
  type Reader,
  section,
  strings,
  text,
  textPairs,
  translationParams,
  trimmed,
} from './options.js';

function command(value: Value): string[] {
  return sequenceOf(value)?.map(str) ?? splitWords(text(value));
}

function size(value: Value): number {
  const [, digits, unit = 'b'] = /^(-?\d+(?:\.\d+)?)(?:([kmg])b?|b)?$/i.exec(text(value)) ?? [];
  if (digits === undefined) throw new ArgumentError('must be a number of bytes, which may end in k, m or g');
  return Math.trunc(Number(digits) * 1024 ** 'bkmg'.indexOf(unit.toLowerCase()));
}

function absolute(value: Value): string {
  if (!text(value).startsWith('/')) throw new ArgumentError(`has '${text(value)}', which is not an absolute path`);
  return text(value);
}

/** The engine writes a set as a mapping to empty mappings. */
function setOf(names: readonly Value[]): Dict {
  return new Dict(names.map((name) => [name, new Dict()]));
}

/** A list whose items are either the engine's own mappings or words between colons. */
function records(read: (words: string[]) => Dict): Reader {
  return (value) =>
    items(value).map((item) => (item instanceof Dict ? item : read(text(item).split(':').map(trimmed))));
}

function perDevice(field: string, read: Reader): Reader {
  return records(([path = '', amount = '']) => dict({ Path: absolute(path), [field]: read(amount) }));
}

const devices = records(([host = '', inside = host, rights = 'rwm']) =>
  dict({ PathOnHost: host, PathInContainer: inside, CgroupPermissions: rights }),
);

const ulimits = records(([first = '', hard]) => {
  const [name, soft] = first.split('=').map(trimmed);
  if (soft === undefined) throw new ArgumentError(`has '${first}', which is not in the form type=soft[:hard]`);
  return dict({ Name: name, Soft: integer(soft), Hard: integer(hard ?? soft) });
});

function restartPolicy(value: Value): Value {
  // YAML reads the policy `no` as False.
  const [policy, ...more] = items(value === false ? 'no' : value);
  if (policy === undefined || more.length > 0) throw new ArgumentError('must be one policy');
  if (policy instanceof Dict) return policy;
  const [name, count = '0'] = text(policy).split(':');
  return dict({ Name: name, MaximumRetryCount: integer(count) });
}

/** Each bind, with the volume that Salt declares for it. It declares none for the form `{source: target}`. */
function binds(value: Value): Dict {
  const mapped = ([source, target]: [Value, Value]): [string, Value] => {
    if (!(target instanceof Dict)) return [`${text(source)}:${text(target)}:rw`, null];
    const [path, mode] = [absolute(target.get('bind') ?? ''), truthy(target.get('ro')) ? 'ro' : target.get('mode')];
    return [`${text(source)}:${path}:${text(mode ?? 'rw')}`, path];
  };
  const written = (bind: string): [string, Value] => [bind, bind.split(':')[1]?.trim() ?? null];
  return new Dict(
    items(value).flatMap((item) => (item instanceof Dict ? Array.from(item, mapped) : [written(text(item))])),
  );
}

function environment(value: Value): string[] {
  return Array.from(pairs(value), ([name, item]) => (item === null ? str(name) : `${str(name)}=${str(item)}`));
}

function portRange(range: string): number[] {
  const [, first = Number.NaN, last = first] = /^(\d+)(?:-(\d+))?$/.exec(range) ?? [];
  const [start, end] = [Number(first), Number(last)];
  if (!(start <= end && end < 65536))
    throw new ArgumentError(`has '${range}', which is not a port or a range of ports`);
  return Array.from({ length: end - start + 1 }, (_, at) => start + at);
}

/** Each port of `8000-8002/udp`, as `8000/udp`. */
function ports(given: Value): string[] {
  const [range = '', protocol = 'tcp'] = text(given).split('/');
  return portRange(range).map((port) => `${port}/${protocol.toLowerCase()}`);
}

function portBindings(value: Value): Dict {
  const bindings = new Dict();
  const add = (port: Value, address: Value, outside: Value): void => {
    const binding = dict({ HostIp: text(address ?? ''), HostPort: text(outside ?? '') });
    bindings.set(port, [...itemsOf(bindings.get(port)), binding]);
  };
  for (const item of items(value)) {
    if (item instanceof Dict) {
      for (const [inside, targets] of item) {
        for (const target of sequenceOf(targets) ?? [targets]) {
          const outside = target instanceof Dict ? valueAt(target, 'HostPort') : target;
          for (const port of ports(inside)) add(port, valueAt(target, 'HostIp'), outside);
        }
      }
      continue;
    }
    const [, v6, v4, outside, inside] = /^(?:(?:\[(.*)\]:|([^:]*):)?([^:]*):)?([^:]+)$/.exec(text(item)) ?? [];
    if (!inside) throw new ArgumentError(`has '${text(item)}', which is not in the form [[address:]port:]port`);
    const [inner, outer] = [ports(inside), outside ? portRange(outside) : undefined];
    if (outer && outer.length !== inner.length) {
      throw new ArgumentError(`has '${text(item)}', whose ranges do not have the same number of ports`);
    }
    for (const [at, port] of inner.entries()) add(port, v6 ?? v4 ?? null, outer?.[at] ?? null);
  }
  return bindings;
}

/** Mappings in the engine's own form. */
function mappings(value: Value): Value[] {
  if (!items(value).every((item) => item instanceof Dict)) throw mustBe('a list of mappings', value);
  return [...items(value)];
}

const HEALTHCHECK: OptionTable = {
  test: ['Test', (value) => sequenceOf(value)?.map(str) ?? ['CMD-SHELL', text(value)], 'Test'],
  interval: ['Interval', integer, 'Interval'],
  timeout: ['Timeout', integer, 'Timeout'],
  retries: ['Retries', integer, 'Retries'],
  start_period: ['StartPeriod', integer, 'StartPeriod'],
};

const LOG_CONFIG: OptionTable = { type: ['Type', text, 'Type'], config: ['Config', textPairs, 'Config'] };

const DEVICE_REQUEST: OptionTable = {
  driver: ['Driver', text, 'Driver'],
  count: ['Count', integer, 'Count'],
  device_ids: ['DeviceIDs', strings, 'DeviceIDs'],
  capabilities: ['Capabilities', (value) => items(value).map(strings), 'Capabilities'],
  options: ['Options', textPairs, 'Options'],
};

const CONFIG: OptionTable = {
  command: ['Cmd', command, 'cmd'],
  domainname: ['Domainname', text],
  entrypoint: ['Entrypoint', command],
  environment: ['Env', environment, 'env'],
  healthcheck: ['Healthcheck', (value) => nestedFields(HEALTHCHECK, value)],
  hostname: ['Hostname', text],
  labels: ['Labels', labels, 'label'],
  mac_address: ['MacAddress', text],
  network_disabled: ['NetworkDisabled', flag],
  ports: ['ExposedPorts', (value) => setOf(items(value).flatMap(ports)), 'expose'],
  stdin_open: ['OpenStdin', flag, 'interactive'],
  stop_signal: ['StopSignal', text],
  stop_timeout: ['StopTimeout', integer],
  tty: ['Tty', flag],
  user: ['User', text],
  volumes: ['Volumes', (value) => setOf(items(value).map(absolute)), 'volume'],
  working_dir: ['WorkingDir', absolute, 'workdir'],
};

const HOST_CONFIG: OptionTable = {
  auto_remove: ['AutoRemove', flag, 'rm'],
  binds: ['Binds', binds],
  blkio_weight: ['BlkioWeight', integer],
  blkio_weight_device: ['BlkioWeightDevice', perDevice('Weight', integer)],
  cap_add: ['CapAdd', strings],
  cap_drop: ['CapDrop', strings],
  cgroup_parent: ['CgroupParent', text],
  cgroupns: ['CgroupnsMode', text],
  cpu_period: ['CpuPeriod', integer],
  cpu_quota: ['CpuQuota', integer],
  cpu_rt_period: ['CpuRealtimePeriod', integer],
  cpu_rt_runtime: ['CpuRealtimeRuntime', integer],
  cpu_shares: ['CpuShares', integer],
  cpuset_cpus: ['CpusetCpus', text, 'cpuset'],
  cpuset_mems: ['CpusetMems', text],
  device_cgroup_rules: ['DeviceCgroupRules', strings],
  device_read_bps: ['BlkioDeviceReadBps', perDevice('Rate', size)],
  device_read_iops: ['BlkioDeviceReadIOps', perDevice('Rate', integer)],
  device_requests: ['DeviceRequests', (value) => items(value).map((item) => nestedFields(DEVICE_REQUEST, item))],
  device_write_bps: ['BlkioDeviceWriteBps', perDevice('Rate', size)],
  device_write_iops: ['BlkioDeviceWriteIOps', perDevice('Rate', integer)],
  devices: ['Devices', devices],
  dns: ['Dns', strings],
  dns_opt: ['DnsOptions', strings, 'dns_option'],
  dns_search: ['DnsSearch', strings],
  extra_hosts: ['ExtraHosts', colonPairs],
  group_add: ['GroupAdd', strings],
  init: ['Init', flag],
  ipc_mode: ['IpcMode', text, 'ipc'],
  isolation: ['Isolation', text],
  kernel_memory: ['KernelMemory', size],
  links: ['Links', colonPairs],
  log_driver: ['LogConfig.Type', text],
  log_opt: ['LogConfig.Config', textPairs],
  // This follows the two above, which it overrides.
  log_config: ['LogConfig', (value) => nestedFields(LOG_CONFIG, value)],
  mem_limit: ['Memory', size, 'memory'],
  mem_reservation: ['MemoryReservation', size],
  mem_swappiness: ['MemorySwappiness', integer],
  memswap_limit: ['MemorySwap', size, 'memory_swap'],
  mounts: ['Mounts', mappings],
  nano_cpus: ['NanoCpus', integer],
  network_mode: ['NetworkMode', text],
  oom_kill_disable: ['OomKillDisable', flag],
  oom_score_adj: ['OomScoreAdj', integer],
  pid_mode: ['PidMode', text],
  pids_limit: ['PidsLimit', integer],
  port_bindings: ['PortBindings', portBindings, 'publish'],
  privileged: ['Privileged', flag],
  publish_all_ports: ['PublishAllPorts', flag, 'publish_all'],
  read_only: ['ReadonlyRootfs', flag],
  restart_policy: ['RestartPolicy', restartPolicy, 'restart'],
  runtime: ['Runtime', text],
  security_opt: ['SecurityOpt', strings, 'security_opts'],
  shm_size: ['ShmSize', size],
  storage_opt: ['StorageOpt', textPairs],
  sysctls: ['Sysctls', textPairs, 'sysctl'],
  tmpfs: ['Tmpfs', (value) => textPairs(value, ':', '')],
  ulimits: ['Ulimits', ulimits, 'ulimit'],
  userns_mode: ['UsernsMode', text, 'user_ns_mode'],
  uts_mode: ['UTSMode', text],
  volume_driver: ['VolumeDriver', text],
  volumes_from: ['VolumesFrom', strings],
};

export const creationParams = { ...translationParams, client_timeout: clientTimeout };

/** The arguments that describe a container, which are given by keyword. */
export const containerParams = {
  ...optionParams(CONFIG),
  ...optionParams(HOST_CONFIG),
  detach: p.bool('Mark the container as one that nobody attaches to').default(false),
  host_config: new Param(
    "Fields of the engine's `HostConfig`, which override the other arguments",
    'mapping',
    mapping,
  ).optional(),
  use_config_proxy: p.bool('Set the variables for the `proxies` of `~/.docker/config.json`').default(true),
  lxc_conf: p.unsupported('Docker no longer has the LXC driver.'),
  platform: p.unsupported('Name the image of that platform by its digest.'),
  networking_config: p.unsupported('Use `networks`.'),
};

/** The body of the request that creates the container. */
export async function containerSpec(
  engine: Engine,
  image: string,
  args: Readonly<Record<string, unknown>>,
): Promise<Dict> {
  const [spec, host] = [deepCopy(fieldsOf(CONFIG, args)), deepCopy(fieldsOf(HOST_CONFIG, args))];
  const published = mappingOf(host.get('PortBindings'));
  if (args.validate_ip_addrs) {
    checkAddresses('dns', strings(valueAt(host, 'Dns')));
    const addresses = strings(valueAt(host, 'ExtraHosts')).map((entry) => entry.replace(/^[^:]*:(host-gateway$)?/, ''));
    checkAddresses('extra_hosts', addresses);
    const bound = [...published.values()].flatMap(itemsOf).map((binding) => textAt(binding, 'HostIp'));
    checkAddresses('port_bindings', bound);
  }
  if (published.size > 0 && host.get('NetworkMode') === 'host') {
    throw new ArgumentError("The argument 'port_bindings' cannot be used when network_mode is host.");
  }
  if (published.size > 0) section(spec, 'ExposedPorts').update(setOf([...published.keys()]));
  const volumeOf = mappingOf(host.get('Binds'));
  if (host.has('Binds')) host.set('Binds', [...volumeOf.keys()]);
  const targets = [...volumeOf.values()].filter((target) => target !== null);
  if (targets.length > 0) section(spec, 'Volumes').update(setOf(targets));
  // Salt turns logging off for `log_opt` without `log_driver`.
  if (host.has('LogConfig') && !textAt(host, 'LogConfig', 'Type') && !args.log_config) {
    section(host, 'LogConfig').set('Type', 'none');
  }
  if (!textAt(host, 'NetworkMode')) host.set('NetworkMode', 'default');
  const proxies = args.use_config_proxy ? await proxyVariables(engine) : [];
  const variables = [...proxies.map((pair) => pair.join('=')), ...itemsOf(spec.get('Env'))];
  const [attached, input] = [!args.detach, !args.detach && truthy(spec.get('OpenStdin'))];
  return spec.update(
    dict({
      Image: image,
      Env: variables.length > 0 ? variables : null,
      AttachStdout: attached,
      AttachStderr: attached,
      AttachStdin: input,
      StdinOnce: input,
      HostConfig: host.update(mappingOf(args.host_config as Value)),
    }),
  );
}
