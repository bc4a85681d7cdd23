import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { whyFailed } from '../../plugin/perform.js';
import { IpNetwork } from '../../tree/render/ip.js';
import { dumpJson } from '../../value/json.js';
import { joinLines } from '../files/lines.js';
import { readTextFile } from '../files/text-file.js';
import { HostFiles } from '../host-files.js';
import { bondOptions, ethtoolOptions, given, type Options } from './devices.js';
import { type Draft, installIfMissing, type NetworkConfig, type StaticRoute, writeConfig } from './network-config.js';
import { type Check, HOSTNAME, INTEGER, MAC, matching, oneOf, type Settings } from './settings.js';

const SCRIPTS = '/etc/sysconfig/network-scripts';
const SYSTEM_FILE = '/etc/sysconfig/network';

/** Each type of interface, with its `TYPE` if it has one. */
const TYPES: ReadonlyMap<string, string | undefined> = new Map([
  ...Object.entries({ eth: 'Ethernet', bond: 'Bond', bridge: 'Bridge', vlan: 'Vlan', ipip: 'IPIP', ib: 'InfiniBand' }),
  ...['slave', 'team', 'teamport', 'alias'].map((type) => [type, undefined] as const),
]);
const WORD = matching('one word', /^[\w.:/%-]+$/);
const WITH_PREFIX: Check = {
  expected: 'address/prefix',
  passes: (text) => text.includes('/') && IpNetwork.parse(text) !== undefined,
};

function readLines(path: string): string[] {
  return readTextFile(path).text.split('\n').filter(Boolean);
}

/** These files are read by a shell. Salt leaves the quotes off a few values, and its files must read as unchanged. */
function assignment([key, value]: readonly [string, string]): string {
  if (/^(ONPARENT|MY_\w+_IPADDR)$/.test(key)) return `${key}=${value}`;
  if (/^TEAM_\w*CONFIG$/.test(key)) return `${key}='${value.replaceAll("'", '\\u0027')}'`;
  return `${key}="${value.replace(/["$`\\]/g, '\\$&')}"`;
}

/** A card is pinned to its present address, unless the state says otherwise. */
function hardwareAddress(name: string, type: string, settings: Settings): string | undefined {
  const address = settings.text('hwaddr', {
    expected: 'AA:BB:CC:DD:EE:FF|auto|none',
    passes: (text) => /^(auto|none)$/.test(text) || MAC.passes(text),
  });
  if (address && settings.value('macaddr'))
    throw new ArgumentError('Cannot pass both hwaddr and macaddr. Must use either hwaddr or macaddr');
  if (address && address !== 'auto') return address === 'none' ? undefined : address;
  const isCard = ['eth', 'ib', 'alias', 'teamport'].includes(type) && !settings.value('macaddr');
  return (isCard && new HostFiles().text(`/sys/class/net/${name}/address`)) || undefined;
}

function redHatBondOptions(settings: Settings): string {
  const miimon = settings.text('miimon', INTEGER);
  const options = bondOptions(settings, miimon ? { downdelay: String(Number(miimon) * 2), use_carrier: '0' } : {});
  // Salt writes a delay that it has worked out after one that was given.
  const late = settings.value('downdelay') === undefined && options.has('updelay');
  const pairs = Array.from(options, ([key, value]) => `${key}=${value}`);
  if (late) pairs.splice(2, 2, ...pairs.slice(2, 4).reverse());
  return pairs.join(' ');
}

/** The variables of an ifcfg file, in the order that Salt writes them. */
function variables(name: string, type: string, enabled: boolean, settings: Settings): Options {
  const text = (key: string, check?: Check, variable = key.toUpperCase()): Options[0] => [
    variable,
    settings.text(key, check),
  ];
  const yesNo = (key: string, fallback?: string): Options[0] => [
    key.toUpperCase(),
    settings.spelt(key, 'yes', 'no') ?? fallback,
  ];
  const json = (key: string): Options[0] => [
    key.toUpperCase(),
    settings.value(key) === undefined ? undefined : dumpJson(settings.value(key) ?? null),
  ];
  const only = (wanted: boolean | undefined, options: () => Options): Options => (wanted ? options() : []);
  if (settings.value('prefix') && settings.value('netmask'))
    throw new ArgumentError('Cannot use prefix and netmask together');
  const dns = settings.words('dns');
  const hasVlanOptions = ['reorder_hdr', 'vlan_id', 'phys_dev'].some(
    (key) => type === 'vlan' && settings.value(key) !== undefined,
  );
  const proto = settings.text('proto', oneOf('none', 'bootp', 'dhcp'));
  return [
    ['DEVICE', name],
    text('nickname', undefined, 'NAME'),
    ['HWADDR', hardwareAddress(name, type, settings)],
    text('macaddr', MAC),
    text('uuid'),
    yesNo('userctl', 'no'),
    ...only(type !== 'teamport', () => [type === 'slave' ? ['MASTER', settings.required('master')] : text('master')]),
    yesNo('slave', type === 'slave' ? 'yes' : undefined),
    yesNo('vlan', type === 'vlan' ? 'yes' : undefined),
    ...only(type === 'vlan', () => [
      text('reorder_hdr'),
      text('vlan_id', INTEGER, 'VID'),
      text('phys_dev', undefined, 'PHYSDEV'),
    ]),
    ['TYPE', type === 'vlan' && !hasVlanOptions ? undefined : TYPES.get(type)],
    ...only(type === 'team', () => [['DEVICETYPE', 'Team'], json('team_config')]),
    ...only(type === 'teamport', () => [
      ['DEVICETYPE', 'TeamPort'],
      json('team_port_config'),
      ['TEAM_MASTER', settings.text('team_master') ?? settings.required('master')],
    ]),
    ['BOOTPROTO', type === 'slave' ? 'none' : proto],
    ['ONBOOT', enabled ? 'yes' : 'no'],
    yesNo('onparent'),
    yesNo('ipv4_failure_fatal'),
    ...['ipaddr', 'ipaddr_start', 'ipaddr_end', 'clonenum_start', 'netmask', 'prefix'].map((key) => text(key, WORD)),
    ...(settings.list('ipaddrs', WITH_PREFIX) ?? []).flatMap((each, at): Options => {
      const [address, prefix] = each.split('/');
      return [
        [`IPADDR${at + 1}`, address],
        [`PREFIX${at + 1}`, prefix],
      ];
    }),
    text('gateway', WORD),
    ['ARPCHECK', settings.isOn('arpcheck') === false ? 'no' : undefined],
    ...only(settings.isOn('enable_ipv6'), () => [
      ['IPV6INIT', 'yes'],
      yesNo('ipv6_autoconf'),
      yesNo('dhcpv6c'),
      text('ipv6addr', WORD),
      text('ipv6gateway', WORD, 'IPV6_DEFAULTGW'),
      ['IPV6ADDR_SECONDARIES', settings.list('ipv6addrs', WORD)?.join(' ')],
      ...['ipv6_peerdns', 'ipv6_defroute', 'ipv6_peerroutes'].map((key) => yesNo(key)),
    ]),
    text('srcaddr', WORD),
    yesNo('peerdns', dns && 'yes'),
    ...['peerroutes', 'peerntp', 'defroute'].map((key) => yesNo(key)),
    ...only(type !== 'bridge', () => [text('bridge', WORD)]),
    yesNo('stp'),
    text('delay', INTEGER),
    text('mtu', INTEGER),
    text('zone'),
    ...only(type === 'ipip', () =>
      ['my_inner_ipaddr', 'my_outer_ipaddr'].map((key) => [key.toUpperCase(), settings.required(key, WORD)]),
    ),
    ...only(type === 'bond', () => [['BONDING_OPTS', redHatBondOptions(settings)]]),
    ...only(type !== 'bridge', () => [['ETHTOOL_OPTS', ethtoolOptions(settings).flat().join(' ') || undefined]]),
    text('domain'),
    yesNo('nm_controlled', 'no'),
    ...(dns ?? []).map((server, at) => [`DNS${at + 1}`, server] as const),
  ];
}

/** The settings exist only while the kernel's br_netfilter is loaded, and without it no bridge is filtered. */
async function filterBridges(ctx: Context, wanted: boolean): Promise<void> {
  for (const tables of ['ip6tables', 'iptables', 'arptables']) {
    const name = `net.bridge.bridge-nf-call-${tables}`;
    const reason = await whyFailed(() => ctx.call('sysctl.persist', [name, Number(wanted)]));
    if (reason) ctx.log.warn(`Failed to set ${name}: ${reason}`);
  }
}

function draftInterface(name: string, type: string, enabled: boolean, settings: Settings): Draft {
  if (!TYPES.has(type)) throw settings.invalid('type', [...TYPES.keys()].join('|'));
  for (const key of ['advertise', 'channels'])
    if (settings.value(key) !== undefined) throw new ArgumentError(`The argument '${key}' is not supported.`);
  const lines = given(variables(name, type, enabled, settings)).map(assignment);
  const isFiltered = type === 'bridge' ? settings.isOn('bypassfirewall') === false : undefined;
  return {
    lines,
    write: async (ctx) => {
      await installIfMissing(ctx, type === 'team' ? 'teamd' : undefined);
      if (isFiltered !== undefined) await filterBridges(ctx, isFiltered);
      await writeConfig(`${SCRIPTS}/ifcfg-${name}`, joinLines(lines));
    },
  };
}

function draftRoutes(name: string, routes: readonly StaticRoute[]): Draft {
  const linesFor = (isSix: boolean): string[] =>
    routes
      .filter(({ destination, gateway }) => `${destination}${gateway}`.includes(':') === isSix)
      .flatMap(({ name: comment, destination, gateway, metric }) => [
        ...(comment ? [`# ${comment}`] : []),
        `${destination} ${gateway ? `via ${gateway}` : `dev ${name}`}${metric ? ` metric ${metric}` : ''}`,
      ]);
  const [four, six] = [linesFor(false), linesFor(true)];
  return {
    lines: [...four, ...six],
    write: async () => {
      await writeConfig(`${SCRIPTS}/route-${name}`, joinLines(four));
      await writeConfig(`${SCRIPTS}/route6-${name}`, joinLines(six));
    },
  };
}

function draftSystem(settings: Settings): Draft {
  const word = (key: string): Options[0] => [key.toUpperCase(), settings.text(key, WORD)];
  const gateway6 = settings.text('ipv6gateway', WORD);
  const wanted: Options = [
    ['NETWORKING', settings.spelt('enabled', 'yes', 'no')],
    word('networking_ipv6'),
    ['HOSTNAME', settings.text('hostname', HOSTNAME)],
    ...['gateway', 'gatewaydev', 'nisdomain', 'networkdelay', 'devtimeout'].map(word),
    ['NOZEROCONF', settings.spelt('nozeroconf', 'yes', 'no')],
    ['IPV6INIT', settings.isOn('enable_ipv6') ? '"yes"' : undefined],
    ['IPV6_DEFAULTGW', gateway6 && `"${gateway6}"`],
  ];
  const [old, retains] = [readLines(SYSTEM_FILE), settings.isOn('retain_settings')];
  const keyOf = (line: string): string | undefined => line.split('=')[0];
  const lines = wanted.flatMap(([key, value]) => {
    const line = old.findLast((each) => keyOf(each) === key);
    if (value !== undefined) return line === `${key}="${value}"` ? line : `${key}=${value}`;
    return line && (retains || key === 'NETWORKING' || key === 'HOSTNAME') ? line : [];
  });
  if (retains) lines.unshift(...old.filter((line) => !wanted.some(([key]) => key === keyOf(line))));
  return { lines, write: () => writeConfig(SYSTEM_FILE, joinLines(lines)) };
}

export const redHat: NetworkConfig = {
  readInterface: (name) => readLines(`${SCRIPTS}/ifcfg-${name}`),
  draftInterface,
  readRoutes: (name) => ['route', 'route6'].flatMap((kind) => readLines(`${SCRIPTS}/${kind}-${name}`)),
  draftRoutes,
  readSystem: () => readLines(SYSTEM_FILE),
  draftSystem,
  service: (grains) => (Number(grains.get('osmajorrelease')) >= 8 ? 'NetworkManager' : 'network'),
};
