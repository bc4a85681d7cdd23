import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { whyFailed } from '../../plugin/perform.js';
import {
  defineState,
  failed,
  impossible,
  pending,
  type StateSpec,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { planObject } from '../../system/databases/objects.js';
import { planEdit } from '../../system/network/firewalls.js';
import { dict } from '../../value/value.js';
import { type Entry, wordsOf } from './entries.js';
import { createSet, creationParams, entryOf, entryParams, family, IpSet, ipset, setExists, setName } from './sets.js';

const entryStateParams = {
  name: p.str('A name for the state'),
  entry: p.strings('One entry or a list, each perhaps with options after it'),
  family,
  set_name: setName,
  ...entryParams,
};
type EntryArgs = Args<typeof entryStateParams>;

/** How a state adds or removes one entry, and what it says of it. */
interface Direction {
  readonly isNeeded: (set: IpSet | undefined, entry: Entry) => Promise<boolean>;
  readonly make: (set: IpSet, entry: Entry) => Promise<void>;
  readonly say: (a: EntryArgs, element: string, whole: string) => Record<'kept' | 'would' | 'did' | 'failure', string>;
}

async function inspect(
  ctx: Context,
  a: EntryArgs,
  entries: readonly Entry[],
  { isNeeded }: Direction,
): Promise<Set<Entry>> {
  const [set, needed] = [await IpSet.find(ctx, a.set_name), new Set<Entry>()];
  for (const entry of entries) if (await isNeeded(set, entry)) needed.add(entry);
  return needed;
}

function entryState(summary: string, direction: Direction): StateSpec {
  return defineState({
    summary,
    params: entryStateParams,
    toleratesUnknown: true,
    plan: (a, ctx, site) => {
      if (a.entry.length === 0) return impossible('ipset entry must be specified');
      const entries = a.entry.map((text) => entryOf(text, a));
      const said = (entry: Entry): ReturnType<Direction['say']> =>
        direction.say(a, entry.element, wordsOf(entry).join(' '));
      return planObject(site, inspect(ctx, a, entries, direction), (needed = new Set(entries)) => {
        const comment = entries.map((entry) => `${said(entry)[needed.has(entry) ? 'would' : 'kept']}\n`).join('');
        if (needed.size === 0) return settled(comment);
        return pending(comment, dict(), async () => {
          const [set, changes] = [await IpSet.open(ctx, a.set_name), dict()];
          let [text, finish] = ['', succeeded];
          for (const entry of entries) {
            const reason = needed.has(entry) ? await whyFailed(() => direction.make(set, entry)) : undefined;
            const { kept, did, failure } = said(entry);
            if (reason !== undefined) finish = failed;
            else if (needed.has(entry)) changes.set('locale', a.name);
            text += `${reason === undefined ? (needed.has(entry) ? did : kept) : `${failure}\n${reason}`}\n`;
          }
          return finish(text, changes);
        });
      });
    },
  });
}

export const states: StateTable = {
  set_present: defineState({
    summary: 'Make sure that a set exists. One that exists is left as it is.',
    params: creationParams,
    toleratesUnknown: true,
    plan: (a, ctx, site) =>
      planObject(site, setExists(ctx, a.name), (found) => {
        if (found) return settled(`ipset set ${a.name} already exists for ${a.family}`);
        return planEdit(a.name, {
          would: `ipset set ${a.name} would be added for ${a.family}`,
          did: `ipset set ${a.name} created successfully for ${a.family}`,
          failure: `Failed to create set ${a.name} for ${a.family}`,
          make: () => createSet(ctx, a),
        });
      }),
  }),
  set_absent: defineState({
    summary: 'Make sure that a set does not exist.',
    params: { name: setName, family },
    toleratesUnknown: true,
    plan: (a, ctx, site) =>
      planObject(site, setExists(ctx, a.name), (found) => {
        if (!found) return settled(`ipset set ${a.name} for ${a.family} is already absent`);
        return planEdit(a.name, {
          would: `ipset set ${a.name} for ${a.family} would be removed`,
          did: `ipset set ${a.name} deleted successfully for family ${a.family}`,
          failure: `Failed to delete set ${a.name} for ${a.family}`,
          make: () => ipset(ctx, 'destroy', a.name),
        });
      }),
  }),
  present: entryState('Make sure that a set has these entries.', {
    isNeeded: async (set, entry) => !(await set?.holds(entry)),
    make: (set, entry) => set.add(entry),
    say: ({ set_name: set, family: version }, element, whole) => ({
      kept: `entry for ${element} already in set ${set} for ${version}`,
      would: `entry ${element} would be added to set ${set} for family ${version}`,
      did: `entry ${whole} added to set ${set} for family ${version}`,
      failure: `Failed to add to entry ${whole} to set ${set} for family ${version}.`,
    }),
  }),
  absent: entryState('Make sure that a set does not have these entries.', {
    isNeeded: async (set, entry) => Boolean(await set?.holdsAnyOf(entry)),
    make: (set, entry) => set.remove(entry),
    say: ({ set_name: set, family: version }, element, whole) => ({
      kept: `ipset entry for ${whole} not present in set ${set} for ${version}`,
      would: `ipset entry ${element} would be removed from set ${set} for ${version}`,
      did: `ipset entry ${whole} removed from set ${set} for ${version}`,
      failure: `Failed to delete ipset entry from set ${set} for ${version}. Attempted entry was ${whole}.`,
    }),
  }),
  flush: defineState({
    summary: 'Remove all entries of a set, on every run.',
    params: { name: setName, family },
    toleratesUnknown: true,
    plan: (a, ctx) =>
      planEdit(a.name, {
        would: `ipset entries in set ${a.name} for ${a.family} would be flushed`,
        did: `Flushed ipset entries from set ${a.name} for ${a.family}`,
        failure: `Failed to flush ipset entries from set ${a.name} for ${a.family}`,
        make: () => ipset(ctx, 'flush', a.name),
      }),
  }),
};
