import { ArgumentError, CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { flag, option, safe, toolFailure } from '../../system/command/tool.js';
import { runFirewall, tryFirewall } from '../../system/network/firewalls.js';
import { type Entry, isRange, membersWithin, parseEntry, wordsOf } from './entries.js';

export const setName = safe.operand('The set');
export const family = p.oneOf('The version of IP', ['ipv4', 'ip4', 'ipv6', 'ip6']).default('ipv4');

export const creationParams = {
  name: setName,
  set_type: safe.word('Its type, such as `hash:ip` or `hash:net`'),
  family,
  comment: p.bool('Its entries may have comments').default(false),
  counters: p.bool('It counts packets and bytes').default(false),
  skbinfo: p.bool('Its entries may set marks, priorities and queues').default(false),
  range: safe.word('The addresses or ports that a bitmap can hold').optional(),
  netmask: safe.word('Store networks of this size in place of addresses').optional(),
  markmask: safe.word('The bits of a mark that count').optional(),
  hashsize: p.int('The first size of its hash table').optional(),
  maxelem: p.int('The most entries that it may hold').optional(),
  size: p.int('The size of a `list:set`').optional(),
  timeout: p.int('Seconds that an entry lasts by default').optional(),
};

export const entryParams = {
  timeout: p.int('Seconds that the entry lasts').optional(),
  packets: p.int('Its count of packets').optional(),
  bytes: p.int('Its count of bytes').optional(),
  comment: safe.line('Its comment').optional(),
  skbmark: safe.word('The mark that it sets').optional(),
  skbprio: safe.word('The priority that it sets').optional(),
  skbqueue: p.int('The queue that it sets').optional(),
  nomatch: p.bool('It is an exception to a wider network').default(false),
};

/** Options in the entry's own text win over the keywords. */
export function entryOf(text: string, a: Args<typeof entryParams>): Entry {
  const { element, options } = parseEntry(text);
  const keywords = (Object.keys(entryParams) as (keyof typeof entryParams)[]).flatMap((key) =>
    a[key] === null || a[key] === false ? [] : [[key, a[key] === true ? '' : String(a[key])] as const],
  );
  return { element, options: new Map([...keywords, ...options]) };
}

export function ipset(ctx: Context, ...words: string[]): Promise<string> {
  return runFirewall(ctx, ['ipset', ...words]);
}

export async function setExists(ctx: Context, name: string): Promise<boolean> {
  return (await ipset(ctx, 'list', '-name')).split('\n').includes(name);
}

export function createSet(ctx: Context, a: Args<typeof creationParams>): Promise<string> {
  if (a.set_type.startsWith('bitmap:') && !a.range) throw new ArgumentError('range is a required argument');
  const hasFamily = a.set_type.startsWith('hash:') && a.set_type !== 'hash:mac';
  const valued = ['range', 'netmask', 'markmask', 'hashsize', 'maxelem', 'size', 'timeout'] as const;
  return ipset(
    ctx,
    ...['create', a.name, a.set_type],
    ...option('family', hasFamily ? (a.family.endsWith('6') ? 'inet6' : 'inet') : null),
    ...valued.flatMap((key) => option(key, a[key])),
    ...(['comment', 'counters', 'skbinfo'] as const).flatMap((key) => flag(key, a[key])),
  );
}

/** A set as it was when it was opened. Its members are listed only if they are needed, as there may be millions. */
export class IpSet {
  #members: Promise<Entry[]> | undefined;

  private constructor(
    private readonly ctx: Context,
    private readonly name: string,
    private readonly type: string,
  ) {}

  static async find(ctx: Context, name: string): Promise<IpSet | undefined> {
    if (!(await setExists(ctx, name))) return undefined;
    return new IpSet(ctx, name, /^Type: (.*)/m.exec(await ipset(ctx, 'list', '-terse', name))?.[1] ?? '');
  }

  static async open(ctx: Context, name: string): Promise<IpSet> {
    const set = await IpSet.find(ctx, name);
    if (!set) throw new CommandError(`Set ${name} does not exist`);
    return set;
  }

  /** Whether the kernel would match the element, which a wider network in the set also does. */
  async matches(element: string): Promise<boolean> {
    const result = await tryFirewall(this.ctx, ['ipset', 'test', this.name, element]);
    if (result.retcode !== 0 && !result.stderr.includes('is NOT in set')) throw toolFailure('ipset', result);
    return result.retcode === 0;
  }

  holds(entry: Entry): Promise<boolean> {
    return entry.options.size > 0 || isRange(entry.element, this.type)
      ? this.lists(entry)
      : this.matches(entry.element);
  }

  /** Whether the whole entry is among the members, with its options. */
  async lists({ element, options }: Entry): Promise<boolean> {
    const { found, isWhole } = await this.#within(element);
    return isWhole && found.every((member) => [...options].every(([key, value]) => member.options.get(key) === value));
  }

  async holdsAnyOf({ element }: Entry): Promise<boolean> {
    if (!isRange(element, this.type) && (await this.matches(element))) return true;
    const { found } = await this.#within(element);
    // A `nomatch` member is in the set, although it does not match.
    return isRange(element, this.type) ? found.length > 0 : found.some((member) => member.element === element);
  }

  async add(entry: Entry): Promise<void> {
    await ipset(this.ctx, 'add', '-exist', this.name, ...wordsOf(entry));
  }

  async remove({ element }: Entry): Promise<void> {
    await ipset(this.ctx, 'del', ...flag('-exist', isRange(element, this.type)), this.name, element);
  }

  async #within(element: string): Promise<ReturnType<typeof membersWithin>> {
    this.#members ??= ipset(this.ctx, 'list', this.name).then((listing) =>
      // ipset prints a comment between quotes, with its backslashes as they are.
      (listing.split(/^Members:\n/m)[1]?.split('\n') ?? []).map((line) => parseEntry(line.replaceAll('\\', '\\\\'))),
    );
    return membersWithin(element, this.type, await this.#members);
  }
}
