import { fleetOf } from '../../client/fleet-calls.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { Dict } from '../../value/value.js';

export const runners: FunctionTable = {
  send: defineFunction({
    summary: "Put an event on the master's bus.",
    params: { tag: p.str("The event's tag"), data: p.dict("The event's data").optional() },
    examples: ["salt-run event.send shop/deploy '{release: 42}'"],
    run: async (a, ctx) => {
      await fleetOf(ctx).fire(a.tag, a.data ?? new Dict());
      return true;
    },
  }),
};
