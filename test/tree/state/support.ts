import { Outcome } from '../../../src/plugin/function.js';
import { masterless } from '../../support/masterless.js';
import { toDict, toPlain } from '../../support/values.js';

/** Applies an SLS in a context, and gives its exit status and its entries by ID, or its list of errors. */
export async function applyIn(ctx, sls = 'site', kwargs = {}) {
  const outcome = await ctx.invoke('state.apply', [sls], toDict(kwargs));
  const value = toPlain(outcome instanceof Outcome ? outcome.value : outcome);
  if (Array.isArray(value)) return { retcode: outcome.retcode, errors: value.join('\n'), states: {} };
  const states = Object.fromEntries(Object.values(value).map((entry) => [entry.__id__ ?? entry.name, entry]));
  return { retcode: outcome.retcode, errors: '', states };
}

export async function applySls(text: string, others = {}, kwargs = {}) {
  const minion = await masterless({ states: { 'site.sls': text, ...others } });
  return { ...minion, ...(await applyIn(minion.ctx, 'site', kwargs)) };
}
