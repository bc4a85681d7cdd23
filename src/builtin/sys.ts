import { moduleOf, type Namespace } from '../plugin/catalog.js';
import { type Declaration, defineFunction, type FunctionSpec, type FunctionTable } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { fnmatch } from '../value/glob.js';
import { repr, str } from '../value/repr.js';
import { Dict, dict, Tuple, type Value } from '../value/value.js';

/** The declarations that any of these module names, full names or globs select; all of them for none. */
async function select(
  namespace: Namespace<Declaration>,
  selectors: readonly Value[],
): Promise<[string, Declaration][]> {
  const patterns = (selectors.length > 0 ? selectors : ['']).map(str).map((text) => {
    if (text.includes('*')) return text;
    return text === '' || text.endsWith('.') ? `${text}*` : text.includes('.') ? text : `${text}.*`;
  });
  const isWide = patterns.some((pattern) => /^[^.]*[*?[]/.test(pattern));
  if (isWide) await namespace.confirm?.();
  const found: [string, Declaration][] = [];
  // Modules in Python are read one after another, so that one process does.
  for (const module of isWide ? namespace.modules() : [...new Set(patterns.map(moduleOf))].sort())
    found.push(...(await namespace.members(module)));
  return found.filter(([name]) => patterns.some((pattern) => fnmatch(name, pattern)));
}

function manual({ summary, params, examples = [] }: Declaration): string {
  const entries = Object.entries(params).map(([name, { kind, fallback, doc }]) => {
    if (kind === 'rest' || kind === 'extra') return `${kind === 'rest' ? '*' : '**'}${name}\n    ${doc}`;
    const note = kind === 'unsupported' ? 'Not supported. ' : kind === 'ignored' ? 'Has no effect. ' : '';
    return `${name}${fallback === undefined ? '' : `=${repr(fallback)}`}\n    ${note}${doc}`;
  });
  const usage = examples.length > 0 ? `Example:\n\n${examples.map((line) => `    ${line}`).join('\n')}` : '';
  const text = [summary, entries.join('\n'), usage].filter(Boolean).join('\n\n');
  return `\n${text.replace(/^(?=.)/gm, '    ')}\n`;
}

export async function manuals(namespace: Namespace<Declaration>, selectors: readonly Value[]): Promise<Dict> {
  return new Dict((await select(namespace, selectors)).map(([name, spec]) => [name, manual(spec)]));
}

function signature({ params }: Declaration): Dict {
  const all = Object.entries(params);
  const firstVariadic = all.findIndex(([, { kind }]) => kind === 'rest' || kind === 'extra');
  const positional = firstVariadic < 0 ? all : all.slice(0, firstVariadic);
  const defaults = positional.flatMap(([, { fallback }]) => (fallback === undefined ? [] : [fallback]));
  return dict({
    args: positional.length > 0 ? positional.map(([name]) => name) : null,
    defaults: defaults.length > 0 ? new Tuple(defaults) : null,
    varargs: all.some(([, { kind }]) => kind === 'rest') || null,
    kwargs: all.slice(positional.length).some(([, { kind }]) => kind !== 'rest') || null,
  });
}

type Kind = 'functions' | 'states' | 'runners';
const NOUNS: Readonly<Record<Kind, string>> = { functions: 'execution', states: 'state', runners: 'runner' };
const selectors = { args: p.rest('Module names, function names or globs') };

function docs(kind: Kind): FunctionSpec {
  return defineFunction({
    summary: `Show the documentation of ${NOUNS[kind]} functions.`,
    params: selectors,
    run: (a, ctx) => manuals(ctx.catalog[kind], a.args),
  });
}

function signatures(kind: Kind): FunctionSpec {
  return defineFunction({
    summary: `Show the parameters of ${NOUNS[kind]} functions.`,
    params: { module: p.str('A module name, function name or glob').default('') },
    run: async (a, ctx) =>
      new Dict((await select(ctx.catalog[kind], [a.module])).map(([name, spec]) => [name, signature(spec)])),
  });
}

function functionList(kind: Kind): FunctionSpec {
  return defineFunction({
    summary: `List the ${NOUNS[kind]} functions that are available.`,
    params: selectors,
    run: async (a, ctx) => (await select(ctx.catalog[kind], a.args)).map(([name]) => name).sort(),
  });
}

function moduleList(kind: Kind): FunctionSpec {
  return defineFunction({
    summary: `List the ${NOUNS[kind]} modules that are available.`,
    params: { args: p.rest('Module names or globs') },
    run: async (a, ctx) => {
      await ctx.catalog[kind].confirm?.();
      return ctx.catalog[kind]
        .modules()
        .filter((name) => a.args.length === 0 || a.args.some((glob) => fnmatch(name, str(glob))));
    },
  });
}

export const functions: FunctionTable = {
  doc: { ...docs('functions'), examples: ["salt '*' sys.doc cmd.run"] },
  state_doc: docs('states'),
  runner_doc: docs('runners'),
  argspec: signatures('functions'),
  state_argspec: signatures('states'),
  runner_argspec: signatures('runners'),
  list_functions: functionList('functions'),
  list_state_functions: functionList('states'),
  list_runner_functions: functionList('runners'),
  list_modules: moduleList('functions'),
  list_state_modules: moduleList('states'),
  reload_modules: defineFunction({
    summary: "Load the tree's own modules again for the rest of this job. Every job begins by doing so.",
    params: {},
    run: (_, ctx) => {
      ctx.reloadModules?.(ctx);
      return null;
    },
  }),
  list_runners: moduleList('runners'),
};
