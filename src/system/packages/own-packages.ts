import { allFunctions } from '../../plugin/catalog.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import type { StateSite } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { OwnModule } from '../provider.js';
import type { GroupMembers } from './groups.js';
import { bestOf, describe, type InstallRequest } from './install.js';
import type { Package, PackageChoice } from './manager.js';
import { jobKnowledge, type PackageProvider, Packages, type PackageVersions } from './packages.js';
import type { PackageTarget, RepoOptions, UpgradeOptions } from './params.js';
import { PKG_PROVIDERS } from './registry.js';
import { compareRpmVersions } from './versions.js';

/** Salt's `pkg` states keep these arguments for themselves or pass them in a form of their own. */
const STATE_ARGUMENTS = [
  ...['name', 'version', 'pkgs', 'sources', 'refresh', 'normalize', 'ignore_epoch', 'reinstall', 'update_holds'],
  ...['skip_suggestions', 'pkg_verify', 'watch_flags', 'skip', 'include'],
];

/** The provider of a state that names these packages: the built-in one, behind the tree's own functions if it has any. */
export async function providerOfState(
  ctx: Context,
  site: StateSite,
  targets: readonly PackageTarget[] = [],
): Promise<PackageProvider> {
  const own = await OwnModule.of(PKG_PROVIDERS, ctx, site);
  const builtin = Packages.suit(ctx) ? await Packages.of(ctx) : undefined;
  if (own.isEmpty && builtin) return builtin;
  const normal = new Map<string, string>();
  for (const { name } of own.has('normalize_name') ? targets : []) {
    normal.set(name, str(await own.ask('normalize_name', [name])));
  }
  return new OwnPackages(own, builtin, normal, site.saltenv);
}

/** Calls each function that the tree has with the arguments of Salt's states. The built-in provider does the rest. */
class OwnPackages implements PackageProvider {
  readonly ctx: Context;
  readonly notHeld: string;
  readonly #listed = new Map<Package['status'], PackageVersions>();
  /** Salt's states ask for a refresh along with the next call that needs the lists. */
  #refresh: RepoOptions | undefined;

  constructor(
    private readonly own: OwnModule,
    private readonly builtin: Packages | undefined,
    private readonly normal: ReadonlyMap<string, string>,
    private readonly saltenv: string,
  ) {
    this.ctx = own.ctx;
    this.notHeld = builtin?.notHeld ?? '';
  }

  readonly compare = async (a: string, b: string): Promise<number> =>
    this.own.has('version_cmp')
      ? p.int('').coerce(await this.own.ask('version_cmp', [a, b], dict({ ignore_epoch: false })))
      : (this.builtin?.compare ?? compareRpmVersions)(a, b);

  normalized(name: string): string {
    return (this.own.has('normalize_name') ? this.normal.get(name) : this.builtin?.normalized(name)) ?? name;
  }

  async versions(status: Package['status'] = 'installed'): Promise<PackageVersions> {
    if (!this.own.has('list_pkgs')) return (await this.#builtinFor('list_pkgs')).versions(status);
    // Only dpkg marks packages for purging, and a module that ignored the question would list them all.
    if (status === 'purge_desired') return new Map();
    const asked = this.#keywords({ versions_as_list: true, removed: status === 'removed' || undefined });
    const versions = this.#listed.get(status) ?? versionsIn(await this.own.ask('list_pkgs', [], asked));
    this.#listed.set(status, versions);
    return versions;
  }

  async versionsOf(names: readonly string[]): Promise<PackageVersions> {
    return this.own.has('version') ? versionsIn(await this.#askEach('version', names, {})) : this.versions();
  }

  async isProvided(name: string): Promise<boolean> {
    return !this.own.has('list_pkgs') && (this.builtin?.isProvided(name) ?? false);
  }

  async versionInFile(source: string, request: InstallRequest): Promise<string | undefined> {
    return this.builtin?.versionInFile(source, request);
  }

  async refresh(wanted: boolean | null, options: RepoOptions): Promise<void> {
    if (wanted ?? !this.ctx.memo.of(jobKnowledge).refreshed) this.#refresh = options;
  }

  async newer(names: readonly string[], options: RepoOptions): Promise<Map<string, string>> {
    if (!this.own.has('latest_version')) return (await this.#refreshedFor('latest_version')).newer(names, options);
    const keywords = { fromrepo: options.fromrepo, refresh: this.#takeRefresh() };
    const latest = await this.#askEach('latest_version', names, keywords);
    return new Map(names.map((name) => [name, str(latest.get(name) || '')]));
  }

  async installable(
    targets: readonly PackageTarget[],
    request: InstallRequest,
  ): Promise<Map<string, string | undefined>> {
    const best = new Map<string, string | undefined>();
    for (const target of targets) {
      const { name, version } = target;
      const member = version === null ? 'latest_version' : 'list_repo_pkgs';
      if (!this.own.has(member)) {
        best.set(name, this.builtin ? (await this.builtin.installable([target], request)).get(name) : '');
        continue;
      }
      const answer = await this.own.ask(member, [describe(target)]);
      const versions = listOf(answer instanceof Dict ? answer.get(name) : answer);
      best.set(name, (await bestOf({ candidate: versions[0] ?? '', versions }, version, this.compare, request)) ?? '');
    }
    return best;
  }

  async upgrades(options: UpgradeOptions, byName: boolean): Promise<Map<string, string>> {
    if (!this.own.has('list_upgrades')) return (await this.#refreshedFor('list_upgrades')).upgrades(options, byName);
    const kwargs = dict({ refresh: this.#takeRefresh() }).update(this.own.written(...STATE_ARGUMENTS));
    const upgrades = mappingOf(await this.own.ask('list_upgrades', [], kwargs));
    return new Map(Array.from(upgrades, ([name, version]) => [str(name), str(version)]));
  }

  async groupMembers(name: string, options: RepoOptions): Promise<GroupMembers> {
    if (!this.own.has('group_diff')) return (await this.#builtinFor('group_diff')).groupMembers(name, options);
    const diff = mappingOf(await this.own.ask('group_diff', [name], this.own.written(...STATE_ARGUMENTS)));
    const listed = (kind: string): string[] => [...mappingOf(diff.get(kind)).values()].flatMap(listOf);
    return { mandatory: listed('mandatory'), default: listed('default'), optional: listed('optional') };
  }

  async holds(): Promise<string[] | undefined> {
    const { own } = this;
    if (own.has('list_locks')) return Array.from(mappingOf(await own.ask('list_locks')).keys(), str);
    if (own.has('list_holds')) {
      // A module that follows yum gives `name-epoch:version.*`.
      return listOf(await own.ask('list_holds', [], dict({ full: true }))).map((held) => held.replace(/-\d+:.*/, ''));
    }
    if (!own.has('get_selections')) return this.builtin?.holds();
    return listOf(mappingOf(await own.ask('get_selections', [], dict({ state: 'hold' }))).get('hold'));
  }

  async setHolds(names: readonly string[], held: boolean): Promise<Dict> {
    const member = held ? 'hold' : 'unhold';
    if (names.length === 0) return new Dict();
    if (!this.own.has(member)) return (await this.#builtinFor(member)).setHolds(names, held);
    return this.#change(member, [], dict({ name: this.own.written().get('name'), pkgs: [...names] }));
  }

  async install(targets: readonly PackageTarget[], request: InstallRequest): Promise<Dict> {
    if (!this.own.has('install')) return this.#changed((await this.#refreshedFor('install')).install(targets, request));
    const { fromrepo, skip_verify, reinstall, normalize, update_holds, ignore_epoch } = request;
    // A module that only replaces this step of a built-in provider relies on it to refresh, and gets plain names.
    const isWhole = this.own.has('list_pkgs') || !this.builtin;
    if (!isWhole) await this.#refreshedFor('list_pkgs');
    const listed = targets.map(({ name, version, source = version }) =>
      isWhole || source !== null ? new Dict([[name, source]]) : name,
    );
    const [pkgs, sources] = targets.some(({ source }) => source) ? [null, listed] : [listed, null];
    const options = { fromrepo, skip_verify, reinstall, normalize, update_holds, ignore_epoch, allow_updates: false };
    const downloadonly = request.downloadonly || undefined;
    const named = { name: null, version: null, pkgs, sources, split_arch: false, refresh: this.#takeRefresh() };
    return this.#change('install', [], this.#keywords({ ...named, ...options, downloadonly }));
  }

  async installNewest(targets: readonly PackageTarget[], request: InstallRequest): Promise<Dict> {
    if (!this.own.has('install')) return this.install(targets, request);
    const [{ fromrepo, skip_verify }, pkgs] = [request, targets.map(({ name }) => name)];
    const keywords = { name: null, refresh: this.#takeRefresh(), fromrepo, skip_verify, pkgs };
    return this.#change('install', [], this.#keywords(keywords));
  }

  async remove(selections: readonly PackageChoice[], purge: boolean): Promise<Dict> {
    const member = purge ? 'purge' : 'remove';
    if (!this.own.has(member)) return this.#changed((await this.#builtinFor(member)).remove(selections, purge));
    const written = (key: string): Value => this.own.written().get(key) ?? null;
    const keywords = this.#keywords({ pkgs: written('pkgs'), version: written('version'), split_arch: false });
    return this.#change(member, [written('name')], keywords);
  }

  async upgrade(names: readonly string[], options: UpgradeOptions): Promise<Dict> {
    if (!this.own.has('upgrade')) return this.#changed((await this.#refreshedFor('upgrade')).upgrade(names, options));
    const kwargs = dict({ refresh: this.#takeRefresh(), pkgs: names.length > 0 ? [...names] : null });
    return this.#change('upgrade', [], kwargs.update(this.own.written(...STATE_ARGUMENTS)));
  }

  /** Where no provider has the function, the catalog's own error says so. */
  async #builtinFor(member: string): Promise<Packages> {
    if (this.builtin) return this.builtin;
    await allFunctions(this.ctx.catalog).get(`pkg.${member}`);
    return Packages.of(this.ctx);
  }

  async #refreshedFor(member: string): Promise<Packages> {
    const [builtin, options] = [await this.#builtinFor(member), this.#refresh];
    this.#refresh = undefined;
    if (options) await builtin.refresh(true, options);
    return builtin;
  }

  #takeRefresh(): boolean {
    if (!this.#refresh) return false;
    this.#refresh = undefined;
    this.ctx.memo.of(jobKnowledge).refreshed = true;
    return true;
  }

  #keywords(fixed: Record<string, Value | undefined>): Dict {
    return dict({ ...fixed, saltenv: this.saltenv }).update(this.own.written(...STATE_ARGUMENTS));
  }

  /** Such a function gives one answer alone, and several in a mapping. */
  async #askEach(member: string, names: readonly string[], fixed: Record<string, Value>): Promise<Dict> {
    const answer = await this.own.ask(member, names, this.#keywords(fixed));
    return answer instanceof Dict ? answer : new Dict(names.slice(0, 1).map((name) => [name, answer]));
  }

  async #change(member: string, args: readonly Value[], kwargs: Dict): Promise<Dict> {
    return mappingOf(await this.#changed(this.own.change(member, args, kwargs, ['hold', 'allow_updates'])));
  }

  #changed<T>(work: Promise<T>): Promise<T> {
    return work.finally(() => this.#listed.clear());
  }
}

/** A list, or text with commas, as Salt's modules give several versions. */
function listOf(answer: Value = null): string[] {
  if (!truthy(answer)) return [];
  return typeof answer === 'string' ? answer.split(',') : p.list('').coerce(answer).map(str);
}

export function versionsIn(answer: Value): PackageVersions {
  const entries = Array.from(mappingOf(answer), ([name, versions]) => [str(name), listOf(versions)] as const);
  return new Map(entries.filter(([, versions]) => versions.length > 0));
}
