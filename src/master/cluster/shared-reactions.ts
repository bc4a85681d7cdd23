import { randomUUID } from 'node:crypto';
import type { Reactions, StoredReaction } from '../../store/postgres/reactions.js';
import type { ClusterLink } from './link.js';
import type { Once } from './once.js';

const TAKEN_OVER_AT_ONCE = 100;

/** One event's reactions in one entry of the `reactor` option, which this master is to carry out. */
export interface ClaimedReaction extends StoredReaction {
  /** This and `markDone` return false once another master has taken over. */
  savePlan(plan: Buffer): Promise<boolean>;
  markDone(position: number): Promise<boolean>;
  /** It never rejects. */
  finish(): Promise<void>;
}

/** Gives each reaction to one master, and to another if that one dies. Each write waits out a short outage. */
export class SharedReactions {
  readonly #table: Reactions;

  constructor(
    private readonly link: ClusterLink,
    private readonly once: Once,
  ) {
    this.#table = link.reactions;
  }

  /** Returns the reaction to only one of the masters that ask with this key. */
  async claim(key: string, reaction: StoredReaction): Promise<ClaimedReaction | undefined> {
    const id = randomUUID();
    const won = await this.once.withRetries(() => this.#table.take(id, key, reaction));
    return won ? this.#claimed(id, reaction) : undefined;
  }

  /** Takes some of the reactions that dead masters left in these entries, oldest first. */
  async takeOver(entries: readonly string[]): Promise<ClaimedReaction[]> {
    const insist = <T>(attempt: () => Promise<T>): Promise<T> =>
      this.once.withRetries(attempt, Number.POSITIVE_INFINITY);
    const abandoned = await insist(() => this.#table.abandoned(entries, this.link.living, TAKEN_OVER_AT_ONCE));
    const taken = await Promise.all(
      abandoned.map(async (oldId) => {
        const id = randomUUID();
        const reaction = await insist(() => this.#table.takeOver(oldId, id));
        return reaction ? [this.#claimed(id, reaction)] : [];
      }),
    );
    return taken.flat();
  }

  #claimed(id: string, reaction: StoredReaction): ClaimedReaction {
    const [table, once] = [this.#table, this.once];
    return {
      ...reaction,
      savePlan: (plan) => once.withRetries(() => table.savePlan(id, plan)),
      markDone: (position) => once.withRetries(() => table.markDone(id, position)),
      // This fails only when the master stops, and another then finds that nothing is left to do.
      finish: () => once.withRetries(() => table.finish(id), Number.POSITIVE_INFINITY).catch(() => {}),
    };
  }
}
