import { perform, whyFailed } from '../../plugin/perform.js';
import { defineState, failed, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { readTextFile } from '../../system/files/text-file.js';
import { str } from '../../value/repr.js';
import { dict } from '../../value/value.js';
import { isSameSetting, kernelValue, settingsIn, sysctlParams } from './settings.js';

function prediction(name: string, value: string, live: string | undefined, saved: string | undefined): string {
  if (live && saved === undefined) {
    const change = `Sysctl option ${name} set to be changed to ${value}`;
    if (!isSameSetting(live, value)) return change;
    return `Sysctl value is currently set on the running system but not in a config file. ${change} in config file.`;
  }
  if (live || saved === undefined) return `Sysctl option ${name} would be changed to ${value}`;
  return (
    `Sysctl value ${name} is present in configuration file but is not present in the running config. ` +
    `The value ${name} is set to be changed to ${value}`
  );
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a kernel setting has this value, now and after a boot.',
    params: sysctlParams,
    plan: async ({ name, value, config }, ctx, { chunk }) => {
      const path = config ?? str(await ctx.call('sysctl.default_config'));
      const [live, saved] = [kernelValue(name), settingsIn(readTextFile(path).text).get(name)];
      if (isSameSetting(live, value) && isSameSetting(saved, value))
        return settled(`Sysctl value ${name} = ${value} is already set`);
      return pending(prediction(name, value, live, saved), dict(), async () => {
        const reason = await whyFailed(() => perform(ctx, 'sysctl.persist', [name, value, path]));
        if (reason !== undefined) return failed(`Failed to set ${name} to ${value}: ${reason}`);
        return succeeded(`Updated sysctl value ${name} = ${value}`, dict().set(name, chunk.get('value') ?? value));
      });
    },
  }),
};
