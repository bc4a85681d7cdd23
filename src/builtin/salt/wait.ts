import { LONGEST_TIMER_MS } from '../../core/lifecycle.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, failed, pending, type Report, type StateSpec, succeeded } from '../../plugin/state.js';
import { compileGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { EventBuffer, eventBufferOf, MAX_BUFFERED_EVENTS } from '../state/event-buffer.js';

const params = {
  name: p.str('A glob for the tag'),
  id_list: p.list('The values to wait for, usually the IDs of minions'),
  event_id: p.str("The field of the event's data that holds such a value, or a list of them").default('id'),
  timeout: p.number('The most seconds to wait').default(300),
  node: p.oneOf('Whose bus', ['master']).default('master'),
};

export const waitForEvent: StateSpec = defineState({
  summary: 'Wait for an event from each of a list of minions. Events since the start of the orchestration count.',
  params,
  plan: (a, ctx) =>
    pending(`Orchestration would wait for event '${a.name}'`, new Dict(), () => {
      const shared = eventBufferOf(ctx);
      if (shared?.tags.has(a.name)) return wait(a, shared);
      // A slot has filled in the tag.
      const own = new EventBuffer(new Set([a.name]));
      return own.during(ctx, () => wait(a, own));
    }),
});

async function wait(a: Args<typeof params>, buffer: EventBuffer): Promise<Report> {
  const [started, matches] = [performance.now(), compileGlob(a.name)];
  const [missing, seen]: [Value[], Value[]] = [[...a.id_list], []];
  const deadline = AbortSignal.timeout(Math.min(Math.max(0, Math.ceil(a.timeout * 1000)), LONGEST_TIMER_MS));
  for await (const event of missing.length > 0 ? buffer.read(deadline) : []) {
    for (const value of matches(event.tag) ? identifiersIn(event.data, a.event_id) : []) {
      const at = missing.findIndex((wanted) => str(wanted) === str(value));
      if (at === -1) continue;
      seen.push(...missing.splice(at, 1));
      buffer.claim(event);
    }
    if (missing.length === 0) break;
  }
  const changes = dict({ minions_seen: seen.length > 0 ? seen : undefined });
  const seconds = ((performance.now() - started) / 1000).toFixed(3);
  if (missing.length === 0) return succeeded(`All events seen in ${seconds} seconds.`, changes);
  const dropped = buffer.overflowed ? ` Only the latest ${MAX_BUFFERED_EVENTS} events were kept.` : '';
  return failed(`Timeout value reached.\nNo event came for: ${missing.map(str).join(', ')}.${dropped}`, changes);
}

/** The data of an event from `event.send` lies one level down, under `data`. */
function identifiersIn(data: Dict, name: string): readonly Value[] {
  const inner = data.get('data');
  const value = data.get(name) ?? (inner instanceof Dict ? inner.get(name) : undefined) ?? null;
  return sequenceOf(value) ?? (value === null ? [] : [value]);
}
