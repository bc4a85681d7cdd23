import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { explained, mappingOf, perform } from '../../plugin/perform.js';
import { defineState, impossible, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { flag, runTool, textWithout } from '../../system/command/tool.js';
import { str } from '../../value/repr.js';
import { Dict, dict, Tuple, type Value } from '../../value/value.js';

const boolean = textWithout('The boolean', /^(?!\w[\w.-]*$)/, 'be the name of a boolean');
const value = p.any('On or off');
const persist = p.bool('Keep the value after a boot').default(false);

function switchOf(given: Value): 'on' | 'off' | undefined {
  if (/^(1|on|yes|true)$/i.test(str(given))) return 'on';
  return /^(0|off|no|false)$/i.test(str(given)) ? 'off' : undefined;
}

function invalid(name: Value, given: Value): string {
  return `${str(given)} is not a valid value for the boolean ${str(name)}`;
}

async function listBooleans(ctx: Context): Promise<Dict> {
  const rows = (await runTool(ctx, ['semanage', 'boolean', '--list'])).matchAll(/^(\S+) +\((\w+) *, *(\w+)\) *(.*)$/gm);
  return new Dict(
    Array.from(rows, ([, name = '', State, Default, Description]) => [name, dict({ State, Default, Description })]),
  );
}

async function setBooleans(ctx: Context, pairs: Dict, isSaved: boolean): Promise<true> {
  const settings = Array.from(pairs, ([name, given]) => {
    if (!switchOf(given)) throw new ArgumentError(invalid(name, given));
    return `${boolean.coerce(name)}=${switchOf(given)}`;
  });
  await runTool(ctx, ['setsebool', ...flag('-P', isSaved), ...settings]);
  return true;
}

export const booleanFunctions: FunctionTable = {
  list_sebool: defineFunction({
    summary: 'List the booleans, each with its value now and after a boot.',
    params: {},
    run: (_, ctx) => listBooleans(ctx),
  }),
  getsebool: defineFunction({
    summary: 'Describe a boolean, or give nothing if there is none.',
    params: { boolean },
    run: async (a, ctx) => mappingOf((await listBooleans(ctx)).get(a.boolean)),
  }),
  setsebool: defineFunction({
    summary: 'Set a boolean.',
    params: { boolean, value, persist },
    examples: ["salt '*' selinux.setsebool httpd_can_network_connect on persist=True"],
    run: (a, ctx) => setBooleans(ctx, dict().set(a.boolean, a.value), a.persist),
  }),
  setsebools: defineFunction({
    summary: 'Set several booleans at once.',
    params: { pairs: p.dict('The value of each'), persist },
    run: (a, ctx) => setBooleans(ctx, a.pairs, a.persist),
  }),
};

function listed(verb: string, names: Iterable<Value>): string[] {
  const sorted = Array.from(names, str).sort();
  return sorted.length === 0 ? [] : [`The following booleans ${verb}: ${sorted.join(', ')}`];
}

export const booleanStates: StateTable = {
  boolean: defineState({
    summary: 'Make sure that SELinux booleans have these values.',
    params: {
      name: p.str('The boolean'),
      value: value.default(null),
      booleans: p
        .list('Several in place of `name`: names that are to have `value`, or mappings to values')
        .default(null),
      persist,
    },
    plan: async (a, ctx) => {
      const wanted = new Dict();
      for (const item of a.booleans.length > 0 ? a.booleans : [a.name])
        wanted.update(item instanceof Dict ? item : [[item, a.value]]);
      const [existing, toSet, changes] = [await listBooleans(ctx), new Dict(), new Dict()];
      for (const [name, given] of wanted) {
        const [found, next] = [existing.get(name), switchOf(given)];
        if (!(found instanceof Dict)) return impossible(`Boolean ${str(name)} is not available`);
        if (next === undefined) return impossible(invalid(name, given));
        const [now = null, saved = null] = [found.get('State'), found.get('Default')];
        if (now === next && (saved === next || !a.persist)) continue;
        toSet.set(name, next);
        changes.set(
          name,
          dict(a.persist ? { old: new Tuple([now, saved]), new: new Tuple([next, next]) } : { old: now, new: next }),
        );
      }
      const correct = listed(
        'were in the correct state',
        [...wanted.keys()].filter((name) => !toSet.has(name)),
      );
      const comment = (verb: string): string => [...correct, ...listed(verb, toSet.keys())].join('\n');
      if (toSet.size === 0) return settled(correct.join('\n'));
      return pending(comment('would be changed'), changes, async () => {
        await explained('Failed to set the booleans: ', perform(ctx, 'selinux.setsebools', [toSet, a.persist]));
        return succeeded(comment('have been changed'), changes);
      });
    },
  }),
};
