import { dirname } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { safe, toolFailure } from '../../system/command/tool.js';
import { makeFolders } from '../../system/files/permissions.js';
import { readTextFile, saveEdited } from '../../system/files/text-file.js';
import { runFirewall, type Saving, tryFirewall } from '../../system/network/firewalls.js';
import { Unapplied } from '../../system/network/unapplied.js';
import { which } from '../../system/which.js';
import { compileRegex } from '../../value/regex.js';
import { str } from '../../value/repr.js';
import { parseListing, type Tables, withoutCounters } from './listing.js';

export const family = p.oneOf('The version of IP', ['ipv4', 'ipv6']).default('ipv4');
export const table = safe.word('The table').default('filter');
export const chain = safe.word('The chain');

/** Where each family of systems keeps the rules that it loads at boot, for IPv4 and IPv6. */
const RULE_FILES: ReadonlyMap<string, readonly [string, string]> = new Map([
  ['Debian', ['/etc/iptables/rules.v4', '/etc/iptables/rules.v6']],
  ['RedHat', ['/etc/sysconfig/iptables', '/etc/sysconfig/ip6tables']],
  ['Arch', ['/etc/iptables/iptables.rules', '/etc/iptables/ip6tables.rules']],
  ['Void', ['/etc/iptables/iptables.rules', '/etc/iptables/ip6tables.rules']],
  ['Alpine', ['/etc/iptables/rules-save', '/etc/iptables/rules6-save']],
  ['Gentoo', ['/var/lib/iptables/rules-save', '/var/lib/ip6tables/rules-save']],
]);

/** The exit status of iptables for a rule that it cannot read. */
const BAD_ARGUMENTS = 2;

/** One table of this machine's rules for one version of IP. */
export class Iptables {
  readonly #program: string;
  readonly #table: string;

  constructor(
    private readonly ctx: Context,
    a: { readonly family: 'ipv4' | 'ipv6'; readonly table?: string },
  ) {
    this.#program = a.family === 'ipv6' ? 'ip6tables' : 'iptables';
    this.#table = a.table ?? 'filter';
  }

  /** The command as Salt shows it. */
  show(command: string, chainName: string, position: string | number, rule: string): string {
    const flag = command.length === 1 ? `-${command}` : `--${command}`;
    return `${which(this.#program) ?? this.#program} --wait -t ${this.#table} ${flag} ${chainName} ${position} ${rule}`;
  }

  async version(): Promise<string> {
    return (await runFirewall(this.ctx, [this.#program, '--version'])).split(/\s+/)[1] ?? '';
  }

  run(...words: string[]): Promise<string> {
    return runFirewall(this.ctx, [this.#program, '--wait', '-t', this.#table, ...words]);
  }

  /** A rule that iptables cannot read is not there. `warn` is told why, unless the rule only names a missing chain or set. */
  async has(chainName: string, rule: string, warn: (reason: string) => void): Promise<boolean> {
    const words = ['--wait', '-t', this.#table, '-C', chainName, ...splitWords(rule)];
    const result = await tryFirewall(this.ctx, [this.#program, ...words]);
    if (result.retcode > BAD_ARGUMENTS) throw toolFailure(this.#program, result);
    if (result.retcode === BAD_ARGUMENTS && !/does(n't| not) exist|load target/.test(result.stderr))
      warn(result.stderr.replace(/\s*^Try .*/m, ''));
    return result.retcode === 0;
  }

  /** A built-in chain's policy, `-` for any other chain, or undefined if there is no such chain. */
  async policyOf(chainName: string): Promise<string | undefined> {
    const declarations = (await this.run('-S')).matchAll(/^-[PN] (\S+)(?: (\S+))?/gm);
    const found = [...declarations].find(([, name]) => name === chainName);
    return found && (found[2] ?? '-');
  }

  /** A negative position counts from the end, so that -1 is before the last rule. */
  async insert(chainName: string, position: number, rule: string): Promise<string> {
    const size = position < 0 ? ((await this.run('-S', chainName)).match(/^-A /gm)?.length ?? 0) : 0;
    const at = position < 0 ? Math.max(size + position + 1, 1) : position;
    return this.run('-I', chainName, String(at), ...splitWords(rule));
  }

  /** With no chain, the whole table is flushed. */
  flush(chainName: string): Promise<string> {
    return this.run('-F', ...(chainName ? [chain.coerce(chainName)] : []));
  }

  /** A chain that cannot be removed keeps its rules. */
  async removeChain(chainName: string): Promise<void> {
    if ((await this.policyOf(chainName)) !== '-') throw new CommandError('It is a built-in chain');
    const rules = (await this.run('-S')).split('\n');
    const jump = rules.find((rule) => / -[jg] (\S+)$/.exec(rule)?.[1] === chainName);
    if (jump) throw new CommandError(`A rule still leads to it: ${jump}`);
    await this.flush(chainName);
    await this.run('-X', chainName);
  }

  async tables(): Promise<Tables> {
    return parseListing(await this.#listing());
  }

  savedTables(path: string | null): Tables {
    const file = readTextFile(this.#fileAt(path));
    if (!file.exists) throw new CommandError(`${this.#fileAt(path)} does not exist`);
    return parseListing(file.text);
  }

  async isSaved(path: string | null): Promise<boolean> {
    return withoutCounters(readTextFile(this.#fileAt(path)).text) === withoutCounters(await this.#toSave());
  }

  async save(path: string | null): Promise<string> {
    const [file, text] = [this.#fileAt(path), await this.#toSave()];
    makeFolders(dirname(file));
    await saveEdited(file, Buffer.from(`${text}\n`));
    return `Wrote 1 lines to "${file}"`;
  }

  saving(path: string | null, comment: (wrote: string) => string): Saving {
    return { unsaved: new Unapplied(this.ctx, `${this.#program} ${path}`), run: () => this.save(path).then(comment) };
  }

  #listing(): Promise<string> {
    return runFirewall(this.ctx, [`${this.#program}-save`]);
  }

  async #toSave(): Promise<string> {
    const setting = await this.ctx.call('config.option', ['iptables.save_filters', []]);
    const filters = p
      .strings('')
      .coerce(setting)
      .map((pattern) => compileRegex(pattern));
    const lines = (await this.#listing()).split('\n');
    return lines.filter((line) => !filters.some((filter) => filter.search(line))).join('\n');
  }

  #fileAt(path: string | null): string {
    const system = str(this.ctx.grains.get('os_family') ?? null);
    const file = path || RULE_FILES.get(system)?.[this.#program === 'iptables' ? 0 : 1];
    if (!file) throw new CommandError(`${system} has no usual file for iptables' rules. Name one`);
    return file;
  }
}
