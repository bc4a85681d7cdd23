import { ArgumentError } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { bind } from '../plugin/bind.js';
import { type LazyModules, modulesOf, providerNames } from '../plugin/catalog.js';
import type { Declaration } from '../plugin/function.js';
import { unknownProvider } from '../plugin/providers.js';
import { Dict, type Value } from '../value/value.js';
import { blocker, type MigrationFinding, softened, warning } from './findings.js';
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
  ) {}

  static async of(noun: Names['noun'], table: LazyModules<Callable>): Promise<Names> {
    const builtin = new Map<string, Callable>();
    for (const [module, subject] of table) {
      for (const [member, spec] of Object.entries(await subject.load())) builtin.set(`${module}.${member}`, spec);
    }
    return new Names(noun, table, builtin);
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
    return known.includes(name) ? undefined : blocker('function', unknownProvider(module, name, known));
  }

  /** The list is empty for a name that is missing or is the tree's own. */
  declarations(name: string): readonly Callable[] {
    const builtin = this.#isOwn(name) ? undefined : this.builtin.get(name);
    return builtin ? [builtin] : [];
  }

  judge(name: string): MigrationFinding | undefined {
    if (this.builtin.has(name) || this.#isOwn(name)) return undefined;
    const [module = '', member = ''] = name.split('.');
    // A near name in another module is more often another feature than a misspelling.
    const siblings = [...this.builtin.keys()].filter((known) => known.startsWith(`${module}.`));
    const members = [...siblings.map((known) => known.slice(module.length + 1)), ...(this.#own.get(module) ?? [])];
    const message = `The ${this.noun} '${name}' is not supported.${didYouMean(member, members)}`;
    const finding = blocker(this.noun === 'state' ? 'state' : 'function', message);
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
}

export async function loadSupport(): Promise<Support> {
  return {
    functions: await Names.of('function', modulesOf(SUBJECTS, 'functions')),
    states: await Names.of('state', modulesOf(SUBJECTS, 'states')),
    runners: await Names.of('runner', modulesOf(SUBJECTS, 'runners')),
    utils: await Names.of('utility', new Map()),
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
