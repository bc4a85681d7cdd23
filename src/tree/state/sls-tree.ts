import { didYouMean } from '../../core/suggest.js';
import type { Context } from '../../plugin/context.js';
import { compareText } from '../../value/compare.js';
import { isGlob } from '../../value/glob.js';
import { GlobIndex } from '../../value/glob-index.js';
import type { Dict, Value } from '../../value/value.js';
import { Origin } from './origin.js';

export interface SlsFile {
  readonly saltenv: string;
  /** The path from the environment's root. */
  readonly path: string;
  /** The dotted name; a top file has none. */
  readonly sls?: string;
  readonly source: string | Uint8Array;
  /** The name that errors show, where that is not a `salt://` URL. */
  readonly label?: string;
}

export interface SlsData {
  readonly data: Value;
  readonly origin: Origin;
}

/** Finds and renders the SLS files that a context serves, whether they hold states or pillar. */
export class SlsTree {
  readonly #names = new Map<string, string[]>();
  readonly #globIndexes = new Map<string, GlobIndex>();
  #envs: string[] | undefined;

  constructor(
    readonly ctx: Context,
    /** What precedes a file's path in errors. */
    private readonly scheme: string = 'salt://',
  ) {}

  /** The environments, with `base` first. */
  async envs(): Promise<string[]> {
    this.#envs ??= [...new Set(['base', ...(await this.ctx.files.envs())])];
    return this.#envs;
  }

  async hasEnv(saltenv: string): Promise<boolean> {
    return saltenv === 'base' || (await this.envs()).some((known) => known === saltenv || known === '__env__');
  }

  /** Every dotted name in the environment, sorted. */
  async names(saltenv: string): Promise<string[]> {
    let names = this.#names.get(saltenv);
    if (!names) {
      const paths = (await this.ctx.files.files(saltenv)).filter((path) => path.endsWith('.sls'));
      const dotted = paths.map((path) => path.replace(/(\/init)?\.sls$/, '').replaceAll('/', '.'));
      names = [...new Set(dotted)].sort(compareText);
      this.#names.set(saltenv, names);
    }
    return names;
  }

  /** The names that a glob matches. Any other name, and a glob that matches nothing, stands for itself. */
  async expand(saltenv: string, pattern: string): Promise<string[]> {
    if (!isGlob(pattern)) return [pattern];
    const index = this.#globIndexes.get(saltenv) ?? new GlobIndex(await this.names(saltenv));
    this.#globIndexes.set(saltenv, index);
    const matches = index.matching(pattern);
    return matches.length > 0 ? matches : [pattern];
  }

  async suggest(saltenv: string, sls: string): Promise<string> {
    return didYouMean(sls, await this.names(saltenv));
  }

  /** Says which files are about to be found, so that the master can be asked about them together. */
  expect(saltenv: string, names: readonly string[]): void {
    const stems = names.filter((sls) => !isGlob(sls)).map((sls) => sls.replaceAll('.', '/'));
    const paths = stems.flatMap((stem) => [`${stem}.sls`, `${stem}/init.sls`]);
    this.ctx.files.lookAhead?.expect(paths.map((path) => ({ saltenv, path })));
  }

  async find(saltenv: string, sls: string): Promise<SlsFile | undefined> {
    const stem = sls.replaceAll('.', '/');
    const file = (await this.read(saltenv, `${stem}.sls`)) ?? (await this.read(saltenv, `${stem}/init.sls`));
    return file && { sls, ...file };
  }

  async read(saltenv: string, path: string): Promise<SlsFile | undefined> {
    const source = await this.ctx.files.read(saltenv, path);
    return source && { saltenv, path, source };
  }

  async render({ label, ...file }: SlsFile, variables?: Dict): Promise<SlsData> {
    const rendered = await this.ctx.render({
      file: label ?? `${this.scheme}${file.path}${file.saltenv === 'base' ? '' : `?saltenv=${file.saltenv}`}`,
      pipe: this.ctx.opts.get('renderer'),
      honourShebang: true,
      variables,
      ...file,
    });
    return { data: rendered.data, origin: Origin.of(rendered) };
  }
}

/** The name that an include such as `..common` stands for in a file, or undefined if it climbs out of the tree. */
export function absoluteName(include: string, { sls = '', path }: SlsFile): string | undefined {
  const name = include.replace(/^\.+/, '');
  const levels = include.length - name.length;
  if (levels === 0) return name;
  const parts = [...sls.split(/[./]/), ...(path.endsWith('/init.sls') && !/[./]init$/.test(sls) ? ['init'] : [])];
  if (levels > parts.length) return undefined;
  return [...parts.slice(0, -levels), ...(name === '' ? [] : [name])].join('.');
}
