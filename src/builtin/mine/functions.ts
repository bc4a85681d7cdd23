import { messageOf } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { combinedSetting } from '../../plugin/settings.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { ACL_DATA, ACL_MARK, mineOf } from './storage.js';

const OWN_KEYWORDS: readonly Value[] = ['mine_function', 'allow_tgt', 'allow_tgt_type'];

/** One entry of `mine_functions`: the call that makes it, and who may read it. */
interface Source {
  readonly fun: string;
  readonly args: Value[];
  readonly kwargs: Dict;
  readonly readers: Dict | undefined;
}

function sourceOf(name: string, args: Value[], keywords: Dict): Source {
  const [allow_tgt, allow_tgt_type] = [keywords.get('allow_tgt'), keywords.get('allow_tgt_type') || undefined];
  return {
    fun: str(keywords.get('mine_function') || name),
    args,
    kwargs: new Dict([...keywords].filter(([key]) => !OWN_KEYWORDS.includes(key))),
    readers: truthy(allow_tgt) ? dict({ allow_tgt, allow_tgt_type }) : undefined,
  };
}

function parseDefinition(name: Value, definition: Value): Source {
  const items = sequenceOf(definition) ?? (definition instanceof Dict ? [definition] : []);
  const keywords = new Dict(items.flatMap((item) => (item instanceof Dict ? [...item] : [])));
  const args = items.filter((item) => !(item instanceof Dict));
  return sourceOf(str(name), args, keywords);
}

function definitions(ctx: Context, given: Value): Dict {
  const chosen = truthy(given) ? given : combinedSetting(ctx, 'mine_functions');
  return chosen instanceof Dict ? chosen : new Dict(sequenceOf(chosen)?.map((name) => [name, []]));
}

async function gather(ctx: Context, { fun, args, kwargs, readers }: Source): Promise<Value> {
  const data = await ctx.call(fun, args, kwargs);
  return readers ? dict({ [ACL_DATA]: data, [ACL_MARK]: 1 }).update(readers) : data;
}

export const functions: FunctionTable = {
  get: defineFunction({
    summary: 'Read what other minions have put in the mine.',
    params: {
      tgt: p.any('The minions'),
      fun: p.any("The entry's name; several give a mapping for each"),
      tgt_type: p.str('The kind of target').default('glob'),
      exclude_minion: p.bool('Leave out this minion').default(false),
    },
    examples: ["salt db1 mine.get 'web*' network.ip_addrs"],
    runsIn: 'daemon',
    run: async (a, ctx) => {
      const found = await mineOf(ctx).get(a.tgt, a.tgt_type, a.fun);
      if (a.exclude_minion && found instanceof Dict) found.delete(ctx.opts.get('id'));
      return found;
    },
  }),
  send: defineFunction({
    summary: 'Call a function and put its result in the mine.',
    params: {
      name: p.str("The entry's name, which is also the function unless `mine_function` is given"),
      args: p.rest("The function's arguments"),
      kwargs: p.extra("The function's keywords, and `mine_function`, `allow_tgt` and `allow_tgt_type`"),
    },
    examples: ["salt '*' mine.send addresses mine_function=network.ip_addrs cidr=10.0.0.0/8"],
    run: async (a, ctx) => {
      const entry = await gather(ctx, sourceOf(a.name, [...a.args], a.kwargs));
      await mineOf(ctx).store(new Dict([[a.name, entry]]), false);
      return true;
    },
  }),
  update: defineFunction({
    summary: 'Call every function in `mine_functions` and put the results in the mine.',
    params: {
      clear: p.bool("Drop this minion's other entries").default(false),
      mine_functions: p.any('Functions to use in place of the configured ones').default(null),
    },
    run: async (a, ctx) => {
      const [wanted, entries] = [definitions(ctx, a.mine_functions), new Dict()];
      if (wanted.size === 0) return null;
      for (const [name, definition] of wanted) {
        try {
          entries.set(name, await gather(ctx, parseDefinition(name, definition)));
        } catch (error) {
          ctx.signal.throwIfAborted();
          ctx.log.error(`The mine entry '${str(name)}' was not updated: ${messageOf(error)}`);
        }
      }
      await mineOf(ctx).store(entries, a.clear);
      return new Outcome(true, Number(entries.size < wanted.size));
    },
  }),
  delete: defineFunction({
    summary: "Remove one of this minion's entries from the mine.",
    params: { fun: p.str("The entry's name") },
    run: (a, ctx) =>
      mineOf(ctx)
        .delete(a.fun)
        .then(() => true),
  }),
  flush: defineFunction({
    summary: "Remove all of this minion's entries from the mine.",
    params: {},
    run: (_, ctx) =>
      mineOf(ctx)
        .flush()
        .then(() => true),
  }),
  valid: defineFunction({
    summary: 'Show the entries of `mine_functions` whose functions are available.',
    params: {},
    run: async (_, ctx) => {
      const [configured, usable] = [definitions(ctx, null), new Dict()];
      for (const [name, definition] of configured) {
        const { fun, args, kwargs } = parseDefinition(name, definition);
        if (!(await ctx.catalog.functions.find(fun))) continue;
        const call = [...args, ...Array.from(kwargs, (keyword) => new Dict([keyword]))];
        usable.set(name, fun === name ? definition : new Dict([[fun, call]]));
      }
      return configured.size > 0 ? usable : null;
    },
  }),
};
