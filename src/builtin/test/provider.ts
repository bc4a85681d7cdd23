import { defineFunction, type FunctionTable, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { Dict } from '../../value/value.js';

/** These run in a job process, because only there are a tree's own modules loaded. */
export const providerFunctions: FunctionTable = runningIn('job process', {
  provider: defineFunction({
    summary: "Give Salt's name for what serves a module here, such as `aptpkg` or `systemd_service`, or ''.",
    params: { module: p.str("The module's name") },
    run: (a, ctx) => ctx.catalog.providers.serving(a.module),
  }),
  providers: defineFunction({
    summary: 'Give the module that each provider serves here.',
    params: {},
    run: async (_a, { catalog }) => {
      await catalog.functions.confirm?.();
      const served = new Dict();
      for (const module of catalog.functions.modules()) served.set(await catalog.providers.serving(module), module);
      return served;
    },
  }),
});
