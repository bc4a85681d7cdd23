import { createPublicKey, type KeyObject } from 'node:crypto';
import type { Opts } from '../../config/opts.js';
import { Backoff } from '../../core/backoff.js';
import { messageOf, RefusedError, SaltError } from '../../core/errors.js';
import { type Logger, since } from '../../core/logger.js';
import type { MasterLink } from '../../plugin/context.js';
import { bytesOf, unpack } from '../../protocol/codec.js';
import { Cipher, newNonce } from '../../protocol/crypto/cipher.js';
import { decrypt, verify } from '../../protocol/crypto/rsa.js';
import { EXTENSIONS_FIELD, EXTENSIONS_VERSION, PROBE_COMMAND } from '../../protocol/extensions.js';
import {
  type Capabilities,
  type Connection,
  LinkError,
  type RequestConnection,
  type Subscription,
} from '../../protocol/transport.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { Connections } from './connections.js';
import type { Identity } from './identity.js';
import type { MasterAddress } from './masters.js';
import { type Grant, PROTOCOL_VERSION, SignIn, SignInError } from './sign-in.js';

/** The envelope and the frame around a sealed load take at most this much. */
const FRAMING_BYTES = 1024;
const LONGEST_SIGN_IN_MS = 120_000;
/** Salt's own defaults have had these values of `publish_port`, so they do not override what the master says. */
const DEFAULT_PUBLISH_PORTS: readonly number[] = [4505, 4506];

interface ChannelSetup {
  readonly opts: Opts;
  readonly identity: Identity;
  readonly master: MasterAddress;
  /** A sign-in sends those of the grains that `autosign_grains` names. */
  readonly grains: () => Dict;
  /** A grant from an earlier sign-in saves making another. */
  readonly grant?: Grant;
  readonly log?: Logger;
  /** Only the daemon moves to the master's newest key. It may be Salt's, and need the key that is pinned. */
  readonly takesNewestKey?: boolean;
}

/** The master did not take this request, though it answered another on a connection that outlasted it. */
export class NotTakenError extends LinkError {}

class BusyError extends LinkError {}

/** How one request travels. */
interface Sending {
  readonly signal?: AbortSignal;
  readonly timeoutMs: number;
  /** The request has this connection to itself, on which it may take as long as it keeps moving. */
  readonly alone?: RequestConnection;
  /** The request is stamped this much later than now, which is about when it will have arrived. */
  readonly lateMs?: number;
}

/** A grant, with its keys ready for use. */
export class Credentials {
  readonly session: Cipher;
  readonly broadcast: Cipher;
  #masterKey: KeyObject | undefined;

  constructor(
    readonly grant: Grant,
    readonly identity: Identity,
  ) {
    this.session = new Cipher(grant.sessionKey);
    this.broadcast = new Cipher(grant.broadcastKey);
  }

  /** The key is parsed on first use, as that is slow and most jobs in a job process never need it. */
  get masterKey(): KeyObject {
    this.#masterKey ??= createPublicKey(this.grant.masterPem);
    return this.#masterKey;
  }
}

/** The sealed conversation with one master. It connects and signs in when it has to. */
export class Channel implements MasterLink {
  /** This function is called for each accepted sign-in. */
  onSignIn: (credentials: Credentials) => void = () => {};
  readonly master: MasterAddress;
  readonly #connections: Connections;
  readonly #closing = new AbortController();
  #signingIn: Promise<Credentials> | undefined;
  #credentials: Credentials | undefined;
  #signInTimeoutMs: number;

  constructor(private readonly setup: ChannelSetup) {
    this.master = setup.master;
    this.#signInTimeoutMs = setup.opts.get('auth_timeout') * 1000;
    this.#connections = new Connections(setup.opts, setup.master, this.#closing.signal, setup.grant?.address);
    this.#credentials = setup.grant && new Credentials(setup.grant, setup.identity.current());
  }

  get extended(): boolean {
    return this.#credentials?.grant.extended ?? false;
  }

  get grant(): Grant | undefined {
    return this.#credentials?.grant;
  }

  /** Makes one try, which all who ask meanwhile share. It throws a LinkError or a SignInError. */
  signIn(): Promise<Credentials> {
    this.#signingIn ??= this.#logged('the sign-in', () => this.#signIn()).finally(() => {
      this.#signingIn = undefined;
    });
    return this.#signingIn;
  }

  capabilities(): Promise<Capabilities> {
    return this.#connections.capabilities();
  }

  async subscribe(listener: Pick<Subscription, 'onPublish' | 'presenceTopic'>): Promise<Connection> {
    const { opts } = this.setup;
    const { grant, broadcast, identity } = this.#credentials ?? (await this.signIn());
    const configured = opts.get('publish_port') || grant.publishPort;
    const port = DEFAULT_PUBLISH_PORTS.includes(configured) ? grant.publishPort : configured;
    const load = broadcast.seal(dict({ id: identity.id, tok: identity.token, ...marker(grant) }));
    const proof = dict({ enc: 'aes', version: PROTOCOL_VERSION, load });
    return this.#connections.subscribe(port, {
      ...listener,
      id: identity.id,
      proof,
      answersHeartbeats: grant.extended,
    });
  }

  /** Keeps trying while the master is away or busy, so that a job rides out its restart. */
  async request(command: string, fields: Dict, signal?: AbortSignal): Promise<Value> {
    const mostTries = this.setup.opts.get('request_channel_tries');
    const backoff = new Backoff(100, 3000);
    const deadline = performance.now() + this.#timeoutMs * mostTries;
    for (let tries = 1; ; tries++) {
      try {
        return await this.attempt(command, fields, signal);
      } catch (error) {
        const passing = error instanceof LinkError || (error instanceof SignInError && error.refusal === 'full');
        if (!passing) throw error;
        // One try can outlast the deadline on a slow line.
        if ((performance.now() >= deadline && tries >= mostTries) || this.#closing.signal.aborted) {
          throw new LinkError(`The master at ${this.master.name} did not answer ${command}: ${error.message}`);
        }
      }
      await backoff.wait(signal);
    }
  }

  /** Makes one try, and one more after signing in if the master no longer knows our session. */
  attempt(command: string, fields: Dict, signal?: AbortSignal): Promise<Value> {
    return this.#logged(command, () => this.#attempt(command, fields, { signal, timeoutMs: this.#timeoutMs }));
  }

  /** This is `attempt` for a very large request, with `timeoutFactor` times the usual timeout. See `NotTakenError`. */
  async attemptAlone(command: string, fields: Dict, timeoutFactor: number, signal?: AbortSignal): Promise<Value> {
    const other = await this.#connections.shared();
    return this.#connections.useAlone(async (alone) => {
      try {
        const sending = { signal, timeoutMs: this.#timeoutMs * timeoutFactor, alone };
        return await this.#logged(command, () => this.#attempt(command, fields, sending));
      } catch (error) {
        if (!(error instanceof LinkError) || error instanceof BusyError) throw error;
        const ping = dict({ enc: 'clear', load: dict({ cmd: PROBE_COMMAND }), version: PROTOCOL_VERSION });
        await send(other, ping, this.#timeoutMs, signal);
        throw new NotTakenError(error.message, { cause: error });
      }
    });
  }

  /** Refuses a load that the master has said it will not take. */
  checkSize(bytes: number): void {
    if (bytes + FRAMING_BYTES <= (this.grant?.messageLimit ?? Number.POSITIVE_INFINITY)) return;
    throw new RefusedError(`A message of ${bytes} bytes is larger than the master's 'max_message_size' allows.`);
  }

  /** Drops the request connections. What was in flight fails, and the next request makes a new one. */
  disconnect(): void {
    this.#connections.disconnect();
  }

  close(): void {
    this.#closing.abort(new LinkError('this minion is stopping'));
    this.disconnect();
  }

  get #timeoutMs(): number {
    return this.setup.opts.get('request_channel_timeout') * 1000;
  }

  #logged<T>(request: string, make: () => Promise<T>): Promise<T> {
    const { log, master } = this.setup;
    if (!log?.at('debug')) return make();
    const started = performance.now();
    log.at('trace')?.(`Sending ${request} to the master at ${master.name}`);
    const answer = make();
    answer.then(
      () => log.debug(`The master at ${master.name} answered ${request} in ${since(started)}`),
      (error) =>
        log.debug(`At the master ${master.name}, ${request} failed after ${since(started)}: ${messageOf(error)}`),
    );
    return answer;
  }

  async #attempt(command: string, fields: Dict, sending: Sending): Promise<Value> {
    const known = this.#credentials ?? (await this.signIn());
    const start = performance.now();
    let reply = await this.#exchange(known, command, fields, sending);
    if (reply !== undefined) return reply;
    // A master takes a request for a replay, or for too old, if many later ones have overtaken it.
    const lateMs = sending.alone ? performance.now() - start : 0;
    const renewed = this.#credentials && this.#credentials !== known ? this.#credentials : await this.signIn();
    reply = await this.#exchange(renewed, command, fields, { ...sending, lateMs });
    if (reply !== undefined) return reply;
    throw new LinkError(
      sending.alone
        ? "it answered 'bad load'"
        : "it refuses our requests even after a sign-in. If it sets 'request_server_ttl', check both clocks",
    );
  }

  /** An address that takes a connection may still not lead to a working master, so the others are tried too. */
  async #signIn(): Promise<Credentials> {
    for (let tried = 1; ; tried++) {
      const connection = await this.#connections.shared();
      try {
        return await this.#signInOn(connection);
      } catch (error) {
        const wrongPeer = error instanceof LinkError || (error instanceof SignInError && error.refusal === 'untrusted');
        if (!wrongPeer || this.#connections.passOver() <= tried) throw error;
      }
    }
  }

  async #signInOn(connection: RequestConnection): Promise<Credentials> {
    const { opts, grains, takesNewestKey = false } = this.setup;
    const identity = this.setup.identity.current();
    const signIn = new SignIn(opts, identity, newNonce(), this.setup.log, this.grant);
    const request = await signIn.request(grains(), takesNewestKey);
    const { address } = this.#connections;
    const start = performance.now();
    let reply: Value;
    try {
      reply = await send(connection, request, this.#signInTimeoutMs);
    } catch (error) {
      // A master with a long queue of sign-ins is only slowed further by minions that give up and ask again.
      const timedOut = performance.now() - start > this.#signInTimeoutMs / 2;
      if (timedOut) this.#signInTimeoutMs = Math.min(this.#signInTimeoutMs * 2, LONGEST_SIGN_IN_MS);
      throw error;
    }
    this.#signInTimeoutMs = opts.get('auth_timeout') * 1000;
    // The master may have denied a key that was rotated meanwhile, which must not stop the minion.
    if (identity.current() !== identity) return this.#signInOn(connection);
    const credentials = new Credentials({ ...(await signIn.conclude(reply)), address }, identity);
    this.#credentials = credentials;
    this.onSignIn(credentials);
    return credentials;
  }

  /** Returns undefined if the master did not take the request as ours. */
  async #exchange(keys: Credentials, command: string, fields: Dict, sending: Sending): Promise<Value | undefined> {
    const { id, token, encAlgorithm, sigAlgorithm } = keys.identity;
    const { signal, timeoutMs, alone, lateMs = 0 } = sending;
    const nonce = newNonce();
    const stamp = dict({
      cmd: command,
      id,
      nonce,
      ts: Math.floor((Date.now() + lateMs) / 1000),
      tok: token,
      ...marker(keys.grant),
    });
    const load = keys.session.sealForEnvelope(new Dict(fields).update(stamp));
    this.checkSize(load.length);
    const envelope = dict({
      enc: 'aes',
      version: PROTOCOL_VERSION,
      id,
      enc_algo: encAlgorithm,
      sig_algo: sigAlgorithm,
      load,
    });
    const exchange = async (connection: RequestConnection): Promise<Value | undefined> =>
      this.#open(keys, command, nonce, connection, await send(connection, envelope, timeoutMs, signal));
    return alone ? exchange(alone) : this.#connections.use(load.length, exchange);
  }

  #open(
    keys: Credentials,
    command: string,
    nonce: string,
    connection: RequestConnection,
    reply: Value,
  ): Value | undefined {
    if (reply === 'try later') throw new BusyError('it is busy, or failed to handle the request. See its log');
    if (command === '_pillar' && reply instanceof Dict) return this.#openSigned(keys, reply, nonce);
    const sealed = bytesOf(reply);
    const opened = sealed && keys.session.open(sealed, nonce);
    if (opened === undefined) return undefined;
    if (command === '_pillar') throw new SaltError('The master could not compile pillar. See its log.');
    // Only an answer on this very connection shows that ours is still the master behind it.
    if (keys.grant.extended) connection.multiplex();
    return opened;
  }

  /** Pillar comes signed, under a key made for this reply alone. */
  #openSigned({ masterKey, identity }: Credentials, reply: Dict, nonce: string): Value {
    const { keys, encAlgorithm, sigAlgorithm } = identity;
    const [wrappedKey, sealed] = [bytesOf(reply.get('key')), bytesOf(reply.get('pillar'))];
    const key = wrappedKey && decrypt(keys.privateKey, wrappedKey, encAlgorithm);
    const signed = key && sealed && new Cipher(key.toString()).open(sealed);
    const [data, signature] = signed instanceof Dict ? [bytesOf(signed.get('data')), bytesOf(signed.get('sig'))] : [];
    const content = data && signature && verify(masterKey, data, signature, sigAlgorithm) && unpack(data);
    if (content instanceof Dict && content.get('nonce') === nonce && wrappedKey) {
      if (bytesOf(content.get('key'))?.equals(wrappedKey)) return content.get('pillar') ?? null;
    }
    throw new SaltError('The pillar that arrived was not signed by the master for this request, so it was not used.');
  }
}

async function send(
  connection: RequestConnection,
  envelope: Dict,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<Value> {
  try {
    return await connection.request(envelope, timeoutMs, signal);
  } catch (error) {
    // A connection that gives no answer may be half-open.
    if (error instanceof LinkError) connection.close();
    throw error;
  }
}

function marker({ extended }: Grant): Record<string, number> {
  return extended ? { [EXTENSIONS_FIELD]: EXTENSIONS_VERSION } : {};
}
