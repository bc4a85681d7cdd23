import { UnavailableError } from '../core/errors.js';

/** The plugins of one kind, such as the sdb drivers, by the name that a config gives. Each is loaded on first use. */
export class PluginTable<Plugin> {
  readonly #builtin: ReadonlyMap<string, () => Promise<Plugin>>;

  constructor(builtin: Readonly<Record<string, () => Promise<Plugin>>>) {
    this.#builtin = new Map(Object.entries(builtin));
  }

  /** Completes the sentence "The option …" for a name that no plugin has. */
  fault(name: string): string | undefined {
    if (this.#builtin.has(name)) return undefined;
    return `names '${name}', which is not supported. Only these are built in: ${[...this.#builtin.keys()].join(', ')}.`;
  }

  /** `namedBy` starts the error for a name that no plugin has. */
  async load(name: string, namedBy: string): Promise<Plugin> {
    const load = this.#builtin.get(name);
    if (!load) throw new UnavailableError(`${namedBy} ${this.fault(name)}`);
    return load();
  }
}
