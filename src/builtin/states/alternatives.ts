import { defineState, failed, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { Dict, dict } from '../../value/value.js';
import { alternativeParams, currentChoice, displayOf, isRegistered, runAlternatives } from '../system/alternatives.js';

const choice = { name: alternativeParams.name, path: alternativeParams.path };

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
          await runAlternatives(ctx, '--install', link, name, path, String(priority));
          const comment =
            (await currentChoice(name)) === path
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
        const current = await currentChoice(name);
        return settled(
          `Alternative for ${name} ${current ? `is set to it's default path ${current}` : "doesn't exist"}`,
        );
      }
      return pending(`Alternative for ${name} will be removed`, new Dict(), async () => {
        await runAlternatives(ctx, '--remove', name, path);
        const current = await currentChoice(name);
        const fallback = current ? `. Falling back to path ${current}` : '';
        return succeeded(`Alternative for ${name} removed${fallback}`, dict({ path: current || null }));
      });
    },
  }),
  auto: defineState({
    summary: 'Make sure that the highest priority chooses.',
    params: { name: choice.name },
    plan: async ({ name }, ctx) => {
      if (/^.*( auto mode|status is auto\.)(\n|$)/.test(await displayOf(ctx, name)))
        return settled(`${name} already in auto mode`);
      return pending(`${name} will be put in auto mode`, new Dict(), async () =>
        succeeded('', dict({ result: await runAlternatives(ctx, '--auto', name) })),
      );
    },
  }),
  set: defineState({
    summary: 'Make sure that an alternative points to this one of its choices.',
    params: choice,
    plan: async ({ name, path }, ctx) => {
      if ((await currentChoice(name)) === path) return settled(`Alternative for ${name} already set to ${path}`);
      // In a dry run, an earlier state may not have registered it yet.
      return pending(`Alternative for ${name} will be set to path ${path}`, new Dict(), async () => {
        if (!(await isRegistered(ctx, name, path))) return failed(`Alternative ${path} for ${name} doesn't exist`);
        await runAlternatives(ctx, '--set', name, path);
        return succeeded(`Alternative for ${name} set to path ${path}`, dict({ path }));
      });
    },
  }),
};
