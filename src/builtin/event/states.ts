import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import {
  defineState,
  type Plan,
  pending,
  type StateSpec,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { Dict, dict } from '../../value/value.js';
import { sendParams } from './functions.js';

const PARAMS = {
  name: p.str("The event's tag"),
  ...sendParams,
  show_changed: p.bool('Report the event as a change').default(true),
  kwargs: p.extra('Further data'),
};

function fire({ name, show_changed, kwargs, ...rest }: Args<typeof PARAMS>, ctx: Context): Plan {
  const changes = show_changed ? dict({ tag: name, data: rest.data }) : new Dict();
  return pending('Event would have been fired', changes, async () => {
    await ctx.call('event.send', [name], new Dict(kwargs).update(dict(rest)));
    return succeeded('Event fired', changes);
  });
}

const send: StateSpec = defineState({
  summary: "Put an event on the master's bus.",
  params: PARAMS,
  plan: fire,
  planWatch: fire,
});

const wait: StateSpec = defineState({
  summary: "Put an event on the master's bus when something that this state watches has changed.",
  params: PARAMS,
  plan: () => settled(''),
  planWatch: fire,
});

export const states: StateTable = { send, fire_master: send, wait, watch: wait };
