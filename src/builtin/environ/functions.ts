import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { fallback } from '../../plugin/key-path.js';
import { p } from '../../plugin/params.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';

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
      const others = a.clear_all ? Object.keys(process.env).filter((name) => !a.environ.has(name)) : [];
      const wanted = new Dict(others.map((name) => [name, false])).update(a.environ);
      const changes = Array.from(
        wanted,
        ([name, value]) => [str(name), assign(str(name), value, a.false_unsets)] as const,
      );
      const shared = a.update_minion && !ctx.command;
      const answer = shared
        ? await ctx.node.askDaemon('setEnvironment', dict({ changes: new Dict(changes) }))
        : undefined;
      if (a.update_minion && answer === undefined)
        ctx.log.warn("'update_minion' has no effect here, as salt-minion is not running this.");
      return new Dict(changes);
    },
  }),
};
