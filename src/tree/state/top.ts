import { isExplained } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { MASTER_TOPS_FIELD } from '../../protocol/extensions.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { CompileError } from './high.js';
import type { Selection } from './load.js';
import { assignedByMasterTops } from './master-tops.js';
import type { SlsTree } from './sls-tree.js';
import { entriesIn, mergeEntries, readTopFile, selects, type TopEntry } from './top-file.js';

/** Each environment's top file; undefined where there is none. */
type Tops = ReadonlyMap<string, TopEntry[] | undefined>;

/** The SLS files that the state top files assign to this minion. Throws a CompileError. */
export async function selectFromTop(tree: SlsTree): Promise<Selection> {
  const only = tree.ctx.opts.get('saltenv');
  const selection = new Map<string, string[]>();
  try {
    const tops = new Map<string, TopEntry[] | undefined>();
    for (const saltenv of await envsToRead(tree)) tops.set(saltenv, await readTopFile(tree, saltenv));
    for (const entry of mergeTops(tops, tree)) {
      if ((only ?? entry.saltenv) === entry.saltenv) await select(entry, tree, selection);
    }
  } catch (error) {
    throw isExplained(error) ? new CompileError([`Unable to render top file: ${error.message}`]) : error;
  }
  await addMasterTops(tree, selection);
  return selection;
}

async function envsToRead(tree: SlsTree): Promise<string[]> {
  const { opts } = tree.ctx;
  const only = opts.get('saltenv') ?? opts.get('state_top_saltenv');
  if (only !== undefined) return [only];
  const [served, order] = [await tree.envs(), opts.get('env_order')];
  const envs = order.length > 0 ? order : ['base', ...Array.from(opts.get('file_roots').keys(), str), ...served];
  return [...new Set(envs)].filter((saltenv) => served.includes(saltenv) && saltenv !== '__env__');
}

function mergeTops(tops: Tops, { ctx: { opts } }: SlsTree): TopEntry[] {
  const sectionFor = (saltenv: string, top: readonly TopEntry[] = []): TopEntry[] =>
    top.filter((entry) => entry.saltenv === saltenv);
  switch (opts.get('top_file_merging_strategy')) {
    case 'same': {
      const fallback = tops.get(opts.get('default_top'));
      return mergeEntries([...tops].flatMap(([saltenv, top]) => sectionFor(saltenv, top?.length ? top : fallback)));
    }
    case 'merge_all':
      return mergeEntries(
        [...tops.values()].flatMap((top) => top ?? []),
        (earlier, later) => ({ ...later, items: [...new Set([...earlier.items, ...later.items])] }),
      );
    default: {
      const base = tops.get('base') ?? [];
      const others = [...tops].filter(([saltenv]) => sectionFor(saltenv, base).length === 0);
      return mergeEntries([...base, ...others.flatMap(([saltenv, top]) => sectionFor(saltenv, top))]);
    }
  }
}

async function select(entry: TopEntry, tree: SlsTree, selection: Map<string, string[]>): Promise<void> {
  if (!selects(entry, tree.ctx)) return;
  const assign = (saltenv: string, ...names: Value[]): void =>
    void selection.set(saltenv, [...(selection.get(saltenv) ?? []), ...names.map(str)]);
  assign(entry.saltenv);
  for (const [at, item] of entry.items.entries()) {
    if (typeof item === 'string') assign(entry.saltenv, item);
    for (const [key, value] of item instanceof Dict ? item : []) {
      if (key === 'subfilter' && value instanceof Dict) {
        for (const inner of entriesIn(entry.saltenv, value, entry.origin.at(at, key)))
          await select(inner, tree, selection);
      } else if (key !== 'match' && (await tree.envs()).includes(str(key))) assign(str(key), value);
    }
  }
}

async function fromMasterTops(ctx: Context): Promise<Value> {
  const { master, opts } = ctx;
  if (!master) {
    return assignedByMasterTops(ctx, opts.data).catch((error: unknown) => {
      throw isExplained(error) ? new CompileError([error.message]) : error;
    });
  }
  if (master.extended && !opts.data.has(MASTER_TOPS_FIELD)) return null;
  const own = dict({ id: opts.value('id'), saltenv: opts.value('saltenv'), grains: ctx.grains });
  const reply = await master.request('_master_tops', dict({ opts: own }), ctx.signal);
  if (master.extended && !(reply instanceof Dict)) throw new CompileError([str(reply)]);
  return reply;
}

async function addMasterTops({ ctx }: SlsTree, selection: Map<string, string[]>): Promise<void> {
  const assigned = await fromMasterTops(ctx);
  for (const [saltenv, names] of assigned instanceof Dict ? assigned : []) {
    const lists = [selection.get(str(saltenv)) ?? [], (sequenceOf(names) ?? []).map(str)];
    if (ctx.opts.get('master_tops_first')) lists.reverse();
    selection.set(str(saltenv), [...new Set(lists.flat())]);
  }
}
