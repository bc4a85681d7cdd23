import { join } from 'node:path';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { textWithout } from '../../system/command/tool.js';
import { isDirectory, isFile } from '../../system/files/inspect.js';
import { readTextFile, saveEdited } from '../../system/files/text-file.js';
import { runFirewall } from '../../system/network/firewalls.js';
import { parseJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { type Dict, sequenceOf } from '../../value/value.js';
import { comparable } from './rule.js';

const FAMILIES = ['ip', 'ip6', 'inet', 'arp', 'bridge', 'netdev'] as const;

/** `nft` joins its arguments and reads them as a script, so a name must be one word of its language. */
export function identifier(doc: string): Param<string> {
  return textWithout(doc, /^$|^-|[^\w./-]/, "be a name of letters, digits, '_', '-', '.' and '/'");
}

export const family = p.oneOf('The family of the table', ['ipv4', 'ip4', 'ipv6', ...FAMILIES]).default('ipv4');
export const table = identifier('The table').default('filter');
export const chain = identifier('The chain');
export const chainOrAll = new Param('The chain; by default, all', 'text', (value) =>
  value ? chain.coerce(value) : '',
).default('');
export const policy = p.oneOf('The policy', ['accept', 'drop', 'ACCEPT', 'DROP']);
export const handle = new Param("A rule's handle, as `nft --handle` lists it", 'integer', (value) =>
  value === '' ? 0 : p.int('').coerce(value),
).optional();
export const hookParams = {
  table_type: identifier('For a base chain: `filter`, `nat` or `route`').optional(),
  hook: identifier('For a base chain: where packets enter it, such as `input`').optional(),
  priority: textWithout('For a base chain: its priority', /[^\w +-]/, 'be a number or a name').optional(),
};

export function nftFamily(name: string): string {
  return name.replace(/^ipv?4$/, 'ip').replace('ipv6', 'ip6');
}

function nft(ctx: Context, options: readonly string[], command: string): Promise<string> {
  return runFirewall(ctx, ['nft', ...options, '--', command]);
}

/** What `nft --json` lists. Each item is a mapping with one key, which is its kind. */
export async function listed(ctx: Context, what: string, ...options: string[]): Promise<Dict[]> {
  const output = parseJson(await nft(ctx, ['--json', ...options], `list ${what}`), 'The output of nft');
  return (sequenceOf(mappingOf(output).get('nftables')) ?? []).map(mappingOf);
}

export async function listTables(ctx: Context, name: string): Promise<Dict[]> {
  return (await listed(ctx, `tables ${nftFamily(name)}`)).flatMap((item) =>
    item.has('table') ? [mappingOf(item.get('table'))] : [],
  );
}

/** The text of each table of a family. */
export async function tableTexts(ctx: Context, name: string): Promise<string[]> {
  const texts: string[] = [];
  for (const each of await listTables(ctx, name))
    texts.push(await nft(ctx, ['--numeric'], `list table ${nftFamily(name)} ${str(each.get('name') ?? '')}`));
  return texts;
}

export function rulesFile(given: string | null): string {
  const path = given || '/etc/nftables';
  return isDirectory(path) ? join(path, 'salt-all-in-one.nft') : path;
}

/** Writes the tables of every family, and returns the text. */
export async function saveRules(ctx: Context, filename: string | null): Promise<string> {
  const tables: string[] = [];
  for (const name of FAMILIES) tables.push(...(await tableTexts(ctx, name)));
  const path = rulesFile(filename);
  const old = isFile(path) ? readTextFile(path).text : '';
  // Debian's own file is a script that starts by flushing. Without that line, each reload would add every rule again.
  const head = [/^#!.*/.exec(old)?.[0] ?? '#! nft -f', ...(/^\s*flush ruleset\b/m.test(old) ? ['flush ruleset'] : [])];
  const text = `${head.join('\n')}\n${tables.map((each) => `\n${each}`).join('')}\n`;
  await saveEdited(path, Buffer.from(text));
  return text;
}

interface ListedRule {
  readonly text: string;
  readonly handle: string;
}

/** A table, or one chain of it. Neither need exist. */
export class Nftables {
  readonly #table: string;
  readonly #chain: string;

  constructor(
    private readonly ctx: Context,
    private readonly at: { readonly family: string; readonly table: string; readonly chain?: string | null },
  ) {
    this.#table = `${nftFamily(at.family)} ${at.table}`;
    this.#chain = `${this.#table} ${at.chain}`;
  }

  /** The table and its family, in Salt's words. */
  get tableName(): string {
    return `${this.at.table} in family ${this.at.family}`;
  }

  async hasTable(): Promise<boolean> {
    return (await listTables(this.ctx, this.at.family)).some((each) => each.get('name') === this.at.table);
  }

  async findChain(): Promise<Dict | undefined> {
    const chains = (await listed(this.ctx, `chains ${nftFamily(this.at.family)}`)).map((item) =>
      mappingOf(item.get('chain')),
    );
    return chains.find((each) => each.get('table') === this.at.table && each.get('name') === this.at.chain);
  }

  /** Says which of the table and the chain does not exist, if one does not. */
  async whatIsMissing(): Promise<string | undefined> {
    if (this.at.chain && (await this.findChain())) return undefined;
    if (!(await this.hasTable())) return `Table ${this.tableName} does not exist`;
    return this.at.chain ? `Chain ${this.at.chain} in table ${this.tableName} does not exist` : undefined;
  }

  /** `nft` lists a port or a protocol by name or by number, as it is asked to, and a rule may have been written either way. */
  async handleOf(rule: string): Promise<string | undefined> {
    if (!(await this.findChain())) return undefined;
    const wanted = comparable(rule);
    for (const options of [[], ['--service'], ['--numeric']]) {
      const found = (await this.#rules(options)).find(({ text }) => comparable(text) === wanted);
      if (found) return found.handle;
    }
    return undefined;
  }

  async hasHandle(wanted: number): Promise<boolean> {
    return Boolean(await this.findChain()) && (await this.#rules()).some((rule) => rule.handle === String(wanted));
  }

  /**
   * `nft` rewrites a rule in more ways than `comparable` knows. If the new rule turns out to be listed just as an older
   * one is, it is taken out again, and the result is false.
   */
  async addRule(command: 'add' | 'insert', position: number | null, rule: string): Promise<boolean> {
    const place = position ? ` position ${position}` : '';
    const echo = await nft(this.ctx, ['--echo', '--handle'], `${command} rule ${this.#chain}${place} ${rule}`);
    const added = /# handle (\d+)$/m.exec(echo)?.[1];
    const rules = await this.#rules();
    const text = rules.find((each) => each.handle === added)?.text;
    const isNew = !rules.some((each) => each.text === text && each.handle !== added);
    if (!isNew) await this.deleteRule(String(added));
    return isNew;
  }

  deleteRule(ruleHandle: string | number): Promise<string> {
    return nft(this.ctx, [], `delete rule ${this.#chain} handle ${ruleHandle}`);
  }

  changeTable(command: 'add' | 'delete'): Promise<string> {
    return nft(this.ctx, [], `${command} table ${this.#table}`);
  }

  addChain({ table_type: type, hook, priority }: Args<typeof hookParams>): Promise<string> {
    const given = [type, hook, priority].filter((part) => part !== null).length;
    if (given % 3 !== 0) throw new CommandError('Table_type, hook, and priority required.');
    const base = given > 0 ? ` { type ${type} hook ${hook} priority ${priority}; }` : '';
    return nft(this.ctx, [], `add chain ${this.#chain}${base}`);
  }

  /** Both steps are one transaction, so a chain that cannot be removed keeps its rules. */
  deleteChain(): Promise<string> {
    return nft(this.ctx, [], `flush chain ${this.#chain}; delete chain ${this.#chain}`);
  }

  flush(): Promise<string> {
    return nft(this.ctx, [], this.at.chain ? `flush chain ${this.#chain}` : `flush table ${this.#table}`);
  }

  async setPolicy(wanted: string): Promise<void> {
    if (!(await this.findChain())?.has('hook'))
      throw new CommandError((await this.whatIsMissing()) ?? 'Only a chain with a hook has a policy');
    await nft(this.ctx, [], `add chain ${this.#chain} { policy ${wanted.toLowerCase()}; }`);
  }

  async #rules(options: readonly string[] = []): Promise<ListedRule[]> {
    const listing = await nft(this.ctx, ['--handle', '--stateless', ...options], `list chain ${this.#chain}`);
    return Array.from(listing.matchAll(/^\t\t(.*) # handle (\d+)$/gm), ([, text = '', number = '']) => ({
      text,
      handle: number,
    }));
  }
}
