import type { Context } from '../../plugin/context.js';
import { perform } from '../../plugin/perform.js';
import { defineState, failed, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { alternativeParams } from './links.js';

const choice = { name: alternativeParams.name, path: alternativeParams.path };

async function currentChoice(ctx: Context, name: string): Promise<string> {
  return str((await ctx.call('alternatives.show_current', [name])) || '');
}

async function isRegistered(ctx: Context, name: string, path: string): Promise<boolean> {
  return truthy(await ctx.call('alternatives.check_exists', [name, path]));
}

export const states: StateTable = {
  install: defineState({
    summary: "Make sure that a program is one of an alternative's choices.",
    params: alternativeParams,
    plan: async ({ name, link, path, priority }, ctx) => {
      if (await isRegistered(ctx, name, path)) return settled(`Alternative ${path} for ${name} is already registered`);
      return pending(
        `Alternative will be set for ${name} to ${path} with priority ${priority}`,
        new Dict(),
        async () => {
          await perform(ctx, 'alternatives.install', [name, link, path, priority]);
          const comment =
            (await currentChoice(ctx, name)) === path
              ? `Alternative for ${name} set to path ${path} with priority ${priority}`
              : `Alternative ${path} for ${name} registered with priority ${priority} and not set to default`;
          return succeeded(comment, dict({ name, link, path, priority }));
        },
      );
    },
  }),
  remove: defineState({
    summary: "Make sure that a program is not one of an alternative's choices.",
    params: choice,
    plan: async ({ name, path }, ctx) => {
      if (!(await isRegistered(ctx, name, path))) {
        const current = await currentChoice(ctx, name);
        return settled(
          `Alternative for ${name} ${current ? `is set to it's default path ${current}` : "doesn't exist"}`,
        );
      }
      return pending(`Alternative for ${name} will be removed`, new Dict(), async () => {
        await perform(ctx, 'alternatives.remove', [name, path]);
        const current = await currentChoice(ctx, name);
        const fallback = current ? `. Falling back to path ${current}` : '';
        return succeeded(`Alternative for ${name} removed${fallback}`, dict({ path: current || null }));
      });
    },
  }),
  auto: defineState({
    summary: 'Make sure that the highest priority chooses.',
    params: { name: choice.name },
    plan: async ({ name }, ctx) => {
      if (/^.*( auto mode|status is auto\.)(\n|$)/.test(str(await ctx.call('alternatives.display', [name]))))
        return settled(`${name} already in auto mode`);
      return pending(`${name} will be put in auto mode`, new Dict(), async () =>
        succeeded('', dict({ result: await perform(ctx, 'alternatives.auto', [name]) })),
      );
    },
  }),
  set: defineState({
    summary: 'Make sure that an alternative points to this one of its choices.',
    params: choice,
    plan: async ({ name, path }, ctx) => {
      if ((await currentChoice(ctx, name)) === path) return settled(`Alternative for ${name} already set to ${path}`);
      // In a dry run, an earlier state may not have registered the program yet.
      return pending(`Alternative for ${name} will be set to path ${path}`, new Dict(), async () => {
        if (!(await isRegistered(ctx, name, path))) return failed(`Alternative ${path} for ${name} doesn't exist`);
        await perform(ctx, 'alternatives.set', [name, path]);
        return succeeded(`Alternative for ${name} set to path ${path}`, dict({ path }));
      });
    },
  }),
};
