// Turns a state's keywords into the stanzas of an interface, and stanzas into text.
import { ArgumentError } from '../../core/errors.js';
import { IpNetwork } from '../../tree/render/ip.js';
import { compareText } from '../../value/compare.js';
import { bondMode, bondOptions, ethtoolOptions, given } from './devices.js';
import type { Interface, Stanza } from './interfaces-file.js';
import { type Check, INTEGER, MAC, matching, oneOf, type Settings } from './settings.js';

type Version = 4 | 6;

const TYPES = ['eth', 'bond', 'slave', 'bridge', 'vlan'];
const METHODS: Readonly<Record<Version, Check>> = {
  4: oneOf('bootp', 'dhcp', 'static', 'manual', 'loopback', 'ppp', 'tunnel', 'ipv4ll'),
  6: oneOf('auto', 'loopback', 'static', 'manual', 'dhcp', 'v4tunnel', '6to4'),
};

/** One option of a stanza. A keyword with `ipv4` or `ipv6` before it is for that family, and a bare one for each that it suits. */
interface Option {
  readonly name: string;
  readonly keywords: readonly string[];
  readonly checks: Partial<Record<Version, Check>>;
}

const ANY = matching('text', /./);
const both = (check: Check): Option['checks'] => ({ 4: check, 6: check });
const address = (version: Version): Check => ({
  expected: `IPv${version} address`,
  passes: (text) => IpNetwork.parse(text)?.version === version,
});
const netmask = (zero: string): Check => ({
  expected: 'netmask or prefix length',
  passes: (text) => IpNetwork.parse(`${zero}/${text}`) !== undefined,
});
const ADDRESS = { 4: address(4), 6: address(6) };

function option(name: string, checks: Option['checks'], ...keywords: string[]): Option {
  return { name, checks, keywords: [...keywords, name] };
}

const WIRELESS = [
  'wireless-essid',
  'wireless-mode',
  'wpa-ap-scan',
  'wpa-conf',
  'wpa-driver',
  'wpa-group',
  'wpa-key-mgmt',
  'wpa-pairwise',
  'wpa-proto',
  'wpa-psk',
  'wpa-roam',
  'wpa-ssid',
];
const COMMANDS = ['up', 'down', 'pre-up', 'post-up', 'pre-down', 'post-down'];

/** They are in the order that Salt writes them, so that a file of Salt's reads as unchanged. */
const OPTIONS: readonly Option[] = [
  ...['autoconf', 'privext', 'dhcp'].map((name) => option(name, { 6: oneOf('0', '1', '2') })),
  option('hwaddress', both(MAC), 'hwaddr'),
  option('vlan-raw-device', both(ANY), 'vlan_raw_device'),
  option('address', ADDRESS, 'ipaddr', 'addr'),
  { name: 'address', checks: ADDRESS, keywords: ['ipaddrs', 'addrs', 'addresses'] },
  option('netmask', { 4: netmask('0.0.0.0'), 6: netmask('::') }),
  option('broadcast', { 4: ADDRESS[4] }),
  option('metric', { 4: INTEGER }),
  option('gateway', ADDRESS),
  option('pointopoint', { 4: ADDRESS[4] }),
  option('scope', both(oneOf('global', 'site', 'link', 'host'))),
  option('hostname', { 4: ANY }),
  option('media', { 6: ANY }),
  ...['leasehours', 'leasetime', 'vendor', 'client', 'bootfile', 'server'].map((name) => option(name, { 4: ANY })),
  option('endpoint', both(ADDRESS[4])),
  option('dstaddr', { 4: ADDRESS[4] }),
  option('local', both(ADDRESS[4])),
  ...['ttl', 'mtu'].map((name) => option(name, both(INTEGER))),
  ...['provider', 'unit', 'options'].map((name) => option(name, { 4: ANY })),
  { name: 'bond-master', checks: {}, keywords: [] },
  option('dns-nameservers', both(ANY), 'dns'),
  option('dns-search', both(ANY), 'search'),
  ...WIRELESS.map((name) => option(name, both(ANY))),
  ...['accept_ra', 'preferred-lifetime', 'dad-attempts', 'dad-interval'].map((name) => option(name, { 6: ANY })),
  ...COMMANDS.map((name) => ({ name, checks: both(ANY), keywords: [`${name.replace('-', '_')}_cmds`] })),
];

function valuesOf({ name, keywords, checks }: Option, version: Version, settings: Settings): string[] {
  const check = checks[version];
  if (!check) return [];
  const [own] = keywords.flatMap((key) => {
    const values = settings.list(`ipv${version}${key}`, check);
    return values ? [values] : [];
  });
  const either = Object.values(checks);
  const suitsEither = {
    expected: either.map((each) => each.expected).join('|'),
    passes: (text: string) => either.some((each) => each.passes(text)),
  };
  const values = own ?? keywords.flatMap((key) => settings.list(key, suitsEither) ?? []).filter(check.passes);
  return name === 'address' || COMMANDS.includes(name) || values.length === 0 ? values : [values.join(' ')];
}

export function debianBondOptions(settings: Settings): Map<string, string> {
  const usesArp = [0, 2].includes(bondMode(settings)) && settings.value('miimon') === undefined;
  return bondOptions(
    settings,
    usesArp ? { arp_interval: '250' } : { miimon: '100', downdelay: '200', updelay: '0', use_carrier: 'on' },
  );
}

function bridgeOptions(settings: Settings): [string, string][] {
  const names = [
    'ageing',
    'fd',
    'gcint',
    'hello',
    'maxage',
    'bridgeprio',
    'maxwait',
    'hw',
    'pathcost',
    'portprio',
    'waitport',
  ];
  return given([
    ['ports', settings.required('ports')],
    ['stp', settings.spelt('stp', 'on', 'off')],
    ...names.map((name) => [name, settings.text(name)] as const),
  ]).map(([name, value]) => [`bridge_${name}`, value]);
}

/** The options that come from the kind of device, which are the same for both families. */
function deviceOptions(name: string, type: string, settings: Settings): [string, string][] {
  if (type === 'bridge') return bridgeOptions(settings);
  const prefixes: Readonly<Record<string, string>> = { speed: 'link', duplex: 'link', autoneg: 'ethernet' };
  const options = ethtoolOptions(settings).map(([key, value]): [string, string] => [
    `${prefixes[key] ?? 'offload'}-${key}`,
    value,
  ]);
  if (type === 'slave') options.push(['bond-master', settings.required('master')]);
  if (type === 'bond') {
    const bond = debianBondOptions(settings).set('slaves', settings.required('slaves'));
    for (const [key, value] of bond) options.push([`bond-${key}`, value]);
  }
  if (type === 'vlan' && !(settings.value('vlan-raw-device') ?? settings.value('vlan_raw_device')))
    options.push(['vlan-raw-device', name.replace(/\.\d*/g, '')]);
  return options;
}

export function interfaceFrom(name: string, type: string, enabled: boolean, settings: Settings): Interface {
  if (!TYPES.includes(type)) throw settings.invalid('type', TYPES.join('|'));
  const device = deviceOptions(name, type, settings);
  const stanzas = ([4, 6] as const).flatMap((version): Stanza[] => {
    const key = version === 4 && settings.value('ipv4proto') === undefined ? 'proto' : `ipv${version}proto`;
    const method = key === 'proto' && type === 'slave' ? 'manual' : settings.text(key, METHODS[version]);
    const options = OPTIONS.flatMap((each) =>
      valuesOf(each, version, settings).map((value) => [each.name, value] as const),
    );
    if (settings.isOn(`enable_ipv${version}`) === false) return [];
    if (method) return [{ family: version === 4 ? 'inet' : 'inet6', method, options: [...options, ...device] }];
    if (options.some(([each]) => each === 'address')) throw settings.invalid(key, METHODS[version].expected);
    return [];
  });
  if (stanzas.length === 0) throw new ArgumentError(`proto or ipv6proto is a required setting for ${name}`);
  return { auto: enabled, hotplug: settings.isOn('hotplug') ?? false, stanzas };
}

/** ifupdown takes `-` and `_` in a name alike. */
function usualName(name: string): string {
  const dashed = name.replaceAll('_', '-');
  const known = OPTIONS.find((each) => each.name.replaceAll('_', '-') === dashed);
  return known?.name ?? name.replace(/^bond_/, 'bond-').replace(/^bridge-/, 'bridge_');
}

function inUsualOrder([a]: readonly [string, string], [b]: readonly [string, string]): number {
  const rank = (name: string): number => {
    const at = OPTIONS.findIndex((each) => each.name === name);
    return at >= 0 ? at : OPTIONS.length + Number(/^(bond|bridge)/.test(name));
  };
  return rank(a) - rank(b) || compareText(a, b);
}

/** ifupdown takes one address in a stanza, so each further one gets a stanza of its own. */
function withOneAddressEach({ family, method, options }: Stanza): Stanza[] {
  const further = options.filter(([key]) => key === 'address').slice(1);
  const mask = options.filter(([key]) => key === 'netmask');
  return [
    { family, method, options: options.filter((each) => !further.includes(each)) },
    ...further.map((each) => ({ family, method: 'static', options: each[1].includes('/') ? [each] : [each, ...mask] })),
  ];
}

/** The text is the same however the options were ordered and spelt, so that only a real change restarts an interface. */
export function showInterface(name: string, { auto, hotplug, stanzas }: Interface): string {
  const texts = stanzas
    .flatMap(withOneAddressEach)
    .toSorted((a, b) => compareText(a.family, b.family))
    .map(({ family, method, options }) => {
      const sorted = options.map(([key, value]) => [usualName(key), value] as const).sort(inUsualOrder);
      return `iface ${name} ${family} ${method}\n${sorted.map(([key, value]) => `    ${key} ${value}\n`).join('')}`;
    });
  return [auto ? `auto ${name}\n` : '', hotplug ? `allow-hotplug ${name}\n` : '', ...texts].join('');
}
