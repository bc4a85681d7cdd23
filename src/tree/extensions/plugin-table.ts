import { UnavailableError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import type { Context } from '../../plugin/context.js';
import { filesNamed, PLUGIN_NOUNS, type PluginKind } from './contract/files.js';
import type { CallablePlugin } from './plugin-call.js';
import type { SaltHost } from './salt/installed.js';

/** The plugins of one kind, such as the sdb drivers, by name: the tree's own, those built in, and an installed Salt's. */
export class PluginTable<Plugin> {
  readonly #builtin: ReadonlyMap<string, () => Promise<Plugin>>;

  /** `adapt` gives a plugin of the tree's or of Salt's the shape of a built-in one. */
  constructor(
    readonly kind: PluginKind,
    builtin: Readonly<Record<string, () => Promise<Plugin>>>,
    private readonly adapt: (plugin: CallablePlugin) => Plugin,
  ) {
    this.#builtin = new Map(Object.entries(builtin));
  }

  get builtinNames(): string[] {
    return [...this.#builtin.keys()];
  }

  /** The built-in plugin, unless the tree replaces it. */
  builtin(name: string, host: SaltHost): Promise<Plugin> | undefined {
    return filesNamed(this.kind, name, host).length > 0 ? undefined : this.#builtin.get(name)?.();
  }

  /** Throws an UnavailableError if nobody has the plugin, or if it does not load. */
  async load(name: string, ctx: Context): Promise<Plugin> {
    const builtin = this.builtin(name, ctx);
    if (builtin) return builtin;
    const plugin = await (await import('./plugin-call.js')).findPlugin(this.kind, name, ctx, this.#builtin.has(name));
    if (plugin) return this.adapt(plugin);
    // A file of the tree's declined, or only seemed to have this name.
    const load = this.#builtin.get(name);
    if (load) return load();
    throw new UnavailableError(await this.#describeLack(name, ctx));
  }

  /** Says how to get a plugin that nobody has. It runs none. */
  async lack(name: string, host: SaltHost): Promise<string | undefined> {
    if (this.#builtin.has(name) || filesNamed(this.kind, name, host).length > 0) return undefined;
    const { saltHasPlugin } = await import('./plugins.js');
    return (await saltHasPlugin(this.kind, name, host)) ? undefined : this.#describeLack(name, host);
  }

  async #describeLack(name: string, host: SaltHost): Promise<string> {
    const { kind } = this;
    const advice = await (await import('./plugins.js')).howToGet(kind, name, host);
    const sync = `${host.opts.role === 'master' ? 'salt-run' : 'salt-call'} saltutil.sync_${kind}`;
    const lead = `The ${PLUGIN_NOUNS[kind]} '${name}' is not available.${didYouMean(name, this.builtinNames)}`;
    return `${lead} ${advice} Then run \`${sync}\`.`;
  }
}
