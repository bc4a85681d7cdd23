import { bind } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import type { Args, Params } from '../../plugin/params.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';

/** What follows a name in `ext_pillar` is keyword arguments, a list of arguments, or one argument. */
export function bindSettings<P extends Params>(params: P, settings: Value, { log }: Context): Args<P> {
  const [args, kwargs] = settings instanceof Dict ? [[], settings] : [sequenceOf(settings) ?? [settings], new Dict()];
  return bind(params, { args, kwargs }, { warn: (message) => log.warn(message) });
}
