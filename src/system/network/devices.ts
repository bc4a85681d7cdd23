// The options of network cards and bonds, which both families of systems take.
import { type Check, INTEGER, matching, oneOf, type Settings } from './settings.js';

export type Options = readonly (readonly [name: string, value: string | undefined])[];

export function given(options: Options): [string, string][] {
  return options.flatMap(([name, value]): [string, string][] => (value === undefined ? [] : [[name, value]]));
}

export function ethtoolOptions(settings: Settings): [string, string][] {
  const offloads = ['rx', 'tx', 'sg', 'tso', 'ufo', 'gso', 'gro', 'lro'];
  return given([
    ['autoneg', settings.spelt('autoneg', 'on', 'off')],
    ['duplex', settings.text('duplex', oneOf('full', 'half'))],
    ['speed', settings.text('speed', INTEGER)],
    ...offloads.map((name) => [name, settings.spelt(name, 'on', 'off')] as const),
  ]);
}

const BOND_MODES = ['balance-rr', 'active-backup', 'balance-xor', 'broadcast', '802.3ad', 'balance-tlb', 'balance-alb'];
const WORD: Check = matching('one word', /^[\w.:+-]+$/);

export function bondMode(settings: Settings): number {
  const mode = settings.required('mode', oneOf(...BOND_MODES, ...BOND_MODES.map((_, at) => String(at))));
  return BOND_MODES.includes(mode) ? BOND_MODES.indexOf(mode) : Number(mode);
}

/** The kernel's options for a bond. `defaults` has what the system's provider writes for those that are not given. */
export function bondOptions(
  settings: Settings,
  defaults: Readonly<Record<string, string | undefined>>,
): Map<string, string> {
  const mode = bondMode(settings);
  const rate = settings.text('lacp_rate', oneOf('fast', '1', 'slow', '0'));
  const options: Options = [
    ['miimon', settings.text('miimon', INTEGER)],
    ['downdelay', settings.text('downdelay', INTEGER)],
    ['updelay', settings.text('updelay', INTEGER)],
    ['use_carrier', settings.spelt('use_carrier', '1', '0')],
    ['arp_interval', settings.text('arp_interval', INTEGER)],
    ['arp_ip_target', settings.list('arp_ip_target', WORD)?.join(',')],
    ['lacp_rate', rate?.replace('fast', '1').replace('slow', '0') ?? (mode === 4 ? '0' : undefined)],
    ['ad_select', settings.text('ad_select', WORD) ?? (mode === 4 ? '0' : undefined)],
    ['xmit_hash_policy', settings.text('hashing-algorithm', WORD) ?? settings.text('xmit_hash_policy', WORD)],
    ['primary', settings.text('primary', WORD)],
  ];
  const bond = new Map(
    given([['mode', String(mode)], ...options.map(([name, value]) => [name, value ?? defaults[name]] as const)]),
  );
  if (!bond.has('miimon') && !bond.has('arp_ip_target'))
    throw settings.invalid('miimon or arp_ip_target', 'at least one of these');
  return bond;
}
