import type { JidSource } from '../../core/jid.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { CLONE_PROBE } from '../presence/clones.js';
import type { Deliveries } from './deliveries.js';
import type { Relay } from './relay.js';

export const FIND_JOB = 'saltutil.find_job';

const NO_JOB = '0'.repeat(20);
const ALIVE_WINDOW_MS = 5000;

/** Says whether a return's `fun` is that of a probe. */
export function isProbe(fun: Value | undefined): boolean {
  return fun === FIND_JOB || sequenceOf(fun)?.join() === CLONE_PROBE.fun.join();
}

type OnAnswer = (id: string, value: Value) => void;

export interface Probe {
  /** Whether each minion that has answered so far is running the job. */
  readonly answers: ReadonlyMap<string, boolean>;
  close(): void;
}

/** The master's own questions to minions. They are not jobs of anyone's, so they are never stored. */
export class Probes {
  readonly #open = new Map<string, OnAnswer>();

  constructor(
    private readonly deliveries: Deliveries,
    private readonly jids: JidSource,
    private readonly relay?: Relay,
  ) {}

  ask(about: string, ids: readonly string[], windowMs: number, onAnswer?: (id: string) => void): Probe {
    const answers = new Map<string, boolean>();
    const close = this.#send(dict({ fun: FIND_JOB, arg: [about] }), ids, windowMs, (id, value) => {
      answers.set(id, value instanceof Dict && value.size > 0);
      onAnswer?.(id);
    });
    return { answers, close };
  }

  /** Returns the function that closes the probe. It asks after a job that no minion has. */
  askIfAlive(ids: readonly string[], onAnswer: (id: string) => void): () => void {
    return ids.length === 0 ? () => {} : this.ask(NO_JOB, ids, ALIVE_WINDOW_MS, onAnswer).close;
  }

  /** A minion that connects later does not get this probe, as it may be the successor of one that has answered. */
  askForClones(ids: readonly string[], onAnswer: OnAnswer): () => void {
    return this.#send(dict({ fun: [...CLONE_PROBE.fun], arg: [...CLONE_PROBE.arg] }), ids, 0, onAnswer);
  }

  /** Returns the function that closes the probe. */
  #send(call: Dict, ids: readonly string[], windowMs: number, onAnswer: OnAnswer): () => void {
    const jid = this.jids.next();
    const load = call.update(dict({ tgt: [...ids], tgt_type: 'list', jid, ret: '', user: 'root' }));
    this.#open.set(jid, onAnswer);
    const window = { windowMs, graceMs: 0 };
    const sent = this.deliveries.send(load, ids);
    this.deliveries.open(jid, load, ids, new Set(sent), window);
    // Another master leaves out the minions that are listed as sent, and a clone may be connected there.
    const listed = call.get('fun') === FIND_JOB ? sent : [];
    void this.relay?.offer({ jid, load, minions: ids, keptFor: [], gone: [], sent: listed, ...window });
    return () => {
      this.#open.delete(jid);
      this.deliveries.close(jid);
      this.relay?.withdraw(jid);
    };
  }

  /** Returns false if the job is not an open probe. */
  answer(jid: string, id: string, value: Value | undefined): boolean {
    const record = this.#open.get(jid);
    record?.(id, value ?? null);
    return record !== undefined;
  }
}
