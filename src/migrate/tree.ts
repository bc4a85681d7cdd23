import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { isExplained } from '../core/errors.js';
import { placeAt, SourceError } from '../core/source-error.js';
import { decodeSource } from '../core/text.js';
import type { Body } from '../languages/jinja/syntax/ast.js';
import { TemplateCompiler } from '../languages/jinja/template.js';
import { loadYaml } from '../languages/yaml/load.js';
import type { Context } from '../plugin/context.js';
import { filterLibrary, testLibrary } from '../tree/render/filters/library.js';
import { pipeFaults, shebangOf, stepsOf } from '../tree/render/renderers/pipeline.js';
import { syntaxFor } from '../tree/render/renderers/syntax-options.js';
import { SALT_TAGS } from '../tree/render/renderers/tags.js';
import { compileGlob } from '../value/glob.js';
import { checkPillarSettings } from './automation.js';
import { blocker, type MigrationFindings, type Note, softened, unjudged } from './findings.js';
import { outline } from './outline.js';
import { checkPython } from './python.js';
import { COMPUTED, sketch } from './sketch.js';
import { checkStates } from './states.js';
import type { Support } from './support.js';
import { checkTemplate } from './template.js';
import { checkValues, type NoteAt } from './values.js';

const LARGEST_GUESSED = 1024 * 1024;

export interface TreeFile {
  /** The name is the file's path within its environment. */
  readonly name: string;
  /** The file's path on this machine. */
  readonly path: string;
  /** What findings call it, which for a file from git is not its path. */
  readonly shown: string;
  readonly size: number;
}

export interface Inspection {
  readonly ctx: Context;
  readonly support: Support;
  readonly findings: MigrationFindings;
  readonly saltInstalled: boolean;
}

/** How a file is used. Nothing names a `guess`, but it looks like a template. */
type Use = 'sls' | 'yaml' | 'template' | 'guess';

/** A file's text with `\n` for every line end. A failure to read it is noted. */
export function readText({ path, shown }: TreeFile, note: Note): string | undefined {
  try {
    return decodeSource(readFileSync(path), shown).replace(/\r\n?/g, '\n');
  } catch (error) {
    if (!isExplained(error)) throw error;
    note(unjudged('file', error.message));
    return undefined;
  }
}

/** Checks one environment's SLS files, and the templates and data files that they lead to. */
export class TreeCheck {
  readonly #queue = new Map<string, readonly [TreeFile, Use]>();
  readonly #sought = new Set<string>();

  constructor(
    private readonly files: readonly TreeFile[],
    private readonly tree: 'states' | 'pillar',
    private readonly inspection: Inspection,
  ) {}

  run(): void {
    for (const file of this.files) {
      if (file.name.endsWith('.sls')) this.#enqueue(file, 'sls');
      else if (file.name.endsWith('.jinja')) this.#enqueue(file, 'template');
    }
    // The queue grows while it is read.
    for (const [file, use] of this.#queue.values()) this.#check(file, use);
    const reached = new Set(Array.from(this.#queue.values(), ([file]) => file));
    for (const file of this.files) {
      if (!reached.has(file) && file.size <= LARGEST_GUESSED && !file.name.startsWith('_')) this.#check(file, 'guess');
    }
  }

  #enqueue(file: TreeFile, use: Use): void {
    const key = `${use}:${file.name}`;
    if (!this.#queue.has(key)) this.#queue.set(key, [file, use]);
  }

  /** A computed part of the path matches anything, but a computed file name says too little to follow. */
  #follow(written: string, from: TreeFile, use: Use): void {
    const path = /^\.\.?\//.test(written) ? posix.join(posix.dirname(from.name), written) : written;
    const isVague = posix.basename(path).includes(COMPUTED) && !(use === 'yaml' && /\.ya?ml$/.test(path));
    if (isVague || this.#sought.has(use + path)) return;
    this.#sought.add(use + path);
    const matches = compileGlob(path.replace(/[?[]/g, '[$&]').replaceAll(COMPUTED, '*'));
    for (const file of this.files) if (matches(file.name)) this.#enqueue(file, use);
  }

  #check(file: TreeFile, use: Use): void {
    const { ctx, findings, support, saltInstalled } = this.inspection;
    const record = findings.about(file.shown);
    const note: Note = use === 'guess' ? doubtful(record) : record;
    const text = readText(file, note);
    if (text === undefined || (use === 'guess' && !/\{%|\{\{/.test(text))) return;
    const pipe = use === 'sls' ? (shebangOf(text) ?? ctx.opts.get('renderer')) : 'jinja';
    const faults = pipeFaults(pipe);
    if (use === 'sls' && shebangOf(text) !== undefined) for (const fault of faults) note(blocker('renderer', fault), 1);
    const steps = stepsOf(pipe).map(([name]) => name);
    if (steps.includes('py')) checkPython(text, support, saltInstalled, note);
    if (faults.length > 0 || steps.includes('py')) return;
    const usesJinja = steps.includes('jinja') || steps.includes('stateconf');
    const body: Body | undefined = usesJinja
      ? this.#parse(text, file, use, note)
      : [{ type: 'text', text, site: { source: { file: file.path, text }, offset: 0 } }];
    if (!body) return;
    if (steps.includes('yaml') && body.every(({ type }) => type === 'text')) checkSyntax(body, text, note);
    this.#read(body, file, use, (finding, offset) => finding && note(finding, placeAt('', text, offset).line));
  }

  #parse(text: string, { path }: TreeFile, use: Use, note: Note): Body | undefined {
    try {
      const { options, headerLine } = syntaxFor(text, path, use === 'sls', this.inspection.ctx);
      return new TemplateCompiler(SALT_TAGS).syntaxTree({ file: path, text }, options, headerLine).body;
    } catch (error) {
      if (!isExplained(error)) throw error;
      const [reason, line] = error instanceof SourceError ? [error.reason, error.place.line] : [error.message];
      const tag = /unknown tag '((?!end|el)\w+)'/.exec(reason)?.[1];
      if (tag !== undefined && use !== 'guess')
        note(blocker('jinja', `The Jinja tag '${tag}' is not supported.`), line);
      else note(unjudged('jinja', `The file was not checked. ${reason}`), line);
      return undefined;
    }
  }

  #read(body: Body, file: TreeFile, use: Use, note: NoteAt): void {
    const { ctx, support } = this.inspection;
    const libraries = { filter: filterLibrary(ctx), test: testLibrary() };
    const { imports, macros, documents } = checkTemplate(body, { functions: support.functions, libraries, note });
    if (use === 'guess') return;
    for (const { path, isYaml } of imports) this.#follow(path, file, isYaml ? 'yaml' : 'template');
    for (const document of documents) checkValues(outline(sketch(document)), note);
    const entries = use === 'template' ? [] : outline(sketch(body));
    checkValues(entries, note);
    if (this.tree === 'pillar') {
      checkPillarSettings(entries, support, note);
      return;
    }
    const reader = { support, note, onTemplate: (path: string) => this.#follow(path, file, 'template') };
    if (use === 'sls' && file.name !== posix.basename(ctx.opts.get('state_top'))) checkStates(entries, reader);
    for (const macro of macros) checkStates(outline(sketch(macro)), reader, true);
  }
}

function doubtful(note: Note): Note {
  return (finding, line) => {
    if (finding?.level !== 'unjudged') note(softened(finding, 'This matters if the file is used as a template.'), line);
  };
}

/** A file with no template code in it can be read for certain. */
function checkSyntax(body: Body, text: string, note: Note): void {
  if (body.length !== 1 || body[0]?.type !== 'text' || body[0].text.trim() !== text.trim()) return;
  try {
    loadYaml(text, '');
  } catch (error) {
    if (!(error instanceof SourceError)) throw error;
    note(blocker('yaml', error.reason), error.place.line);
  }
}
