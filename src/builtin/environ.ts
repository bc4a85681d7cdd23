import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { fallback } from '../plugin/key-path.js';
import { p } from '../plugin/params.js';
import { defineState, failed, impossible, type StateTable, settled, succeeded } from '../plugin/state.js';
import { str } from '../value/repr.js';
import { Dict, dict, type Value } from '../value/value.js';

const key = p.str("The variable's name");
const false_unsets = p.bool('Make False remove a variable instead of emptying it').default(false);
const permanent = p.ignored('It is for Windows.', false);

function variable(name: string): string | undefined {
  return Object.hasOwn(process.env, name) ? process.env[name] : undefined;
}

function isSettable(name: Value, value: Value): boolean {
  return /^[^=\0]+$/.test(str(name)) && (value === false || (typeof value === 'string' && !value.includes('\0')));
}

function assign(name: string, value: Value, falseUnsets: boolean): string | null {
  if (value === false && falseUnsets) delete process.env[name];
  else process.env[name] = value === false ? '' : str(value);
  return variable(name) ?? null;
}

/** With `clearAll`, every variable that is not wanted is wanted as False. */
function withOthers(wanted: Dict, clearAll: boolean): Dict {
  const others = clearAll ? Object.keys(process.env).filter((name) => !wanted.has(name)) : [];
  return new Dict(others.map((name) => [name, false])).update(wanted);
}

export const functions: FunctionTable = {
  get: defineFunction({
    summary: 'Read an environment variable.',
    params: { key, default: fallback },
    run: (a) => variable(a.key) ?? a.default,
  }),
  has_value: defineFunction({
    summary: 'Say whether an environment variable is set.',
    params: { key, value: p.any('The value that it must have').default(null) },
    run: (a) => variable(a.key) !== undefined && (a.value === null || a.value === variable(a.key)),
  }),
  item: defineFunction({
    summary: 'Read several environment variables.',
    params: { keys: p.strings('Their names'), default: fallback },
    run: (a) => new Dict(a.keys.map((name) => [name, variable(name) ?? a.default])),
  }),
  items: defineFunction({
    summary: 'Read the whole environment.',
    params: {},
    run: () => new Dict(Object.entries(process.env).map(([name, value = '']) => [name, value])),
  }),
  setval: defineFunction({
    summary: 'Set an environment variable for the rest of this job.',
    params: { key, val: p.any('Text, or False'), false_unsets, permanent },
    run: (a) => (isSettable(a.key, a.val) ? assign(a.key, a.val, a.false_unsets) : new Outcome(false, 1)),
  }),
  setenv: defineFunction({
    summary: 'Set several environment variables for the rest of this job.',
    params: {
      environ: p.dict('The names, each with text or False'),
      false_unsets,
      clear_all: p.bool('Treat every other variable as False').default(false),
      update_minion: p.bool('Also set them for later jobs, until the minion stops').default(false),
      permanent,
    },
    run: async (a, ctx) => {
      if (![...a.environ].every(([name, value]) => isSettable(name, value))) return new Outcome(false, 1);
      const changes = new Dict();
      for (const [name, value] of withOthers(a.environ, a.clear_all)) {
        changes.set(str(name), assign(str(name), value, a.false_unsets));
      }
      if (!a.update_minion) return changes;
      if (ctx.command || (await ctx.node.askDaemon('setEnvironment', dict({ changes }))) === undefined) {
        ctx.log.warn("'update_minion' has no effect here, as salt-minion is not running this.");
      }
      return changes;
    },
  }),
};

/** The variables that differ from those wanted, each with its new value or with None if it is to be unset. */
function differences(wanted: Dict, falseUnsets: boolean): Dict {
  const changes = new Dict();
  for (const [name, value] of wanted) {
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
      permanent,
    },
    plan: ({ name, value, false_unsets, clear_all, update_minion }, ctx) => {
      if (!(value instanceof Dict) && typeof value !== 'string' && value !== false) {
        return impossible('Environ value must be string, dict or False');
      }
      const wanted = value instanceof Dict ? value : new Dict([[name, value]]);
      const changes = differences(withOthers(wanted, clear_all), false_unsets);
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
