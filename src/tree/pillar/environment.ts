import { str } from '../../value/repr.js';
import { Dict, truthy, type Value } from '../../value/value.js';
import type { Origin } from '../state/origin.js';
import { absoluteName, type SlsData, type SlsFile, type SlsTree } from '../state/sls-tree.js';
import { optionOf, type TopEntry } from '../state/top-file.js';
import type { PillarDraft } from './draft.js';

interface Include {
  readonly name: string;
  /** Template variables for the included file. */
  readonly defaults?: Dict;
  /** The colon-separated path under which its data goes. */
  readonly key?: string;
}

/** Renders the pillar files of one environment, with their includes. */
export class PillarEnvironment {
  /** Each rendered file's own data, without that of its includes, which is all that Salt gives a later include. */
  readonly #rendered = new Map<string, Dict>();
  readonly #inProgress = new Set<string>();
  readonly #optional = new Set<string>();

  constructor(
    private readonly tree: SlsTree,
    private readonly saltenv: string,
    private readonly draft: PillarDraft,
  ) {}

  async mergeInto(merged: Dict, entries: readonly TopEntry[]): Promise<void> {
    const wanted = new Map<string, Origin>();
    for (const entry of entries) {
      for (const [at, item] of entry.items.entries()) {
        if (item instanceof Dict || item === null) continue;
        if (truthy(optionOf(entry, 'ignore_missing'))) this.#optional.add(str(item));
        if (!wanted.has(str(item))) wanted.set(str(item), entry.origin.at(at));
      }
    }
    for (const [pattern, origin] of wanted) {
      for (const sls of await this.tree.expand(this.saltenv, pattern)) {
        this.draft.mergeInto(merged, await this.#load(sls, origin));
      }
    }
  }

  async #load(sls: string, wantedAt: Origin, defaults?: Dict): Promise<Dict> {
    const file = await this.tree.find(this.saltenv, sls);
    if (!file) await this.#reportMissing(sls, wantedAt);
    const rendered = file && (await this.#render(file, defaults));
    const own = new Dict(rendered?.data instanceof Dict ? rendered.data : []);
    const includes = own.get('include');
    own.delete('include');
    this.#rendered.set(sls, own);
    if (file && rendered) {
      this.draft.observer?.rendered(own, {
        saltenv: file.saltenv,
        path: file.path,
        locate: (keys) => rendered.origin.at(...keys).place(),
        wantedAt: () => wantedAt.place(),
      });
    }
    if (!file || !rendered || includes === undefined) return own;
    this.#inProgress.add(sls);
    const included = await this.#loadIncludes(file, includes, rendered.origin.at('include'), defaults);
    this.#inProgress.delete(sls);
    const includesWin = this.tree.ctx.opts.get('pillar_includes_override_sls');
    const merged = new Dict();
    for (const layer of includesWin ? [own, ...included] : [...included, own]) this.draft.mergeInto(merged, layer);
    return merged;
  }

  async #render(file: SlsFile, defaults: Dict | undefined): Promise<SlsData | undefined> {
    try {
      const rendered = await this.tree.render(file, defaults);
      if (truthy(rendered.data) && !(rendered.data instanceof Dict)) {
        this.#fail(`SLS '${file.sls}' does not render to a dictionary`, rendered.origin);
      }
      return rendered;
    } catch (error) {
      this.draft.failToRender(`SLS '${file.sls}'`, error);
      return undefined;
    }
  }

  async #loadIncludes(file: SlsFile, includes: Value, origin: Origin, inherited: Dict | undefined): Promise<Dict[]> {
    if (!Array.isArray(includes)) {
      this.#fail(`Include Declaration in SLS '${file.sls}' is not formed as a list`, origin);
      return [];
    }
    const layers: Dict[] = [];
    let variables = inherited;
    for (const [at, item] of includes.entries()) {
      if (item instanceof Dict && item.size > 1) {
        const fault = `An include in SLS '${file.sls}' has several names. Indent 'defaults' and 'key' below the name`;
        this.#fail(fault, origin.at(at));
        continue;
      }
      const { name, defaults, key } = parseInclude(item);
      // As in Salt, defaults stay in force for the plain names that follow.
      variables = defaults ?? variables;
      for (const sls of await this.#resolve(name, file)) {
        const reusable = !truthy(defaults) || this.#inProgress.has(sls);
        const data = (reusable && this.#rendered.get(sls)) || (await this.#load(sls, origin.at(at), variables));
        if (data.size > 0) layers.push(this.#nestUnder(key, data));
      }
    }
    return layers;
  }

  #nestUnder(key: string | undefined, data: Dict): Dict {
    if (key === undefined) return data;
    const keys = key.split(':');
    const nested = keys.reduceRight((inner, part) => new Dict([[part, inner]]), data);
    this.draft.observer?.nested(nested, keys, data);
    return nested;
  }

  /** Salt also looks for a relative include at the top of the tree. */
  async #resolve(name: string, file: SlsFile): Promise<string[]> {
    const fromTop = name.replace(/^\.+/, '').replaceAll('/', '.');
    if (!name.startsWith('.')) return this.tree.expand(this.saltenv, fromTop);
    const known = await this.tree.names(this.saltenv);
    const relative = await this.tree.expand(this.saltenv, absoluteName(name, file) ?? fromTop);
    return !known.includes(relative[0] ?? '') && known.includes(fromTop) ? [fromTop] : relative;
  }

  async #reportMissing(sls: string, wantedAt: Origin): Promise<void> {
    const { tree, saltenv } = this;
    if (this.#optional.has(sls)) return;
    if (await tree.hasEnv(saltenv)) {
      const fault = `Specified SLS '${sls}' in environment '${saltenv}' is not available on the salt master`;
      const hint = await tree.suggest(saltenv, sls);
      this.draft.fail(fault, wantedAt.explain(hint ? `${fault}.${hint}` : fault));
    } else this.#fail(`No matching pillar environment for environment '${saltenv}' found`, wantedAt);
  }

  #fail(fault: string, origin: Origin): void {
    this.draft.fail(fault, origin.explain(fault));
  }
}

function parseInclude(item: Value): Include {
  if (!(item instanceof Dict)) return { name: str(item) };
  const [name, options] = [...item][0] ?? ['', null];
  const [defaults, key] = ['defaults', 'key'].map((field) => (options instanceof Dict && options.get(field)) || null);
  return {
    name: str(name),
    defaults: defaults instanceof Dict ? defaults : new Dict(),
    key: key ? str(key) : undefined,
  };
}
