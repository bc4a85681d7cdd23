import type { OpenedPlugin } from '../../tree/extensions/supervised/opened.js';
import { Dict, dict } from '../../value/value.js';
import type { Returner } from './returner.js';

/** A tree's returner or Salt's, which is called as Salt calls it and finds its own settings. */
export function pluginReturner({ functions, call }: OpenedPlugin): Returner {
  return {
    writeResult: async (result, _setting, _host, job) => {
      const given = job?.get('ret_kwargs');
      await call('returner', [given ? new Dict(result).set('ret_kwargs', given) : result]);
    },
    writeEvents: async (events) => void (await call('event_return', [[...events]])),
    writeJob: async ({ jid, load, minions }) => {
      if (functions.has('prep_jid')) await call('prep_jid', [], dict({ nocache: false, passed_jid: jid }));
      const params = functions.get('save_load');
      if (params)
        await call('save_load', [jid, load], dict(params.includes('minions') ? { minions: [...minions] } : {}));
    },
    cleanOldJobs: async () => void (functions.has('clean_old_jobs') && (await call('clean_old_jobs', []))),
  };
}
