import { type Dict, dict } from '../value/value.js';
import { type Args, p } from './params.js';

/** The arguments by which the HTTP API and an orchestration name a job's returners. */
export const returnerParams = {
  ret: p.strings("Returners that also get each minion's result").default([]),
  ret_config: p.str("The name of the returners' other settings on the minions").optional(),
  ret_kwargs: p.dict('Settings for the returners').optional(),
} as const;

export function returnerFields({ ret, ret_config, ret_kwargs }: Args<typeof returnerParams>): Dict {
  return dict({
    ret: ret.join(',') || undefined,
    ret_config: ret_config || undefined,
    ret_kwargs: ret_kwargs?.size ? ret_kwargs : undefined,
  });
}
