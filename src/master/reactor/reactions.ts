import { ArgumentError } from '../../core/errors.js';
import { SourceError } from '../../core/source-error.js';
import type { Rendered } from '../../plugin/render.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict, numberOf, sequenceOf, type Value } from '../../value/value.js';

const CLIENTS: ReadonlyMap<string, string> = new Map([
  ['local', 'local'],
  ['cmd', 'local'],
  ['runner', 'runner'],
  ['wheel', 'wheel'],
]);
const COMMON_KEYS: readonly Value[] = ['order', 'args', 'arg', 'kwarg'];
const REQUISITE = /^(?:require|watch|onchanges|onfail)(?:_in|_any)?$/;
const LOCAL_KEYS: readonly Value[] = [
  'tgt',
  'tgt_type',
  'delimiter',
  'ret',
  'ret_config',
  'metadata',
  'timeout',
  'name',
];

/**
 * Returns the reactions in a rendered file, in order. Each has `id`, `client`, `fun` and `arg` in wire form, and a
 * `local` one has its target too. A fault in any throws, so that half a file never runs.
 */
export function readReactions({ data, locate }: Rendered, warn: (message: string) => void): Dict[] {
  if (!(data instanceof Dict)) throw new ArgumentError('A reactor file must hold a mapping of IDs to reactions.');
  const reactions: Dict[] = [];
  for (const [id, body] of data) {
    let path = [id];
    try {
      const calls = typeof body === 'string' ? new Dict([[body, null]]) : body;
      if (!(calls instanceof Dict)) throw new ArgumentError("must hold a function, such as 'local.state.apply:'.");
      for (const [name, items] of calls) {
        path = [id, name];
        reactions.push(
          readReaction(str(name), items, (text) => warn(`The reaction ${repr(id)} ${text}`)).set('id', str(id)),
        );
      }
    } catch (error) {
      if (!(error instanceof ArgumentError)) throw error;
      const [reason, place] = [`The reaction ${repr(id)} ${error.message}`, locate(path)];
      throw place ? new SourceError(reason, place) : new ArgumentError(reason);
    }
  }
  return reactions.sort((a, b) => rank(a) - rank(b));
}

function rank(reaction: Dict): number {
  const order = reaction.get('order');
  return Number(numberOf(order) ?? (order === 'first' ? 0 : order === 'last' ? 2e6 : 1e6));
}

function readReaction(name: string, items: Value, warn: (text: string) => void): Dict {
  const listed = sequenceOf(items ?? []);
  if (!listed) throw new ArgumentError("must list its arguments, each after a '-'.");
  const [kind = '', ...words] = [name, ...listed.filter((item) => typeof item === 'string')].join('.').split('.');
  const client = CLIENTS.get(kind);
  if (!client || words.length !== 2) {
    throw new ArgumentError(
      `must name a function after 'local.', 'runner.' or 'wheel.', not '${[kind, ...words].join('.')}'.`,
    );
  }
  const given = mappingOf(
    listed.filter((item) => typeof item !== 'string'),
    'its arguments',
  );
  const others = new Dict([...given].filter(([key]) => !COMMON_KEYS.includes(key)));
  for (const key of [...others.keys()].filter((each) => REQUISITE.test(str(each)))) {
    others.delete(key);
    warn(`has ${repr(key)}, which has no effect: reactions do not wait for each other.`);
  }
  const arg = given.get('arg') ?? [];
  const args = given.has('args') ? [] : (sequenceOf(arg) ?? [arg]);
  const kwargs = mappingOf(given.get('args') ?? given.get('kwarg') ?? [], given.has('args') ? "'args'" : "'kwarg'");
  if (given.has('args') && (given.has('arg') || given.has('kwarg')))
    warn("has 'args', so 'arg' and 'kwarg' are left out.");
  const reaction = dict({ client, fun: words.join('.'), order: given.get('order') });
  if (client !== 'local' && !given.has('args'))
    return reaction.set('arg', toWireArgs({ args, kwargs: others.update(kwargs) }));
  if (client === 'local' && (others.get('tgt') ?? null) === null) throw new ArgumentError("has no 'tgt'.");
  for (const [key, value] of others) {
    if (client === 'local' && LOCAL_KEYS.includes(key)) reaction.set(key, value);
    else warn(`has ${repr(key)}, which has no effect. A function's arguments go under 'args'.`);
  }
  return reaction.set('arg', toWireArgs({ args, kwargs }));
}

/** Merges a mapping, or a list of mappings, into one. */
function mappingOf(value: Value, what: string): Dict {
  const merged = new Dict();
  for (const item of sequenceOf(value) ?? [value]) {
    if (!(item instanceof Dict)) throw new ArgumentError(`must give ${what} as 'name: value'.`);
    merged.update(item);
  }
  return merged;
}
