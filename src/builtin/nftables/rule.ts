// Writes a state's keywords as a rule of nftables, and compares rules with those that `nft` lists.
import { ArgumentError } from '../../core/errors.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { textWithout } from '../../system/command/tool.js';
import type { Value } from '../../value/value.js';

/** Outside quotes, these would end the rule and let the rest of the text be another command. */
const ENDS_RULE = /[\n\r\0]|^(?:[^"]|"[^"]*")*?[;#]/;

export function ruleText(doc: string): Param<string> {
  return textWithout(doc, ENDS_RULE, "be one rule, with no ';', '#' or line break");
}

/** A keyword that may be left out, but may not be None. */
class Keyword extends Param<string | null> {
  constructor(doc: string, coerce: (value: Value) => string) {
    super(doc, 'text or list', coerce, 'named', null);
  }

  override absent(): null {
    return null;
  }
}

/** One value, or several as a list or with commas. One that rendered as nothing must not drop out and widen the rule. */
function values(doc: string): Param<string | null> {
  const item = textWithout(
    doc,
    /[\n\r\0;#]|^[^"]*("[^"]*"[^"]*)*"[^"]*$/,
    "have no ';', '#', line break or open quote",
  );
  return new Keyword(doc, (value) => {
    const text = p.list('').coerce(value).map(item.coerce).join(', ');
    if (text.trim() === '') throw new ArgumentError('is empty. Give it a value, or leave it out');
    return text;
  });
}

export const ruleParams = {
  if: values('The interface that the packet came in by'),
  of: values('The interface that it goes out by'),
  proto: values('Its protocol'),
  protocol: values('Another name for `proto`'),
  connstate: values('The states of its connection'),
  'icmp-type': values('Its types of ICMP'),
  'icmpv6-type': values('Its types of ICMPv6'),
  pkttype: values('Its kinds of address, such as `broadcast`'),
  counter: new Param('Count packets and bytes', 'boolean', (value) => value !== false).default(false),
  saddr: values('Its source address'),
  source: values('Another name for `saddr`'),
  daddr: values('Its destination address'),
  destination: values('Another name for `daddr`'),
  dport: values('Its destination ports'),
  sport: values('Its source ports'),
  dports: values('Another name for `dport`'),
  sports: values('Another name for `sport`'),
  jump: values('What is done with it, such as `accept` or `jump CHAIN`'),
  j: values('Another name for `jump`'),
  target: values('Another name for `jump`'),
  'redirect-to': values('The local port to redirect it to'),
  'to-port': values('Another name for `redirect-to`'),
  'to-ports': values('The ports for `masquerade` or `redirect`'),
  'to-source': values('The address for `snat`'),
  'to-destination': values('The address for `dnat`'),
  'reject-with': values('Reject it with this answer'),
  match: p.any('Accepted for rules written for iptables, as nftables needs no modules').optional(),
  comment: p.ignored('As in Salt, the rule is written without it.'),
};
export type RuleKeywords = Args<typeof ruleParams>;

/** Salt writes `dports` from the highest down. */
function descending(ports: string | null): string | null {
  const items = ports?.split(',').map((port) => port.trim());
  return items?.sort((a, b) => Number.parseInt(b, 10) - Number.parseInt(a, 10)).join(', ') ?? null;
}

export function buildRule(a: RuleKeywords, family: string): string {
  const proto = a.proto ?? a.protocol;
  const one = (lead: string, value: string | null): string[] => (value === null ? [] : [`${lead} ${value}`.trim()]);
  const set = (lead: string, value: string | null): string[] => one(lead, value && `{ ${value} }`);
  const several = (lead: string, value: string | null): string[] =>
    (/^[^{]*,/.test(value ?? '') ? set : one)(lead, value);
  const address = (field: string, value: string | null): string[] => {
    const version = value?.includes(':') ? 'ip6' : 'ip';
    return several(`${family === 'ip' || family === 'ip6' ? family : version} ${field}`, value);
  };
  const port = (field: string, value: string | null): string[] =>
    set(`${proto} ${field}`, value?.replaceAll(':', '-') ?? null);
  const icmp = [...set('icmp type', a['icmp-type']), ...set('icmpv6 type', a['icmpv6-type'])];
  const ports = [
    ...port('dport', a.dport),
    ...port('sport', a.sport),
    ...port('dport', descending(a.dports)),
    ...port('sport', descending(a.sports)),
  ];
  if (ports.length > 0 && !proto) throw new ArgumentError("The argument 'proto' must be given with a port.");
  return [
    ...several('meta iifname', a.if),
    ...several('meta oifname', a.of),
    ...several('meta l4proto', ports.length + icmp.length > 0 || proto === 'all' ? null : proto),
    ...set('ct state', a.connstate),
    ...icmp,
    ...set('meta pkttype', a.pkttype),
    ...(a.counter ? ['counter'] : []),
    ...address('saddr', a.saddr ?? a.source),
    ...address('daddr', a.daddr ?? a.destination),
    ...ports,
    ...one('', a.target ?? a.jump),
    ...one('', a.j),
    ...one('redirect to', a['redirect-to'] ?? a['to-port']),
    ...one('to', a['to-ports'] && `:${a['to-ports']}`),
    ...one('', a['to-source']),
    ...one('', a['to-destination']),
    ...one('reject with', a['reject-with']),
  ].join(' ');
}

/** A form of the rule that is the same for the usual ways of writing it, and for the way that `nft` lists it. */
export function comparable(rule: string): string {
  const sorted = (items: string): string => items.split(',').sort().join(',');
  return rule
    .replaceAll('"', '')
    .replace(/\s+/g, ' ')
    .replace(/ ?, ?/g, ',')
    .replace(/\{ ?([^{}]*?) ?\}/g, '$1')
    .replace(/\b(\d+\.\d+\.\d+\.\d+)\/32\b|\/128\b/g, '$1')
    .replace(/\S+,\S+/g, sorted)
    .replace(/\bmeta (?=[io]if)/g, '')
    .replace(/\b(snat|dnat|redirect|masquerade)( ip6?)?( to)? :?/g, '$1 ')
    .replace(/\b(reject with icmp\w*) type\b/, '$1')
    .replace(/\breject with icmp\w* port-unreachable/, 'reject')
    .trim();
}
