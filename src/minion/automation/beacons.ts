import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Beacon,
  beaconModule,
  beaconSettings,
  durationAt,
  isBuiltIn,
  openBeacon,
} from '../../builtin/beacons/kinds/beacon.js';
import { messageOf } from '../../core/errors.js';
import { TimeLimitError } from '../../core/time-limit.js';
import { stateLock } from '../../tree/state/lock.js';
import { equal } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import type { AutomationParts } from './automation.js';

/** When more events than this wait for the master, the oldest are dropped. */
const MOST_UNSENT = 10_000;
const EVENTS_PER_REQUEST = 500;
const SHORTEST_LOOP_MS = 50;
/** The system reports a change a little after it was made. */
const SETTLING_MS = 100;

interface Watch {
  readonly config: Value;
  readonly stop: AbortController;
  readonly stopped: Promise<void>;
}

/** Runs each beacon in a loop of its own, so that a slow one delays no other, and sends their events to the master. */
export class Beacons {
  readonly #watches = new Map<string, Watch>();
  #unsent: Dict[] = [];
  #sending = false;
  #dropping = false;

  constructor(private readonly parts: AutomationParts) {}

  /** A beacon whose config is unchanged keeps what it knows. */
  configure(given: Dict): void {
    const { log, signal } = this.parts.host;
    const all = truthy(given.get('enabled') ?? true) && !signal.aborted ? given : new Dict();
    for (const [name, { config, stop }] of this.#watches) {
      if (all.has(name) && equal(all.get(name) ?? null, config)) continue;
      stop.abort();
      this.#watches.delete(name);
    }
    for (const [key, config] of all) {
      const [name, stop] = [str(key), new AbortController()];
      if (name === 'enabled' || this.#watches.has(name)) continue;
      const stopped = this.#watch(name, config, stop.signal).catch((error) => {
        if (!stop.signal.aborted) log.error(`The beacon '${name}' will not run`, error);
      });
      this.#watches.set(name, { config, stop, stopped });
    }
  }

  async close(): Promise<void> {
    const watches = [...this.#watches.values()];
    this.configure(new Dict());
    await Promise.all(watches.map(({ stopped }) => stopped));
  }

  async #watch(name: string, config: Value, signal: AbortSignal): Promise<void> {
    const { host } = this.parts;
    const { common } = beaconSettings(config);
    if (!truthy(common.get('enabled') ?? true)) return;
    const loopMs = Math.max(host.opts.get('loop_interval') * 1000, SHORTEST_LOOP_MS);
    const intervalMs = durationAt(common, 'interval');
    const module = beaconModule(name, config);
    let builtIn = isBuiltIn(module, host);
    let beacon = await this.#open(name, config, builtIn, signal);
    const failures = new Set<string>();
    try {
      for (let due = performance.now() + intervalMs; ; ) {
        const since = performance.now() - SETTLING_MS;
        await sleep(loopMs, undefined, { signal });
        // A sync has brought or removed the tree's own beacon of a built-in one's name.
        if (builtIn !== isBuiltIn(module, host)) {
          const replaced = beacon;
          builtIn = !builtIn;
          beacon = await this.#open(name, config, builtIn, signal);
          await replaced.close?.();
        }
        const lock = truthy(common.get('disable_during_state_run')) ? stateLock(host.opts) : undefined;
        if (lock && (lock.wasUsedWithin(performance.now() - since) || lock.describeSaltRuns().length > 0))
          await beacon.discard?.();
        else if (performance.now() + loopMs / 2 >= due) {
          due = performance.now() + intervalMs;
          await this.#poll(name, beacon, failures, signal);
          if (truthy(common.get('run_once')) && beacon.ran !== false) return;
        }
      }
    } finally {
      await beacon.close?.();
    }
  }

  async #open(name: string, config: Value, builtIn: boolean, signal: AbortSignal): Promise<Beacon> {
    const { host, plugins, dispatcher, source } = this.parts;
    if (builtIn)
      return openBeacon(name, config, host.log, (fun, args) => dispatcher.contextFor(source(), signal).call(fun, args));
    const { SupervisedBeacon } = await import('./plugin-beacon.js');
    return new SupervisedBeacon(name, beaconModule(name, config), config, plugins, signal);
  }

  /** `failures` holds the last failure, so that the log has it once. */
  async #poll(name: string, beacon: Beacon, failures: Set<string>, signal: AbortSignal): Promise<void> {
    const { opts, log } = this.parts.host;
    const id = opts.get('id');
    try {
      for (const { tag = '', data } of await beacon.poll()) {
        this.#unsent.push(
          dict({ tag: `salt/beacon/${id}/${name}/${tag}`, data: data.set('id', data.get('id') ?? id) }),
        );
      }
      failures.clear();
    } catch (error) {
      signal.throwIfAborted();
      // A pattern that stalls would hold up the daemon at every poll.
      if (error instanceof TimeLimitError) throw error;
      if (!failures.has(messageOf(error))) log.error(`The beacon '${name}' failed`, error);
      failures.clear();
      failures.add(messageOf(error));
    }
    if (this.#unsent.length > MOST_UNSENT) {
      if (!this.#dropping) log.warn('The master is not taking the events of beacons, so the oldest are dropped.');
      [this.#unsent, this.#dropping] = [this.#unsent.slice(-MOST_UNSENT), true];
    }
    if (!this.#sending) void this.#send();
  }

  /** What cannot be sent now is tried again after the next poll. */
  async #send(): Promise<void> {
    const { host, source } = this.parts;
    this.#sending = true;
    while (this.#unsent.length > 0) {
      const events = this.#unsent.splice(0, EVENTS_PER_REQUEST);
      try {
        await source().channel.attempt('_minion_event', dict({ events, pretag: null }), host.signal);
        this.#dropping = false;
      } catch (error) {
        host.log.debug(`The events of beacons were not sent: ${messageOf(error)}`);
        this.#unsent.unshift(...events);
        break;
      }
    }
    this.#sending = false;
  }
}
