import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { openSchedule } from './current.js';
import { ITEM_PARAMS, say, shownItem } from './items.js';

/** Each answering minion's result of `schedule.add`. */
async function addOn(target: Value, name: string, item: Dict, ctx: Context): Promise<Dict> {
  const settings = Object.keys(ITEM_PARAMS).map((key) => [key, item.get(key.replace(/^job_/, ''))] as const);
  const arg = toWireArgs({ args: [name], kwargs: dict(Object.fromEntries(settings)) });
  return mappingOf(await ctx.call('publish.publish', [target, 'schedule.add', [...arg]]));
}

function transfer(moves: boolean): FunctionSpec {
  return defineFunction({
    summary: `${moves ? 'Move' : 'Copy'} a job to other minions. The master's \`peer\` must allow \`schedule.add\`.`,
    params: {
      name: p.str("The job's name"),
      target: p.any('A glob for the minions'),
      test: p.bool('Only say what would be done').default(false),
    },
    run: async ({ name, target, test }, ctx) => {
      const schedule = await openSchedule(ctx, false);
      const item = shownItem(name, schedule.all.get(name) ?? null);
      if (!(item instanceof Dict)) return say(false, `Job ${name} does not exist.`);
      if (test) return say(true, `Job: ${name} would be ${moves ? 'moved' : 'copied'} from schedule.`);
      const answers = await addOn(target, name, item, ctx);
      if (answers.size === 0) return say(false, 'no servers answered the published schedule.add command');
      const refusing = [...answers.keys()].filter((id) => mappingOf(answers.get(id)).get('result') !== true);
      if (refusing.length > 0) return say(false, 'the following minions return False').set('minions', refusing);
      if (moves) await schedule.set(name, null, true);
      const comment = moves ? `Moved Job ${name} from schedule.` : `Copied Job ${name} from schedule to minion(s).`;
      return say(true, comment).set('minions', [...answers.keys()]);
    },
  });
}

export const transferFunctions: FunctionTable = { copy: transfer(false), move: transfer(true) };
