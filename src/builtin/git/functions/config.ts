import { CommandError } from '../../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../../plugin/function.js';
import { p } from '../../../plugin/params.js';
import { Dict } from '../../../value/value.js';
import { GitConfig, gitConfigParams, wantedValues } from '../repository/config.js';

import { local, repo } from './params.js';

const { key, value_regex, global } = gitConfigParams;

export const configFunctions: FunctionTable = {
  config_get: defineFunction({
    summary: 'Give the value of a configuration key, or None.',
    params: { key, cwd: repo, ...local, global, all: p.bool('List all its values').default(false) },
    run: async (a, ctx) => {
      const values = await (await GitConfig.of(ctx, a.cwd, a)).values(a.key);
      return a.all ? values : (values?.at(-1) ?? null);
    },
  }),
  config_get_regexp: defineFunction({
    summary: 'Give the values of each configuration key that matches a pattern.',
    params: { key, value_regex, cwd: repo, ...local, global },
    run: async (a, ctx) => new Dict(await (await GitConfig.of(ctx, a.cwd, a)).matching(a.key, a.value_regex)),
  }),
  config_set: defineFunction({
    summary: 'Set a configuration key, and give its values.',
    params: {
      key,
      value: gitConfigParams.value,
      multivar: gitConfigParams.multivar,
      cwd: repo,
      ...local,
      global,
      add: p.bool('Add `value` to those that the key has').default(false),
    },
    run: async (a, ctx) => {
      const config = await GitConfig.of(ctx, a.cwd, a);
      await config.set(a.key, wantedValues(a), a.add && a.multivar === null);
      return config.values(a.key);
    },
  }),
  config_unset: defineFunction({
    summary: 'Unset a configuration key.',
    params: {
      key,
      value_regex,
      cwd: repo,
      ...local,
      global,
      all: p.bool('Even if it has several values').default(false),
    },
    run: async (a, ctx) => {
      const config = await GitConfig.of(ctx, a.cwd, a);
      if (!(await config.values(a.key))) throw new CommandError(`Key '${a.key}' does not exist`);
      return config.unset(a.key, a.value_regex, a.all).then(() => true);
    },
  }),
};
