import type { JidSource } from '../../core/jid.js';
import { Dict, dict, type Value } from '../../value/value.js';
import type { Deliveries } from './deliveries.js';
import type { Relay } from './relay.js';

export const FIND_JOB = 'saltutil.find_job';

export interface Probe {
  /** Whether each minion that has answered so far is running the job. */
  readonly answers: ReadonlyMap<string, boolean>;
  close(): void;
}

/** The master's own `saltutil.find_job` questions. They are not jobs of anyone's, so they are never stored. */
export class Probes {
  readonly #open = new Map<string, (id: string, running: boolean) => void>();

  constructor(
    private readonly deliveries: Deliveries,
    private readonly jids: JidSource,
    private readonly relay?: Relay,
  ) {}

  ask(about: string, ids: readonly string[], windowMs: number, onAnswer?: (id: string) => void): Probe {
    const jid = this.jids.next();
    const load = dict({ fun: FIND_JOB, arg: [about], tgt: [...ids], tgt_type: 'list', jid, ret: '', user: 'root' });
    const answers = new Map<string, boolean>();
    this.#open.set(jid, (id, running) => {
      answers.set(id, running);
      onAnswer?.(id);
    });
    const window = { windowMs, graceMs: 0 };
    const sent = this.deliveries.send(load, ids);
    this.deliveries.open(jid, load, ids, new Set(sent), window);
    void this.relay?.offer({ jid, load, minions: ids, keptFor: [], gone: [], sent, ...window });
    const close = (): void => {
      this.#open.delete(jid);
      this.deliveries.close(jid);
      this.relay?.withdraw(jid);
    };
    return { answers, close };
  }

  /** Returns false if the job is not an open probe. */
  answer(jid: string, id: string, value: Value | undefined): boolean {
    const record = this.#open.get(jid);
    record?.(id, value instanceof Dict && value.size > 0);
    return record !== undefined;
  }
}
