import { expect } from 'vitest';
import { masterless } from './masterless.js';

interface StateResult {
  result: boolean | null;
  comment: string;
  changes: Record<string, unknown>;
}

/** A masterless minion that runs one state at a time. */
export async function stateRunner(setup?: Parameters<typeof masterless>[0]) {
  const minion = await masterless(setup);
  const apply = async (fun: string, args: object, test = false) => {
    const answer = await minion.call('state.single', [fun], { ...args, test });
    return Object.values(answer as object)[0] as StateResult;
  };
  /** Checks that the state is predicted, makes a change, and then makes no more. Gives the result of the change. */
  const converge = async (fun: string, args: object) => {
    expect(await apply(fun, args, true)).toMatchObject({ result: null });
    const applied = await apply(fun, args);
    expect(applied.result, applied.comment).toBe(true);
    expect(applied.changes).not.toEqual({});
    const again = await apply(fun, args);
    expect([again.result, again.changes], again.comment).toEqual([true, {}]);
    return applied;
  };
  return { ...minion, apply, converge };
}
