import { masterless } from './masterless.js';

/** A masterless minion in this process. `state` applies one state, and gives its result, comment and changes. */
export async function singleStates() {
  const minion = await masterless();
  async function state(fun: string, name: string, kwargs: object = {}) {
    const run = await minion.call('state.single', [fun, name], kwargs);
    const [{ result, comment, changes }] = Object.values(run as object);
    return { result, comment, changes };
  }
  return { ...minion, state };
}
