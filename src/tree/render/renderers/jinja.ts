import { readFile } from 'node:fs/promises';
import { posix } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Awaitable } from '../../../core/awaitable.js';
import { RefusedError, undefinedIfMissing } from '../../../core/errors.js';
import { didYouMean } from '../../../core/suggest.js';
import { decodeSource, startsWithMark } from '../../../core/text.js';
import type { Output } from '../../../languages/jinja/runtime/output.js';
import type { JinjaEnvironment, Library, TimedPart } from '../../../languages/jinja/runtime/run.js';
import type { Template } from '../../../languages/jinja/runtime/scope.js';
import { placeOf, type Site, type TemplateSource } from '../../../languages/jinja/runtime/site.js';
import type { SyntaxOptions } from '../../../languages/jinja/syntax/options.js';
import { renderTemplate, TemplateCompiler } from '../../../languages/jinja/template.js';
import type { Context } from '../../../plugin/context.js';
import type { FileClient } from '../../../plugin/files.js';
import type { RenderRequest } from '../../../plugin/render.js';
import { str } from '../../../value/repr.js';
import type { Value } from '../../../value/value.js';
import { filterLibrary, testLibrary } from '../filters/library.js';
import { treeJinja } from '../filters/tree.js';
import { print } from '../print.js';
import { RenderTimer } from '../timing.js';
import { syntaxFor } from './syntax-options.js';
import { SALT_TAGS } from './tags.js';
import { diskPathOf, locationVariables, templateVariables } from './variables.js';

const MAX_RENDER_DEPTH = 50;

function createCompiler(): TemplateCompiler {
  return new TemplateCompiler(SALT_TAGS);
}

interface JinjaResult {
  readonly output: Output;
  /** Whether the template had a byte order mark, or the one that it starts by including or extending did. */
  readonly isMarked: boolean;
}

/** Renders one template as Salt's `jinja` renderer does. */
export async function renderJinja(text: string, request: RenderRequest, ctx: Context): Promise<JinjaResult> {
  const { options, headerLine } = syntaxFor(text, request.file, Boolean(request.sls), ctx);
  const template = ctx.caches.of(createCompiler).compile(request.file, text, options, headerLine);
  const renderDepth = (ctx.renderDepth ?? 0) + 1;
  if (renderDepth > MAX_RENDER_DEPTH) {
    throw new RefusedError(
      `maximum recursion depth exceeded: more than ${MAX_RENDER_DEPTH} renders within one another`,
    );
  }
  const environment = new SaltEnvironment(template.source, options, request, ctx.derive({ renderDepth }));
  await environment.prepareFor(text);
  const output = await renderTemplate(template, environment);
  // Jinja drops a template's last line end, and Salt puts one back.
  const { source } = template;
  if (text.endsWith('\n') || text.endsWith('\r'))
    output.write('\n', { source, offset: source.text.length - 1 }, undefined, 'literal');
  const { markedFiles } = environment;
  const first = markedFiles.size > 0 ? output.originOf(0)?.place : undefined;
  const startsInMarkedFile = first?.line === 1 && first.column === 1 && markedFiles.has(first.file);
  return { output, isMarked: startsWithMark(request.source) || startsInMarkedFile };
}

/** Imports come from the same environment of the file server as the template. */
class SaltEnvironment implements JinjaEnvironment {
  readonly filter: Library;
  readonly test: Library;
  readonly strict: boolean;
  readonly print = print;
  readonly screen: RenderRequest['screen'];
  /** The imported files that had a byte order mark. */
  readonly markedFiles = new Set<string>();
  readonly #files: FileClient;
  readonly #ownGlobals: Map<string, Value>;
  #globals: Map<string, Value>;
  readonly #templates = new Map<string, Template>();
  readonly #paths = new Map<TemplateSource, string | undefined>();

  constructor(
    root: TemplateSource,
    private readonly options: SyntaxOptions,
    private readonly request: RenderRequest,
    private readonly ctx: Context,
  ) {
    this.screen = request.screen;
    this.#files = request.imports ?? ctx.files;
    this.filter = filterLibrary(treeJinja('filter', ctx), ctx);
    this.test = testLibrary(treeJinja('test', ctx));
    this.strict = !ctx.opts.get('allow_undefined');
    this.#ownGlobals = templateVariables(request, ctx);
    this.#globals = this.#ownGlobals;
    this.#paths.set(root, request.path);
  }

  globals(): ReadonlyMap<string, Value> {
    return this.#globals;
  }

  /** Sets `tplpath` once a template that may read it has come, as that can cost a download. */
  async prepareFor(text: string): Promise<void> {
    if (!this.#ownGlobals.has('tplpath') || !text.includes('tplpath') || this.request.variables?.has('tplpath')) return;
    const path = await diskPathOf(this.request, this.ctx);
    for (const globals of [this.#ownGlobals, this.#globals]) globals.set('tplpath', path);
  }

  time(kind: TimedPart, site: Site): RenderTimer | undefined {
    const { file } = site.source;
    return RenderTimer.start(this.ctx, file, kind === 'profile' ? `block at line ${placeOf(site).line}` : kind);
  }

  async pause(): Promise<void> {
    await nextTurn();
    this.ctx.signal.throwIfAborted();
  }

  load(name: string, from: Site): Awaitable<Template | undefined> {
    return this.#templates.get(name) ?? this.#fetch(name, from);
  }

  async explainMissing(name: string): Promise<string> {
    if (posix.isAbsolute(name)) {
      return this.#readsDisk ? 'There is no such file on this machine.' : 'Only a minion imports by an absolute path.';
    }
    const { saltenv } = this.request;
    const hint = name.startsWith('salt://')
      ? " Leave out 'salt://'."
      : didYouMean(name, await this.#files.files(saltenv));
    return `There is no such file in the environment '${saltenv}'.${hint}`;
  }

  /** On a master, a name that a template builds from a minion's grains must not reach outside the tree. */
  get #readsDisk(): boolean {
    return this.ctx.opts.role === 'minion';
  }

  async #read(path: string): Promise<Uint8Array | undefined> {
    if (posix.isAbsolute(path) && this.#readsDisk) return readFile(path).catch(undefinedIfMissing);
    return this.#files.read(this.request.saltenv, path);
  }

  async #fetch(name: string, from: Site): Promise<Template | undefined> {
    const isRelative = /^\.\.?\//.test(name);
    for (const path of isRelative ? this.#relativePaths(name, from) : [posix.normalize(name)]) {
      if (path.startsWith('../')) continue;
      const bytes = await this.#read(path);
      if (!bytes) continue;
      const file = this.#shownName(path);
      if (startsWithMark(bytes)) this.markedFiles.add(file);
      const template = this.ctx.caches.of(createCompiler).compile(file, decodeSource(bytes, file), this.options);
      await this.prepareFor(template.source.text);
      this.#templates.set(name, template);
      this.#paths.set(template.source, path);
      // What is imported without context sees the location of the file that was fetched last.
      const location = isRelative ? { tplfile: name } : locationVariables(path);
      this.#globals = new Map([...this.#globals, ...Object.entries(location)]);
      return template;
    }
    return undefined;
  }

  /** In the style of the importing file's name: `salt://map.jinja?saltenv=dev`. */
  #shownName(path: string): string {
    if (posix.isAbsolute(path)) return path;
    const { file, path: own } = this.request;
    const at = own ? file.lastIndexOf(own) : -1;
    return own && at !== -1 ? file.slice(0, at) + path + file.slice(at + own.length) : `salt://${path}`;
  }

  /** Salt looks only beside the file that it fetched last. Failing that, we look beside the file that asks. */
  #relativePaths(name: string, from: Site): Set<string> {
    const [tpldir, asking] = [this.#globals.get('tpldir'), this.#paths.get(from.source)];
    const folders = [tpldir === undefined ? undefined : str(tpldir), asking && posix.dirname(asking)];
    return new Set(folders.filter((folder) => folder !== undefined).map((folder) => posix.join(folder, name)));
  }
}
