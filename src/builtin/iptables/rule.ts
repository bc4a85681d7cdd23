// Turns a state's keywords into the text of a rule. The text is quoted so that `splitWords` gives back each value whole.
import { ArgumentError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy, type Value } from '../../value/value.js';

/** The options of iptables' targets, which must follow `--jump`. They are written in this order, as Salt writes them. */
const TARGET_OPTIONS =
  `j jump add-set and-mark and-tos checksum-fill clamp-mss-to-pmtu clustermac ctevents ctmask del-set
  ecn-tcp-remove exist expevents gateway hash-init hashmode helper label local-node log-ip-options log-level log-prefix
  log-tcp-options log-tcp-sequence log-uid map-set mask mss new nfmask nflog-group nflog-prefix nflog-range
  nflog-threshold nodst notrack on-ip on-port or-mark or-tos persistent queue-balance queue-bypass queue-num random
  random-fully rateest-ewmalog rateest-interval rateest-name reject-with restore restore-mark sack-perm save-mark selctx
  set-class set-dscp set-dscp-class set-mark set-mss set-tos set-xmark strip-options timeout timestamp to to-destination
  to-ports to-source total-nodes tproxy-mark ttl-dec ttl-inc ttl-set type ulog-cprange ulog-nlgroup ulog-prefix
  ulog-qthreshold wscale xor-mark xor-tos zone zone-orig zone-reply dst-pfx hl-dec hl-inc hl-set hmark-dport-mask
  hmark-dst-prefix hmark-mod hmark-offset hmark-proto-mask hmark-rnd hmark-spi-mask hmark-sport-mask hmark-src-prefix
  hmark-tuple led-always-blink led-delay led-trigger-id queue-cpu-fanout src-pfx to-port addr and-mask delude honeypot
  or-mask prefix reset reuse set-mac shift static tarpit tname ttl`.split(/\s+/);

/** The options that take two arguments, which are written in one value. */
const PAIRED = /^--?(tcp-flags|chunk-types|(match|add|del|map)-set|set-counters|c)$/;
const NEGATION = /^(!\s*|not(\s+|(?=\d)))/;
const ALREADY_QUOTED = /^("[^"\\]*"|'[^']*')$/;
/** The matches that have a `--name`, which a state must spell `name_`. */
const NAMED_MATCHES = ['pknock', 'quota2', 'recent'];

function quoted(text: string): string {
  return `"${text.replace(/["\\]/g, '\\$&')}"`;
}

function asWord(text: string): string {
  return /[\s"'\\]/.test(text) && !ALREADY_QUOTED.test(text) ? quoted(text) : text;
}

function textsOf(key: string, value: Value): string[] {
  if (value instanceof Dict) throw new ArgumentError(`The argument '${key}' must be text or a list`);
  return (sequenceOf(value) ?? [value ?? '']).map((item) => str(item));
}

function written(flag: string, text: string): string {
  const words = PAIRED.test(flag) ? text.trim().split(/\s+/) : [text];
  return [flag, ...words.filter(Boolean).map(asWord)].join(' ');
}

/** An option of a match. A list is joined with commas, and a `!` on any item negates the whole. */
function matchOption(flag: string, texts: readonly string[]): string {
  const negation = texts.some((text) => NEGATION.test(text)) ? '! ' : '';
  return negation + written(flag, texts.map((text) => text.replace(NEGATION, '').trim()).join(','));
}

/** The keywords that are yet to be written, and the parts of the rule so far. */
class RuleWriter {
  readonly parts: string[] = [];
  readonly left: Map<string, Value>;

  constructor(keywords: Dict) {
    this.left = new Map(Array.from(keywords, ([key, value]) => [str(key), value]));
  }

  take(key: string): string[] | undefined {
    const value = this.left.get(key);
    this.left.delete(key);
    return value === undefined ? undefined : textsOf(key, value);
  }

  rename(key: string, to: string): void {
    const texts = this.take(key);
    if (texts) this.left.set(to, texts);
  }

  /** Writes a keyword if it was given, after the match that it belongs to. */
  write(key: string, flag: string, match?: string): void {
    const texts = this.take(key);
    if (!texts) return;
    if (match) this.load(match);
    this.parts.push(matchOption(flag, texts));
  }

  load(match: string): void {
    if (!this.parts.includes(`-m ${match}`)) this.parts.push(`-m ${match}`);
  }
}

export function buildRule(keywords: Dict): string {
  const rule = new RuleWriter(keywords);
  const { left, parts } = rule;
  for (const key of ['name', 'state', 'save']) left.delete(key);
  rule.rename('target', 'jump');
  // IPsec's policy match has a `--proto` of its own.
  const isPolicy = left.get('match') === 'policy';
  if (!isPolicy) rule.rename('proto', 'protocol');
  if ((left.has('dports') || left.has('sports')) && !left.has('protocol') && !left.has('p'))
    throw new ArgumentError('protocol must be specified with dports or sports');

  rule.write('if', '-i');
  rule.write('of', '-o');
  rule.write('p', '-p');
  rule.write('protocol', '-p');
  const isList = sequenceOf(left.get('match')) !== undefined;
  for (const match of rule.take('match')?.flatMap((text) => (isList ? text : text.split(','))) ?? []) {
    parts.push(`-m ${match}`);
    if (NAMED_MATCHES.includes(match.trim())) rule.write('name_', '--name');
  }
  rule.write('proto', '--proto');
  for (const set of rule.take('match-set') ?? []) parts.push(`-m set ${matchOption('--match-set', [set])}`);
  rule.write('connstate', '--state', 'state');
  for (const key of ['dport', 'sport']) rule.write(key, `--${key}`);
  for (const key of ['dports', 'sports']) rule.write(key, `--${key}`, 'multiport');
  const comment = rule.take('comment')?.join(',');
  if (comment !== undefined) {
    rule.load('comment');
    parts.push(`--comment ${/^"[^\s"\\]+"$/.test(comment) ? comment : quoted(comment)}`);
  }
  if (truthy(left.get('set'))) rule.write('set', '--match-set');

  const target = TARGET_OPTIONS.flatMap((key) => (left.has(key) ? written(`--${key}`, `${rule.take(key)}`) : []));
  for (const key of left.keys()) {
    if (!/^\w[\w-]*$/.test(key)) throw new ArgumentError(`The argument '${key}' is not the name of an option`);
    rule.write(key, key.length === 1 ? `-${key}` : `--${key}`);
  }
  return [...parts, ...target].join(' ');
}
