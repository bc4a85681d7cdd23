import type { KeyObject } from 'node:crypto';
import type { Opts } from '../../config/opts.js';
import { bytesOf, pack } from '../../protocol/codec.js';
import { Cipher } from '../../protocol/crypto/cipher.js';
import { type JoinProof, joinTokenId } from '../../protocol/crypto/join-token.js';
import { KEY_CHAIN, readChain } from '../../protocol/crypto/key-chain.js';
import { normalisePem } from '../../protocol/crypto/keys.js';
import { type EncAlgorithm, encrypt, sign } from '../../protocol/crypto/rsa.js';
import { TICKET, TICKET_FIELD, type Ticket } from '../../protocol/crypto/ticket.js';
import type { EventBus } from '../../protocol/events/bus.js';
import {
  announcesExtensions,
  EXTENSIONS_FIELD,
  EXTENSIONS_VERSION,
  JOIN_FAULT_FIELD,
  JOIN_FIELD,
  KEY_CHAIN_FIELD,
  MESSAGE_LIMIT_FIELD,
  RETURN_PARTS_FIELD,
  WANTED_KEY_FIELD,
} from '../../protocol/extensions.js';
import { isMinionId } from '../../store/key-store.js';
import { textField } from '../../value/shape.js';
import { Dict, dict, type Value } from '../../value/value.js';
import type { Pool } from '../pools/pools.js';
import { Semaphore } from '../pools/semaphore.js';
import type { Admission, AuthAct, Decision, OfferedKey } from './admission.js';
import { type Algorithms, chosenAlgorithms } from './algorithms.js';
import { BadLoad } from './identity.js';
import type { AcceptedKeys } from './keys/accepted-keys.js';
import type { BroadcastKey } from './keys/broadcast.js';
import type { LazyMasterKeys, MasterKey } from './keys/master-keys.js';
import { loadTicketSeed } from './keys/ticket-seed.js';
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
  /** Only a minion that can follow a rotation names the key that it wants. */
  readonly wantedKey: string | undefined;
  readonly ticket: { readonly issued: number; readonly proof: Buffer } | undefined;
}

/** The `ret` of each answer but acceptance. */
const ANSWERS: Readonly<Record<Exclude<AuthAct, 'accept'>, Value>> = Object.freeze({
  pend: true,
  reject: false,
  denied: false,
  full: 'full',
});

/** The masters of a cluster need not agree on the time. */
const CLOCK_SKEW_MS = 300_000;
/** This is one more than a minion keeps of its former keys. */
const LONGEST_CHAIN = 9;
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
  #ticketSeed: Promise<string> | undefined;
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
      return pool.rsa.run(async () => (await keys().decrypt(block, algorithm))?.plain);
    });
  }

  #turnAway(attempt: Attempt): Promise<Value> {
    const message = `The pool '${this.parts.pool.spec.name}' is full, so a sign-in was turned away.`;
    if (this.#refusing.waiting >= MOST_REFUSALS_WAITING) throw new BadLoad('queue-full', message);
    this.parts.refusals.note('queue-full', message);
    return this.#refusing.run(async () =>
      this.#signed(attempt, await this.#keyFor(attempt), dict({ ret: ANSWERS.full })),
    );
  }

  async #consider(attempt: Attempt): Promise<Value> {
    const resumed = await this.#resume(attempt);
    if (resumed) return resumed;
    await this.#rateLimit.wait();
    const masterKey = await this.#keyFor(attempt);
    const load = await this.#outcome(attempt, masterKey);
    return this.parts.pool.rsa.run(() => this.#signed(attempt, masterKey, load));
  }

  /** Returns the acceptance of a minion that holds a ticket. Any other outcome is left to a full sign-in. */
  async #resume(attempt: Attempt): Promise<Dict | undefined> {
    const { id, pem, nonce, ticket, wantedKey } = attempt;
    const { sessions, accepted, admission, keys, broadcast, onAccepted } = this.parts;
    if (!ticket || wantedKey === undefined || !accepted.has(id)) return undefined;
    const ageMs = Date.now() - ticket.issued;
    if (ageMs < -CLOCK_SKEW_MS || ageMs >= sessions.lifetimeMs) return undefined;
    const masterKey = await this.#keyFor(attempt);
    const cipher = new Cipher((await this.#ticket(attempt, masterKey, ticket.issued)).secret);
    const proof = cipher.open(ticket.proof);
    const token = proof instanceof Dict && proof.get('nonce') === nonce ? bytesOf(proof.get('tok')) : undefined;
    if (!token || (await admission.decide(attempt).catch(() => undefined))?.act !== 'accept') return undefined;
    // Nothing is awaited between this check and the grant.
    if (!accepted.holds(id, pem) || !keys().served.includes(masterKey)) return undefined;
    this.#announce(attempt, 'accept');
    onAccepted(id);
    const session = sessions.open(id, pem, Math.max(0, ageMs));
    // The ticket has proved the minion's key, which is all that checking its token would do.
    session.token ??= Buffer.alloc(token.length, token);
    const fields = dict({
      aes: broadcast.grant(masterKey).keyString,
      session: session.grant(masterKey === keys().oldest ? undefined : masterKey.fingerprint),
    });
    return dict({ enc: 'clear', [TICKET_FIELD]: cipher.seal(fields.update(this.#terms(true)), nonce) });
  }

  async #ticket({ id, pem }: Attempt, masterKey: MasterKey, issued: number): Promise<Ticket> {
    this.#ticketSeed ??= loadTicketSeed(this.parts.opts.get('cachedir'));
    return masterKey.ticket(await this.#ticketSeed, id, pem, issued);
  }

  /** A stock minion shows which key it trusts by encrypting its token to it. */
  async #keyFor({ wantedKey, token, algorithms }: Attempt): Promise<MasterKey> {
    const keys = this.parts.keys();
    if (wantedKey !== undefined) return keys.served.find((key) => key.fingerprint === wantedKey) ?? keys.newest;
    if (!token || !keys.rotating) return keys.oldest;
    return (await this.parts.pool.rsa.run(() => keys.decrypt(token, algorithms.enc)))?.key ?? keys.oldest;
  }

  async #outcome(attempt: Attempt, masterKey: MasterKey): Promise<Dict> {
    const { sessions, refusals, accepted, keys } = this.parts;
    const { id, pem } = attempt;
    const publicKey = isMinionId(id) ? sessions.publicKey(id, pem) : undefined;
    if (!publicKey) {
      const fault = isMinionId(id) ? 'its key is not an RSA public key of 2048 bits or more' : 'that is not a valid ID';
      refusals.note('bad-request', `The sign-in of ${JSON.stringify(id)} was refused: ${fault}.`);
      return dict({ ret: false });
    }
    const { act, joinFault } = await this.parts.admission.decide(attempt).catch((error: unknown): Decision => {
      refusals.note('handler-failed', `The key of ${id} could not be checked or filed.`, { minion: id, cause: error });
      return { act: 'full' };
    });
    const token = act === 'accept' ? await this.#token(attempt, masterKey) : undefined;
    const ticket =
      act === 'accept' && attempt.extended ? await this.#ticket(attempt, masterKey, Date.now()) : undefined;
    // Either key can go while the token is decrypted. Nothing is awaited between this check and the grant.
    const current = accepted.holds(id, pem) && keys().served.includes(masterKey);
    if (act === 'accept' && !current) return dict({ ret: ANSWERS.full });
    this.#announce(attempt, act);
    if (act === 'accept') return this.#grant(attempt, masterKey, publicKey, { token, ticket });
    return dict({ ret: ANSWERS[act], [JOIN_FAULT_FIELD]: joinFault });
  }

  /** A token made for another master's key is left out, and the minion reports that the key has changed. */
  async #token({ token, algorithms }: Attempt, masterKey: MasterKey): Promise<Buffer | undefined> {
    const plain = token && (await this.parts.pool.rsa.run(() => masterKey.decrypt(token, algorithms.enc)));
    return plain && plain.length <= LONGEST_TOKEN ? plain : undefined;
  }

  #grant(
    { id, pem, algorithms, extended }: Attempt,
    masterKey: MasterKey,
    publicKey: KeyObject,
    { token, ticket }: { readonly token?: Buffer; readonly ticket?: Ticket },
  ): Dict {
    const { keys, broadcast, sessions, onAccepted } = this.parts;
    onAccepted(id);
    const { keyString, signature } = broadcast.grant(masterKey);
    const sessionKey = sessions.open(id, pem).grant(masterKey === keys().oldest ? undefined : masterKey.fingerprint);
    return dict({
      enc: 'pub',
      pub_key: masterKey.pair.publicPem,
      pub_sig: masterKey.publicKeySignature(algorithms.sig),
      token: token && encrypt(publicKey, token, algorithms.enc),
      aes: encrypt(publicKey, keyString, algorithms.enc),
      session: encrypt(publicKey, sessionKey, algorithms.enc),
      sig: signature,
      [TICKET_FIELD]: ticket && new Cipher(sessionKey).seal(TICKET.write(ticket)),
    }).update(this.#terms(extended));
  }

  /** Returns what every acceptance says of this master. */
  #terms(extended: boolean): Dict {
    const { opts } = this.parts;
    return dict({
      publish_port: opts.get('publish_port'),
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

  async #signed({ nonce, algorithms, wantedKey }: Attempt, masterKey: MasterKey, fields: Dict): Promise<Value> {
    if (wantedKey !== undefined) fields.set(KEY_CHAIN_FIELD, KEY_CHAIN.write(masterKey.chain) ?? null);
    const load = pack(fields.set('nonce', nonce));
    return dict({ enc: 'clear', load, sig: await sign(masterKey.pair.privateKey, load, algorithms.sig) });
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
    wantedKey: textField(load, WANTED_KEY_FIELD),
    ticket: readTicket(load.get(TICKET_FIELD)),
    join: readJoinProof(load.get(JOIN_FIELD)),
    chain: readChain(load.get(KEY_CHAIN_FIELD)).slice(-LONGEST_CHAIN),
  };
}

function readTicket(field: Value | undefined): Attempt['ticket'] {
  const [issued, proof] = field instanceof Dict ? [field.get('issued'), bytesOf(field.get('proof'))] : [];
  return typeof issued === 'number' && proof ? { issued, proof } : undefined;
}

function readJoinProof(field: Value | undefined): JoinProof | undefined {
  if (!(field instanceof Dict)) return undefined;
  return { id: joinTokenId(textField(field, 'id') ?? ''), signature: textField(field, 'signature') ?? '' };
}
