import { BoundedCache } from '../../core/bounded-cache.js';
import { JOIN_FAULTS, type JoinFault, type JoinProof, verifyJoinProof } from '../../protocol/crypto/join-token.js';
import { matching } from '../../store/key-match.js';
import type { JoinTokenStore } from '../../store/tables/join-tokens.js';
import { keyDigestOf } from '../../store/tables/key-history.js';
import type { Refusals } from './refusals.js';

const MOST_REMEMBERED_FAULTS = 20_000;

/** A use of a token that a key has been given. */
interface Granted {
  readonly token: string;
  readonly user: string;
  /** Call it once the key is accepted. The same proof then admits nobody again. */
  readonly finish: () => Promise<void>;
}

/** Checks the proofs of join tokens, and counts their uses. */
export class JoinTokens {
  readonly #reported = new BoundedCache<string, string>(MOST_REMEMBERED_FAULTS);

  constructor(
    private readonly store: JoinTokenStore,
    private readonly refusals: Refusals,
  ) {}

  /** Only a minion that has the secret learns more than that its token is wrong. */
  async redeem(proof: JoinProof, id: string, pem: string): Promise<Granted | JoinFault> {
    const token = await this.store.get(proof.id);
    if (!token) return 'unknown';
    if (!verifyJoinProof(token.publicKey, proof, id, pem)) return 'mistyped';
    if (token.revoked) return 'revoked';
    if (token.expires <= Date.now()) return 'expired';
    if (matching([id], token.match).length === 0) return 'other-id';
    const use = [token.id, id, keyDigestOf(pem)] as const;
    const stage = await this.store.take(use);
    if (stage !== 'begun') return stage ? 'deleted' : 'used-up';
    return { token: token.id, user: token.user, finish: () => this.store.finish(use) };
  }

  /** Logs each reason once for each minion, which goes on trying. Its key must be on file, as that bounds the log. */
  report(id: string, token: string, fault: JoinFault): void {
    const name = `${id}/${fault}`;
    const known = this.#reported.get(name);
    this.#reported.set(name, token);
    const message = `The key of ${id} was not accepted: its join token ${`${token} ${JOIN_FAULTS[fault]}`.trim()}.`;
    this.refusals.note('join-token', known === token ? undefined : message, {
      minion: id,
      always: known === undefined,
    });
  }
}
