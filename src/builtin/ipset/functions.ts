import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { safe } from '../../system/command/tool.js';
import { Dict } from '../../value/value.js';
import { parseEntry } from './entries.js';
import { createSet, creationParams, entryOf, entryParams, family, IpSet, ipset, setExists, setName } from './sets.js';

const entry = safe.operand('The entry, perhaps with options after it');

export const functions: FunctionTable = {
  version: defineFunction({
    summary: "Give ipset's version.",
    params: {},
    run: async (_, ctx) => (await ipset(ctx, '--version')).split(' ')[1] ?? '',
  }),
  new_set: defineFunction({
    summary: 'Add a set.',
    params: creationParams,
    examples: ["salt '*' ipset.new_set blocked hash:net"],
    run: (a, ctx) => createSet(ctx, a).then(() => true),
  }),
  delete_set: defineFunction({
    summary: 'Remove a set.',
    params: { name: setName, family },
    run: (a, ctx) => ipset(ctx, 'destroy', a.name).then(() => true),
  }),
  rename_set: defineFunction({
    summary: 'Rename a set.',
    params: { name: setName, new_set: safe.operand('Its new name'), family },
    run: (a, ctx) => ipset(ctx, 'rename', a.name, a.new_set).then(() => true),
  }),
  list_sets: defineFunction({
    summary: 'Describe all sets, without their members.',
    params: { family },
    run: async (_, ctx) =>
      (await ipset(ctx, 'list', '-terse'))
        .split('\n\n')
        .filter(Boolean)
        .map((set) => new Dict(Array.from(set.matchAll(/^(.*?): ?(.*)/gm), ([, key = '', text = '']) => [key, text]))),
  }),
  check_set: defineFunction({
    summary: 'Say whether a set exists.',
    params: { name: setName, family },
    run: (a, ctx) => setExists(ctx, a.name),
  }),
  add: defineFunction({
    summary: 'Add an entry to a set.',
    params: { name: setName, entry, family, ...entryParams },
    run: async (a, ctx) => {
      const [set, wanted] = [await IpSet.open(ctx, a.name), entryOf(a.entry, a)];
      if (await set.lists(wanted)) return `Warn: Entry ${a.entry} already exists in set ${a.name}`;
      return set.add(wanted).then(() => 'Success');
    },
  }),
  delete: defineFunction({
    summary: 'Remove an entry from a set.',
    params: { name: setName, entry, family },
    run: async (a, ctx) => (await IpSet.open(ctx, a.name)).remove(parseEntry(a.entry)).then(() => 'Success'),
  }),
  check: defineFunction({
    summary: 'Say whether a set has an entry, or any of a list of them.',
    params: { name: setName, entry: p.strings('The entries, perhaps with options after each'), family },
    run: async (a, ctx) => {
      const set = await IpSet.open(ctx, a.name);
      for (const text of a.entry) if (await set.holds(parseEntry(text))) return true;
      return false;
    },
  }),
  test: defineFunction({
    summary: 'Say whether a set matches an element.',
    params: { name: setName, entry, family },
    run: async (a, ctx) => (await IpSet.open(ctx, a.name)).matches(a.entry),
  }),
  flush: defineFunction({
    summary: 'Remove all entries of a set, or of every set.',
    params: { name: setName.optional(), family },
    run: (a, ctx) => ipset(ctx, 'flush', ...(a.name ? [a.name] : [])).then(() => true),
  }),
};
