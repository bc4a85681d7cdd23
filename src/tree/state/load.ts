import { isExplained, messageOf } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { declared, High, splitFunction, throwIfAny } from './high.js';
import type { Origin } from './origin.js';
import { absoluteName, type SlsData, type SlsFile, type SlsTree } from './sls-tree.js';

const FIRST_AUTOMATIC_ORDER = 10_000;
const SECTIONS: readonly string[] = ['include', 'extend', 'exclude'];

/** SLS names or globs, by environment. */
export type Selection = ReadonlyMap<string, readonly string[]>;

/** Renders the selected files and all that they include. Throws a CompileError that lists every fault. */
export async function loadSelection(tree: SlsTree, selection: Selection): Promise<High> {
  const loader = new Loader(tree);
  for (const [saltenv, patterns] of selection) {
    tree.expect(saltenv, patterns);
    for (const pattern of patterns) await loader.addNamed(saltenv, pattern);
  }
  return loader.finish();
}

/** Renders a file that is not in the tree, and all that it includes. */
export async function loadFile(tree: SlsTree, file: SlsFile): Promise<High> {
  const loader = new Loader(tree);
  await loader.addFile(file, []);
  return loader.finish();
}

class Loader {
  readonly #high = new High();
  readonly #errors: string[] = [];
  readonly #seen = new Set<string>();
  #order = FIRST_AUTOMATIC_ORDER;

  constructor(private readonly tree: SlsTree) {}

  finish(): High {
    throwIfAny(this.#errors);
    return this.#high;
  }

  async addNamed(saltenv: string, pattern: string): Promise<void> {
    const { tree } = this;
    if (!(await tree.hasEnv(saltenv))) {
      this.#errors.push(`No matching salt environment for environment '${saltenv}' found`);
    }
    for (const sls of await this.#addMatches(saltenv, pattern, [])) {
      const hint = await tree.suggest(saltenv, sls);
      this.#errors.push(`No matching sls found for '${sls}' in env '${saltenv}'${hint && `.${hint}`}`);
    }
  }

  /** Loads the files that a pattern names, and gives the names that have no file. */
  async #addMatches(saltenv: string, pattern: string, includers: readonly string[]): Promise<string[]> {
    const missing: string[] = [];
    const names = await this.tree.expand(saltenv, pattern);
    if (names.length > 1) this.tree.expect(saltenv, names);
    for (const sls of names) {
      if (this.#seen.has(`${saltenv}:${sls}`)) continue;
      const file = await this.tree.find(saltenv, sls);
      if (file) await this.addFile(file, includers);
      else missing.push(sls);
    }
    return missing;
  }

  /** `includers` are the files that led here, innermost first. */
  async addFile(file: SlsFile, includers: readonly string[]): Promise<void> {
    const sls = file.sls ?? '';
    this.#seen.add(`${file.saltenv}:${sls}`);
    const rendered = await this.#render(file);
    if (!rendered || !truthy(rendered.data)) return;
    const { data, origin } = rendered;
    if (!(data instanceof Dict)) return this.#fail(origin, `SLS ${sls} does not render to a dictionary`);
    const bodies: Dict[] = [];
    for (const [id, written] of data) {
      if (typeof id === 'string' && SECTIONS.includes(id)) continue;
      const body = this.#declare(id, written, file, origin.at(id));
      if (body && includers.length > 0) body.set('__sls_included_from__', [...includers]);
      if (body) bodies.push(body);
    }
    this.#addExtensions(data.get('extend'), file, origin.at('extend'));
    if (data.has('exclude')) this.#high.append('__exclude__', this.#section(data, 'Exclude', sls, origin));
    const includes = this.#section(data, 'Include', sls, origin);
    this.tree.expect(
      file.saltenv,
      includes.flatMap((name) => (typeof name === 'string' && absoluteName(name, file)) || []),
    );
    for (const [at, include] of includes.entries()) {
      await this.#include(include, file, [sls, ...includers], origin.at('include', at));
    }
    // The file's states are numbered after its includes, so that the included states run first.
    if (this.tree.ctx.opts.get('state_auto_order')) for (const body of bodies) this.#number(body);
  }

  async #render(file: SlsFile): Promise<SlsData | undefined> {
    try {
      return await this.tree.render(file);
    } catch (error) {
      if (!isExplained(error)) throw error;
      this.#errors.push(`Rendering SLS '${file.saltenv}:${file.sls}' failed: ${messageOf(error)}`);
      return undefined;
    }
  }

  #section(data: Dict, title: string, sls: string, origin: Origin): Value[] {
    const items = data.get(title.toLowerCase());
    if (items === undefined || Array.isArray(items)) return items ?? [];
    this.#fail(origin.at(title.toLowerCase()), `${title} Declaration in SLS ${sls} is not formed as a list`);
    return [];
  }

  #declare(id: Value, written: Value, file: SlsFile, origin: Origin): Dict | undefined {
    const isShort = typeof written === 'string' && written.includes('.');
    const full = isShort ? dict({ __sls__: file.sls, __env__: file.saltenv }).set(written, []) : written;
    if (!(full instanceof Dict)) {
      const hint = didYouMean(str(id), SECTIONS);
      this.#fail(origin, `ID ${str(id)} in SLS ${file.sls} is not a dictionary${hint && `.${hint}`}`);
      return undefined;
    }
    const body = this.#body(id, full, file, origin);
    const earlier = this.#high.data.get(id);
    if (earlier instanceof Dict) {
      const [first, second] = [earlier, body].map((one) => `${one.get('__env__')}:${one.get('__sls__')}`);
      const fault =
        'Detected conflicting IDs, SLS IDs need to be globally unique.\n' +
        `    The conflicting ID is '${str(id)}' and is found in SLS '${first}' and SLS '${second}'`;
      this.#fail(origin, this.#high.originOf(earlier).explain(fault));
    }
    this.#high.data.set(id, body);
    return body;
  }

  /** A copy of one ID's declarations, with `file.managed: [...]` turned into `file: [..., managed]`. */
  #body(id: Value, written: Dict, file: SlsFile, origin: Origin): Dict {
    const body = this.#high.mark(new Dict(), origin);
    // Salt orders `pkg: [installed]` before `file.managed: []`, whichever is written first.
    const entries = [...written].sort(([a], [b]) => Number(str(a).includes('.')) - Number(str(b).includes('.')));
    for (const [key, items] of entries) {
      if (typeof key !== 'string' || key.startsWith('_') || !Array.isArray(items)) {
        body.set(key, items);
        continue;
      }
      const [module, fun] = splitFunction(key);
      if (body.has(module)) {
        const fault = `ID '${str(id)}' in SLS '${file.sls}' contains multiple state declarations of the same type`;
        this.#fail(origin.at(key), fault);
      }
      body.set(module, this.#high.mark(fun === undefined ? [...items] : [...items, fun], origin.at(key)));
    }
    if (!body.has('__sls__')) body.set('__sls__', file.sls ?? '');
    return body.has('__env__') ? body : body.set('__env__', file.saltenv);
  }

  #addExtensions(extensions: Value | undefined, file: SlsFile, origin: Origin): void {
    if (extensions === undefined) return;
    if (!(extensions instanceof Dict)) {
      this.#fail(origin, `Extension value in SLS '${file.sls}' is not a dictionary`);
      return;
    }
    const entries: Dict[] = [];
    for (const [id, written] of extensions) {
      if (written instanceof Dict) entries.push(new Dict([[id, this.#body(id, written, file, origin.at(id))]]));
      else this.#fail(origin.at(id), `Extension name '${str(id)}' in SLS '${file.sls}' is not a dictionary`);
    }
    this.#high.append('__extend__', entries);
  }

  async #include(include: Value, file: SlsFile, includers: readonly string[], origin: Origin): Promise<void> {
    const [env, written] = (include instanceof Dict && [...include].at(-1)) || [file.saltenv, include];
    const [saltenv, name] = [str(env), str(written)];
    const within = `'${name}' within SLS '${file.saltenv}:${file.sls}'`;
    if (!(await this.tree.hasEnv(saltenv))) {
      return this.#fail(origin, `Nonexistent saltenv '${saltenv}' found in include of ${within}`);
    }
    const pattern = absoluteName(name, file);
    if (pattern === undefined) {
      return this.#fail(origin, `Attempted relative include of ${within} goes beyond top level package`);
    }
    for (const sls of await this.#addMatches(saltenv, pattern, includers)) {
      const fault = `Specified SLS ${sls} in saltenv ${saltenv} is not available on the salt master or through a configured fileserver`;
      const hint = await this.tree.suggest(saltenv, sls);
      this.#fail(origin, `${fault}${hint && `.${hint}`}`);
    }
  }

  #number(body: Dict): void {
    for (const [, items] of declared(body)) {
      if (!Array.isArray(items) || items.some((item) => item instanceof Dict && item.has('order'))) continue;
      items.push(dict({ order: this.#order++ }));
    }
  }

  #fail(origin: Origin, fault: string): void {
    this.#errors.push(origin.explain(fault));
  }
}
