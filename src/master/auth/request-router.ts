import { setTimeout as sleep } from 'node:timers/promises';
import { ArgumentError, messageOf, RefusedError } from '../../core/errors.js';
import { BulkCollector } from '../../core/idle-collection.js';
import { bytesOf, CodecError, pack, unpack } from '../../protocol/codec.js';
import { Cipher, newKeyString } from '../../protocol/crypto/cipher.js';
import { encrypt, sign } from '../../protocol/crypto/rsa.js';
import { announcesExtensions, PROBE_COMMAND } from '../../protocol/extensions.js';
import type { IncomingRequest } from '../../protocol/transport.js';
import { Dict, dict, type Value } from '../../value/value.js';
import type { Pool, Pools } from '../pools/pools.js';
import { type Algorithms, chosenAlgorithms } from './algorithms.js';
import { BadLoad, type Identities, type Verified } from './identity.js';
import type { LazyMasterKeys } from './keys/master-keys.js';
import type { Refusals } from './refusals.js';
import { type MinionRoute, SignedReply } from './route.js';
import type { MinionSessions } from './sessions.js';
import type { SignInHandler } from './sign-in.js';

/** A stock minion takes any unsealed text as a cue to sign in and ask again. Ours only waits on `try later`. */
const BAD_LOAD = 'bad load';
const TRY_LATER = 'try later';

const CURRENT_PROTOCOL = 3;
/** Sign-in replies were not signed before this one. */
const OLDEST_PROTOCOL = 2;
/** All clear pings count as one sender, under a name that no minion can have. */
const CLEAR_SENDER = '/';
const DRAIN_POLL_MS = 10;
const LARGEST_UNSEALED_BYTES = 64 * 1024;
const MOST_REPEATS = 7;

/** There is none when the handler failed in a way that a later try may not. */
type Answer = Value | SignedReply | undefined;
type Sender = Omit<Verified, 'load'>;

interface Waiting {
  readonly packed: Buffer;
  readonly repeats: ((answer: Answer) => void)[];
}

export interface RouterParts {
  readonly minimumVersion: number;
  readonly keys: LazyMasterKeys;
  readonly pools: Pools;
  readonly sessions: MinionSessions;
  readonly identities: Identities;
  readonly signIn: SignInHandler;
  readonly routes: ReadonlyMap<string, MinionRoute>;
  readonly refusals: Refusals;
  /** The router calls this for each minion that proves who it is. */
  readonly onSeen: (sender: Verified) => void;
}

/** Opens each request once, names its sender, and hands it to its command's pool. Every request gets a reply. */
export class RequestRouter {
  /** Each minion's latest request for pillar, until its turn comes. */
  readonly #waitingPillars = new Map<string, Waiting>();
  readonly #collector = new BulkCollector();
  #unanswered = 0;
  #stopping = false;

  constructor(private readonly parts: RouterParts) {}

  handle(request: IncomingRequest): void {
    const { reply, size } = request;
    const answer = (value: Value): void => {
      this.#unanswered--;
      reply(value);
      this.#collector.handled(size);
    };
    this.#unanswered++;
    this.#route(request).then(answer, (error: unknown) => answer(this.#failure(error)));
  }

  /** Turns away new and waiting requests, and gives those in progress a while to finish. */
  async drain(timeoutMs: number): Promise<void> {
    this.#stopping = true;
    const deadline = performance.now() + timeoutMs;
    while (this.#unanswered > 0 && performance.now() < deadline) await sleep(DRAIN_POLL_MS);
  }

  async #route(request: IncomingRequest): Promise<Value> {
    if (this.#stopping) return TRY_LATER;
    const { envelope, size } = request;
    if (!(envelope instanceof Dict)) throw new BadLoad('malformed', 'A request was not a mapping.');
    const version = this.#version(envelope);
    const enc = envelope.get('enc');
    if (enc === 'aes') return this.#sealed(request, envelope, version);
    if (size > LARGEST_UNSEALED_BYTES) throw new BadLoad('malformed', `A request of ${size} bytes was not sealed.`);
    if (enc === 'clear') return this.#clear(envelope.get('load'), size);
    if (enc === 'pub') return this.#encryptedToMaster(envelope, size);
    throw new BadLoad('malformed', "A request's 'enc' was not clear, aes or pub.");
  }

  #version(envelope: Dict): number {
    const stated = envelope.get('version');
    const version = typeof stated === 'number' ? stated : 1;
    const least = Math.max(this.parts.minimumVersion, OLDEST_PROTOCOL);
    if (version >= least) return version;
    const load = envelope.get('load');
    const id = load instanceof Dict ? load.get('id') : undefined;
    throw new BadLoad(
      'old-protocol',
      `${typeof id === 'string' ? id : 'A peer'} speaks protocol ${version}, and this master needs ${least} ` +
        "('minimum_auth_version'). Upgrade that minion.",
    );
  }

  #clear(load: Value | undefined, size: number): Promise<Value> | Value {
    if (!(load instanceof Dict)) throw new BadLoad('malformed', 'A clear request had no load.');
    const command = load.get('cmd');
    if (command === '_auth') return this.parts.signIn.answer(load, size);
    if (command === PROBE_COMMAND) {
      // Waiting in a queue would make a busy master look like a dead link.
      if (announcesExtensions(load)) return true;
      const pool = this.parts.pools.for(command);
      return pool.hasRoom(size, CLEAR_SENDER) ? pool.run(size, () => load, CLEAR_SENDER) : this.#noRoom(pool, 'a ping');
    }
    const message = "This master takes commands only from Saltpan's own salt and salt-run, on its own host.";
    this.parts.refusals.note('unknown-command', `A clear request was neither a sign-in nor a ping. ${message}`);
    return dict({ error: dict({ name: 'AuthorizationError', message }) });
  }

  /** Anyone can encrypt to the master, so such a load has the rights of a clear one, and shares sign-in's budget. */
  async #encryptedToMaster(envelope: Dict, size: number): Promise<Value> {
    const algorithms = chosenAlgorithms(envelope);
    if (typeof algorithms === 'string') return dict({ enc: 'clear', load: dict({ ret: algorithms }) });
    const block = bytesOf(envelope.get('load'));
    if (!block) throw new BadLoad('malformed', 'An RSA request had no load.');
    const plain = await this.parts.signIn.decrypt(block, algorithms.enc, size);
    if (plain === 'busy') return TRY_LATER;
    if (!plain) throw new BadLoad('malformed', "An RSA request was not encrypted to this master's key.");
    return this.#clear(unpack(plain), size);
  }

  #sealed(request: IncomingRequest, envelope: Dict, version: number): Promise<Value> | Value {
    const { identities, pools, routes, refusals, onSeen } = this.parts;
    const verified =
      version >= CURRENT_PROTOCOL ? identities.openRequest(envelope) : identities.openOldRequest(envelope);
    const { who, command, cipher, nonce } = verified;
    request.trust();
    if (verified.session) onSeen(verified);
    const route = routes.get(command);
    if (!route) {
      refusals.note('unknown-command', `${who.id} sent the command '${command}', which this master does not have.`, {
        minion: who.id,
      });
      return cipher.seal(new Dict(), nonce);
    }
    const algorithms = chosenAlgorithms(envelope);
    if (typeof algorithms === 'string') throw new BadLoad('malformed', `${who.id} chose an unknown algorithm.`);
    const pool = pools.for(command);
    if (!pool.hasRoom(request.size, who.id)) return this.#noRoom(pool, who.id);
    if (pool.busy) return this.#enqueue(request.size, route, verified, algorithms);
    const task = async (): Promise<Value> => this.#reply(await this.#call(route, verified), verified, algorithms);
    return pool.run(request.size, task, who.id);
  }

  /**
   * A request waits packed, because a decoded load takes several times the memory that the queue counts.
   *
   * A minion that tires of waiting for its pillar asks again, and the repeat shares the first request's place and
   * render. Otherwise a long queue would hold only requests that nobody waits for, and never get shorter.
   */
  #enqueue(size: number, route: MinionRoute, { load, ...sender }: Verified, algorithms: Algorithms): Promise<Value> {
    const { who, command } = sender;
    const waiting: Waiting = { packed: pack(load), repeats: [] };
    if (command === '_pillar') {
      const earlier = this.#waitingPillars.get(who.id);
      if (earlier && earlier.repeats.length < MOST_REPEATS && earlier.packed.equals(waiting.packed)) {
        return new Promise<Answer>((share) => earlier.repeats.push(share)).then((answer) =>
          this.#reply(answer, sender, algorithms),
        );
      }
      this.#waitingPillars.set(who.id, waiting);
    }
    const task = async (): Promise<Value> => {
      // A later request must not get a render that began before it was made.
      if (this.#waitingPillars.get(who.id) === waiting) this.#waitingPillars.delete(who.id);
      let answer: Answer;
      try {
        if (this.#stopping) return TRY_LATER;
        if (!this.parts.identities.stillValid(sender)) throw new BadLoad('no-session');
        answer = await this.#call(route, { load: unpack(waiting.packed) as Dict, ...sender });
      } finally {
        for (const share of waiting.repeats) share(answer);
      }
      return this.#reply(answer, sender, algorithms);
    };
    return this.parts.pools.for(command).run(size, task, who.id);
  }

  #reply(answer: Answer, sender: Sender, algorithms: Algorithms): Promise<Value> | Value {
    if (answer === undefined) return TRY_LATER;
    if (answer instanceof SignedReply) return this.#signed(answer.packed, sender, algorithms);
    return sender.cipher.sealForEnvelope(answer, sender.nonce);
  }

  async #call(route: MinionRoute, { who, command, load }: Verified): Promise<Answer> {
    try {
      return await route(who, load);
    } catch (error) {
      if (error instanceof RefusedError || error instanceof ArgumentError) {
        this.parts.refusals.note('bad-request', `The ${command} of ${who.id} was refused: ${error.message}`, {
          minion: who.id,
        });
        return '';
      }
      this.parts.refusals.note('handler-failed', `The ${command} of ${who.id} failed.`, {
        minion: who.id,
        cause: error,
      });
      return undefined;
    }
  }

  async #signed(pillar: Uint8Array, sender: Sender, algorithms: Algorithms): Promise<Value> {
    const { sessions, identities, pools, keys } = this.parts;
    const { session, command, nonce, masterKey } = sender;
    // A key that is deleted during the render gets nothing.
    const publicKey = session && identities.stillValid(sender) && sessions.publicKey(session.id, session.pem);
    if (!publicKey) throw new BadLoad('no-session');
    const keyString = newKeyString();
    const key = encrypt(publicKey, keyString, algorithms.enc);
    // The pillar is packed already, and takes the place of the last byte, which is the null.
    const data = Buffer.concat([pack(dict({ key, nonce, pillar: null })).subarray(0, -1), pillar]);
    const { privateKey } = keys().named(masterKey).pair;
    const sig = await pools.for(command).rsa.run(() => sign(privateKey, data, algorithms.sig));
    return dict({ key, pillar: new Cipher(keyString).seal(dict({ data, sig })) });
  }

  #noRoom(pool: Pool, whom: string): string {
    this.parts.refusals.note('queue-full', `The pool '${pool.spec.name}' is full, so ${whom} was told to try later.`);
    return TRY_LATER;
  }

  #failure(error: unknown): string {
    const { refusals } = this.parts;
    if (error instanceof BadLoad) refusals.note(error.reason, error.message || undefined);
    else if (error instanceof CodecError) refusals.note('malformed', `A request was refused: ${messageOf(error)}`);
    else {
      refusals.note('handler-failed', 'A request could not be answered.', { cause: error });
      return TRY_LATER;
    }
    return BAD_LOAD;
  }
}
