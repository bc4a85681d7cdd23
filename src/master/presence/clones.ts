import { setTimeout as sleep } from 'node:timers/promises';
import { describeClones } from '../../client/clones.js';
import { BoundedQueue } from '../../core/bounded-queue.js';
import { onAbort } from '../../core/lifecycle.js';
import type { Logger } from '../../core/logger.js';
import type { EventBus } from '../../protocol/events/bus.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';

/** The first function describes the machine. The second tells two runs from one result that was sent twice. */
export const CLONE_PROBE = Object.freeze({
  fun: Object.freeze(['grains.item', 'test.random_hash']),
  arg: Object.freeze([['host', 'ipv4', 'pid'], []]),
});

/** On zeromq every minion reads every probe, so the suspects of this long share one. */
const GATHER_MS = 500;
const ANSWER_MS = 10_000;
const RECHECK_MS = 20_000;
/** A finding lapses if the master that made it has died, and so does not check it again. */
const FINDING_MS = 3 * (ANSWER_MS + RECHECK_MS);
/** More second connections than this in a minute mean that a fleet is reconnecting, as after a master's restart. */
const MOST_SUSPECTED_CONNECTIONS = 100;
const MINUTE_MS = 60_000;
const MOST_MACHINES = 16;
const LONGEST_TEXT = 200;

interface CloneParts {
  readonly log: Logger;
  readonly bus: EventBus;
  /** Sends CLONE_PROBE, and passes on every answer until the function that it returns is called. */
  readonly probe: (ids: readonly string[], onAnswer: (id: string, value: Value) => void) => () => void;
  /** Tells the other masters of a cluster. */
  readonly share: (id: string, machines: readonly string[]) => void;
}

/**
 * Finds machines that share a minion's ID and key. A second connection or a second result proves nothing, as a
 * restart, a new address or a lost reply gives the same. So it only leads to a probe, which a minion runs once and
 * clones run once each.
 */
export class Clones {
  readonly #suspects = new Set<string>();
  readonly #wanted = new BoundedQueue<true>(1);
  readonly #found = new Map<string, { readonly machines: readonly string[]; readonly until: number }>();
  #suspectedConnections = { count: 0, until: 0 };

  /** A clone that is passed over here is still found when it returns a job that the original has returned. */
  suspectConnection(id: string): void {
    const now = performance.now();
    if (now >= this.#suspectedConnections.until) this.#suspectedConnections = { count: 0, until: now + MINUTE_MS };
    if (++this.#suspectedConnections.count <= MOST_SUSPECTED_CONNECTIONS) this.suspect(id);
  }

  suspect(id: string): void {
    if (!this.machinesOf(id)) this.#enqueue(id);
  }

  /** Describes each machine that answers as this minion, if there are several. */
  machinesOf(id: string): readonly string[] | undefined {
    const finding = this.#found.get(id);
    return finding && performance.now() < finding.until ? finding.machines : undefined;
  }

  /** Records what a probe of this master, or of another, has found. */
  record(id: string, machines: readonly string[]): void {
    if (machines.length > 1) this.#found.set(id, { machines, until: performance.now() + FINDING_MS });
    else this.#found.delete(id);
  }

  async serve(parts: CloneParts, signal: AbortSignal): Promise<void> {
    onAbort(signal, () => this.#wanted.close());
    for await (const _ of this.#wanted) {
      if (this.#suspects.size === 0) continue;
      this.#check(parts, [...this.#suspects], signal).catch(
        (error) => signal.aborted || parts.log.error('The check for cloned minions failed.', error),
      );
      this.#suspects.clear();
      await sleep(GATHER_MS, undefined, { signal });
    }
  }

  #enqueue(id: string): void {
    this.#suspects.add(id);
    this.#wanted.offer(true);
  }

  async #check(parts: CloneParts, ids: readonly string[], signal: AbortSignal): Promise<void> {
    const rechecked = ids.filter((id) => this.machinesOf(id));
    const runs = new Map(ids.map((id) => [id, new Map<string, string>()]));
    const discovered: string[] = [];
    const close = parts.probe(ids, (id, value) => {
      const [own, answer] = [runs.get(id), readAnswer(value)];
      if (!own || !answer || own.has(answer.run) || own.size >= MOST_MACHINES) return;
      const machines = [...own.set(answer.run, answer.machine).values()].sort();
      if (machines.length < 2) return;
      if (!this.machinesOf(id)) {
        discovered.push(id);
        announce(parts, id, machines);
      }
      this.record(id, machines);
      parts.share(id, machines);
    });
    await sleep(ANSWER_MS, undefined, { signal }).finally(close);
    for (const id of rechecked.filter((one) => (runs.get(one)?.size ?? 0) < 2)) {
      parts.log.child({ minion: id }).info(`Minion '${id}' no longer runs on several machines.`);
      this.record(id, []);
      parts.share(id, []);
    }
    await sleep(RECHECK_MS, undefined, { signal });
    for (const id of [...rechecked, ...discovered]) if (this.machinesOf(id)) this.#enqueue(id);
  }
}

function announce({ log, bus }: CloneParts, id: string, machines: readonly string[]): void {
  log.child({ minion: id }).warn(describeClones(id, machines));
  bus.fire(`saltpan/minion/${id}/clone`, dict({ id, machines: [...machines] }));
}

/** The results come by name or, under `multifunc_ordered`, in order. */
function readAnswer(value: Value): { readonly run: string; readonly machine: string } | undefined {
  const [grains, run] =
    value instanceof Dict ? CLONE_PROBE.fun.map((fun) => value.get(fun)) : (sequenceOf(value) ?? []);
  if (!(grains instanceof Dict) || typeof run !== 'string') return undefined;
  const addresses = (sequenceOf(grains.get('ipv4')) ?? []).map(str).filter((address) => !address.startsWith('127.'));
  const details = [`process ${str(grains.get('pid') ?? null)}`, ...addresses.slice(0, 3)];
  const machine = `${str(grains.get('host') ?? null)} (${details.join(', ')})`;
  return { run: run.slice(0, LONGEST_TEXT), machine: machine.slice(0, LONGEST_TEXT) };
}
