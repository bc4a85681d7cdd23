import { fleetOf } from '../client/fleet-calls.js';
import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { ADD_REACTOR, DELETE_REACTOR, LIST_REACTORS, REACTOR_LEADER } from '../protocol/operator/commands.js';
import { dict } from '../value/value.js';

const event = p.str("A glob for events' tags.");
const saltenv = p.ignored('Name the environment in the URL: `salt://a.sls?saltenv=dev`.', 'base');
const test = p.unsupported('There is no dry run.');

function reported(status: boolean, done: string, refused: string): Outcome {
  return new Outcome(dict({ status, comment: status ? done : refused }), Number(!status));
}

export const runners: FunctionTable = {
  list: defineFunction({
    summary: "List the running reactor's tags, each with its files.",
    params: { saltenv, test },
    run: async (_, ctx) => [...(await fleetOf(ctx).ask(LIST_REACTORS, {}))],
  }),
  add: defineFunction({
    summary: 'React to more events, until the master stops.',
    params: { event, reactors: p.strings('The reactor files, as absolute paths or `salt://` URLs.'), saltenv, test },
    examples: ["salt-run reactor.add 'salt/minion/*/start' salt://react/start.sls"],
    run: async (a, ctx) => {
      const added = await fleetOf(ctx).ask(ADD_REACTOR, { tag: a.event, locations: a.reactors });
      return reported(added, 'Reactor added.', 'Reactor already exists.');
    },
  }),
  delete: defineFunction({
    summary: 'Stop reacting to a tag, until the master stops.',
    params: { event, saltenv, test },
    run: async (a, ctx) =>
      reported(
        await fleetOf(ctx).ask(DELETE_REACTOR, { tag: a.event }),
        'Reactor deleted.',
        'Reactor does not exists.',
      ),
  }),
  is_leader: defineFunction({
    summary: 'Say whether this master reacts to events.',
    params: {},
    run: (_, ctx) => fleetOf(ctx).ask(REACTOR_LEADER, {}),
  }),
  set_leader: defineFunction({
    summary: 'Have this master react to events, or pass over them, until it stops.',
    params: { value: p.bool('Whether it reacts.').default(true) },
    run: (a, ctx) => fleetOf(ctx).ask(REACTOR_LEADER, { value: a.value }),
  }),
};
