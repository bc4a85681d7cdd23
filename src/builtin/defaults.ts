import { ArgumentError } from '../core/errors.js';
import { decodeSource } from '../core/text.js';
import { loadYaml } from '../languages/yaml/load.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable } from '../plugin/function.js';
import { fallback, lookUp } from '../plugin/key-path.js';
import { p } from '../plugin/params.js';
import { defaultSaltenv } from '../tree/render/templates.js';
import { parseJson } from '../value/json.js';
import { updateInPlace } from '../value/merge.js';
import { Dict, deepCopy, typeName, type Value } from '../value/value.js';

const merge_lists = p.bool('Add to lists instead of replacing them').default(false);
const placement = {
  in_place: p.bool('Change `dest` itself rather than a copy').default(true),
  convert_none: p.bool('Treat None as an empty mapping').default(true),
};

function mapping(name: string, value: Value, convertNone: boolean): Dict {
  if (value instanceof Dict) return value;
  if (value === null && convertNone) return new Dict();
  throw new ArgumentError(`The argument '${name}' must be a mapping, not ${typeName(value)}.`);
}

function destination(a: { dest: Value; in_place: boolean; convert_none: boolean }): Dict {
  return a.in_place ? mapping('dest', a.dest, false) : deepCopy(mapping('dest', a.dest, a.convert_none));
}

async function defaultsOf(ctx: Context, formula: string): Promise<Value> {
  for (const [name, parse] of [
    ['defaults.yaml', loadYaml],
    ['defaults.json', parseJson],
  ] as const) {
    const bytes = await ctx.files.read(defaultSaltenv(ctx), `${formula}/${name}`);
    const file = `salt://${formula}/${name}`;
    if (bytes) return parse(decodeSource(bytes, file), file) ?? new Dict();
  }
  return null;
}

export const functions: FunctionTable = {
  get: defineFunction({
    summary: "Read a value from a formula's defaults.yaml or defaults.json.",
    params: { key: p.str('The formula, then a path: `nginx:server:port`'), default: fallback },
    run: async (a, ctx) => {
      const [formula = '', ...path] = a.key.split(':');
      const defaults = await defaultsOf(ctx, formula);
      return path.length > 0 ? lookUp(defaults, path.join(':'), a) : defaults;
    },
  }),
  merge: defineFunction({
    summary: 'Merge one mapping into another at every depth.',
    params: { dest: p.any('The mapping to change'), src: p.any('The values that win'), merge_lists, ...placement },
    examples: ["{% do salt['defaults.merge'](settings, salt['pillar.get']('nginx', {})) %}"],
    run: (a) => updateInPlace(destination(a), mapping('src', a.src, a.convert_none), { mergeLists: a.merge_lists }),
  }),
  update: defineFunction({
    summary: 'Give every entry of a mapping the same defaults.',
    params: {
      dest: p.any('A mapping of mappings'),
      defaults: p.any('What each entry is merged over'),
      merge_lists: merge_lists.default(true),
      ...placement,
    },
    run: (a) => {
      const [entries, defaults] = [destination(a), mapping('defaults', a.defaults, a.convert_none)];
      for (const [name, own] of entries) {
        const values = mapping('dest', own, a.convert_none);
        entries.set(name, updateInPlace(deepCopy(defaults), values, { mergeLists: a.merge_lists }));
      }
      return entries;
    },
  }),
  deepcopy: defineFunction({
    summary: 'Copy data, so that changing the copy leaves the original alone.',
    params: { source: p.any('Any value') },
    run: (a) => deepCopy(a.source),
  }),
};
