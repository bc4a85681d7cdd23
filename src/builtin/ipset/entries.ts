// An entry is an element, such as `10.0.0.1,tcp:80`, and perhaps options after it.
import { ArgumentError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import { IpNetwork } from '../../tree/render/ip.js';

export interface Entry {
  readonly element: string;
  /** An option that takes no value has an empty one. */
  readonly options: ReadonlyMap<string, string>;
}

export function parseEntry(text: string): Entry {
  const [element = '', ...words] = splitWords(text);
  if (/^$|^-/.test(element)) throw new ArgumentError(`'${text}' is not an entry of a set`);
  const options = new Map<string, string>();
  for (let key = words.shift(); key !== undefined; key = words.shift()) {
    if (!/^[a-z]+$/.test(key)) throw new ArgumentError(`'${key}' is not an option of an entry`);
    options.set(key, key === 'nomatch' || key === 'wildcard' ? '' : (words.shift() ?? ''));
  }
  return { element, options };
}

export function wordsOf({ element, options }: Entry): string[] {
  return [element, ...Array.from(options).flatMap(([key, value]) => (value || key === 'comment' ? [key, value] : key))];
}

/** The values that one part of an element stands for. What is not an address or a port is only a label. */
interface Span {
  readonly label: string;
  readonly first: bigint;
  readonly last: bigint;
}

function spanOf(part: string, kind: string | undefined): Span {
  const [, protocol = 'tcp', low, high = low] = /^(?:(\w+):)?(\d+)(?:-(\d+))?$/.exec(part) ?? [];
  if (kind === 'port' && low && high) return { label: protocol, first: BigInt(low), last: BigInt(high) };
  const [from, to = from] = part.split('-').map((text) => IpNetwork.parse(text));
  if (!from || !to) return { label: kind === 'mac' ? part.toUpperCase() : part, first: 0n, last: 0n };
  return { label: '', first: from.first, last: to.first + to.size - 1n };
}

function spansOf(element: string, type: string): Span[] {
  const kinds = type.replace(/.*:/, '').split(',');
  return element.split(',').map((part, at) => spanOf(part, kinds[at]));
}

function contains(outer: readonly Span[], inner: readonly Span[]): boolean {
  return inner.every(({ label, first, last }, at) => {
    const span = outer[at];
    return span?.label === label && span.first <= first && last <= span.last;
  });
}

function sizeOf(spans: readonly Span[]): bigint {
  return spans.reduce((size, { first, last }) => size * (last - first + 1n), 1n);
}

/** Whether ipset stores the element as several members. `ipset test` would try only the first of them. */
export function isRange(element: string, type: string): boolean {
  const kinds = type.replace(/.*:/, '').split(',');
  const parts = element.split(',');
  const spreads = (at: number): boolean => kinds[at] !== 'net' || Boolean(parts[at]?.includes('-'));
  return spansOf(element, type).some(({ first, last }, at) => first < last && spreads(at));
}

/** The members that lie within the element, and whether they fill it. */
export function membersWithin(
  element: string,
  type: string,
  members: readonly Entry[],
): { readonly found: Entry[]; readonly isWhole: boolean } {
  const wanted = spansOf(element, type);
  const found = members.filter((member) => contains(wanted, spansOf(member.element, type)));
  const filled = found.reduce((size, member) => size + sizeOf(spansOf(member.element, type)), 0n);
  return { found, isWhole: filled >= sizeOf(wanted) };
}
