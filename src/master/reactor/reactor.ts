import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LiveConfig } from '../../config/live.js';
import { BoundedCache } from '../../core/bounded-cache.js';
import { bundlePath } from '../../core/bundle.js';
import { messageOf } from '../../core/errors.js';
import { type Service, untilAborted } from '../../core/lifecycle.js';
import type { Logger } from '../../core/logger.js';
import { pack, unpack } from '../../protocol/codec.js';
import type { BusEvent, EventBus } from '../../protocol/events/bus.js';
import { REACTOR_USER } from '../../protocol/extensions.js';
import { MASTER_CALL } from '../../protocol/operator/messages.js';
import { fnmatch } from '../../value/glob.js';
import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { textField } from '../../value/shape.js';
import { Dict, dict, sequenceOf } from '../../value/value.js';
import type { Refusals } from '../auth/refusals.js';
import type { Cluster } from '../cluster/cluster.js';
import type { ClaimedReaction, SharedReactions } from '../cluster/shared-reactions.js';
import { administratorAs, type Caller } from '../jobs/caller.js';
import type { Publisher } from '../jobs/publisher.js';
import { Semaphore } from '../pools/semaphore.js';
import { standalone, Threads } from '../pools/threads.js';
import type { Runs } from '../runners/runs.js';
import type { ReactorEntry, ReactorTable } from './table.js';
import type { ReactorTask } from './task.js';

const IDLE_MS = 60_000;
/** The events that wait for one file may take this many bytes. */
const MOST_WAITING_BYTES = 64 * 1024 * 1024;
const RUNNERS_PER_FILE = 32;
const JOBS_REMEMBERED = 20_000;
const LONGEST_CHAIN = 16;
const TAKE_OVER_MS = 1000;
/** The event and the plan that the masters of a cluster store for a reaction have this version. */
const FORMAT_VERSION = 1;

/** One file's share of the reactor, so that a slow or flooded one holds up no other. */
interface EntryQueue extends ReactorEntry {
  /** The masters of a cluster know the entry by this name. */
  readonly name: string;
  readonly rendering: Semaphore;
  readonly runners: Semaphore;
  events: number;
  bytes: number;
  dropped: number;
}

interface ReactorParts {
  readonly config: LiveConfig;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly publisher: Publisher;
  readonly runs: Runs;
  readonly refusals: Refusals;
  readonly cluster: Pick<Cluster, 'reactions' | 'once' | 'jids'> | undefined;
}

export function reactorService(parts: ReactorParts, table: ReactorTable): Service {
  return (signal) => new Reactor(parts, table, signal).serve();
}

/** Renders reactor files for events, in threads, and starts what they ask for. */
class Reactor {
  readonly #queues = new WeakMap<ReactorEntry, EntryQueue>();
  readonly #threads: Threads<ReactorTask, Uint8Array>;
  /** By job ID, the reactions that led to the job. */
  readonly #causes = new BoundedCache<string, string>(JOBS_REMEMBERED);

  constructor(
    private readonly parts: ReactorParts,
    private readonly table: ReactorTable,
    private readonly signal: AbortSignal,
  ) {
    const { config, log } = parts;
    const { opts } = config;
    this.#threads = new Threads({
      script: bundlePath('reactor-worker'),
      setup: () => standalone(pack(config.opts.toValue())),
      most: opts.get('reactor_worker_threads'),
      taskTimeoutMs: opts.get('reactor_render_timeout') * 1000,
      idleMs: IDLE_MS,
      log,
    });
    config.onChange(() => this.#threads.renew());
  }

  async serve(): Promise<void> {
    const unsubscribe = this.parts.bus.subscribe((event) => this.#onEvent(event));
    const { cluster, log } = this.parts;
    // The stop does not wait for this, as it may be waiting for the store.
    if (cluster)
      this.#keepTakingOver(cluster.reactions).catch(
        (error) => this.signal.aborted || log.error("This master no longer takes over others' reactions.", error),
      );
    await untilAborted(this.signal);
    unsubscribe();
    await this.#threads.close();
  }

  #queueOf(entry: ReactorEntry): EntryQueue {
    const queue = this.#queues.get(entry) ?? {
      ...entry,
      name: digest(`${FORMAT_VERSION}`, entry.tag, entry.location),
      rendering: new Semaphore(Math.ceil(this.parts.config.opts.get('reactor_worker_threads') / 2)),
      runners: new Semaphore(RUNNERS_PER_FILE),
      ...{ events: 0, bytes: 0, dropped: 0 },
    };
    this.#queues.set(entry, queue);
    return queue;
  }

  async #keepTakingOver(reactions: SharedReactions): Promise<void> {
    for (let count = 0; ; ) {
      const queues = this.table.entries.map((entry) => this.#queueOf(entry));
      const open = new Map(queues.filter((entry) => this.#hasRoom(entry)).map((one) => [one.name, one]));
      const taken = await reactions.takeOver([...open.keys()]);
      this.signal.throwIfAborted();
      for (const claimed of taken) this.#resume(open.get(claimed.entry), claimed);
      count += taken.length;
      if (taken.length > 0) continue;
      if (count > 0) this.parts.log.warn(`Took over the reactions to ${count} events from a master that stopped.`);
      count = 0;
      await sleep(TAKE_OVER_MS, undefined, { signal: this.signal });
    }
  }

  #resume(entry: EntryQueue | undefined, claimed: ClaimedReaction): void {
    const [tag, data, cause] = sequenceOf(unpack(claimed.event, { keepBinary: true })) ?? [];
    if (!entry || !(data instanceof Uint8Array)) return;
    const task = { location: entry.location, tag: str(tag ?? null), data: standalone(data) };
    void this.#queue(entry, task, typeof cause === 'string' ? cause : undefined, claimed);
  }

  #onEvent(event: BusEvent): void {
    const { tag, data } = event;
    // As in Salt, the reactor does not hear its own runners start and end.
    if (/^salt\/(?:run|wheel)\//.test(tag) && data.get('user') === REACTOR_USER) return;
    const cause = this.#causeOf(event);
    let packed: Uint8Array | undefined;
    for (const listed of this.table.entries) {
      if (!fnmatch(tag, listed.tag)) continue;
      const entry = this.#queueOf(listed);
      if (!this.#hasRoom(entry)) {
        this.#drop(entry);
        continue;
      }
      packed ??= standalone(pack(data));
      void this.#queue(entry, { location: entry.location, tag, data: packed }, cause);
    }
  }

  /**
   * Returns the reactions that led to an event. For a new job it notes them, for when its results and events arrive.
   */
  #causeOf({ tag, data, cause }: BusEvent): string | undefined {
    const jid = /^salt\/job\/(\d+)\//.exec(tag)?.[1] ?? traverse(data, 'data:__pub_jid', ':');
    if (typeof jid !== 'string') return cause;
    if (cause !== undefined) this.#causes.set(jid, cause, 1);
    return this.#causes.get(jid);
  }

  #hasRoom({ events, bytes }: EntryQueue): boolean {
    return events < this.parts.config.opts.get('reactor_worker_hwm') && bytes < MOST_WAITING_BYTES;
  }

  #drop(entry: EntryQueue): void {
    const { refusals, log } = this.parts;
    refusals.note('reaction-dropped');
    if (entry.dropped++ === 0)
      log.error(`Too many events wait for ${entry.location}, so new ones are dropped ('reactor_worker_hwm').`);
  }

  async #queue(
    entry: EntryQueue,
    task: ReactorTask,
    cause: string | undefined,
    takenOver?: ClaimedReaction,
  ): Promise<void> {
    const { cluster, log } = this.parts;
    let claimed = takenOver;
    entry.events++;
    entry.bytes += task.data.length;
    try {
      claimed ??= await cluster?.reactions.claim(`reaction/${digest(entry.tag, entry.location, task.tag, task.data)}`, {
        entry: entry.name,
        event: pack([task.tag, task.data, cause ?? null]),
      });
      if (claimed || !cluster) await this.#react(entry, task, cause, claimed);
    } catch (error) {
      if (!this.signal.aborted) log.error(`${entry.location} did not react to '${task.tag}': ${messageOf(error)}.`);
    }
    // A master that is stopping leaves the reaction for another to finish.
    if (!this.signal.aborted) await claimed?.finish();
    entry.bytes -= task.data.length;
    if (--entry.events > 0 || entry.dropped === 0) return;
    log.error(`${entry.location} has caught up, after ${entry.dropped} events were dropped.`);
    entry.dropped = 0;
  }

  /** In a cluster the plan names each job and is stored, so that a master that takes over starts the same jobs. */
  async #plan(entry: EntryQueue, task: ReactorTask, claimed: ClaimedReaction | undefined): Promise<Dict[]> {
    const packed = claimed?.plan ?? (await entry.rendering.run(() => this.#threads.run(task)));
    const plan = (sequenceOf(unpack(packed, { keepBinary: true })) ?? []).filter((step) => step instanceof Dict);
    const { cluster } = this.parts;
    if (!cluster || !claimed || claimed.plan || plan.length === 0) return plan;
    for (const step of plan) if (step.get('client') === 'local') step.set('jid', cluster.jids.next());
    return (await claimed.savePlan(pack(plan))) ? plan : [];
  }

  async #react(
    entry: EntryQueue,
    task: ReactorTask,
    cause: string | undefined,
    claimed: ClaimedReaction | undefined,
  ): Promise<void> {
    const { log } = this.parts;
    const plan = await this.#plan(entry, task, claimed);
    const runners: Promise<void>[] = [];
    for (const [position, reaction] of plan.entries()) {
      if (claimed?.done?.includes(position)) continue;
      const [id = '', file = '', fun = ''] = ['id', 'file', 'fun'].map((field) => textField(reaction, field));
      const label = `The reaction '${id}' in ${file}, for the event '${task.tag}',`;
      const [chain, link] = [cause?.split(' ') ?? [], digest(file, id, fun).slice(0, 8)];
      if (chain.includes(link) || chain.length >= LONGEST_CHAIN) {
        log.warn(`${label} was not run: it led to that event itself.`);
        continue;
      }
      // A reaction's ID and an event's tag can be made from the event's data.
      log.at('debug')?.(`${file} reacts with ${fun} to an event that matches '${entry.tag}'`);
      const caller = { ...administratorAs(REACTOR_USER), cause: [...chain, link].join(' ') };
      const report = (error: unknown): void => void (this.signal.aborted || log.error(`${label} failed`, error));
      const markDone = async (): Promise<boolean> => {
        this.signal.throwIfAborted();
        return claimed?.markDone(position) ?? true;
      };
      if (reaction.get('client') === 'local') {
        await this.#publish(caller, reaction, label).catch(report);
        if (plan.length > 1 && !(await markDone())) break;
      } else {
        // A runner cannot be begun again safely, so it is marked before it starts.
        const run = async (): Promise<void> => ((await markDone()) ? this.#run(caller, reaction, label) : undefined);
        runners.push(entry.runners.run(run).catch(report));
      }
    }
    await Promise.all(runners);
  }

  async #publish(caller: Caller, reaction: Dict, label: string): Promise<void> {
    const { publisher, cluster, config, log } = this.parts;
    const target = {
      expression: reaction.get('tgt') ?? null,
      type: textField(reaction, 'tgt_type') ?? 'glob',
      delimiter: textField(reaction, 'delimiter'),
    };
    const request = {
      target,
      fun: str(reaction.get('fun') ?? null),
      arg: sequenceOf(reaction.get('arg')) ?? [],
      timeout: config.opts.get('timeout'),
      detach: true,
      extra: dict({
        ret: reaction.get('ret'),
        ret_config: reaction.get('ret_config'),
        metadata: reaction.get('metadata'),
      }),
    };
    const publish = async (): Promise<void> => {
      for await (const event of publisher.run(caller, request, this.signal, textField(reaction, 'jid'))) {
        if (event.type === 'published' && event.jid === undefined) log.warn(`${label} matched no minions.`);
      }
    };
    await (cluster?.once.withRetries(publish) ?? publish());
  }

  async #run(caller: Caller, reaction: Dict, label: string): Promise<void> {
    this.signal.throwIfAborted();
    const { result } = await this.parts.runs.start(caller, MASTER_CALL.read(reaction, 'The reaction'));
    const { jid, success, threw, value } = await result;
    if (!success)
      this.parts.log.child({ jid }).error(`${label} failed as job ${jid}${threw ? `: ${str(value)}` : '.'}`);
  }
}

function digest(...parts: readonly (string | Uint8Array)[]): string {
  return parts.reduce((hash, part) => hash.update(part).update('\0'), createHash('sha256')).digest('hex');
}
