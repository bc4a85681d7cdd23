import { messageOf } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { mappingOf } from '../../plugin/perform.js';
import type { Report } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { localFields, strftime } from '../../value/strftime.js';
import { Dict, dict, Float, sequenceOf, truthy, type Value } from '../../value/value.js';
import { type Chunk, keyOf } from './chunk.js';

const REDACTED = '**********';
const SUB_STATES = 'sub_state_run';

/** When a state started, by the wall clock and by the one that measures. */
export class StateTimer {
  readonly #started = new Date();
  readonly #origin = performance.now();

  /** Salt's `start_time`, in local time, and `duration`, in milliseconds. */
  read(): Dict {
    return dict({
      start_time: strftime(localFields(this.#started), '%H:%M:%S.%f'),
      duration: new Float(Math.round((performance.now() - this.#origin) * 1000) / 1000),
    });
  }
}

/** A state's entry in the run's result. */
export function resultEntry(chunk: Chunk, report: Report, runNumber: number, details: Dict): Dict {
  const { changes, result, comment } = report;
  const entry = dict({ name: chunk.name, changes, result, comment }).update(report.extra ?? []);
  entry.delete(SUB_STATES);
  entry.set('__sls__', chunk.sls).set('__run_num__', runNumber).update(details).set('__id__', chunk.id);
  if (truthy(chunk.args.get('no_log'))) {
    for (const key of ['name', 'comment', 'changes', 'warnings']) {
      if (entry.has(key)) entry.set(key, redact(entry.get(key) ?? null));
    }
  }
  return entry;
}

/** The results that a state lists under `sub_state_run`. Each becomes an entry of its own, under the key of its `low`. */
export function subStatesOf(chunk: Chunk, { extra }: Report): { key: string; report: Report }[] {
  return (sequenceOf(extra?.get(SUB_STATES)) ?? []).map(mappingOf).map((sub) => {
    const [low, result] = [mappingOf(sub.get('low')), sub.get('result') ?? null];
    const field = (name: string, fallback: Value): string => str(low.get(name) ?? fallback);
    const [module, fun] = [field('state', chunk.module), field('fun', chunk.fun)];
    return {
      key: keyOf({ module, fun, id: field('__id__', chunk.id), name: field('name', chunk.name) }),
      report: {
        result: result === null ? null : truthy(result),
        comment: str(sub.get('comment') ?? ''),
        changes: mappingOf(sub.get('changes')),
      },
    };
  });
}

function redact(value: Value): Value {
  if (value instanceof Dict) return new Dict(Array.from(value, ([key, item]) => [key, redact(item)]));
  return sequenceOf(value)?.map(redact) ?? (truthy(value) ? REDACTED : value);
}

/** Puts a finished state on the master's event bus, if `fire_event` or `state_events` asks for that. */
export async function announce(chunk: Chunk, entry: Dict, total: number, ctx: Context): Promise<void> {
  const fireEvent = chunk.args.get('fire_event');
  if (!(ctx.master || ctx.fleet) || !(truthy(fireEvent) || ctx.opts.get('state_events'))) return;
  const [{ jid }, id] = [ctx.job, ctx.opts.get('id')];
  const label = fireEvent === true ? entry.get('name') : fireEvent;
  const event =
    typeof label === 'string'
      ? { tag: `salt/state_result/${jid}/${id}/${label}`, data: dict({ ret: entry }) }
      : {
          tag: `salt/job/${jid}/prog/${id}/${str(entry.get('__run_num__') ?? 0)}`,
          data: dict({ ret: entry, len: total }),
        };
  try {
    if (ctx.master) await ctx.master.request('_minion_event', dict({ ...event, jid }), ctx.signal);
    else await ctx.fleet?.fire(event.tag, event.data);
  } catch (error) {
    ctx.log.warn(`The event for the state '${chunk.id}' did not reach the master: ${messageOf(error)}`);
  }
}
