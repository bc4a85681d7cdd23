import { CommandError } from '../../core/errors.js';
import type { FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, type StateTable, settled } from '../../plugin/state.js';
import { existence, planChange, planObject } from '../../system/databases/objects.js';
import { equal } from '../../value/compare.js';
import { dumpJson, parseJson } from '../../value/json.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { Rabbit, rabbitFunction, runas } from './client.js';

const COMPONENT = 'federation-upstream';

const name = p.str('The upstream');
const settingParams = {
  uri: p.any('Its AMQP URI, or a list of them'),
  prefetch_count: p.int('The most messages that may be unacknowledged').optional(),
  reconnect_delay: p.int('Seconds to wait before connecting again').optional(),
  ack_mode: p.str('`on-confirm`, `on-publish` or `no-ack`').optional(),
  trust_user_id: p.bool("Keep the messages' user IDs").optional(),
  exchange: p.str("The upstream's exchange").optional(),
  max_hops: p.int('The most links that a message may cross').optional(),
  expires: p.int("Milliseconds until the upstream's unused queue is removed").optional(),
  message_ttl: p.int('Milliseconds that a message may wait there').optional(),
  ha_policy: p.str('The `x-ha-policy` of that queue').optional(),
  queue: p.str("The upstream's queue").optional(),
};

function settingsOf(a: Args<typeof settingParams>): Dict {
  const given = (Object.keys(settingParams) as (keyof typeof settingParams)[]).filter((key) => truthy(a[key]));
  return new Dict(given.map((key) => [key.replaceAll('_', '-'), a[key]]));
}

/** A URI may hold the user's password, and in its query that of a TLS key. */
function withoutPasswords(value: Value): Value {
  if (value instanceof Dict) return new Dict(Array.from(value, ([key, item]) => [key, withoutPasswords(item)]));
  if (typeof value !== 'string') return sequenceOf(value)?.map(withoutPasswords) ?? value;
  return value.replace(/(:\/\/[^:/@]*:).*@/s, '$1<redacted>@').replace(/([?&]password=)[^&]*/g, '$1<redacted>');
}

async function list(rabbit: Rabbit): Promise<Map<Value, Dict>> {
  const rows = (sequenceOf(await rabbit.json('list_parameters')) ?? []).filter((row) => row instanceof Dict);
  const settings = (value: Value = null): Dict =>
    p.dict('').coerce(typeof value === 'string' ? parseJson(value) : value);
  return new Map(
    rows
      .filter((row) => row.get('component') === COMPONENT)
      .map((row) => [row.get('name') ?? null, settings(row.get('value'))]),
  );
}

async function find(rabbit: Rabbit, upstream: string): Promise<Dict | undefined> {
  return (await list(rabbit)).get(upstream);
}

/** `set_parameter` would need the URI on the command line, whereas an import is read from standard input. */
async function set(rabbit: Rabbit, upstream: string, value: Dict): Promise<void> {
  const stdin = dumpJson(dict({ parameters: [dict({ component: COMPONENT, vhost: '/', name: upstream, value })] }));
  await rabbit.ctl('import_definitions', [], { stdin }).catch((error: unknown) => {
    // RabbitMQ quotes a URI that it refuses, whole and in pieces.
    const quotesUri = error instanceof CommandError && /:\/\/|not a valid URI/.test(error.message);
    throw quotesUri ? new CommandError('RabbitMQ command failed: the uri is not valid') : error;
  });
}

function clear(rabbit: Rabbit, upstream: string): Promise<string> {
  return rabbit.ctl('clear_parameter', [COMPONENT, upstream]);
}

export const upstreamFunctions: FunctionTable = {
  list_upstreams: rabbitFunction(
    'List the federation upstreams, each as JSON without its passwords.',
    {},
    async (rabbit) => {
      const shown = (settings: Dict): string => dumpJson(withoutPasswords(settings), { separators: [',', ':'] });
      return new Dict(Array.from(await list(rabbit), ([upstream, settings]) => [upstream, shown(settings)]));
    },
  ),
  upstream_exists: rabbitFunction('Say whether an upstream exists.', { name }, (rabbit, a, ctx) =>
    existence(ctx, find(rabbit, a.name)),
  ),
  set_upstream: rabbitFunction('Add or replace an upstream.', { name, ...settingParams }, (rabbit, a) =>
    set(rabbit, a.name, settingsOf(a)).then(() => true),
  ),
  delete_upstream: rabbitFunction('Remove an upstream.', { name }, (rabbit, a) =>
    clear(rabbit, a.name).then(() => true),
  ),
};

/** The settings that the other mapping lacks or has otherwise, if there are any. */
function notIn(other: Dict, settings: Dict): Dict | undefined {
  const differing = [...settings].filter(([key, value]) => !equal(other.get(key) ?? null, value));
  return differing.length > 0 ? new Dict(differing) : undefined;
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a federation upstream exists, with only these settings.',
    params: { name, ...settingParams, runas },
    plan: (a, ctx, site) => {
      const [rabbit, wanted] = [new Rabbit(ctx, a.runas), settingsOf(a)];
      return planObject(site, find(rabbit, a.name), (old) => {
        if (old && equal(old, wanted)) return settled(`Upstream "${a.name}" already present as specified.`);
        const verb = old ? 'update' : 'create';
        const changes = dict(old ? { old: notIn(wanted, old), new: notIn(old, wanted) } : { old: null, new: wanted });
        return planChange({
          would: `Upstream "${a.name}" would have been ${verb}d.`,
          did: `Upstream "${a.name}" ${verb}d.`,
          failure: `Error trying to ${verb} upstream`,
          changes: p.dict('').coerce(withoutPasswords(changes)),
          make: () => set(rabbit, a.name, wanted),
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a federation upstream does not exist.',
    params: { name, runas },
    plan: (a, ctx, site) => {
      const rabbit = new Rabbit(ctx, a.runas);
      return planObject(site, find(rabbit, a.name), (found) => {
        if (!found) return settled(`The upstream "${a.name}" is already absent.`);
        return planChange({
          would: `Upstream "${a.name}" would have been deleted.`,
          did: `Upstream "${a.name}" has been deleted.`,
          failure: 'Error trying to delete upstream',
          changes: dict({ old: a.name, new: null }),
          make: () => clear(rabbit, a.name),
        });
      });
    },
  }),
};
