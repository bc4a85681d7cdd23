import type { Awaitable } from '../../core/awaitable.js';
import { ArgumentError } from '../../core/errors.js';
import type { Args, Params } from '../../plugin/params.js';
import type { Dict, Value } from '../../value/value.js';

declare const verified: unique symbol;

/** A minion that has proved it holds an accepted key. Only a session makes one. */
export interface MinionPrincipal {
  readonly id: string;
  /** The request came from our minion or `salt-call`. */
  readonly extended: boolean;
  readonly [verified]: true;
}

/** A reply that is signed and sealed under a key made for it alone, as pillar is. */
export class SignedReply {
  constructor(readonly packed: Uint8Array) {}
}

/**
 * Answers one sealed command. `load` has the verified `id`, and no `tok`, `nonce`, `ts` or `saltpan`.
 *
 * A reply is an acknowledgement. A `RefusedError` or `ArgumentError` is final, and the minion gets Salt's empty
 * answer. After any other error, such as a full disk, it is told to try later.
 */
export type MinionRoute = (who: MinionPrincipal, load: Dict) => Awaitable<Value | SignedReply>;

/** Handlers by `cmd`. */
export type MinionRoutes = Readonly<Record<string, MinionRoute>>;

/** A route whose fields are checked against a declaration. Fields that it does not declare are let through. */
export function minionRoute<P extends Params>(
  fields: P,
  handle: (who: MinionPrincipal, body: Args<P>, load: Dict) => Awaitable<Value | SignedReply>,
): MinionRoute {
  return (who, load) => handle(who, readFields(fields, load), load);
}

function readFields<P extends Params>(fields: P, load: Dict): Args<P> {
  const body: Record<string, unknown> = {};
  for (const [name, param] of Object.entries(fields)) {
    const value = load.get(name);
    try {
      if (value === undefined && param.fallback === undefined) throw new ArgumentError('is missing');
      body[name] = value === undefined ? param.absent() : param.coerce(value);
    } catch (error) {
      throw error instanceof ArgumentError ? new ArgumentError(`the field '${name}' ${error.message}`) : error;
    }
  }
  return body as Args<P>;
}
