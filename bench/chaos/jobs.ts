import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SaltError } from '../../src/core/errors.js';
import { KeyedQueue } from '../../src/core/keyed-queue.js';
import type { JobEvent, JobRequest } from '../../src/plugin/fleet.js';
import { GET_RETURNS } from '../../src/protocol/operator/commands.js';
import { Dict, dict, type Value } from '../../src/value/value.js';
import type { Dice } from './dice.js';
import type { Site } from './site.js';

export interface Job {
  /** By default the job goes to every minion. */
  readonly minion?: string;
  /** This shell command runs after the job has written itself in the ledger. It prints nothing. */
  readonly work?: string;
  /** The result holds the numbers up to this one, a line each. */
  readonly lines?: number;
  readonly asState?: boolean;
  readonly kept?: boolean;
  readonly timeout?: number;
}

/** Publishes jobs that write each of their runs in a ledger, and knows what each one should return. */
export class Jobs {
  /** The master has promised that each of these runs will happen, in this order. A run is "JOB MINION". */
  readonly promised: string[] = [];
  /** For each minion whose job processes were killed, how many runs the ledger had just after the last such kill. */
  readonly killedUpTo = new Map<string, number>();
  readonly #lines = new Map<string, number>();
  readonly #ledger: string;
  readonly #turns = new KeyedQueue();

  constructor(
    private readonly site: Site,
    private readonly roll: Dice,
    private readonly signal: AbortSignal,
  ) {
    this.#ledger = join(site.fleet.dir, 'ledger');
    writeFileSync(this.#ledger, '');
  }

  /** Each run, as the job itself wrote it down. */
  runs(): string[] {
    return readFileSync(this.#ledger, 'utf8').split('\n').slice(0, -1);
  }

  /** Gives the job's ID if a master took it. It does not wait for results, so that faults find jobs at every stage. */
  publish(job: Job): Promise<string | undefined> {
    // Kept jobs that were published at the same time would have no order to check.
    return job.kept ? this.#turns.run('kept', () => this.#publish(job)) : this.#publish(job);
  }

  async #publish({ minion, work = 'true', lines = 0, asState, kept, timeout = 5 }: Job): Promise<string | undefined> {
    const name = `job${this.#lines.size}`;
    this.#lines.set(name, lines);
    const command = `echo ${name} $MINION >> ${this.#ledger}; ${work}; ${lines ? `seq ${lines}; ` : ''}echo done-${name}`;
    const call = asState
      ? { fun: 'state.single', arg: ['cmd.run', command, dict({ __kwarg__: true, concurrent: true })] }
      : { fun: 'cmd.run', arg: [command] };
    const events = await this.ask(minion ?? '*', {
      ...call,
      timeout,
      detach: true,
      deliverWithin: kept ? 3600 : undefined,
    });
    const published = events.find((event) => event.type === 'published');
    if (kept) this.promised.push(...(published?.minions ?? []).map((id) => `${name} ${id}`));
    return published?.jid;
  }

  /** A master that is down, or whose store is, has no result to show. */
  async hasResult(jid: string, minion: string): Promise<boolean> {
    const { operator } = this.site.masters[this.roll(this.site.masters.length)];
    const returns = await operator.ask(GET_RETURNS, { jid }).catch(() => []);
    return returns.some(([id]) => id === minion);
  }

  /** Sends a request to any of the masters, and gives the events that came before its end or the master's. */
  async ask(expression: string, request: Omit<JobRequest, 'target'>): Promise<JobEvent[]> {
    const { operator } = this.site.masters[this.roll(this.site.masters.length)];
    const events: JobEvent[] = [];
    try {
      for await (const event of operator.run({ target: { type: 'glob', expression }, ...request }, this.signal)) {
        events.push(event);
      }
    } catch (error) {
      // The master is down or cannot store the job, and the command has said so.
      if (!(error instanceof SaltError)) throw error;
    }
    return events;
  }

  /** Says whether this is the job's whole output, from `cmd.run` or from the state. */
  isResultOf(name: string, value: Value): boolean {
    const numbers = Array.from({ length: this.#lines.get(name) ?? 0 }, (_, at) => `${at + 1}\n`);
    const [state] = value instanceof Dict ? value.values() : [];
    const changes = state instanceof Dict ? state.get('changes') : undefined;
    return (changes instanceof Dict ? changes.get('stdout') : value) === `${numbers.join('')}done-${name}`;
  }
}
