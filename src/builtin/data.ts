import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { writeAtomic } from '../core/atomic-write.js';
import { CommandError, undefinedIfMissing } from '../core/errors.js';
import { Lock } from '../core/lock.js';
import { loadYaml } from '../languages/yaml/load.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, runningIn } from '../plugin/function.js';
import { mustBe, p } from '../plugin/params.js';
import { pack } from '../protocol/codec.js';
import { unpackStored } from '../protocol/stored.js';
import { equal } from '../value/compare.js';
import { Dict, sequenceOf, type Value } from '../value/value.js';

const key = p.any('The key');
const fallback = p.any('The answer if there is no such key').default(null);

/** The file is Salt's own, one MessagePack mapping, so the data survives a swap in either direction. */
function storePath({ opts }: Context): string {
  return join(opts.get('cachedir'), 'datastore');
}

async function load(ctx: Context): Promise<Dict> {
  const bytes = await readFile(storePath(ctx)).catch(undefinedIfMissing);
  const store = bytes ? unpackStored(bytes) : new Dict();
  if (store instanceof Dict) return store;
  throw new CommandError(`${storePath(ctx)} is damaged. Restore it, or run data.clear.`);
}

async function save(ctx: Context, store: Dict): Promise<true> {
  await writeAtomic(storePath(ctx), pack(store), { mode: 0o600, durable: true });
  return true;
}

/** Jobs change the store one at a time, so that none loses another's change. */
function locked<T>(ctx: Context, work: () => Promise<T>): Promise<T> {
  return new Lock(join(ctx.opts.get('cachedir'), '.datastore.lock')).hold({}, ctx.signal, work);
}

function reading(summary: string, show: (store: Dict) => Value): FunctionSpec {
  return defineFunction({ summary, params: {}, run: async (_, ctx) => show(await load(ctx)) });
}

const items = reading("Give all of the minion's stored data.", (store) => store);

const PYTHON_TOKEN = /'((?:[^'\\]|\\.)*)'|"(?:[^"\\]|\\.)*"|\bNone\b/gs;

/** Python's literals are YAML but for None and the escapes within single quotes. */
function readLiteral(text: string): Value {
  const yaml = text.replace(PYTHON_TOKEN, (token, quoted?: string) => {
    if (quoted === undefined) return token === 'None' ? 'null' : token;
    return `"${quoted.replace(/\\.|"/gs, (part) => (part === '"' ? '\\"' : part === "\\'" ? "'" : part))}"`;
  });
  return loadYaml(yaml, '<new_data>');
}

export const functions: FunctionTable = runningIn('daemon', {
  items,
  load: items,
  keys: reading('List the keys of the stored data.', (store) => [...store.keys()]),
  values: reading('List the values of the stored data.', (store) => [...store.values()]),
  has_key: defineFunction({
    summary: 'Say whether a key is stored.',
    params: { key },
    run: async (a, ctx) => (await load(ctx)).has(a.key),
  }),
  get: defineFunction({
    summary: 'Give the value of a key, or a list of the values of several.',
    params: {
      key: p.any('The key, or a list of keys. Without `default`, missing ones are left out'),
      default: fallback,
    },
    run: async (a, ctx) => {
      const [store, keys] = [await load(ctx), sequenceOf(a.key)];
      const stored = (one: Value): Value => (store.has(one) ? (store.get(one) ?? null) : a.default);
      return keys ? keys.filter((one) => a.default !== null || store.has(one)).map(stored) : stored(a.key);
    },
  }),
  update: defineFunction({
    summary: 'Store a value on the minion, for later jobs.',
    params: { key, value: p.any('The value') },
    examples: ["salt '*' data.update release 42"],
    run: (a, ctx) => locked(ctx, async () => save(ctx, (await load(ctx)).set(a.key, a.value))),
  }),
  cas: defineFunction({
    summary: 'Store a value only if the key has another given value now, and say whether it had.',
    params: { key, value: p.any('The new value'), old_value: p.any('The value that it must have now') },
    run: (a, ctx) =>
      locked(ctx, async () => {
        const store = await load(ctx);
        const current = store.get(a.key);
        return current !== undefined && equal(current, a.old_value) && save(ctx, store.set(a.key, a.value));
      }),
  }),
  pop: defineFunction({
    summary: 'Remove a key, and give its value.',
    params: { key, default: fallback },
    run: (a, ctx) =>
      locked(ctx, async () => {
        const store = await load(ctx);
        const value = store.get(a.key);
        if (store.delete(a.key)) await save(ctx, store);
        return value === undefined ? a.default : value;
      }),
  }),
  dump: defineFunction({
    summary: 'Replace all of the stored data.',
    params: { new_data: p.any('A mapping, or one written as JSON or as Python prints it') },
    run: ({ new_data }, ctx) => {
      const store = typeof new_data === 'string' ? readLiteral(new_data) : new_data;
      if (store instanceof Dict) return locked(ctx, () => save(ctx, store));
      throw new CommandError(`The data ${mustBe('a mapping', store).message}.`);
    },
  }),
  clear: defineFunction({
    summary: 'Remove all of the stored data.',
    params: {},
    run: async (_, ctx) => {
      await locked(ctx, () => rm(storePath(ctx), { force: true }));
      return true;
    },
  }),
});
