import { randomInt } from 'node:crypto';
import { ArgumentError, CommandError } from '../core/errors.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { lookUp, parseReference, type Reference } from '../tree/sdb/reference.js';
import { str } from '../value/repr.js';
import { isSdbReference } from '../value/sdb-reference.js';
import type { Value } from '../value/value.js';

const LONGEST_HASH = 1_000_000;
const uri = p.any('`sdb://profile/key`');

/** Gives False, as Salt does, for a reference that names nothing. */
async function change(
  ctx: Context,
  given: Value,
  act: (reference: Reference) => Promise<Value>,
): Promise<Value | Outcome> {
  const reference = await parseReference(ctx, given);
  if (typeof reference !== 'string') return act(reference);
  ctx.log.error(reference);
  return new Outcome(false, 1);
}

function refuse({ profile }: Reference, operation: string): never {
  throw new CommandError(`The sdb driver '${str(profile.get('driver') ?? '')}' cannot ${operation} a value.`);
}

async function store(ctx: Context, reference: Reference, value: Value): Promise<Value> {
  return reference.driver.set ? reference.driver.set(ctx, reference, value) : refuse(reference, 'set');
}

export const functions: FunctionTable = {
  get: defineFunction({
    summary: 'Look up an `sdb://` reference. Any other value is given back as it is.',
    params: { uri, strict: p.bool('Fail for a value that is no reference, or names no profile').default(false) },
    examples: ["salt '*' sdb.get sdb://osenv/HOME"],
    run: async (a, ctx) => {
      const reference = a.strict ? await parseReference(ctx, a.uri) : undefined;
      if (typeof reference === 'string') throw new ArgumentError(reference);
      return isSdbReference(a.uri) ? lookUp(ctx, a.uri) : a.uri;
    },
  }),
  set: defineFunction({
    summary: 'Store a value under an `sdb://` reference.',
    params: { uri, value: p.any('The value') },
    run: (a, ctx) => change(ctx, a.uri, (reference) => store(ctx, reference, a.value)),
  }),
  delete: defineFunction({
    summary: 'Remove the value of an `sdb://` reference. As in Salt, no built-in driver can.',
    params: { uri },
    run: (a, ctx) =>
      change(ctx, a.uri, async (reference) =>
        reference.driver.delete ? reference.driver.delete(ctx, reference) : refuse(reference, 'delete'),
      ),
  }),
  get_or_set_hash: defineFunction({
    summary: 'Look up an `sdb://` reference, and store random text there if it has no value.',
    params: {
      uri,
      length: p.int('The number of characters').default(8),
      chars: p.str('The characters to choose from').default('abcdefghijklmnopqrstuvwxyz0123456789!@#$%^&*(-_=+)'),
    },
    run: (a, ctx) =>
      change(ctx, a.uri, async (reference) => {
        const found = await reference.driver.get(ctx, reference);
        if (found !== null) return found;
        const chars = [...a.chars];
        if (chars.length === 0 || a.length < 1 || a.length > LONGEST_HASH) {
          throw new ArgumentError(`'chars' must not be empty, and 'length' must be from 1 to ${LONGEST_HASH}.`);
        }
        const made = Array.from({ length: a.length }, () => chars[randomInt(chars.length)]).join('');
        await store(ctx, reference, made);
        return made;
      }),
  }),
};
