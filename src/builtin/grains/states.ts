import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type Report,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { equal, includes } from '../../value/compare.js';
import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, dict, sequenceOf, truthy, type Value } from '../../value/value.js';

const name = p.str("The grain's path");
const delimiter = p.str('The separator within the path').default(':');
const force = p.bool('Also replace a list or a mapping, or put one in place of a plain value').default(false);

interface Grain {
  /** The path always uses colons, whatever the state's delimiter. */
  readonly path: string;
  readonly current: Value | undefined;
}

function lookUp(a: { readonly name: string; readonly delimiter: string }, { grains }: Context): Grain {
  const path = a.name.replaceAll(a.delimiter, ':');
  const found = traverse(grains, path);
  return { path, current: found === undefined ? undefined : deepCopy(found) };
}

async function setGrain(path: string, value: Value, options: Dict, ctx: Context): Promise<Report> {
  const answer = await ctx.call('grains.set', [path, value], options);
  const field = (key: string): Value => (answer instanceof Dict ? (answer.get(key) ?? null) : null);
  const changes = field('changes');
  return (truthy(field('result')) ? succeeded : failed)(
    str(field('comment') ?? ''),
    changes instanceof Dict ? changes : undefined,
  );
}

/** Replaces a list, and gives `done` if that worked. */
async function storeList(path: string, items: Value[], done: Report, ctx: Context): Promise<Report> {
  const stored = await setGrain(path, items, dict({ force: true }), ctx);
  return stored.result ? done : stored;
}

function notAList(path: string): Plan {
  return impossible(`Grain ${path} is not a valid list`);
}

function planListPresent({ path, current = '' }: Grain, value: Value, ctx: Context): Plan {
  if (truthy(current) && !Array.isArray(current)) return notAList(path);
  const [held, wanted] = [sequenceOf(current) ?? [], sequenceOf(value) ?? [value]];
  const known = wanted.filter((item) => includes(held, item));
  const added = wanted.filter((item) => !includes(held, item));
  if (added.length === 0) return settled(`Value ${str(value)} is already in grain ${path} (or pending)`);
  const shown = str(Array.isArray(value) ? added : value);
  const prediction =
    held.length > 0 ? `Value ${shown} is set to be appended to grain ${path}` : `Grain ${path} is set to be added`;
  const note =
    known.length > 0 ? `Removed value ${str(known)} from update due to value found in "${path}" (or pending).\n` : '';
  return pending(prediction, dict({ new: current }), async () => {
    const grains = await ctx.call('grains.append', [path, added]);
    if (!(grains instanceof Dict)) return failed(`Failed append value ${shown} to grain ${path}`);
    return succeeded(`${note}Append value ${shown} to grain ${path}`, dict({ new: grains }));
  });
}

function planListAbsent({ path, current }: Grain, value: Value, ctx: Context): Plan {
  if (!truthy(current)) return settled(`Grain ${path} does not exist`);
  if (!Array.isArray(current)) return notAList(path);
  const unwanted = sequenceOf(value) ?? [value];
  const deleted = unwanted.filter((item) => includes(current, item));
  const describe = (removal: string): string =>
    unwanted
      .map((item) => `Value ${str(item)} ${includes(deleted, item) ? removal : `is absent from grain ${path}`}`)
      .join('\n');
  if (deleted.length === 0) return settled(describe(''));
  const kept = current.filter((item) => !includes(deleted, item));
  return pending(describe(`in grain ${path} is set to be deleted`), dict({ deleted }), () =>
    storeList(path, kept, succeeded(describe(`was deleted from grain ${path}`), dict({ deleted })), ctx),
  );
}

function planAppend({ path, current }: Grain, value: Value, convert: boolean, ctx: Context): Plan {
  if (current === undefined) return impossible(`Grain ${path} does not exist`);
  const isList = Array.isArray(current);
  if (!isList && !convert) return notAList(path);
  if (isList && includes(current, value))
    return settled(`Value ${str(value)} is already in the list for grain ${path}`);
  const prediction = isList
    ? `Value ${str(value)} in grain ${path} is set to be added`
    : `Grain ${path} is set to be converted to list and value ${str(value)} will be added`;
  const items = isList ? current.concat(value) : [...(current === null ? [] : [current]), value];
  return pending(prediction, dict({ added: value }), () =>
    storeList(path, items, succeeded(`Value ${str(value)} was added to grain ${path}`, dict({ added: value })), ctx),
  );
}

function planAbsent({ path, current }: Grain, destructive: boolean, forced: boolean, ctx: Context): Plan {
  if (current === undefined) return settled(`Grain ${path} does not exist`);
  if (current === null && !destructive) return settled('Grain is already set');
  const [prediction, comment, changes] = destructive
    ? [`Grain ${path} is set to be deleted`, `Grain ${path} was deleted`, dict({ deleted: path })]
    : [
        `Value for grain ${path} is set to be deleted (None)`,
        `Value for grain ${path} was set to None`,
        dict({ grain: path, value: null }),
      ];
  return pending(prediction, changes, async () => {
    const report = await setGrain(path, null, dict({ destructive, force: forced }), ctx);
    return report.result ? succeeded(comment, changes) : report;
  });
}

export const states: StateTable = {
  exists: defineState({
    summary: 'Fail unless a grain exists.',
    params: { name, delimiter },
    plan: (a, ctx) =>
      lookUp(a, ctx).current === undefined ? impossible('Grain does not exist') : settled('Grain exists'),
  }),
  present: defineState({
    summary: 'Give a grain a value, kept in the static grains file.',
    params: { name, value: p.any('The value'), delimiter, force },
    plan: (a, ctx) => {
      const { path, current } = lookUp(a, ctx);
      if (current !== undefined && equal(current, a.value)) return settled('Grain is already set');
      const changes = current === undefined ? dict({ new: path }) : dict({ changed: new Dict([[path, a.value]]) });
      return pending(`Grain ${path} is set to be ${current === undefined ? 'added' : 'changed'}`, changes, async () => {
        const report = await setGrain(path, a.value, dict({ force: a.force }), ctx);
        const isSet = report.result && report.changes.size > 0;
        return isSet ? { ...report, comment: `Set grain ${path} to ${str(a.value)}` } : report;
      });
    },
  }),
  absent: defineState({
    summary: 'Set a grain to None, or delete it.',
    params: { name, destructive: p.bool('Delete the key too').default(false), delimiter, force },
    plan: (a, ctx) => planAbsent(lookUp(a, ctx), a.destructive, a.force, ctx),
  }),
  list_present: defineState({
    summary: 'Make a grain a list that holds a value.',
    params: { name, value: p.any('The value, or a list of values'), delimiter },
    plan: (a, ctx) => planListPresent(lookUp(a, ctx), a.value, ctx),
  }),
  list_absent: defineState({
    summary: "Take a value out of a grain's list.",
    params: { name, value: p.any('The value, or a list of values'), delimiter },
    plan: (a, ctx) => planListAbsent(lookUp(a, ctx), a.value, ctx),
  }),
  append: defineState({
    summary: 'Add a value to the list of a grain that exists.',
    params: {
      name,
      value: p.any('The value'),
      convert: p.bool('Turn a plain value into a list').default(false),
      delimiter,
    },
    plan: (a, ctx) => planAppend(lookUp(a, ctx), a.value, a.convert, ctx),
  }),
};
