import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { mappingOf } from '../../plugin/perform.js';
import type { StateSite } from '../../plugin/state.js';
import { isOn } from '../../plugin/switch-param.js';
import { equal } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { loadDriver, OwnModule } from '../provider.js';
import { PKGREPO_PROVIDERS } from './registry.js';
import { isEnabled, type Removal, type RemovalRequest, type RepoChange, type RepoRequest } from './store.js';

/** A state's way to the repositories: a tree's own `pkg.get_repo`, `mod_repo` and `del_repo`, or else the built-in store. */
export class StateRepos {
  private constructor(private readonly own: OwnModule) {}

  static async of(ctx: Context, site: StateSite): Promise<StateRepos> {
    return new StateRepos(await OwnModule.of(PKGREPO_PROVIDERS, ctx, site));
  }

  async planChange(name: string, request: RepoRequest): Promise<RepoChange | undefined> {
    const { own } = this;
    const { ctx } = own;
    const builtin = async (): Promise<RepoChange | undefined> =>
      (await loadDriver(PKGREPO_PROVIDERS, ctx)).planChange(ctx, name, request);
    if (!own.has('get_repo') && !own.has('mod_repo')) return builtin();
    const family = ctx.grains.get('os_family');
    const hosted = family === 'Debian' ? request.ppa && `ppa:${request.ppa}` : request.copr && `copr:${request.copr}`;
    const repo = hosted ?? name;
    const settings = this.#settings(name, family, isEnabled(request) ?? true);
    const write = async (): Promise<void> => {
      if (!own.has('mod_repo')) return (await builtin())?.write();
      const forApt = dict(family === 'Debian' ? { saltenv: request.saltenv, aptkey: request.aptkey } : {});
      await own.change('mod_repo', [repo], forApt.update(settings));
    };
    if (!own.has('get_repo')) {
      const change = await builtin();
      return change && { differences: change.differences, write };
    }
    const have = mappingOf(await own.ask('get_repo', [], dict({ repo }).update(settings)));
    if (have.size === 0) return { differences: undefined, write };
    // As in Salt, most settings count only if the module reports them.
    const due = [...settings].filter(([key, wanted]) =>
      have.has(key) ? key !== 'file' && !isSame(wanted, have.get(key) ?? null) : key === 'comps' || key === 'key_url',
    );
    const differences = new Dict(due.map(([key, wanted]) => [key, dict({ new: wanted, old: have.get(key) ?? null })]));
    return due.length > 0 ? { differences, write } : undefined;
  }

  async planRemoval(repo: string, request: RemovalRequest): Promise<Removal | undefined> {
    const { own } = this;
    const builtin = async (): Promise<Removal | undefined> =>
      (await loadDriver(PKGREPO_PROVIDERS, own.ctx)).planRemoval(own.ctx, repo, request);
    if (!own.has('get_repo') && !own.has('del_repo')) return builtin();
    const kwargs = own.written('name', 'ppa', 'copr');
    const isThere = async (): Promise<boolean> => mappingOf(await own.ask('get_repo', [repo], kwargs)).size > 0;
    if (!(await isThere())) return undefined;
    return async () => {
      const said = await own.change('del_repo', [], dict({ repo }).update(kwargs));
      if (await isThere()) throw new CommandError(`Failed to remove repo ${repo}`);
      if (request.keyid.length > 0 && own.has('del_repo')) await own.change('del_repo_key', [repo], kwargs);
      return str(said);
    };
  }

  /** The keywords of Salt's `pkgrepo.managed`, which differ by family. */
  #settings(name: string, family: Value | undefined, enabled: boolean): Dict {
    const settings = this.own
      .written('ppa', 'copr', 'aptkey', 'enabled', 'disabled', 'allow_insecure_key')
      .set('name', name);
    if (family === 'Debian') return settings.set('disabled', !enabled);
    if (family !== 'RedHat' && family !== 'Suse') return settings;
    settings.set('name', settings.get('humanname') ?? name).delete('humanname');
    return settings.set('enabled', enabled);
  }
}

function isSame(wanted: Value, have: Value): boolean {
  if (typeof wanted === 'boolean' || typeof have === 'boolean') return isOn(wanted) === isOn(have);
  const items = (value: Value): string[] => (sequenceOf(value)?.map(str) ?? str(value).split(',')).sort();
  return sequenceOf(have) ? equal(items(wanted), items(have)) : str(wanted) === str(have);
}
