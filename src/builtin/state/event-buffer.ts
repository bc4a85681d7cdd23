import { fleetOf } from '../../client/fleet-calls.js';
import { BoundedQueue } from '../../core/bounded-queue.js';
import { onAbort } from '../../core/lifecycle.js';
import type { Context } from '../../plugin/context.js';
import type { FleetEvent } from '../../plugin/fleet.js';
import type { Chunk } from '../../tree/state/chunk.js';
import { compileGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';

/** Past this number, the oldest unclaimed event is dropped. */
export const MAX_BUFFERED_EVENTS = 20_000;
const START_TAG = /^(salt\/minion\/.*\/start|minion_start)$/s;

/** An orchestration keeps the events that its steps wait for, from its start until a step claims them. */
export class EventBuffer {
  overflowed = false;
  readonly #unclaimed = new Set<FleetEvent>();
  readonly #readers = new Set<BoundedQueue<FleetEvent>>();
  #failure: unknown;

  constructor(readonly tags: ReadonlySet<string>) {}

  /** Events are collected while `work` runs. */
  async during<T>(ctx: Context, work: () => Promise<T>): Promise<T> {
    const stop = new AbortController();
    const release = onAbort(ctx.signal, () => stop.abort(ctx.signal.reason));
    try {
      void this.#collect(await fleetOf(ctx).follow(`${commonStart([...this.tags])}*`, stop.signal));
      return await work();
    } finally {
      release();
      stop.abort();
    }
  }

  /** A reader gets the unclaimed events and then each new one, until the signal aborts. It throws if the master is lost. */
  async *read(until: AbortSignal): AsyncGenerator<FleetEvent> {
    const reader = new BoundedQueue<FleetEvent>(Number.POSITIVE_INFINITY);
    for (const event of this.#unclaimed) reader.offer(event);
    if (this.#failure) reader.close(this.#failure);
    const release = onAbort(until, () => reader.close());
    this.#readers.add(reader);
    try {
      yield* reader;
    } finally {
      release();
      this.#readers.delete(reader);
    }
  }

  /** Waits that begin later do not see a claimed event. */
  claim(event: FleetEvent): void {
    this.#unclaimed.delete(event);
  }

  /** A start that came before a minion was sent a job cannot be the restart which that job causes. */
  forgetStarts(ids: readonly string[]): void {
    const busy = new Set(ids);
    for (const event of this.#unclaimed) {
      if (START_TAG.test(event.tag) && busy.has(str(event.data.get('id') ?? null))) this.claim(event);
    }
  }

  async #collect(events: AsyncIterable<FleetEvent>): Promise<void> {
    const tests = Array.from(this.tags, compileGlob);
    try {
      for await (const event of events) {
        if (!tests.some((matches) => matches(event.tag))) continue;
        const [oldest] = this.#unclaimed.add(event);
        if (oldest && this.#unclaimed.size > MAX_BUFFERED_EVENTS) this.overflowed = this.#unclaimed.delete(oldest);
        for (const reader of this.#readers) reader.offer(event);
      }
    } catch (error) {
      this.#failure = error;
      for (const reader of this.#readers) reader.close(error);
    }
  }
}

/** Returns the plain text that all the globs start with. */
function commonStart(globs: readonly string[]): string {
  let start = globs[0]?.replace(/[*?[].*/s, '') ?? '';
  for (const glob of globs) while (!glob.startsWith(start)) start = start.slice(0, -1);
  return start;
}

/** An orchestration within another shares its memo, and has a job ID of its own. */
function buffersByJob(): Map<string, EventBuffer> {
  return new Map();
}

export function eventBufferOf(ctx: Context): EventBuffer | undefined {
  return ctx.memo.of(buffersByJob).get(ctx.job.jid);
}

/** The subscription comes before the first step, so that no awaited event is missed. */
export function whileListening<T>(ctx: Context, chunks: readonly Chunk[], work: () => Promise<T>): Promise<T> {
  const waits = chunks.filter(({ module, fun }) => module === 'salt' && fun === 'wait_for_event');
  if (waits.length === 0) return work();
  const buffer = new EventBuffer(new Set(waits.map(({ name }) => str(name))));
  ctx.memo.of(buffersByJob).set(ctx.job.jid, buffer);
  return buffer.during(ctx, work);
}
