import { posix } from 'node:path';
import { isExplained } from '../core/errors.js';
import { placeAt, SourceError } from '../core/source-error.js';
import type { Body } from '../languages/jinja/syntax/ast.js';
import { TemplateCompiler } from '../languages/jinja/template.js';
import { loadYaml } from '../languages/yaml/load.js';
import type { Context } from '../plugin/context.js';
import { filterLibrary, testLibrary } from '../tree/render/filters/library.js';
import { RENDERERS, shebangOf, stepsOf } from '../tree/render/renderers/pipeline.js';
import { syntaxFor } from '../tree/render/renderers/syntax-options.js';
import { SALT_TAGS } from '../tree/render/renderers/tags.js';
import { checkPillarSettings } from './automation.js';
import type { Families } from './families.js';
import { blocker, type MigrationFinding, type MigrationFindings, type Note, softened, unjudged } from './findings.js';
import { type OutlineEntry, outline } from './outline.js';
import type { Plugins } from './plugins.js';
import { checkPython } from './python.js';
import type { DeclaredStates } from './requisites.js';
import { checkCronFile } from './salt-itself.js';
import { COMPUTED, couldSpell, sketch } from './sketch.js';
import { checkStates, declaresKnownState, type StateReader } from './states.js';
import type { Support } from './support.js';
import { checkTemplate } from './template.js';
import { readText, type TreeFile } from './tree-file.js';
import { checkValues, type NoteAt } from './values.js';
import { forThisVersion } from './versions.js';

const LARGEST_GUESSED = 1024 * 1024;

export interface Inspection {
  readonly ctx: Context;
  readonly support: Support;
  readonly findings: MigrationFindings;
  readonly declared: DeclaredStates;
  readonly families: Families;
  readonly saltInstalled: boolean;
}

/** How a file is used. Nothing names a `guess`, but it looks like a template. */
type Use = 'sls' | 'yaml' | 'template' | 'guess';

/** Checks one environment's SLS files, and the templates and data files that they lead to. */
export class TreeCheck {
  readonly #queue = new Map<string, readonly [TreeFile, Use]>();
  readonly #sought = new Set<string>();
  /** SLS files wait until it is known which of them are imported as data. */
  readonly #outlines: { file: TreeFile; entries: OutlineEntry[]; note: NoteAt }[] = [];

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
    for (const { file, entries, note } of this.#outlines) {
      if (!this.#queue.has(`yaml:${file.name}`)) checkStates(entries, this.#reader(file, note));
    }
    const reached = new Set(Array.from(this.#queue.values(), ([file]) => file));
    for (const file of this.files) {
      if (!reached.has(file) && file.size <= LARGEST_GUESSED && !file.name.startsWith('_')) this.#check(file, 'guess');
    }
  }

  /** Pillar is rendered where it is served, and states on the minions. */
  get #plugins(): Plugins {
    const { ctx, support } = this.inspection;
    return support.plugins[this.tree === 'pillar' ? ctx.opts.role : 'minion'];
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
    const matches = couldSpell(path);
    for (const file of this.files) if (matches(file.name)) this.#enqueue(file, use);
  }

  #check(file: TreeFile, use: Use): void {
    const { ctx, findings, support, saltInstalled } = this.inspection;
    const record = findings.about(file.shown);
    const note: Note = use === 'guess' ? doubtful(record) : record;
    const text = readText(file, note);
    if (text !== undefined && use !== 'sls' && this.tree === 'states') checkCronFile(text, record);
    if (text === undefined || (use === 'guess' && !/\{%|\{\{/.test(text))) return;
    const pipe = use === 'sls' ? (shebangOf(text) ?? ctx.opts.get('renderer')) : 'jinja';
    const steps = stepsOf(pipe).map(([name = '']) => name);
    if (use === 'sls' && shebangOf(text) !== undefined)
      for (const name of steps) this.#plugins.judgeLater('renderers', name, (finding) => note(finding, 1));
    if (steps.includes('py')) checkPython(text, support, { saltInstalled, runsOn: 'either' }, note);
    const foreign = steps.find((name) => !RENDERERS.builtinNames.includes(name));
    if (foreign !== undefined && this.#plugins.has('renderers', foreign))
      note(unjudged('renderer', `The file was not checked, as only the renderer '${foreign}' can read it.`), 1);
    const isReadable = foreign === undefined && !steps.includes('py');
    const usesJinja = steps.includes('jinja') || steps.includes('stateconf');
    const plain: Body = [{ type: 'text', text, site: { source: { file: file.path, text }, offset: 0 } }];
    const body = isReadable && (usesJinja ? this.#parse(text, file, use, note) : plain);
    if (!body && use === 'sls' && this.tree === 'states') this.inspection.declared.addUnread();
    if (!body) return;
    if (steps.includes('yaml') && body.every(({ type }) => type === 'text')) checkSyntax(body, text, note);
    this.#read(
      forThisVersion(body),
      file,
      use,
      (finding, offset) => finding && note(finding, placeAt('', text, offset).line),
    );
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
    const { ctx, support, families } = this.inspection;
    const libraries = {
      filter: filterLibrary(this.#plugins.jinja('filter'), ctx),
      test: testLibrary(this.#plugins.jinja('test')),
    };
    const parts = checkTemplate(body, { functions: support.functions, libraries, note });
    const { imports, macros, documents } = parts;
    if (use === 'guess') return;
    for (const { family, offset } of parts.families) {
      families.add(family, {
        reason: 'The tree has a branch for it.',
        isCertain: false,
        note: (one) => note(one, offset),
      });
    }
    for (const { path, isYaml } of imports) this.#follow(path, file, isYaml ? 'yaml' : 'template');
    for (const document of documents) checkValues(outline(sketch(document)), note);
    const entries = use === 'template' ? [] : outline(sketch(body));
    checkValues(entries, note);
    const isTop = use === 'sls' && file.name === posix.basename(ctx.opts.get('state_top'));
    const mayBeData = use === 'sls' && !declaresKnownState(entries, support);
    const isOtherTop = mayBeData && (/(?<![a-z])top(?![a-z])/i.test(file.name) || entries[0]?.key?.text === 'base');
    if (isTop || isOtherTop) this.#readTop(entries, isTop, note);
    if (this.tree === 'pillar') {
      checkPillarSettings(entries, support, note);
      return;
    }
    for (const macro of macros) checkStates(outline(sketch(macro)), this.#reader(file, note), true);
    if (use !== 'sls' || isTop || isOtherTop) return;
    if (!mayBeData) checkStates(entries, this.#reader(file, note));
    else if (!/pillar/i.test(file.name)) this.#outlines.push({ file, entries, note });
  }

  #readTop(environments: readonly OutlineEntry[], isCertain: boolean, note: NoteAt): void {
    for (const { key, offset } of environments.flatMap(({ children }) => children)) {
      for (const [, family = ''] of key?.text.matchAll(/(?<!not\s+(?:G@)?)\bos_family:(\w+)(?![^\s)])/g) ?? []) {
        const evidence = {
          reason: 'A top file targets it.',
          isCertain,
          note: (one?: MigrationFinding) => note(one, offset),
        };
        this.inspection.families.add(family, evidence);
      }
    }
  }

  #reader(file: TreeFile, note: NoteAt): StateReader {
    const { support, declared } = this.inspection;
    return { support, declared, note, onTemplate: (path) => this.#follow(path, file, 'template') };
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
