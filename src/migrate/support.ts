import type { Role } from '../config/options/option.js';
import { ArgumentError } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { bind } from '../plugin/bind.js';
import { type LazyModules, moduleOf, modulesOf, providerNames } from '../plugin/catalog.js';
import type { Declaration } from '../plugin/function.js';
import { chooseProvider, unknownProvider } from '../plugin/providers.js';
import SALT_NAMES from '../tree/extensions/salt/salt-names.json' with { type: 'json' };
import { Dict, type Value } from '../value/value.js';
import type { Fallback, Fallbacks } from './fallback.js';
import { blocker, type MigrationFinding, softened, warning } from './findings.js';
import type { Plugins } from './plugins.js';
import { couldSpell, shown } from './sketch.js';
import { SUBJECTS } from './subjects.js';

export type Callable = Declaration & { readonly toleratesUnknown?: boolean };

/** Salt's modules for Windows, macOS, the BSDs and Solaris. Formulas use them in branches that Linux never takes. */
const NOT_FOR_LINUX =
  /^(?:win_|mac|(?:chocolatey|reg|lgpo|task|dism|sysrc|pkgng|ports|rcctl|smf|xattr|keychain|launchctl)\.)/;

/** The functions, states or runners that exist on any system that we support, and those that the tree brings. */
export class Names {
  /** The members of each module. Undefined members are those of a module that would have to be run to list them. */
  readonly #own = new Map<string, ReadonlySet<string> | undefined>();
  readonly #providers = new Map<string, string>();

  private constructor(
    private readonly noun: 'function' | 'state' | 'runner' | 'utility',
    private readonly table: LazyModules<Callable>,
    private readonly builtin: ReadonlyMap<string, Callable>,
    private readonly inSalt: ReadonlyMap<string, string> | undefined,
    private readonly fallback: Fallback | undefined,
  ) {}

  /** `inSalt` has the members of each of Salt's modules, with spaces between them. */
  static async of(
    noun: Names['noun'],
    table: LazyModules<Callable>,
    inSalt?: Readonly<Record<string, string>>,
    fallback?: Fallback,
  ): Promise<Names> {
    const builtin = new Map<string, Callable>();
    for (const [module, subject] of table) {
      for (const [member, spec] of Object.entries(await subject.load())) builtin.set(`${module}.${member}`, spec);
    }
    return new Names(noun, table, builtin, inSalt && new Map(Object.entries(inSalt)), fallback);
  }

  addOwn(module: string, members: readonly string[] | undefined): void {
    const known = this.#own.has(module) ? this.#own.get(module) : [];
    this.#own.set(module, members && known && new Set([...known, ...members]));
  }

  /** Makes a module stand for the tree's file of this name too, as the `providers` option does. */
  addProvider(module: string, name: string): void {
    this.#providers.set(module, name);
  }

  /** Whether a tree's own module stands in for a registry's providers, and so may take any argument. */
  hasOwnProvider(module: string): boolean {
    return this.table.get(module)?.registry !== undefined && this.#ownModules(module).length > 0;
  }

  judgeProvider(module: string, name: string): MigrationFinding | undefined {
    const known = [...providerNames(this.table, module), ...this.#own.keys()];
    if (known.includes(name)) return undefined;
    return this.fallback?.judgeProvider(name) ?? blocker('function', unknownProvider(module, name, known));
  }

  /** The list is empty for a name that is missing or is the tree's own. */
  declarations(name: string): readonly Callable[] {
    const builtin = this.#isOwn(name) ? undefined : this.builtin.get(name);
    return builtin ? [builtin] : [];
  }

  /** Our states of this module that react to a watched change, unless the tree has its own `mod_watch` there. */
  reacting(module: string): string[] {
    if (this.#isOwn(`${module}.mod_watch`)) return [];
    const members = [...this.builtin].filter(([name]) => moduleOf(name) === module);
    return members.flatMap(([name, spec]) => ('planWatch' in spec && spec.planWatch ? name : []));
  }

  /** Whether it is ours, Salt's or the tree's. */
  isKnown(name: string): boolean {
    return this.builtin.has(name) || this.#isOwn(name) || this.#isSalts(name) || this.#fromSalt(name) !== undefined;
  }

  /** Whether some release of Salt has it. */
  #isSalts(name: string): boolean {
    const [module = '', member = ''] = name.split('.');
    return Boolean(this.inSalt?.get(module)?.split(' ').includes(member));
  }

  #fromSalt(name: string): MigrationFinding | undefined {
    return NOT_FOR_LINUX.test(name) ? undefined : this.fallback?.judge(name, this.#isSalts(name));
  }

  judge(name: string): MigrationFinding | undefined {
    if (this.builtin.has(name) || this.#isOwn(name)) return undefined;
    const served = this.#fromSalt(name);
    if (served) return served;
    if (!this.inSalt || this.isKnown(name))
      return this.#lacking(
        name,
        `is not supported.${NOT_FOR_LINUX.test(name) ? '' : (this.fallback?.advice(name) ?? '')}`,
      );
    return this.#lacking(name, `is not in Saltpan, in Salt or in the tree.${this.#suggest(name)}`);
  }

  /** A near name in another module is offered only if this module does not exist. */
  #suggest(name: string): string {
    const [module = '', member = ''] = name.split('.');
    const siblings = [...this.builtin.keys()].filter((known) => moduleOf(known) === module);
    const members = [
      ...siblings.map((known) => known.slice(module.length + 1)),
      ...(this.#own.get(module) ?? []),
      ...(this.inSalt?.get(module)?.split(' ') ?? []),
    ];
    if (members.length > 0) return didYouMean(member, members);
    const others = [...this.table.keys(), ...this.#own.keys()].map((other) => `${other}.${member}`);
    return didYouMean(
      name,
      others.filter((other) => this.isKnown(other)),
    );
  }

  /** A name that a template computes is at fault only if nothing that it could spell is supported. */
  judgeComputed(written: string): MigrationFinding | undefined {
    const [matches, matchesModule] = [couldSpell(written), couldSpell(moduleOf(written))];
    const isMatch = (name: string): boolean => matches(name) || matches(moduleOf(name));
    const isOwn = [...this.#own.keys(), ...this.#providers.keys()].some(matchesModule);
    if (isOwn || [...this.builtin.keys()].some(isMatch)) return undefined;
    if (this.fallback?.modules().some(matchesModule)) return undefined;
    return this.#lacking(shown(written), 'is not supported, whatever the template puts in.');
  }

  /** Whether the module's states need a provider, and none suits a machine with these grains. */
  lacksProvider(module: string, grains: Dict): boolean {
    const registry = this.table.get(module)?.registry;
    if (!registry || this.#own.has(module)) return false;
    return !chooseProvider(registry, grains, new Map());
  }

  /** Whether the provider for a machine with these grains lacks a function, and the tree brings none. */
  providerLacks(name: string, grains: Dict): boolean {
    const [module = '', member = ''] = name.split('.');
    const registry = this.table.get(module)?.registry;
    if (!registry || this.#isOwn(name)) return false;
    return chooseProvider(registry, grains, this.#providers)?.lacks?.includes(member) ?? false;
  }

  #lacking(name: string, reason: string): MigrationFinding | undefined {
    const finding = blocker(this.noun === 'state' ? 'state' : 'function', `The ${this.noun} '${name}' ${reason}`);
    return NOT_FOR_LINUX.test(name) ? softened(finding, 'It is not for Linux; keep such minions on Salt.') : finding;
  }

  #isOwn(name: string): boolean {
    const [module = '', member = ''] = name.split('.');
    return this.#ownModules(module).some((own) => this.#own.get(own)?.has(member) ?? true);
  }

  #ownModules(module: string): string[] {
    return [module, this.#providers.get(module) ?? module].filter((own) => this.#own.has(own));
  }
}

export interface Support {
  readonly functions: Names;
  readonly states: Names;
  readonly runners: Names;
  /** `__utils__`, which holds only the tree's own. */
  readonly utils: Names;
  readonly plugins: Readonly<Record<Role, Plugins>>;
}

export async function loadSupport(fallbacks: Fallbacks, plugins: Support['plugins']): Promise<Support> {
  return {
    functions: await Names.of('function', modulesOf(SUBJECTS, 'functions'), SALT_NAMES.functions, fallbacks.modules),
    states: await Names.of('state', modulesOf(SUBJECTS, 'states'), SALT_NAMES.states, fallbacks.states),
    runners: await Names.of('runner', modulesOf(SUBJECTS, 'runners'), SALT_NAMES.runners, fallbacks.runners),
    utils: await Names.of('utility', new Map()),
    plugins,
  };
}

/** A keyword argument, with its value unless a template computes that or it is a collection. */
export interface Keyword {
  readonly name: string;
  readonly value: Value | undefined;
}

/** This finds fault only if every one of the declarations does. */
export function judgeKeyword(
  callee: string,
  declarations: readonly Callable[],
  keyword: Keyword,
  alsoKnown: Iterable<string> = [],
): MigrationFinding | undefined {
  const findings = declarations.map((declaration) => judgeAgainst(callee, declaration, keyword, alsoKnown));
  return findings.includes(undefined) ? undefined : findings[0];
}

function judgeAgainst(
  callee: string,
  { params, toleratesUnknown }: Callable,
  { name, value }: Keyword,
  alsoKnown: Iterable<string>,
): MigrationFinding | undefined {
  const param = Object.hasOwn(params, name) ? params[name] : undefined;
  if (!param || param.kind === 'extra') {
    if (Object.values(params).some(({ kind }) => kind === 'extra')) return undefined;
    const hint = didYouMean(name, [...Object.keys(params), ...alsoKnown]);
    return toleratesUnknown
      ? warning('argument', `${callee}: The argument '${name}' is unknown and has no effect.${hint}`)
      : blocker('argument', `${callee}: The argument '${name}' is unknown.${hint}`);
  }
  const isLacking = param.kind === 'unsupported' || param.kind === 'ignored';
  if (!isLacking && (value === undefined || value === null || param.kind === 'rest')) return undefined;
  let finding: MigrationFinding | undefined;
  const warn = (message: string): void => {
    finding = warning('argument', `${callee}: ${message}`);
  };
  try {
    bind({ [name]: param }, { args: [], kwargs: new Dict([[name, value === undefined ? name : value]]) }, { warn });
  } catch (error) {
    if (!(error instanceof ArgumentError)) throw error;
    return blocker('argument', `${callee}: ${error.message}`);
  }
  return finding;
}
