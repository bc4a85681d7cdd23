import { keywordsFor, mappingOf } from '../../plugin/perform.js';
import { defineState, failed, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { equal } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { certParams } from './certbot.js';

/** The entries that the other mapping lacks or has otherwise, at any depth. */
function notIn(other: Dict, own: Dict): Dict {
  const differing = [...own].filter(([key, value]) => !equal(other.get(key) ?? null, value));
  const narrowed = (key: Value, value: Value): Value =>
    value instanceof Dict ? notIn(mappingOf(other.get(key)), value) : value;
  return new Dict(differing.map(([key, value]) => [key, narrowed(key, value)]));
}

export const states: StateTable = {
  cert: defineState({
    summary: 'Make sure that certbot has a certificate that does not need renewal.',
    params: certParams,
    plan: async (a, ctx) => {
      const certname = a.certname ?? a.name;
      const info = async (): Promise<Dict> => mappingOf(await ctx.call('acme.info', [certname]));
      const old = await info();
      if (old.size > 0 && !truthy(await ctx.call('acme.needs_renewal', [certname, a.renew]))) {
        return settled(`Certificate ${certname} exists and does not need renewal.`);
      }
      const predicted = `Certificate ${certname} would have been ${old.size > 0 ? 'renewed' : 'obtained'}.`;
      return pending(predicted, dict({ old: 'current certificate', new: 'new certificate' }), async () => {
        const answer = mappingOf(await ctx.call('acme.cert', [], keywordsFor(certParams, a)));
        const comment = str(answer.get('comment') ?? '');
        if (answer.get('result') === false) return failed(comment);
        const now = await info();
        const sides = dict({ old: notIn(now, old), new: notIn(old, now) });
        return succeeded(comment, new Dict([...sides].filter(([, side]) => truthy(side))));
      });
    },
  }),
};
