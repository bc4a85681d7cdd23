import { p } from '../../plugin/params.js';
import { defineState, failed, impossible, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';

/** The variables that differ from those wanted, each with its new value or with None if it is to be unset. */
function differences(wanted: Dict, clearAll: boolean, falseUnsets: boolean): Dict {
  const others = clearAll ? Object.keys(process.env).filter((name) => !wanted.has(name)) : [];
  const all = new Dict(others.map((name) => [name, false])).update(wanted);
  const changes = new Dict();
  for (const [name, value] of all) {
    const current = process.env[str(name)];
    if (value !== false) {
      if (value !== (current ?? '')) changes.set(name, value);
    } else if (current !== (falseUnsets ? undefined : '')) changes.set(name, falseUnsets ? null : '');
  }
  return changes;
}

export const states: StateTable = {
  setenv: defineState({
    summary: 'Set environment variables for the states that follow.',
    params: {
      name: p.str("The variable's name, unless `value` is a mapping"),
      value: p.any('Text, False to clear the variable, or a mapping of names to such values'),
      false_unsets: p.bool('Let False remove a variable instead of emptying it').default(false),
      clear_all: p.bool('Clear every other variable').default(false),
      update_minion: p.bool('Also set them for later jobs').default(false),
      permanent: p.ignored('It is for Windows.', false),
    },
    plan: ({ name, value, false_unsets, clear_all, update_minion }, ctx) => {
      if (!(value instanceof Dict) && typeof value !== 'string' && value !== false) {
        return impossible('Environ value must be string, dict or False');
      }
      const wanted = value instanceof Dict ? value : new Dict([[name, value]]);
      const changes = differences(wanted, clear_all, false_unsets);
      if (changes.size === 0) {
        const comment = (verb: string): string => `Environ values ${verb} already set with the correct values`;
        return settled(comment('were'), comment('are'));
      }
      return {
        // Salt predicts these changes with a result of True, not None.
        predicted: succeeded('Environ values will be changed', changes),
        apply: async () => {
          const done = await ctx.call('environ.setenv', [wanted], dict({ false_unsets, clear_all, update_minion }));
          return done instanceof Dict
            ? succeeded('Environ values were set', done)
            : failed('Failed to set environ variables');
        },
      };
    },
  }),
};
