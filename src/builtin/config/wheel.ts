import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { deepCopy } from '../../value/value.js';

export const wheel: FunctionTable = {
  values: defineFunction({
    summary: "Give the master's settings.",
    params: {},
    run: (_, ctx) => deepCopy(ctx.opts.data),
  }),
};
