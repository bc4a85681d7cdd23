import { CommandError, isExplained, messageOf } from '../core/errors.js';
import { Dict, type Value } from '../value/value.js';
import { allFunctions } from './catalog.js';
import type { Context, DaemonQuestion } from './context.js';
import type { Params } from './params.js';

/**
 * Makes a state's change through the execution function that Salt's state calls, so that a tree's own version of it
 * serves too. Ours throw on failure; those written for Salt give False.
 */
export async function perform(ctx: Context, name: string, args: readonly Value[], kwargs?: Dict): Promise<Value> {
  const answer = await ctx.call(name, args, kwargs);
  if (answer === false) throw new CommandError(`${name} returned False`);
  return answer;
}

/** Whether Saltpan or the tree has a function that a built-in state would call. Salt is not asked. */
export async function hasOwnFunction({ catalog }: Context, name: string): Promise<boolean> {
  const functions = allFunctions(catalog);
  return (await (functions.withoutSalt ?? functions).find(name)) !== undefined;
}

/** What a tree's function gave as a mapping. Anything else counts as an empty one. */
export function mappingOf(answer: Value | undefined): Dict {
  return answer instanceof Dict ? answer : new Dict();
}

/** The result is the reason that the work failed, or undefined if it did not. A bug is still thrown. */
export async function whyFailed(work: () => unknown): Promise<string | undefined> {
  try {
    await work();
    return undefined;
  } catch (error) {
    if (isExplained(error)) return messageOf(error);
    throw error;
  }
}

/** Puts `lead` before the reason if the work fails. */
export async function explained<T>(lead: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    throw isExplained(error) ? new CommandError(lead + messageOf(error)) : error;
  }
}

/** Those of a state's arguments that a function with these parameters acts on. */
export function keywordsFor<P extends Params>(params: P, given: Readonly<Record<keyof P, Value>>): Dict {
  const names = Object.keys(params).filter((name) => params[name]?.kind === 'named');
  return new Dict(names.map((name) => [name, given[name] ?? null]));
}

/** Asks the daemon something that cannot be done without it. */
export async function askRunning({ node }: Context, question: DaemonQuestion, body?: Dict): Promise<Value> {
  const answer = await node.askDaemon(question, body);
  if (answer === undefined) throw new CommandError('salt-minion is not running.');
  return answer;
}
