import { join } from 'node:path';
import type { Awaitable } from '../../core/awaitable.js';
import { isExplained } from '../../core/errors.js';
import { Lock } from '../../core/lock.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { delimiter, lookUp } from '../../plugin/key-path.js';
import { p } from '../../plugin/params.js';
import { equal, includes } from '../../value/compare.js';
import { traverse } from '../../value/lookup.js';
import { updateInPlace } from '../../value/merge.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, dict, type Value } from '../../value/value.js';
import { grainsFilePath, readGrainsFile } from './core/static.js';

const key = p.str("The grain's name, or a path into it");
const val = p.any('The value');
const destructive = p.bool('Make a value of None remove the grain').default(false);
const force = p.bool('Allow a mapping or list to be replaced, or to replace a value').default(false);
const refresh_pillar = p.bool('Fetch pillar again, since it may depend on grains').default(true);

interface Assignment {
  readonly key: string;
  readonly delimiter: string;
  readonly force: boolean;
  readonly destructive: boolean;
}

/** Writes top-level grains to the `grains` file, and makes this job see them. */
type Store = (changes: Dict, destructive?: boolean) => Promise<Dict>;

interface Edit {
  /** The path of the grain whose present value the edit builds on. */
  readonly key?: string;
  readonly delimiter?: string;
  readonly refresh_pillar?: boolean;
}

/** Runs an edit while no other job or `salt-call` can make one, and then makes later jobs see it. */
async function editing<T>(ctx: Context, edit: Edit, work: (store: Store) => Awaitable<T>): Promise<T> {
  let [began, stored] = [false, false];
  const run = async (): Promise<T> => {
    began = true;
    const file = await readGrainsFile(ctx.opts);
    const name = edit.key?.split(edit.delimiter ?? ':')[0];
    if (name !== undefined) catchUp(ctx, name, file);
    return work(async (changes, destructive = false) => {
      await write(ctx, file, changes, destructive);
      stored = true;
      return changes;
    });
  };
  const result = await new Lock(join(ctx.opts.get('cachedir'), '.grains.lock'))
    .hold({}, ctx.signal, run)
    .catch((error) => {
      if (began || !isExplained(error)) throw error;
      // The `grains` file may be writable although `cachedir` is not.
      return run();
    });
  if (stored) await ctx.node.askDaemon('refreshGrains');
  if (stored && edit.refresh_pillar !== false && ctx.master) await ctx.node.askDaemon('refreshPillar');
  return result;
}

/** Another job may have changed the grain since this one began. The config's own grains take precedence over the file. */
function catchUp({ opts, grains }: Context, name: string, file: Dict): void {
  const stored = file.get(name);
  if (stored === undefined || opts.get('grains').has(name)) return;
  const latest = new Dict([[name, deepCopy(stored)]]);
  if (opts.get('grains_deep_merge')) updateInPlace(grains, latest, {});
  else grains.update(latest);
}

async function write(ctx: Context, file: Dict, changes: Dict, destructive: boolean): Promise<void> {
  const apply = (grains: Dict): Dict => {
    for (const [name, value] of changes) {
      if (value === null && destructive) grains.delete(name);
      else grains.set(name, deepCopy(value));
    }
    return grains;
  };
  const [{ dumpYaml }, { replaceFile }] = await Promise.all([
    import('../../languages/yaml/dump.js'),
    import('../../system/files/replace-file.js'),
  ]);
  const text = dumpYaml(apply(file), { flowStyle: false, allowUnicode: true });
  await replaceFile(grainsFilePath(ctx.opts), Buffer.from(text));
  apply(ctx.grains);
}

/** The top-level grain as it would be with `value` at the path, or why that cannot be. */
function rebuild(grains: Dict, assignment: Assignment, value: Value): Dict | string {
  const path = assignment.key.split(assignment.delimiter);
  const removing = value === null && assignment.destructive;
  let inner = value;
  for (let depth = path.length - 1; depth > 0; depth--) {
    const [parentKey, name] = [path.slice(0, depth).join(assignment.delimiter), path[depth] ?? ''];
    const parent = deepCopy(lookUp(grains, parentKey, { default: new Dict(), delimiter: assignment.delimiter }));
    const entry = new Dict([[name, inner]]);
    if (parent instanceof Dict) {
      if (removing && inner === null) parent.delete(name);
      else parent.update(entry);
      inner = parent;
    } else if (Array.isArray(parent)) inner = withEntry(parent, name, entry);
    else if (parent === name || assignment.force) inner = entry;
    else {
      return `The key '${parentKey}' value is '${str(parent)}', which is different from the provided key '${name}'. Use 'force=True' to overwrite.`;
    }
  }
  return new Dict([[path[0] ?? '', inner]]);
}

function withEntry(list: Value[], name: string, entry: Dict): Value[] {
  const holds = (item: Value): boolean => item === name || (item instanceof Dict && item.has(name));
  if (!list.some(holds)) return [...list, entry];
  return list.map((item) => (holds(item) ? new Dict(item instanceof Dict ? item : []).update(entry) : item));
}

function isCollection(value: Value | undefined): boolean {
  return value instanceof Dict || Array.isArray(value);
}

function assign(ctx: Context, assignment: Assignment, value: Value): Promise<Dict> {
  return editing(ctx, assignment, (store) => assignWith(store, ctx, assignment, value));
}

async function assignWith(store: Store, ctx: Context, assignment: Assignment, value: Value): Promise<Dict> {
  const report = (result: boolean, comment: string, changes = new Dict()): Dict => dict({ comment, changes, result });
  const current = traverse(ctx.grains, assignment.key, assignment.delimiter);
  if (current !== undefined && equal(current, value) && !(value === null && assignment.destructive)) {
    return report(true, 'Grain is already set');
  }
  if (!assignment.force && (current ?? null) !== null && (isCollection(current) || isCollection(value))) {
    const obstacle = isCollection(current) ? 'but is' : 'and the given value is';
    return report(
      false,
      `The key '${assignment.key}' exists ${obstacle} a dict or a list. Use 'force=True' to overwrite.`,
    );
  }
  const changes = rebuild(ctx.grains, assignment, value);
  if (typeof changes === 'string') return report(false, changes);
  return report(true, '', await store(changes, assignment.destructive));
}

async function replaceList(
  store: Store,
  ctx: Context,
  a: Pick<Assignment, 'key' | 'delimiter'>,
  list: Value[],
): Promise<Value | Outcome> {
  const changes = rebuild(ctx.grains, { ...a, force: false, destructive: false }, list);
  return typeof changes === 'string' ? new Outcome(changes, 1) : store(changes);
}

export const writingFunctions: FunctionTable = {
  setvals: defineFunction({
    summary: 'Set several grains in the `grains` file.',
    params: { grains: p.dict('The names and values'), destructive, refresh_pillar },
    run: (a, ctx) => editing(ctx, a, (store) => store(a.grains, a.destructive)),
  }),
  setval: defineFunction({
    summary: 'Set one grain in the `grains` file.',
    params: { key: p.any("The grain's name"), val, destructive, refresh_pillar },
    examples: ["salt '*' grains.setval roles '[web, cache]'"],
    run: (a, ctx) =>
      editing(ctx, { refresh_pillar: a.refresh_pillar }, (store) => store(new Dict([[a.key, a.val]]), a.destructive)),
  }),
  set: defineFunction({
    summary: 'Set a grain, or a value nested within one.',
    params: { key, val: val.default(''), force, destructive, delimiter },
    examples: ["salt '*' grains.set site:rack 12"],
    run: (a, ctx) => assign(ctx, a, a.val),
  }),
  delval: defineFunction({
    summary: 'Set a grain to None.',
    params: { key, destructive, force },
    run: (a, ctx) => assign(ctx, { ...a, delimiter: ':' }, null),
  }),
  delkey: defineFunction({
    summary: 'Remove a grain from the `grains` file.',
    params: { key, force },
    run: (a, ctx) => assign(ctx, { ...a, delimiter: ':', destructive: true }, null),
  }),
  append: defineFunction({
    summary: 'Add a value, or a list of values, to a grain that is a list.',
    params: { key, val, convert: p.bool('Make a single value into a list first').default(false), delimiter },
    run: (a, ctx) =>
      editing<Value | Outcome>(ctx, a, (store) => {
        let list = lookUp(ctx.grains, a.key, { ...a, default: [] });
        if (a.convert && !Array.isArray(list)) list = list === null ? [] : [list];
        if (!Array.isArray(list)) return new Outcome(`The key ${a.key} is not a valid list`, 1);
        if (includes(list, a.val)) return `The val ${str(a.val)} was already in the list ${a.key}`;
        return replaceList(store, ctx, a, [...list, ...(Array.isArray(a.val) ? a.val : [a.val])]);
      }),
  }),
  remove: defineFunction({
    summary: 'Take a value out of a grain that is a list.',
    params: { key, val, delimiter },
    run: (a, ctx) =>
      editing<Value | Outcome>(ctx, a, (store) => {
        const list = lookUp(ctx.grains, a.key, { ...a, default: [] });
        if (!Array.isArray(list)) return new Outcome(`The key ${a.key} is not a valid list`, 1);
        const at = list.findIndex((item) => equal(item, a.val));
        return at < 0
          ? `The val ${str(a.val)} was not in the list ${a.key}`
          : replaceList(store, ctx, a, list.toSpliced(at, 1));
      }),
  }),
};
