import { messageOf } from '../../core/errors.js';
import { JidSource } from '../../core/jid.js';
import { onAbort } from '../../core/lifecycle.js';
import type { Logger } from '../../core/logger.js';
import { Claims } from '../../store/postgres/claims.js';
import type { Database } from '../../store/postgres/database.js';
import { DEAD_MS, Members } from '../../store/postgres/members.js';
import { Messages, type StoredMessage } from '../../store/postgres/messages.js';
import { Reactions } from '../../store/postgres/reactions.js';
import { StoreError } from '../../store/store-error.js';
import { type ReceivedMessage, readBundle } from './message.js';
import { ClusterOutbox } from './outbox.js';

const BEAT_MS = 1000;
const PRUNE_MS = 30_000;

export interface LinkListener {
  receive(sender: string, received: ReceivedMessage): void;
  /** The link calls this after each heartbeat, with the other masters that are alive. */
  beat(living: ReadonlySet<string>): void;
}

/** This master's link to the others: its heartbeat, who else is alive, and the messages between them. */
export class ClusterLink {
  readonly jids: JidSource = new JidSource();
  readonly outbox: ClusterOutbox;
  readonly claims: Claims;
  readonly reactions: Reactions;
  readonly #members: Members;
  readonly #messages: Messages;
  #living: ReadonlySet<string> = new Set();
  #lastBeat = Number.NEGATIVE_INFINITY;
  /** The time since which this master has written its own heartbeats on time. */
  #steadySince = 0;
  #lastPrune = 0;
  #away = false;
  #woken = false;
  #wake: (() => void) | undefined;

  constructor(
    private readonly db: Database,
    private readonly log: Logger,
  ) {
    this.#members = new Members(db);
    this.claims = new Claims(db, this.#members.instance);
    this.reactions = new Reactions(db, this.#members.instance);
    this.#messages = new Messages(db, this.#members.instance, () => this.#wakeUp());
    this.outbox = new ClusterOutbox(this.#messages, log);
  }

  /** The other masters that are alive, or that an outage of the database may have kept from saying so. */
  get living(): ReadonlySet<string> {
    return this.#living;
  }

  /** The oldest of the living masters leads, give or take a heartbeat. */
  get leads(): boolean {
    return !this.#away && [...this.#living].every((other) => this.#members.instance < other);
  }

  async join(): Promise<void> {
    await this.#messages.seek();
    await this.claims.reset();
    await this.#beat();
  }

  async serve(listener: LinkListener, signal: AbortSignal): Promise<void> {
    onAbort(signal, () => this.#wakeUp());
    while (!signal.aborted) {
      this.#woken = false;
      try {
        await this.#round(listener);
        if (this.#away) this.log.warn(`The store ${this.db.name} is back.`);
        this.#away = false;
      } catch (error) {
        if (!(error instanceof StoreError)) throw error;
        if (!this.#away) this.log.error(`${error.message} Until it is back, commands fail and results wait.`);
        this.#away = true;
      }
      await this.#pause(this.#away ? BEAT_MS / 2 : this.#lastBeat + BEAT_MS - performance.now());
    }
  }

  async close(): Promise<void> {
    await this.outbox.close();
    // If this fails, the others notice that the heartbeats have stopped.
    await this.#members.leave().catch(() => {});
    await this.#messages.close();
  }

  async #round(listener: LinkListener): Promise<void> {
    if (this.#away) await this.#messages.seek();
    if (performance.now() - this.#lastBeat >= BEAT_MS) {
      await this.#beat();
      listener.beat(this.#living);
    }
    for await (const stored of this.#messages.unread()) {
      this.#deliver(stored, listener);
      // A flood must not make this master look dead.
      if (performance.now() - this.#lastBeat >= BEAT_MS) return this.#wakeUp();
    }
    if (performance.now() - this.#lastPrune < PRUNE_MS) return;
    this.#lastPrune = performance.now();
    const [dropped] = await Promise.all([this.reactions.prune(), this.#messages.prune(), this.claims.prune()]);
    if (dropped > 0)
      this.log.error(`${dropped} reactions of a master that stopped were dropped, as they are an hour old.`);
  }

  async #beat(): Promise<void> {
    const { self, others } = await this.#members.beat();
    this.jids.slot = self.slot;
    const now = performance.now();
    const interrupted = now - this.#lastBeat > DEAD_MS / 2;
    if (interrupted) this.#steadySince = now;
    this.#lastBeat = now;
    // What kept this master from writing may have kept the others from it too.
    const excused = now - this.#steadySince < DEAD_MS ? this.#living : new Set<string>();
    const living = others.filter(({ instance, silentMs }) => silentMs < DEAD_MS || excused.has(instance));
    if (interrupted || living.some(({ instance }) => !this.#living.has(instance))) {
      void this.outbox.send({ kind: 'roll-call' });
    }
    if (living.length !== this.#living.size) this.log.info(`Masters in the cluster: ${living.length + 1}.`);
    this.#living = new Set(living.map(({ instance }) => instance));
  }

  #deliver({ sender, ageMs, body }: StoredMessage, listener: LinkListener): void {
    try {
      for (const received of readBundle(body, ageMs)) listener.receive(sender, received);
    } catch (error) {
      this.log.error(`A message from another master was not handled: ${messageOf(error)}`);
    }
  }

  #wakeUp(): void {
    this.#woken = true;
    this.#wake?.();
  }

  async #pause(ms: number): Promise<void> {
    if (this.#woken) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      timer = setTimeout(resolve, Math.ceil(Math.max(ms, 1)));
    });
    clearTimeout(timer);
  }
}
