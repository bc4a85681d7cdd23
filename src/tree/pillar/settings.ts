import { bind, type Call } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import type { Args, Params } from '../../plugin/params.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';

/** What follows a name in `ext_pillar` is keyword arguments, a list of arguments, or one argument. */
export function settingsAsCall(settings: Value): Call {
  return settings instanceof Dict
    ? { args: [], kwargs: settings }
    : { args: sequenceOf(settings) ?? [settings], kwargs: new Dict() };
}

export function bindSettings<P extends Params>(params: P, settings: Value, { log }: Context): Args<P> {
  return bind(params, settingsAsCall(settings), { warn: (message) => log.warn(message) });
}
