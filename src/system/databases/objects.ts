// The states of PostgreSQL, MySQL and RabbitMQ share one shape: ask the server for an object, and make one change.
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { Outcome } from '../../plugin/function.js';
import { whyFailed } from '../../plugin/perform.js';
import { failed, type Plan, pending, type StateSite, succeeded } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';

/** The client is not installed, or it cannot sign in to its server. An earlier state may yet mend that. */
export class Unreachable extends CommandError {}

/** The server answers, but lacks the database or virtual host that would hold the object. */
export class MissingContainer extends Unreachable {}

/** One change to an object, in Salt's words. */
export interface Change {
  readonly would: string;
  readonly did: string;
  /** The server's own reason is added to this. */
  readonly failure: string;
  readonly changes: Dict;
  /** Whether a dry run reports the changes too. */
  readonly predictsChanges?: boolean;
  readonly make: () => Promise<unknown>;
}

export function planChange({ would, did, failure, changes, predictsChanges, make }: Change): Plan {
  return pending(would, predictsChanges ? changes : new Dict(), async () => {
    const reason = await whyFailed(make);
    return reason === undefined ? succeeded(did, changes) : failed(`${failure} (${reason})`);
  });
}

/** The usual change of a state that adds an object. */
export function creation(kind: string, name: string): Omit<Change, 'make'> {
  return {
    would: `${kind} ${name} is set to be created`,
    did: `The ${kind.toLowerCase()} ${name} has been created`,
    failure: `Failed to create ${kind.toLowerCase()} ${name}`,
    changes: dict().set(name, 'Present'),
  };
}

/** The usual change of a state that removes an object. */
export function removal(kind: string, name: string): Omit<Change, 'make'> {
  return {
    would: `${kind} ${name} is set to be removed`,
    did: `${kind} ${name} has been removed`,
    failure: `${kind} ${name} failed to be removed`,
    changes: dict().set(name, 'Absent'),
  };
}

export function nothingToRemove(kind: string, name: string): string {
  return `${kind} ${name} is not present, so it cannot be removed`;
}

/** Plans from what `lookup` finds. With no server to ask, a dry run takes the object as missing and a real run fails. */
export async function planObject<T>(
  site: StateSite,
  lookup: Promise<T | undefined>,
  decide: (found: T | undefined) => Plan,
): Promise<Plan> {
  try {
    return decide(await lookup);
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    const plan = decide(undefined);
    if (error instanceof MissingContainer) return plan;
    const predict = (): Plan['predicted'] => {
      site.warn(`The server could not be asked: ${error.message}`);
      return plan.predicted;
    };
    return { ...plan, predict, apply: () => failed(error.message) };
  }
}

/** Templates ask whether an object exists before its server does, so no server means False, with a failing status. */
export async function existence(ctx: Context, lookup: Promise<unknown>): Promise<boolean | Outcome> {
  try {
    return Boolean(await lookup);
  } catch (error) {
    if (error instanceof MissingContainer) return false;
    if (!(error instanceof Unreachable)) throw error;
    ctx.log.error(error.message);
    return new Outcome(false, 1);
  }
}

/** Salt's functions give False, and change nothing, where the change is not needed. */
export async function changeIf(needed: unknown, make: () => Promise<unknown>): Promise<boolean> {
  if (needed) await make();
  return Boolean(needed);
}

/** A setting such as `postgres.host`, from the config, grains or pillar. */
export async function clientSetting(ctx: Context, name: string): Promise<string | undefined> {
  return str((await ctx.call('config.option', [name])) ?? '') || undefined;
}
