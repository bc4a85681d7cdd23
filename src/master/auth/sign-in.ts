import type { KeyObject } from 'node:crypto';
import type { Opts } from '../../config/opts.js';
import { bytesOf, pack } from '../../protocol/codec.js';
import { normalisePem } from '../../protocol/crypto/keys.js';
import { type EncAlgorithm, encrypt, sign } from '../../protocol/crypto/rsa.js';
import type { EventBus } from '../../protocol/events/bus.js';
import {
  announcesExtensions,
  EXTENSIONS_FIELD,
  EXTENSIONS_VERSION,
  MESSAGE_LIMIT_FIELD,
  RETURN_PARTS_FIELD,
} from '../../protocol/extensions.js';
import { isMinionId } from '../../store/key-store.js';
import { Dict, dict, type Value } from '../../value/value.js';
import type { Pool } from '../pools/pools.js';
import { Semaphore } from '../pools/semaphore.js';
import type { Admission, AuthAct, OfferedKey } from './admission.js';
import { type Algorithms, chosenAlgorithms } from './algorithms.js';
import { BadLoad } from './identity.js';
import type { AcceptedKeys } from './keys/accepted-keys.js';
import type { BroadcastKey } from './keys/broadcast.js';
import type { LazyMasterKeys } from './keys/master-keys.js';
import { RateLimit } from './rate-limit.js';
import type { Refusals } from './refusals.js';
import type { MinionSessions } from './sessions.js';

interface SignInParts {
  readonly opts: Opts;
  readonly accepted: AcceptedKeys;
  readonly admission: Admission;
  readonly refusals: Refusals;
  readonly bus: EventBus;
  readonly keys: LazyMasterKeys;
  readonly broadcast: BroadcastKey;
  readonly sessions: MinionSessions;
  readonly pool: Pool;
  readonly onAccepted: (id: string) => void;
}

interface Attempt extends OfferedKey {
  readonly nonce: string;
  readonly algorithms: Algorithms;
  /** A secret of the minion's, encrypted to the master, which the master proves its key by returning. */
  readonly token: Buffer | undefined;
  readonly extended: boolean;
}

/** The `ret` of each answer but acceptance. */
const ANSWERS: Readonly<Record<Exclude<AuthAct, 'accept'>, Value>> = Object.freeze({
  pend: true,
  reject: false,
  denied: false,
  full: 'full',
});

const LONGEST_NONCE = 64;
/** A stock minion sends the same request this many times while it waits. */
const MOST_REPEATS = 7;
/** A signed refusal costs as much as a sign-in, so those have a bound too. */
const MOST_REFUSALS_WAITING = 1000;
/** The longest text that fits one OAEP block of the smallest key. */
const LONGEST_TOKEN = 190;

/** Answers `_auth`. Every outcome is signed and holds the request's nonce. */
export class SignInHandler {
  readonly #rateLimit: RateLimit;
  readonly #refusing = new Semaphore(1);
  readonly #inProgress = new Map<string, { readonly answer: Promise<Value>; repeats: number }>();

  constructor(private readonly parts: SignInParts) {
    this.#rateLimit = new RateLimit(parts.opts.get('max_auth_rate'));
  }

  answer(load: Dict, size: number): Promise<Value> | Value {
    const algorithms = chosenAlgorithms(load);
    if (typeof algorithms === 'string') {
      this.parts.refusals.note('malformed', `A sign-in was refused: ${algorithms}.`);
      return dict({ enc: 'clear', load: dict({ ret: algorithms }) });
    }
    const attempt = readAttempt(load, algorithms);
    // A repeat keeps the first one's place. Otherwise a long queue would fill with requests that nobody waits for.
    const name = `${attempt.nonce} ${attempt.id}`;
    const earlier = this.#inProgress.get(name);
    if (earlier && earlier.repeats++ < MOST_REPEATS) return earlier.answer;
    const { pool } = this.parts;
    if (earlier || !pool.hasRoom(size)) return this.#turnAway(attempt);
    const answer = pool.run(size, () => this.#consider(attempt)).finally(() => this.#inProgress.delete(name));
    this.#inProgress.set(name, { answer, repeats: 0 });
    return answer;
  }

  /**
   * Decrypts an anonymous request, within the queue and rate of sign-ins. Returns undefined if the block is not for our
   * key.
   */
  async decrypt(block: Uint8Array, algorithm: EncAlgorithm, size: number): Promise<Buffer | undefined | 'busy'> {
    const { pool, keys, refusals } = this.parts;
    if (!pool.hasRoom(size)) {
      refusals.note('queue-full');
      return 'busy';
    }
    return pool.run(size, async () => {
      await this.#rateLimit.wait();
      return pool.rsa.run(() => keys().decrypt(block, algorithm));
    });
  }

  #turnAway(attempt: Attempt): Promise<Value> {
    const message = `The pool '${this.parts.pool.spec.name}' is full, so a sign-in was turned away.`;
    if (this.#refusing.waiting >= MOST_REFUSALS_WAITING) throw new BadLoad('queue-full', message);
    this.parts.refusals.note('queue-full', message);
    return this.#refusing.run(() => this.#signed(attempt, dict({ ret: ANSWERS.full })));
  }

  async #consider(attempt: Attempt): Promise<Value> {
    await this.#rateLimit.wait();
    const load = await this.#outcome(attempt);
    return this.parts.pool.rsa.run(() => this.#signed(attempt, load));
  }

  async #outcome(attempt: Attempt): Promise<Dict> {
    const { sessions, refusals, accepted } = this.parts;
    const { id, pem } = attempt;
    const publicKey = isMinionId(id) ? sessions.publicKey(id, pem) : undefined;
    if (!publicKey) {
      const fault = isMinionId(id) ? 'its key is not an RSA public key of 2048 bits or more' : 'that is not a valid ID';
      refusals.note('bad-request', `The sign-in of ${JSON.stringify(id)} was refused: ${fault}.`);
      return dict({ ret: false });
    }
    const act = await this.parts.admission.decide(attempt).catch((error: unknown): AuthAct => {
      refusals.note('handler-failed', `The key of ${id} could not be checked or filed.`, { minion: id, cause: error });
      return 'full';
    });
    const token = act === 'accept' ? await this.#token(attempt) : undefined;
    // The key can go while the token is decrypted. Nothing is awaited between this check and the grant.
    if (act === 'accept' && !accepted.holds(id, pem)) return dict({ ret: ANSWERS.full });
    this.#announce(attempt, act);
    return act === 'accept' ? this.#grant(attempt, publicKey, token) : dict({ ret: ANSWERS[act] });
  }

  /** A token made for another master's key is left out, and the minion reports that the key has changed. */
  async #token({ token, algorithms }: Attempt): Promise<Buffer | undefined> {
    const plain = token && (await this.parts.pool.rsa.run(() => this.parts.keys().decrypt(token, algorithms.enc)));
    return plain && plain.length <= LONGEST_TOKEN ? plain : undefined;
  }

  #grant({ id, pem, algorithms, extended }: Attempt, publicKey: KeyObject, token: Buffer | undefined): Dict {
    const { keys, broadcast, sessions, opts, onAccepted } = this.parts;
    onAccepted(id);
    const { keyString, signature } = broadcast.grant();
    return dict({
      enc: 'pub',
      pub_key: keys().pair.publicPem,
      publish_port: opts.get('publish_port'),
      pub_sig: keys().publicKeySignature(algorithms.sig),
      token: token && encrypt(publicKey, token, algorithms.enc),
      aes: encrypt(publicKey, keyString, algorithms.enc),
      session: encrypt(publicKey, sessions.open(id, pem).keyString, algorithms.enc),
      sig: signature,
      [EXTENSIONS_FIELD]: extended ? EXTENSIONS_VERSION : undefined,
      [RETURN_PARTS_FIELD]: extended || undefined,
      [MESSAGE_LIMIT_FIELD]: extended ? Math.floor(opts.get('max_message_size') * 2 ** 20) : undefined,
    });
  }

  #announce({ id, pem, grains }: Attempt, act: AuthAct): void {
    const { opts, bus } = this.parts;
    if (!bus.observed || !opts.get('auth_events')) return;
    const shown = opts.get('auth_events_autosign_grains').includes(act) ? grains : undefined;
    bus.fire(
      'salt/auth',
      dict({ result: act === 'accept' || act === 'pend', act, id, pub: pem, autosign_grains: shown }),
    );
  }

  async #signed({ nonce, algorithms }: Attempt, fields: Dict): Promise<Value> {
    const load = pack(fields.set('nonce', nonce));
    return dict({ enc: 'clear', load, sig: await sign(this.parts.keys().pair.privateKey, load, algorithms.sig) });
  }
}

function readAttempt(load: Dict, algorithms: Algorithms): Attempt {
  const [id, nonce, pem, grains] = ['id', 'nonce', 'pub', 'autosign_grains'].map((field) => load.get(field));
  if (typeof nonce !== 'string' || nonce.length > LONGEST_NONCE) {
    throw new BadLoad('malformed', 'A sign-in had no usable nonce.');
  }
  return {
    id: typeof id === 'string' ? id : '',
    pem: typeof pem === 'string' ? normalisePem(pem) : '',
    grains: grains instanceof Dict ? grains : undefined,
    nonce,
    algorithms,
    token: bytesOf(load.get('token')),
    extended: announcesExtensions(load),
  };
}
