// Reads what `iptables-save` prints.
import { Dict, dict } from '../../value/value.js';

const LONG_NAMES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    p: 'protocol',
    s: 'source',
    d: 'destination',
    j: 'jump',
    g: 'goto',
    i: 'in-interface',
    o: 'out-interface',
    f: 'fragment',
    c: 'set-counters',
    m: 'match',
    sport: 'source_port',
    'source-port': 'source_port',
    dport: 'destination_port',
    'destination-port': 'destination_port',
    sports: 'source-ports',
    dports: 'destination-ports',
    'src-cc': 'source-country',
    'dst-cc': 'destination-country',
  }),
);

/** Each option by its long name, with one text for each time that it occurs. */
function parseRule(text: string): Map<string, string[]> {
  const options: { name: string; words: string[] }[] = [];
  let negation: string[] = [];
  for (const [word, inQuotes] of text.matchAll(/"((?:\\.|[^"\\])*)"|\S+/g)) {
    const last = options.at(-1);
    const name = /^--?([a-z].*)/i.exec(word)?.[1];
    const awaitsText = last?.words.length === 0 && /^comment$|-prefix$/.test(last.name);
    if (word === '!') negation = ['!'];
    else if (name === undefined || awaitsText) last?.words.push(inQuotes?.replace(/\\(.)/g, '$1') ?? word);
    else options.push({ name: LONG_NAMES.get(name) ?? name, words: negation.splice(0) });
  }
  const rule = new Map<string, string[]>();
  for (const { name, words } of options) rule.set(name, [...(rule.get(name) ?? []), words.join(' ')]);
  return rule;
}

interface Chain {
  readonly policy: string;
  readonly packets: string;
  readonly bytes: string;
  readonly rules: string[];
}

export type Tables = Map<string, Map<string, Chain>>;

export function parseListing(listing: string): Tables {
  const tables: Tables = new Map();
  let chains = new Map<string, Chain>();
  for (const line of listing.split('\n').map((each) => each.trim())) {
    const [, declared, policy = '', packets = '0', bytes = '0'] =
      /^:(\S+)\s+(\S+)(?:\s+\[(\d+):(\d+)\])?/.exec(line) ?? [];
    const [, chain = '', rule = ''] = /^(?:\[\d+:\d+\]\s+)?-A\s+(\S+)(.*)/.exec(line) ?? [];
    if (line.startsWith('*')) {
      chains = new Map();
      tables.set(line.slice(1), chains);
    } else if (declared) chains.set(declared, { policy, packets, bytes, rules: [] });
    else chains.get(chain)?.rules.push(rule);
  }
  return tables;
}

function describeChain({ policy, packets, bytes, rules }: Chain): Dict {
  const parsed = rules.map(parseRule);
  const commented = parsed.flatMap(
    (rule) =>
      rule
        .get('comment')
        ?.slice(0, 1)
        .map((text) => [text, new Dict(rule)] as const) ?? [],
  );
  return dict({
    policy,
    'packet count': packets,
    'byte count': bytes,
    rules: parsed.map((rule) => new Dict(rule)),
    rules_comment: new Dict(commented),
  });
}

/** The tables as `iptables.get_rules` gives them. */
export function describeTables(tables: Tables): Dict {
  return new Dict(
    Array.from(tables, ([table, chains]) => [
      table,
      new Dict(Array.from(chains, ([name, chain]) => [name, describeChain(chain)])),
    ]),
  );
}

/** A listing without its dates and counters, which change by themselves. */
export function withoutCounters(listing: string): string {
  return listing.replace(/^#.*\n?|(?<=^:\S+ \S+) \[\d+:\d+\]$/gm, '').trim();
}
