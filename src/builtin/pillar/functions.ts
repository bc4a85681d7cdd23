import { type Awaitable, andThen } from '../../core/awaitable.js';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome, runningIn } from '../../plugin/function.js';
import { delimiter, keyPath, lookUp } from '../../plugin/key-path.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { freshPillar } from '../../tree/render/templates.js';
import { includes } from '../../value/compare.js';
import { traverse } from '../../value/lookup.js';
import { updateInPlace } from '../../value/merge.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, truthy, typeName, type Value } from '../../value/value.js';
import { filterBy, filterParams, lookupTable } from '../match/filter-by.js';

const unmask = p.any('Has no effect: values are never masked').default(null);

const environments = {
  pillarenv: p.str('Compile the pillar of this environment').optional(),
  saltenv: p.str('The same, where `pillarenv_from_saltenv` is set').optional(),
  unmask,
};

const freshParams = {
  args: p.rest('Only these keys or paths'),
  pillar: p.dict('Values to merge over the result').optional(),
  pillar_enc: p.unsupported('An override cannot be encrypted.'),
  ...environments,
};

/** Unlike other defaults, this one lets the function see that the caller gave none. */
class AbsentOrValue extends Param<Value | undefined> {
  override absent(): undefined {
    return undefined;
  }
}

const getParams = {
  key: keyPath,
  default: new AbsentOrValue('The answer when nothing is there', 'any', (value) => value, 'named', ''),
  merge: p.bool('Merge the value over `default`').default(false),
  merge_nested_lists: p.bool('When merging, add to lists; the default is `pillar_merge_lists`').optional(),
  delimiter,
  ...environments,
};

type Environments = Args<typeof environments>;

function compile(ctx: Context, { pillarenv, saltenv }: Environments, override: Dict | null): Promise<Dict> {
  const derived = ctx.opts.get('pillarenv_from_saltenv') ? (saltenv ?? ctx.opts.get('saltenv')) : undefined;
  return freshPillar(ctx, pillarenv ?? derived ?? null, override);
}

function current(ctx: Context, a: Environments): Awaitable<Dict> {
  return a.pillarenv === null && a.saltenv === null ? ctx.pillar : compile(ctx, a, null);
}

function select(pillar: Dict, keys: readonly Value[], options: { default: Value; delimiter?: string }): Dict {
  return new Dict(keys.map((key) => [key, lookUp(pillar, key, options)]));
}

function read(ctx: Context, pillar: Dict, a: Args<typeof getParams>): Value {
  const found = traverse(pillar, a.key, a.delimiter);
  if (found === undefined) {
    if (a.default !== undefined) return a.merge ? deepCopy(a.default) : a.default;
    if (ctx.opts.get('pillar_raise_on_missing')) throw new CommandError(`Pillar key not found: ${str(a.key)}`);
    return '';
  }
  if (!a.merge) return found;
  const base = deepCopy(a.default ?? '');
  if (base instanceof Dict && found instanceof Dict) {
    return updateInPlace(base, found, { mergeLists: a.merge_nested_lists ?? ctx.opts.get('pillar_merge_lists') });
  }
  if (Array.isArray(base) && Array.isArray(found)) return [...base, ...found.filter((item) => !includes(base, item))];
  ctx.log.warn(`pillar.get cannot merge the ${typeName(found)} at '${str(a.key)}' over a default ${typeName(base)}.`);
  return found;
}

function fresh(summary: string, present: (pillar: Dict) => Value): FunctionSpec {
  return defineFunction({
    summary,
    params: freshParams,
    run: async (a, ctx) => {
      if (a.args.length > 0) return present(select(await current(ctx, a), a.args, { default: '' }));
      const pillar = await compile(ctx, a, a.pillar);
      return new Outcome(present(pillar), Number(truthy(pillar.get('_errors'))));
    },
  });
}

function obfuscate(value: Value): Value {
  if (value instanceof Dict) return new Dict(Array.from(value, ([key, item]) => [key, obfuscate(item)]));
  return Array.isArray(value) ? value.map(obfuscate) : `<${typeName(value)}>`;
}

const get = defineFunction({
  summary: 'Read one value from the pillar that the minion holds.',
  params: getParams,
  examples: ["salt '*' pillar.get nginx:port 80"],
  run: (a, ctx) => andThen(current(ctx, a), (pillar) => read(ctx, pillar, a)),
});

const items = fresh('Compile the pillar afresh and give all of it.', (pillar) => pillar);

export const functions: FunctionTable = runningIn('daemon', {
  get,
  fetch: get,
  items,
  data: items,
  ls: fresh('Compile the pillar afresh and list its keys.', (pillar) => [...pillar.keys()]),
  obfuscate: fresh('Compile the pillar afresh and give it with types in place of values.', obfuscate),
  item: defineFunction({
    summary: 'Read several values from the pillar that the minion holds.',
    params: {
      args: p.rest('Their keys or paths'),
      default: p.any('The answer where nothing is there').default(null),
      delimiter: delimiter.optional(),
      ...environments,
    },
    run: (a, ctx) =>
      andThen(current(ctx, a), (pillar) =>
        select(pillar, a.args, { default: a.default ?? '', delimiter: a.delimiter ?? ':' }),
      ),
  }),
  raw: defineFunction({
    summary: 'Give the pillar that the minion holds, or one top-level value of it.',
    params: { key: p.any('The key').default(null), unmask },
    run: (a, ctx) => (truthy(a.key) ? lookUp(ctx.pillar, [a.key], { default: new Dict() }) : new Dict(ctx.pillar)),
  }),
  keys: defineFunction({
    summary: 'List the keys of a mapping in the pillar.',
    params: { key: keyPath, delimiter, unmask },
    run: (a, ctx) => {
      const found = traverse(ctx.pillar, a.key, a.delimiter);
      if (found === undefined) throw new CommandError(`Pillar key not found: ${str(a.key)}`);
      if (!(found instanceof Dict)) throw new CommandError(`Pillar value in key ${str(a.key)} is not a dict`);
      return [...found.keys()];
    },
  }),
  file_exists: defineFunction({
    summary: "Say whether a file exists in this machine's `pillar_roots`. It is meant for pillar templates.",
    params: { path: p.str('The path within a root'), saltenv: p.str('Only this environment').optional() },
    run: async (a, ctx) => {
      const { Roots } = await import('../../tree/fileserver/backends/roots.js');
      const roots = new Roots(ctx.opts, 'pillar_roots');
      return (a.saltenv ? [a.saltenv] : roots.envs()).some((env) => roots.find(env, a.path) !== undefined);
    },
  }),
  filter_by: defineFunction({
    summary: 'Choose an entry of a table by a value in the pillar.',
    params: { lookup_dict: lookupTable, pillar: keyPath, ...filterParams },
    run: (a, ctx) => filterBy(a.lookup_dict, traverse(ctx.pillar, a.pillar), a),
  }),
});
