import { AuditLog } from '../../client/audit.js';
import type { Opts } from '../../config/opts.js';
import { KeyedQueue } from '../../core/keyed-queue.js';
import type { Logger } from '../../core/logger.js';
import type { JoinFault, JoinProof } from '../../protocol/crypto/join-token.js';
import { type KeyLink, keysFrom } from '../../protocol/crypto/key-chain.js';
import { fingerprint, keyFault, normalisePem, parsePublicKey } from '../../protocol/crypto/keys.js';
import type { EventBus } from '../../protocol/events/bus.js';
import type { KeyStore } from '../../store/key-store.js';
import { type Dict, dict } from '../../value/value.js';
import { AutoSign } from './autosign.js';
import type { Denials } from './denials.js';
import type { JoinTokens } from './join-tokens.js';
import type { AcceptedKeys } from './keys/accepted-keys.js';
import type { Refusals } from './refusals.js';

/** The `act` of a `salt/auth` event. */
export type AuthAct = 'accept' | 'pend' | 'reject' | 'denied' | 'full';

export interface OfferedKey {
  readonly id: string;
  /** The key's text, already normalised. */
  readonly pem: string;
  /** The grains that the minion claims, for `autosign_grains_dir`. */
  readonly grains: Dict | undefined;
  readonly join: JoinProof | undefined;
  /** The keys that the minion has had, if it has rotated its key. */
  readonly chain: readonly KeyLink[];
}

export interface Decision {
  readonly act: AuthAct;
  /** The reason why the minion's join token was not honoured. */
  readonly joinFault?: JoinFault;
}

interface AdmissionParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly keyStore: KeyStore;
  readonly accepted: AcceptedKeys;
  readonly refusals: Refusals;
  readonly bus: EventBus;
  readonly joinTokens: JoinTokens;
  readonly denials: Denials;
  /** The minions that count against `max_minions`. */
  readonly connected: () => readonly string[];
}

const RECOUNT_MS = 1000;
/** How long a minion that was let in counts as connected before it is seen to be. */
const CONNECTING_MS = 10_000;

/** Decides what becomes of a key that a minion offers, and files it accordingly. */
export class Admission {
  readonly #autoSign: AutoSign;
  readonly #audit: AuditLog;
  readonly #keyedQueue = new KeyedQueue();
  readonly #connecting = new Map<string, number>();
  readonly #counts = new Map<'pending' | 'rejected', { at: number; count: Promise<number>; added: number }>();

  constructor(private readonly parts: AdmissionParts) {
    this.#autoSign = new AutoSign(parts.opts, parts.refusals);
    this.#audit = new AuditLog(parts.opts, parts.log);
  }

  /** Decides for one ID at a time, so that of two keys offered together only one can be accepted. */
  decide(offered: OfferedKey): Promise<Decision> {
    return this.#keyedQueue.run(offered.id, async () => {
      if (!this.#hasRoomFor(offered.id)) return { act: 'full' };
      const decided = await this.#decideKey(offered);
      const decision = typeof decided === 'string' ? { act: decided } : decided;
      return decision.act === 'accept' && !this.#countIn(offered.id) ? { act: 'full' } : decision;
    });
  }

  async #decideKey(offered: OfferedKey): Promise<AuthAct | Decision> {
    const { opts, keyStore, accepted } = this.parts;
    const { id, pem } = offered;
    const known = await accepted.read(id);
    if (opts.get('open_mode')) {
      if (known === pem) return 'accept';
      await accepted.accept(id, pem);
      this.#audit.key({ via: 'open_mode' }, 'accept', id, pem);
      return 'accept';
    }
    if ((await keyStore.read('rejected', id)) !== undefined) return this.#rejected(id);
    if (known !== undefined) return known === pem ? 'accept' : this.#decideSuccessor(offered, known);
    return this.#decideUnaccepted(offered, await keyStore.read('pending', id));
  }

  /** Only the accepted key can vouch for another. A join token cannot. */
  async #decideSuccessor(offered: OfferedKey, known: string): Promise<AuthAct> {
    const { opts, log, bus, accepted, denials } = this.parts;
    const { id, pem, chain } = offered;
    if (!keysFrom(`minion ${id}`, chain, (former) => former === known).includes(pem)) {
      const act = await this.#differs(offered, 'accepted', known);
      if (act === 'denied') await denials.note(id, known);
      return act;
    }
    // If the key has changed meanwhile, the minion's next try gets the answer.
    if (!(await accepted.rotate(id, known, pem))) return (await accepted.read(id)) === pem ? 'accept' : 'full';
    this.#audit.key(
      { via: 'key.rotate' },
      'rotate',
      id,
      pem,
      dict({ former: fingerprint(known, opts.get('hash_type')) }),
    );
    log.child({ minion: id }).info(`${id} has rotated its key.`);
    bus.fire('salt/key', dict({ result: true, act: 'rotate', id }));
    return 'accept';
  }

  async #decideUnaccepted(offered: OfferedKey, pending: string | undefined): Promise<AuthAct | Decision> {
    const { keyStore, joinTokens } = this.parts;
    const { id, pem, join } = offered;
    if (await this.#autoSign.rejects(id)) {
      const filed = await (pending === undefined
        ? this.#file('rejected', offered)
        : keyStore.move(id, 'pending', 'rejected'));
      if (filed) this.#audit.key({ via: 'autoreject' }, 'reject', id, pending ?? pem);
      return this.#rejected(id);
    }
    if (!join) return this.#decideWithoutToken(offered, pending);
    const joinFault = await this.#join(offered, join, pending);
    if (!joinFault) return (await this.parts.accepted.read(id)) === pem ? 'accept' : 'full';
    const act = await this.#decideWithoutToken(offered, pending);
    if (act === 'accept' || act === 'full') return act;
    joinTokens.report(id, join.id, joinFault);
    return { act, joinFault };
  }

  /** Returns undefined if the token is good. Another master may still have been quicker with a key for this ID. */
  async #join({ id, pem }: OfferedKey, proof: JoinProof, pending: string | undefined): Promise<JoinFault | undefined> {
    const { log, bus, keyStore, accepted, joinTokens } = this.parts;
    const use = await joinTokens.redeem(proof, id, pem);
    // A minion with several masters signs in to all at once, and another may have just finished this use.
    if (typeof use === 'string') return use === 'deleted' && (await accepted.read(id)) === pem ? undefined : use;
    // Anyone can file a pending key, so one that differs must not keep the token's holder out.
    if (pending !== undefined && normalisePem(pending) !== pem) await keyStore.remove('pending', id);
    if (!(await accepted.acceptFirst(id, pem))) return undefined;
    this.#audit.key({ via: 'join_token' }, 'accept', id, pem, dict({ join_token: use.token, token_user: use.user }));
    log.child({ minion: id }).info(`The key of ${id} was accepted by the join token ${use.token}.`);
    bus.fire('salt/key', dict({ result: true, act: 'accept', id, join_token: use.token }));
    await Promise.all([keyStore.remove('pending', id), use.finish()]);
    return undefined;
  }

  async #decideWithoutToken(offered: OfferedKey, pending: string | undefined): Promise<AuthAct> {
    const { log, keyStore, accepted } = this.parts;
    const { id, pem, grains } = offered;
    if (pending !== undefined && normalisePem(pending) !== pem) return this.#differs(offered, 'pending', pending);
    if (await this.#autoSign.accepts(id, grains)) {
      if (!(await accepted.acceptFirst(id, pem))) return this.#deny(offered);
      if (pending !== undefined) await keyStore.remove('pending', id);
      this.#audit.key({ via: 'autosign' }, 'accept', id, pem);
      log.child({ minion: id }).info(`The key of ${id} was accepted automatically.`);
      return 'accept';
    }
    if (pending !== undefined) return 'pend';
    if (!(await this.#file('pending', offered))) return 'full';
    log.child({ minion: id }).info(`The key of ${id} is waiting to be accepted.`);
    return 'pend';
  }

  #rejected(id: string): AuthAct {
    this.parts.refusals.note('key-rejected', `${id} tried to sign in, but its key is rejected.`, { minion: id });
    return 'reject';
  }

  /** A denied minion exits. One whose key is damaged here is kept waiting instead, so the master alone needs mending. */
  async #differs(offered: OfferedKey, state: 'accepted' | 'pending', filed: string): Promise<AuthAct> {
    if (parsePublicKey(filed)) return this.#deny(offered);
    const { id } = offered;
    this.parts.refusals.note(
      'key-denied',
      `${id} cannot sign in, as its ${state} key on this master is unusable: ${keyFault(normalisePem(filed))}. ` +
        `Restore it from a backup, or run salt-key -d ${id} and accept the key again.`,
      { minion: id },
    );
    return 'pend';
  }

  async #deny({ id, pem }: OfferedKey): Promise<AuthAct> {
    const { keyStore, refusals } = this.parts;
    if ((await keyStore.read('denied', id)) !== pem) await keyStore.write('denied', id, pem);
    refusals.note(
      'key-denied',
      `${id} tried to sign in with another key than the one on file. If it was reinstalled, run: salt-key -d ${id}`,
      { minion: id },
    );
    return 'denied';
  }

  /** Anyone can make the master write these files, so their number is bounded. */
  async #file(state: 'pending' | 'rejected', { id, pem }: OfferedKey): Promise<boolean> {
    const { opts, keyStore, refusals } = this.parts;
    let known = this.#counts.get(state);
    if (!known || performance.now() - known.at > RECOUNT_MS) {
      known = { at: performance.now(), count: keyStore.ids(state).then((ids) => ids.length), added: 0 };
      this.#counts.set(state, known);
    }
    const most = opts.get('max_pending_keys');
    if ((await known.count) + known.added >= most && most > 0) {
      refusals.note('too-many-keys', `The key of ${id} was not filed: ${most} are ${state} ('max_pending_keys').`, {
        minion: id,
      });
      return false;
    }
    known.added++;
    return keyStore.writeFirst(state, id, pem);
  }

  #hasRoomFor(id: string): boolean {
    const most = this.parts.opts.get('max_minions');
    if (most <= 0) return true;
    for (const [other, since] of this.#connecting) {
      if (performance.now() - since > CONNECTING_MS) this.#connecting.delete(other);
    }
    const counted = new Set([...this.parts.connected(), ...this.#connecting.keys()]);
    if (counted.has(id) || counted.size < most) return true;
    this.parts.refusals.note('too-many-minions', `${id} was turned away: ${most} minions are in ('max_minions').`, {
      minion: id,
    });
    return false;
  }

  #countIn(id: string): boolean {
    if (!this.#hasRoomFor(id)) return false;
    if (this.parts.opts.get('max_minions') > 0) this.#connecting.set(id, performance.now());
    return true;
  }
}
